import random
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopcast import api, units
from hopcast.errors import HopcastError
from hopcast.replay import edge_list
from hopcast.replay.cautions import warn_about
from hopcast.replay.network_file import PRESETS, load_network

TORUS = PRESETS["torus"].read_text()


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + TORUS.replace("\n", "\r\n"),
        TORUS.replace("10 GB/s", "80 Gb/s"),
        TORUS.replace("10 GB/s", "80Gbps"),
        TORUS.replace("10 GB/s", "10000MB/s"),
        TORUS.replace("500 ns", "0.5 µs").replace("100 ns", "0.1 US"),
        TORUS.replace("4096 B", "4 KiB"),
        TORUS.replace("[link]", "[Link]").replace('kind = "torus"', 'KIND = "Torus"'),
        TORUS.replace('"dimension-order"', '"Dimension order"'),
        TORUS.replace('"dimension-order"', '"dimension_order"'),
        TORUS.replace("[8, 8, 4]", '"8x8x4"'),
        TORUS.replace("nodes_per_switch = 2", 'nodes_per_switch = "2"'),
        TORUS.replace("\n", "\r"),
    ],
)
def test_other_spellings_give_the_same_network(tmp_path, saved):
    (tmp_path / "net.toml").write_bytes(saved.encode())
    assert load_network(tmp_path / "net.toml").settings() == load_network("torus").settings()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("link.bandwidth=10", "link.bandwidth: 10 has no unit"),
        ("link.bandwidth=10 gb/s", "link.bandwidth: .* ambiguous"),
        ("link.bandwidth=10 GB", "link.bandwidth: .* ambiguous"),
        ("link.bandwidth=0 GB/s", "link.bandwidth: it should be at least 1000 B/s, not '0 GB/s'"),
        ("link.latency=1,5 us", "link.latency: the comma"),
        ("link.latency=-1 ns", "link.latency: it should be at least 0 s"),
        ("link.buffer=64 kb", "link.buffer: .* ambiguous"),
        ("link.buffer=4096 B", "for each virtual channel"),
        ("link.bandwith=1 GB/s", "link.bandwith: there is no such key.*bandwidth, latency"),
        ("lnk.latency=1 ns", "lnk: there is no such key.*topology, link"),
        ("topology.kind=ring", "kind must be one of torus, mesh, hyperx, fat-tree, dragonfly"),
        ("topology.routing=d-mod-k", "topology.routing: it should be 'dimension-order'"),
        ("topology.shape=[4,0]", "topology.shape.1"),
        ("topology.shape=[4096,4096,4096]", "ports between switches"),
        ("bandwidth", "write it like"),
        ("topology.kind=[1]", "kind must be one of"),
        ("topology.shape=8.5", "topology.shape: it should be a list"),
        ("topology.shape=1,024", "topology.shape: it should be a list, not '1,024'"),
        ("link.classes.global.latency=1 us", "link.classes.global: .* dimension-0, dimension-1"),
        ("link.classes.dimension-0.buffer=1 kB", "no such key among bandwidth, latency, parallel"),
        ("link.parallel=0", "link.parallel: it should be at least 1, not 0"),
        ("link.failed=[0, 1]", r"link.failed.0: .*two switches"),
        ("link.failed=[[0, 1, 2]]", r"link.failed.0: .*two switches"),
        ("link.failed=[[0, 1.5]]", r"link.failed.0: .*two switches"),
        ("link.failed=[[0, 2]]", r"no link joins switch \(0,0,0\) and switch \(2,0,0\)"),
        ("link.failed=[[0, 256]]", r"no switch 256; they run from switch \(0,0,0\) to"),
        ("link.failed=[[0,1],[0,7],[0,8],[0,56],[0,64],[0,192]]", "leave no path"),
        ("link.degraded=[{between=[0, 1]}]", "link.degraded.0: give the link's bandwidth"),
        ("link.degraded=[{between=[0, 1], speed=1}]", "no such key among between, bandwidth"),
        ("placement.kind=best", "placement.kind: it should be 'block', 'round-robin'"),
        ("placement.kind=file", "placement.file must name the file"),
        ("node.given=[]", "node.given: there is no such key among ranks"),
        ("node.ranks=true", "node.ranks: it should be a whole number, not True"),
        ("collectives.by_node=maybe", "by_node: it should be true or false, not 'maybe'"),
        ("placement.seed=-1", "placement.seed: it should be at least 0"),
    ],
)
def test_a_mistake_is_named(override, message):
    with pytest.raises(HopcastError, match=message):
        load_network("torus", [override])


