import json
import logging
from itertools import permutations

import numpy as np
import pytest
import scripted
from hypothesis import given
from hypothesis import strategies as st

from hopcast import _native, api
from hopcast.errors import HopcastError
from hopcast.replay.experiment import Experiment
from hopcast.replay.network_file import load_network
from hopcast.replay.placement import hop_bytes, place
from hopcast.trace import Trace
from hopcast.traces import example_traces

MEMORY = ["node.memory_bandwidth=10 GB/s", "node.memory_latency=200 ns"]
RING = ["topology.shape=[8]", "topology.nodes_per_switch=1"]


def job(path, network="torus", *overrides):
    trace = Trace(path)
    return Experiment(trace, load_network(network, overrides), trace.select())


def idle(record, ranks):
    return record(ranks, lambda rank: None)


def exchange(record, ranks, pairs, size=32768):
    """Each pair sends both ways at once."""
    peers = [[] for _ in range(ranks)]
    for a, b in pairs:
        peers[a].append(int(b))
        peers[b].append(int(a))

    def program(rank):
        own = peers[rank.rank]
        rank.wait(*(rank.irecv(peer) for peer in own), *(rank.isend(peer, size) for peer in own))

    return record(ranks, program)


def relabelled_halo(record, shape):
    labels = np.random.default_rng(1).permutation(np.prod(shape)).reshape(shape)
    shifted = (np.roll(labels, 1, axis) for axis in range(len(shape)))
    pairs = [pair for other in shifted for pair in zip(labels.flat, other.flat, strict=True)]
    return exchange(record, labels.size, pairs), labels


