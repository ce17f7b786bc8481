import pytest
from test_packet_engine import exchanging, random_messages

from hopcast import api
from hopcast.errors import HopcastError
from hopcast.replay.network_file import PRESETS, load_network
from hopcast.replay.sstmacro_parameters import parameter_file
from hopcast.traces import example_traces

# SST/macro's MPI_Init releases ranks a little apart.
SLACK = 3e-6


def test_without_sstmac_the_engine_says_where_to_get_it(record, hopcast, monkeypatch):
    path = record(2, lambda rank: None)
    monkeypatch.setenv("PATH", "")
    result = hopcast("replay", path, "--network", "torus", "--engine", "sstmacro", status=1)
    assert "github.com/sstsimulator/sst-macro" in result.stderr


@pytest.mark.parametrize(
    ("network", "override", "message"),
    [
        ("torus", "link.bandwidth=20 GB/s", "faster than the NIC"),
        ("fat-tree", "topology.routing=d-mod-k", "no d-mod-k"),
        ("dragonfly", "topology.global_links_per_switch=2", "global_links_per_switch"),
    ],
)
def test_what_it_would_get_wrong_is_refused(network, override, message):
    with pytest.raises(HopcastError, match=message):
        parameter_file(load_network(network, [override]), 8, "trace.meta")


@pytest.mark.parametrize("network", PRESETS)
def test_mitgcm_agrees_with_the_packet_engine(sstmac, network):
    trace = example_traces("mitgcm")[1]
    ours, theirs = (api.replay(trace, network, engine=e) for e in ("packet", "sstmacro"))
    assert ours.time_s == pytest.approx(theirs.time_s, rel=0.05)


@pytest.mark.parametrize(
    ("network", "overrides"),
    [
        *((name, []) for name in PRESETS),
        ("fat-tree", ["topology.down=[8,8]", "topology.up=[2]"]),
        ("torus", ["topology.shape=[8,1,4]", "link.bandwidth=2 GB/s"]),
    ],
)
def test_contended_traffic_agrees_with_the_packet_engine(sstmac, record, network, overrides):
    path = record(64, exchanging(random_messages(1, 64, 400, 500_000)))
    ours, theirs = (
        api.replay(path, network, engine=engine, overrides=overrides).time_s
        for engine in ("packet", "sstmacro")
    )
    assert ours == pytest.approx(theirs, rel=0.1)


def test_computation_overhead_and_units_reach_it(sstmac, record, tmp_path):
    def program(rank):
        rank.compute(200_000)
        rank.send(1, 10**6) if rank.rank == 0 else rank.recv(0)

    overrides = ["mpi.overhead=30 us", "nic.bandwidth=8 Gb/s", "link.bandwidth=8 Gb/s"]
    kept = tmp_path / "kept inputs"
    result = api.replay(
        record(2, program), "torus", engine="sstmacro", overrides=overrides, keep=kept
    )
    # Three latencies, and all packets but the last, which SNAPPR delivers by its head.
    transfer = 3e-6 + (10**6 - 4096) * 1e-9
    assert result.time_s == pytest.approx(200e-6 + 2 * 30e-6 + transfer, abs=SLACK)
    assert (kept / "trace.ini").is_file()


def test_a_deadlock_is_not_taken_for_a_result(sstmac, record):
    def unsafe(rank):
        rank.send(1 - rank.rank, 100_000)
        rank.recv(1 - rank.rank)

    with pytest.raises(HopcastError, match="deadlock"):
        api.replay(record(2, unsafe), "torus", engine="sstmacro")