@pytest.mark.parametrize(
    ("read", "value", "spellings"),
    [
        (units.bandwidth, 12.5e9, "12.5GB/s|12.5 GBps|12.5 gB/s|12.5 GBYTE/SEC|1.25e4 MB / s"),
        (units.bandwidth, 12.5e9, "100 Gb/s|100Gbps|100 gbit/s|100 GBit/s|100\xa0Gb/S|1e8 Kb/s"),
        (units.bandwidth, 2**30, "1 GiB/s|8 Gib/s|1024 MiBps"),
        (units.seconds, 1e-6, "1 us|1\u00b5s|1 \u03bcs|1 \u039cS|1 usec|.001 MS|1e3 NS|1e-6 s"),
        (units.seconds, 5400, "90 min|1.5 h"),
        (units.size, 64_000, "64 kB|64KB|64_000 B|0.064 MB|0.064 mB|64 kbytes"),
        (units.size, 65_536, "64 KiB|64 kiB|64 KIB"),
    ],
)
def test_a_quantity_is_read_as_people_type_it(read, value, spellings):
    assert {text: read(text) for text in spellings.split("|")} == pytest.approx(
        dict.fromkeys(spellings.split("|"), value), rel=1e-15, abs=0
    )


@pytest.mark.parametrize(
    ("read", "spellings"),
    [
        (units.bandwidth, "10|100G|10 gb/s|10 mb/s|10 GB/S|10 GBPS|10 gbps|16 GT/s|10 GB|inf GB/s"),
        (units.bandwidth, "1,5 GB/s|1 000 MB/s|100 GB/s // 8|4 x 25 Gb/s|a = 3 GB/s"),
        (units.seconds, "5|nan s|1 m|1 GB/s|1 us # or 2"),
        (units.size, "4096|64K|64 kb|64 Kb|1 mb|8 kbit|1.5 B|-1 B|1e999 kB|64 kB/s"),
    ],
)
def test_a_quantity_that_could_be_misread_is_named(read, spellings):
    for text in spellings.split("|"):
        with pytest.raises(ValueError, match=re.escape(repr(text))):
            read(text)


@given(
    st.sampled_from(["k", "M", "G", "T", "Gi"]),
    st.sampled_from(["b/s", "bps", "bit/s", "B/s", "Bps", "byte/s"]),
    st.sampled_from([str.lower, str.upper]),
)
def test_a_change_of_case_never_turns_bits_into_bytes(scale, unit, recase):
    text = f"8 {scale}{unit}"
    if unit[1] in "iy":
        assert units.bandwidth(recase(text)) == units.bandwidth(text)
    else:
        with pytest.raises(ValueError, match=r"B/s. for bytes or .*bit/s. for bits"):
            units.bandwidth(recase(text))


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (TORUS.replace('"100 ns"', "100 ns"), r"line 13 \('latency = 100 ns .*plain quotes"),
        (TORUS.replace("buffer =", "bufer ="), "net.toml: link.bufer: there is no such key"),
        (TORUS.replace('"torus"', '"taurus"'), "kind must be one of .*, not 'taurus'"),
        (TORUS + "#" * 2**22, "too large to be a network file"),
    ],
    ids=range(4),
)
def test_a_mistake_in_a_network_file_is_named(tmp_path, saved, message):
    (tmp_path / "net.toml").write_text(saved)
    with pytest.raises(HopcastError, match=message):
        load_network(tmp_path / "net.toml")


def test_every_wrong_key_is_named_at_once():
    with pytest.raises(HopcastError) as refusal:
        load_network("torus", ["topology.shape=[0, 2, -1]", "link.speed=1", "nic.latency=5"])
    named = re.findall(r"(\w+(?:\.\w+)+): ", str(refusal.value))
    assert named == ["topology.shape.0", "topology.shape.2", "link.speed", "nic.latency"]


def test_too_many_ranks_are_refused(record, hopcast):
    path = record(5, lambda rank: None)
    result = hopcast("replay", path, "--network", "torus", "--set", "topology.shape=[2]", status=1)
    assert "5 ranks do not fit on 4 nodes" in result.stderr


@pytest.mark.parametrize("name", PRESETS)
def test_presets_have_512_nodes_and_equal_the_reference_files(name):
    assert load_network(name).topology.nodes == 512
    reference = Path(__file__).parents[2] / "shared" / "networks" / f"{name}.toml"
    if reference.exists():
        assert load_network(reference).settings() == load_network(name).settings()


@pytest.mark.parametrize(
    ("name", "typed", "plain"),
    [
        ("Fat_Tree", "topology.kind=FatTree", "topology.kind=fat-tree"),
        ("fattree", "topology.routing=D mod K", "topology.routing=d-mod-k"),
        ("fat-tree", " Topology.Down = 4, 4, 2", "topology.down=[4,4,2]"),
        ("torus", "topology.shape=16", "topology.shape=[16]"),
        ("aries", "topology.group_shape=4x2", "topology.group_shape=[4,2]"),
        ("torus", "collectives.by_node=No", "collectives.by_node=false"),
        ("torus", "link.latency=1e3 ns", "link.latency=1 us"),
        ("torus", "placement.kind=Optimised", "placement.kind=optimized"),
    ],
)
def test_overrides_are_taken_as_typed(name, typed, plain):
    assert load_network(name, [typed]).settings() == load_network(name, [plain]).settings()