def test_block_fills_nodes_and_round_robin_deals_to_the_same_nodes(record):
    path = idle(record, 7)
    assert job(path, "torus", "node.ranks=3").slots.tolist() == list(range(7))
    dealt = job(path, "torus", "node.ranks=3", "placement.kind=Round Robin").slots
    assert (dealt // 3).tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert len(set(dealt)) == 7


def test_random_draws_whole_nodes_from_the_whole_machine_by_its_seed(record):
    path = idle(record, 64)

    def nodes(seed):
        overrides = ["node.ranks=2", "placement.kind=random", f"placement.seed={seed}"]
        return (job(path, "torus", *overrides).slots // 2).tolist()

    assert nodes(1) == nodes(1) != nodes(2)
    assert nodes(1)[::2] == nodes(1)[1::2]
    assert len(set(nodes(1))) == 32
    assert 256 < max(nodes(1)) < 512


def test_captured_keeps_the_ranks_of_a_host_together(tmp_path, hopcast):
    hosts = ["n9", "n10", "n9", "n2", "n10", "n9"]
    (tmp_path / "raw").mkdir()
    blocks = [scripted.Rank(rank, 6, host).block() for rank, host in enumerate(hosts)]
    (tmp_path / "raw" / "node.raw").write_bytes(b"".join(blocks))
    api.convert(tmp_path / "raw", path := tmp_path / "run.hop")
    slots = job(path, "torus", "placement.kind=captured", "node.ranks=4").slots
    assert slots.tolist() == [0, 4, 1, 8, 5, 2]
    refused = hopcast("replay", path, "--network", "torus", "--placement", "captured", status=1)
    assert "--set node.ranks=3" in refused.stderr
    api.synth("halo", tmp_path / "made.hop", ranks=4)
    with pytest.raises(HopcastError, match="does not say which host"):
        api.replay(tmp_path / "made.hop", "torus", placement="captured")


@pytest.mark.parametrize(
    "saved",
    [
        "5\n0\n5\n2\n",
        "\ufeff5\r\n\r\n0 \r\n5 # again\r\n2",
        "5\r0\r5\r2\r",
        "3 2\n0 5\n1 0\n2 5\n",
        "0\t5\t0\n1\t0\t0\n2\t5\t1\n3\t2\t0\n",
        'Rank,Node\n"0","5"\n1,0\n2,5\n3,2\n,\n',
        "node;rank;note\n5;2;a\n0;1;b\n5;0;c\n2;3;d\n",
        "Node,Rank,Note\n5,2,two words\n0,1,\n5,0,c\n2,3,d\n",
        ",rank,node\n0,3,2\n1,0,5\n2,1,0\n3,2,5\n",
        "# node rank\n5.0e+00 0.0e+00\n0.0e+00 1.0e+00\n5.0e+00 2.0e+00\n2.0e+00 3.0e+00\n",
        "# node rank (from 0)\n5 0\n0 1\n5 2\n2 3\n",
        "sep=,\n,node\n0,5\n1,0\n2,5\n3,2\n",
        "# the node of each rank\n5\n0\n5\n2\n",
        "nid00005\nnid00000\nNID00005\nnid00002\n",
        "rank 0=node5 slot=0\nrank 1=node0 slot=0\nrank 2=node5 slot=1\nrank 3=node2 slot=0\n",
    ],
)
def test_a_placement_file_is_read_as_people_save_it(record, tmp_path, saved):
    (tmp_path / "place.csv").write_bytes(saved.encode())
    placed = job(idle(record, 4), "torus", "node.ranks=2", f"placement.file={tmp_path}/place.csv")
    assert placed.slots.tolist() == [10, 0, 11, 4]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("", "is empty"),
        ("rank,node\n", "places 0 of 3 ranks"),
        ("0 1\n2 1\n", "places 2 of 3 ranks; not rank 1"),
        ("0\n1\n2\n\n3\n", "line 5 .*only 3 ranks"),
        ("0\n512\n2\n", r"line 2 \('512'\): nodes count from 0, and the network's last is 511"),
        ("0\n-1\n2\n", "line 2 .*count from 0"),
        ("0\n1e999\n2\n", "line 2 .*count from 0"),
        ("0\n1.5\n2\n", "line 2 .*whole number"),
        ("1 0\n2 1\n3 2\n", "line 3 .*ranks count from 0"),
        ("0 0\n1 1\n1 2\n", "line 3 .*placed already"),
        ("4\n4\n4\n", "line 3 .*node is full; node.ranks is 2"),
        ("0 4 1\n1 4 1\n2 5 0\n", "line 2 .*another rank has this slot"),
        ("0 4 2\n1 4 1\n2 5 0\n", "line 1 .*node.ranks is 2"),
        ("0 4\n1\n2 5\n", "line 2 .*expected rank, node"),
        ("0,4,0\n1,,1\n2,5,0\n", "line 2 .*node must be a number"),
        ("gpu1\ncpu1\ncpu2\n", "line 2 .*one name followed by a number"),
        ("My placement\n0\n1\n2\n", "line 1 .*expected a node"),
        ("0,1,2,3,4\n", "line 1 .*expected a node"),
        ("node,host\n0,0\n1,1\n2,2\n", "line 1 .*named twice"),
        ("task,node\n2,0\n0,1\n1,2\n", "column 'task' .*name it rank"),
        ("rank,node,solt\n0,0,1\n1,0,0\n2,2,0\n", "column 'solt' .*name it slot"),
        ("0;1.000\n1;2\n2;3\n", "line 1 .*may mark thousands"),
        pytest.param("0\n" * 2**20, "too large to be a placement of 3 ranks", id="huge"),
    ],
)
def test_a_mistake_in_a_placement_file_is_named(record, tmp_path, saved, message):
    (tmp_path / "place.csv").write_text(saved)
    with pytest.raises(HopcastError, match=f"place.csv.*{message}"):
        api.replay(
            idle(record, 3), "torus", overrides=["node.ranks=2"], placement=tmp_path / "place.csv"
        )


def test_the_placement_that_is_asked_for_is_not_overruled(record, tmp_path):
    path = idle(record, 2)
    (tmp_path / "place").write_text("7\n3\n")
    (network := tmp_path / "net.toml").write_text(
        api.network_toml("torus", overrides=["placement.kind=random"])
    )
    assert job(path, network, f"placement.file={tmp_path}/place").slots.tolist() == [7, 3]