def test_a_switch_is_named_as_reports_name_it():
    by_name = load_network("fat-tree", ['link.failed=[["Aggregation 1", "leaf0"]]'])
    by_number = load_network("fat-tree", ["link.failed=[[0, 65]]"])
    assert by_name.failed_links == by_number.failed_links
    assert len(by_name.failed_links) == 2


def graph(folder, edges, keys="", leaves="*"):
    (folder / "edges.txt").write_bytes(edges if isinstance(edges, bytes) else edges.encode())
    topology = f'[topology]\nkind = "graph"\nedges = "edges.txt"\nleaf_names = "{leaves}"\n{keys}\n'
    (folder / "net.toml").write_text(topology + TORUS[TORUS.index("[link]") :])
    return load_network(folder / "net.toml")


@pytest.mark.parametrize(
    "saved",
    [
        "s2 s10\ns10 top fast\n",
        "\ufeffS2  S10\r\n\r\n# up\r\n  s10\ttop\tFast # this one\r\n",
        'Source,Target,Class\n"s2","s10",\ns10, top, fast\n,,\n',
        "from;to;class\ntop;s10;fast\ns10;s2;link\n",
        "class,target,source\nlink,s10,s2\nfast,top,s10\n",
        ",source,target,type\n0,s2,s10,\n1,s10,top,fast\n",
        "sep=;\nfrom;to;Notes;class\ns2;s10;short\ns10;top;;fast\n",
        "s2\xa0s\uff11\uff10\ns10 top fast#up",
        "s2 s10 {}\ns10 top fast",
        "s2 -- s10\ns10 <-> top fast",
        "s 2,s 10\ns 10,top,fast\n",
        '"s 2" "s 10"\n"s 10" top fast\n',
    ],
)
def test_an_edge_list_is_read_as_people_save_it(tmp_path, saved):
    topology = graph(tmp_path, saved, leaves="S*").topology
    assert [name.replace(" ", "") for name in topology.wired.switch_names()] == ["s2", "s10", "top"]
    wiring = topology.wired.wiring(0, 3)
    links = zip(wiring["from"], wiring["to"], wiring["class"], strict=True)
    cables = [(a, b, topology.classes[kind]) for a, b, kind in links if a < b]
    assert (topology.nodes, cables) == (2, [(0, 1, "link"), (1, 2, "fast")])


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("", "has no cables"),
        ("a b\nb\0 c\n", "line 2: expected two different switches"),
        ("source,target\na,b,c\n", "line 2: more columns than the header"),
        ("a b\nc\n", "line 2: expected two different switches"),
        ("a b\nb b\n", "line 2: expected two different switches"),
        ("a,b\nb,,c\n", "line 2: expected two different switches"),
        ("a b 10\n", "line 1: the third column names a class"),
        ("source,target,weight\na,b,heavy\n", "line 1: the columns are .* not 'weight'"),
        ("a b\nb a\n", "both ways round"),
        ("leaf3 top\nleaf-03 top\n", "both 'leaf3' and 'leaf-03'"),
        ("My network\na b\n", "no path leads from a to my"),
        ("a b\n".encode("utf-16"), "as UTF-8 text"),
    ],
)
def test_a_mistake_in_an_edge_list_is_named(tmp_path, saved, message):
    with pytest.raises(HopcastError, match=f"edges.txt.*{message}"):
        graph(tmp_path, saved)


def test_a_switch_on_no_route_is_pointed_out(tmp_path, caplog):
    cables = "leaf1 spine1\nleaf2 spine1\nleaf1 spine2\nleaf2 spine2\n"
    warn_about(graph(tmp_path, cables, leaves="leaf*"))
    assert "misspelt" not in caplog.text
    warn_about(graph(tmp_path, cables + "leaf1 spnie2\n", leaves="leaf*"))
    assert "spnie2 has no nodes" in caplog.text


def test_switches_are_told_apart_as_a_reader_would(tmp_path):
    topology = graph(tmp_path, "#1\ncaf\u00e9,rack #1\ncafe\u0301,rack #2 # new\n").topology
    assert topology.wired.switch_names() == ["caf\u00e9", "rack #1", "rack #2"]


def test_an_edge_list_past_the_limits_is_refused_where_it_passes_them(tmp_path):
    most = edge_list.MAX_SWITCHES
    with pytest.raises(HopcastError, match=f"line {most}: a graph has at most 16,384 switches"):
        graph(tmp_path, "".join(f"hub s{number}\n" for number in range(2 * most)))
    with pytest.raises(HopcastError, match="too many lines"):
        graph(tmp_path, "a b\n" * (3 * edge_list.MAX_CABLES))


def most_valleys(cables):
    """On any shortest path, with switches ranked by their distance from switch 0."""
    near = {}
    for a, b in cables:
        near.setdefault(a, []).append(b)
        near.setdefault(b, []).append(a)

    def walk(source, rank):
        front, seen, hops = {(source, False, 0)}, set(), 0
        while front:
            yield from ((here, hops, valleys) for here, _, valleys in front)
            seen |= {here for here, *_ in front}
            hops += 1
            front = {
                (to, rank(to) > rank(here), valleys + (fell and rank(to) < rank(here)))
                for here, fell, valleys in front
                for to in near[here]
                if to not in seen
            }

    ranks = {here: (hops, here) for here, hops, _ in walk(0, int)}
    return max(valleys for source in near for *_, valleys in walk(source, ranks.get))


@pytest.mark.parametrize(("switches", "extra"), [(40, 0), (60, 60), (270, 8), (270, 150)])
def test_a_graph_has_a_virtual_channel_for_each_valley_of_a_route(tmp_path, switches, extra):
    draw = random.Random(extra)
    cables = [(draw.randrange(max(end - 9, 0), end), end) for end in range(1, switches)]
    cables += [sorted(draw.sample(range(switches), 2)) for _ in range(extra)]
    network = graph(tmp_path, "".join(f"{a} {b}\n" for a, b in cables))
    assert network.router.lanes() == most_valleys(cables) + 1


def test_files_are_found_beside_the_network_file_and_by_a_printed_copy(tmp_path, record):
    (tmp_path / "place.txt").write_text("2\n0\n")
    graph(tmp_path, "a b\nb c\n", '[placement]\nfile = "place.txt"')
    (copy := tmp_path / "elsewhere" / "net.toml").parent.mkdir()
    copy.write_text(api.network_toml(tmp_path / "net.toml", overrides=["nic.latency=0 s"]))
    path = record(2, lambda rank: rank.recv(0) if rank.rank else rank.send(1, 1000))
    assert api.replay(path, copy).time_s == pytest.approx(2 * 100e-9 + 1000 / 10e9, rel=1e-4)


@pytest.mark.parametrize(
    ("overrides", "where"),
    [
        (["link.latency=5 us"], "dimension-0 links"),
        (["link.latency=5 us", "link.bandwidth=2 GB/s", "link.parallel=2"], None),
        (["link.latency=9 us", "link.bandwidth=2 GB/s", "link.parallel=3"], "dimension-0 links"),
        (["nic.latency=4 us"], "ejection"),
        (["nic.latency=4 us", "topology.kind=mesh"], "injection"),
        ([], None),
    ],
)
def test_a_buffer_that_caps_a_stream_is_warned_of_with_the_size_needed(
    record, caplog, overrides, where
):
    def rate(*more):
        caplog.clear()
        settings = ["topology.nodes_per_switch=1", "mpi.eager_limit=1 GB", *overrides, *more]
        return 4e7 / api.replay(path, "torus", overrides=settings).time_s

    path = record(2, lambda rank: rank.recv(0) if rank.rank else rank.send(1, 40_000_000))
    line_rate, capped = rate("link.buffer=10 MB"), rate()
    if where is None:
        assert not caplog.records
        assert capped == pytest.approx(line_rate, rel=1e-3)
        return
    [warning] = caplog.messages
    found = re.search(f'of {where}: .* about (.*), not .*link.buffer="([0-9]+) B"', warning)
    assert capped == pytest.approx(units.bandwidth(found[1]), rel=0.03)
    assert rate(f"link.buffer={found[2]} B") == pytest.approx(line_rate, rel=1e-3)
    assert not caplog.records
    assert rate(f"link.buffer={int(found[2]) - 1} B") < 0.999 * line_rate


def test_idle_nics_are_warned_of_once(record, hopcast):
    path = record(2, lambda rank: None)
    result = hopcast("congestion", path, "--network", "frontier", "--set", "node.ranks=2")
    assert result.stderr.count("only 2 of a node's 4 are used") == 1


@pytest.mark.parametrize(
    ("network", "setting", "warning"),
    [
        ("aries", "link.bandwidth=50 GB/s", "link.classes.global.bandwidth does"),
        ("fat-tree", "link.classes.aggregation-uplink.latency=1 us", "no aggregation-uplink links"),
    ],
)
def test_an_override_that_does_less_than_it_seems_is_pointed_out(
    hopcast, fresh, network, setting, warning
):
    hopcast("synth", "halo", "--ranks", 16, "-o", trace := fresh())
    replayed = hopcast("replay", trace, "--network", network, "--fit", "--set", setting)
    assert warning in replayed.stderr