def test_the_replay_follows_the_placement(record, tmp_path, hopcast):
    path = record(2, lambda rank: rank.recv(0) if rank.rank else rank.send(1, 1000))
    for hops in (1, 3):
        (tmp_path / "place").write_text(f"7\n{hops - 1}\n")
        result = api.replay(path, "torus", overrides=RING, placement=tmp_path / "place")
        assert result.time_s == pytest.approx(2 * 500e-9 + hops * 100e-9 + 1000 / 10e9)
    unknown = hopcast("replay", path, "--network", "torus", "--placement", "best", status=1)
    assert "neither a file nor one of block, round-robin" in unknown.stderr


@pytest.mark.parametrize("network", ["torus", "fat-tree", "dragonfly"])
def test_hop_bytes_are_the_bytes_that_the_packet_engine_moves(record, network):
    def program(rank):
        for _ in range(3):
            rank.wait(rank.irecv((rank.rank - 5) % 24), rank.isend((rank.rank + 5) % 24, 700))
            rank.collective("allreduce", 96)
        rank.collective("alltoall", 300)

    placed = job(record(24, program), network, "placement.kind=random", "node.ranks=2")
    moved = placed.run(_native.Model.packet, statistics=True)["bytes"].sum()
    assert hop_bytes(placed, placed.slots) == moved


@pytest.mark.parametrize("network", ["torus", "fat-tree", "aries", "mira"])
def test_optimizing_undoes_the_relabelling_of_a_halo(record, network):
    path, labels = relabelled_halo(record, (32, 16))
    block, optimized = job(path, network), job(path, network, "placement.kind=optimized")
    assert sorted(optimized.slots) == list(range(512))
    row_by_row = np.argsort(labels.ravel())
    assert hop_bytes(block, optimized.slots) < 1.1 * hop_bytes(block, row_by_row)
    assert hop_bytes(block, optimized.slots) < 0.7 * hop_bytes(block, block.slots)
    faster = api.replay(path, network, placement="optimized").time_s
    assert faster < 0.8 * api.replay(path, network).time_s


def test_optimizing_finds_the_best_order_on_a_small_ring(record):
    placed = job(
        exchange(record, 6, [(0, 3), (3, 1), (1, 5), (5, 2), (2, 4), (4, 0)]),
        *("torus", *RING, "topology.shape=[6]", "placement.kind=optimized"),
    )
    best = min(hop_bytes(placed, np.array([0, *rest])) for rest in permutations(range(1, 6)))
    assert hop_bytes(placed, placed.slots) == best


def test_optimizing_sees_the_traffic_inside_collectives(record):
    def program(rank):
        column = rank.split(list(range(rank.rank % 4, 16, 4)))
        rank.collective("alltoall", 4096, comm=column)

    path = record(16, program)
    nodes = job(path, "fat-tree", "node.ranks=4", "placement.kind=optimized").slots // 4
    assert (nodes.reshape(4, 4) == nodes[:4]).all()


def test_block_stays_where_nothing_is_better(tmp_path, caplog):
    api.synth("halo", path := tmp_path / "halo.hop", grid=(4, 6, 6))
    same_shape = ["topology.shape=[6,6,4]", "topology.nodes_per_switch=1"]
    with caplog.at_level(logging.INFO, "hopcast"):
        slots = job(path, "torus", *same_shape, "placement.kind=optimized").slots
    assert slots.tolist() == list(range(144))
    assert "No placement" in caplog.text


@given(
    st.sampled_from(["torus", "fat-tree", "dragonfly", "aries", "hyades"]),
    st.integers(3, 5),
    st.integers(1, 40),
    st.lists(st.tuples(st.integers(0, 39), st.integers(0, 39)), max_size=80),
)
def test_optimizing_permutes_the_slots_and_is_never_worse(record, network, room, ranks, pairs):
    path = exchange(record, ranks, [(a % ranks, b % ranks) for a, b in pairs])
    placed = job(path, network, f"node.ranks={room}", "placement.kind=optimized")
    assert sorted(placed.slots) == list(range(ranks))
    assert hop_bytes(placed, placed.slots) <= hop_bytes(placed, np.arange(ranks))


@pytest.mark.parametrize("kind", ["block", "round-robin", "random", "captured", "optimized"])
def test_jobs_share_no_node(record, kind):
    overrides = ["topology.shape=[2]", "node.ranks=7", f"placement.kind={kind}"]
    jobs = [job(idle(record, ranks), "torus", *overrides) for ranks in (3, 7, 1, 2)]
    nodes = [node for slots in place(jobs) for node in set(np.asarray(slots) // 7)]
    assert sorted(nodes) == [0, 1, 2, 3]
    with pytest.raises(HopcastError, match=r"share no node, do not fit on 4 nodes.*--fit"):
        place([*jobs, jobs[0]])


def test_jobs_slow_each_other_only_where_they_share_a_link(record, tmp_path, hopcast):
    def stream(size):
        return record(2, lambda rank: rank.recv(0) if rank.rank else rank.send(1, size))

    long, short = stream(20_000_000), stream(10_000_000)
    command = ["replay", long, short, "--network", "torus", *(f"--set={key}" for key in RING)]
    apart = json.loads(hopcast(*command, "--json").stdout)
    assert [own["slowdown"] for own in apart["jobs"]] == [1, 1]
    assert (apart["ranks"], apart["messages"], apart["bytes"]) == (4, 2, 30_000_000)

    # Both cross the link from switch 1 to switch 2, which then carries 30 MB at 10 GB/s.
    (tmp_path / "place").write_text("job,rank,node\n1,0,1\n1,1,3\n0,0,0\n0,1,2\n")
    command += ["--placement", tmp_path / "place"]
    shared = json.loads(hopcast(*command, "--json").stdout)
    assert shared["time_s"] == pytest.approx(3e-3, rel=0.01)
    assert [own["trace"] for own in shared["jobs"]] == [str(long), str(short)]
    assert [own["alone_s"] for own in shared["jobs"]] == pytest.approx([2e-3, 1e-3], rel=0.01)
    assert shared["jobs"][0]["slowdown"] == pytest.approx(1.5, rel=0.01)
    assert 1.25 < shared["jobs"][1]["slowdown"] < 3  # neither goes first
    assert "slowdown" in hopcast(*command).stdout
    ideal = json.loads(hopcast(*command, "--json", "--engine", "ideal").stdout)
    assert [own["slowdown"] for own in ideal["jobs"]] == [1, 1]
    assert "one trace at a time" in hopcast(*command, "--engine=sstmacro", status=1).stderr


def test_a_file_may_put_two_jobs_on_one_node(record, tmp_path):
    path = record(2, lambda rank: rank.recv(0) if rank.rank else rank.send(1, 10_000_000))
    (tmp_path / "place").write_text("0\n1\n0\n1\n")
    overrides = ["node.ranks=2", *MEMORY]
    result = api.replay([path, path], "torus", overrides=overrides, placement=tmp_path / "place")
    assert result.time_s == pytest.approx(2e-3, rel=0.01)


def test_one_trace_has_no_table_of_jobs(record, hopcast):
    printed = hopcast("replay", idle(record, 2), "--network", "torus", "--json").stdout
    assert "jobs" not in json.loads(printed)


def test_a_program_that_asks_who_shares_its_node_is_pointed_out(hopcast):
    replay = ["replay", example_traces("mpas")[0], "--network=torus", "--engine=ideal"]
    assert "which ranks share a node" in hopcast(*replay).stderr
    assert "which ranks share a node" not in hopcast(*replay, "--phase=loop").stderr
