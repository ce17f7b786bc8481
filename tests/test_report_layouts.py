"""One bad link among all of a topology's must be drawn, and in its place."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hopcast.replay.section_reader import read_section
from hopcast.replay.topologies import AnyTopology
from hopcast.reporters.layouts import Loads, lay_out

GROUPS = {"groups": 41, "global_links_per_switch": 1}
LARGE = [
    {"kind": "torus", "shape": [40, 40, 40]},
    {"kind": "torus", "shape": [2] * 12},
    {"kind": "mesh", "shape": [5000]},
    {"kind": "hyperx", "shape": [40, 1, 40]},
    {"kind": "fat-tree", "down": [4, 16, 16, 16], "up": [8, 8, 8]},
    {"kind": "dragonfly", "switches_per_group": 50, **GROUPS},
    {"kind": "cascade", "group_shape": [40, 3], **GROUPS},
    {"kind": "dragonfly+", "leaves_per_group": 70, "spines_per_group": 9, **GROUPS}
    | {"global_links_per_switch": 40},
]


def built(keys):
    return read_section(AnyTopology, keys)


def all_links(topology):
    """With one for the nodes of each leaf, last."""
    wiring = topology.wired.wiring(0, topology.wired.switches())
    return [np.append(wiring[end], np.arange(topology.leaves)) for end in ("from", "to")]


def with_bad_link(topology, start, end):
    starts, ends = all_links(topology)
    bad = (starts == start) & (ends == end)
    assert bad.any()
    return lay_out(Loads(starts, ends, 1.0 + bad, bad), topology).panels


def bad_strokes(panel):
    return panel.strokes[panel.stroke_values == 2].tolist()


def check_bounded_and_lossless(topology):
    starts, ends = all_links(topology)
    for link in (0, len(starts) // 3, len(starts) - 1):
        panels = with_bad_link(topology, starts[link], ends[link])
        shown = [np.append(panel.dot_values, panel.stroke_values) for panel in panels]
        assert sum(map(len, shown)) < 15_000
        counts = [np.count_nonzero(values == 2) for values in shown]
        assert max(counts) == 1
        assert [bool(len(panel.marks)) for panel in panels] == list(map(bool, counts))


@pytest.mark.parametrize("keys", LARGE, ids=lambda keys: keys["kind"])
def test_a_large_topology_takes_few_shapes_and_hides_no_bad_link(keys):
    check_bounded_and_lossless(built(keys))


@pytest.mark.parametrize(("leaves", "form"), [("*", "ring"), ("leaf*", "rows")])
def test_a_graph_is_drawn_in_rows_if_it_is_like_a_tree(tmp_path, leaves, form):
    cables = (f"leaf{leaf},spine{(leaf + step) % 90}" for leaf in range(300) for step in (0, 1, 7))
    (tmp_path / "edges.csv").write_text("\n".join(cables))
    topology = built({"kind": "graph", "edges": str(tmp_path / "edges.csv"), "leaf_names": leaves})
    check_bounded_and_lossless(topology)
    assert with_bad_link(topology, 0, 0)[0].form == form


@given(st.sampled_from(["torus", "mesh", "hyperx"]), st.data())
def test_a_stroke_leaves_its_switch_towards_the_next(kind, data):
    shape = sorted(data.draw(st.lists(st.integers(3, 8), min_size=3, max_size=3)), reverse=True)
    topology = built({"kind": kind, "shape": shape})
    wiring = topology.wired.wiring(0, topology.leaves)
    link = data.draw(st.integers(0, len(wiring["from"]) - 1))
    ends = [wiring[end][link] for end in ("from", "to")]
    names = map(topology.wired.switch_name, ends)
    start, end = (np.array(re.findall(r"\d+", name), int) for name in names)
    step = np.sign((end - start + 1) % shape - 1 if kind == "torus" else end - start)

    panel = with_bad_link(topology, *ends)[start[2]]
    [[near, far]] = bad_strokes(panel)
    assert (panel.title, near) == (f"dimension 2 = {start[2]}", list(start[:2]))
    assert list(np.sign(np.subtract(far, near))) == list(step[:2] + step[2])


def test_a_link_down_a_tree_is_the_upper_half_of_its_cable():
    tree = built({"kind": "fat-tree", "down": [2, 4], "up": [2]})
    assert tree.wired.switch_name(5) == "core 1"
    [panel] = with_bad_link(tree, 5, 0)
    assert bad_strokes(panel) == [[[3 / 4, 1], [(3 / 4 + 1 / 8) / 2, 0.5]]]
    assert [name.split()[:2] for _, name in panel.y_ticks] == [["leaf", "4"], ["core", "2"]]


def test_the_close_up_of_a_dragonfly_is_of_the_group_with_the_bad_link():
    keys = {"kind": "dragonfly", "groups": 5, "switches_per_group": 4, "global_links_per_switch": 1}
    between, inside = with_bad_link(built(keys), 3 * 4 + 1, 3 * 4 + 2)
    assert between.names[np.nanargmax(between.dot_values)] == "3"
    assert inside.title == "Inside group 3"
    assert bad_strokes(inside) == [[list(inside.dots[1]), list(inside.dots[1:3].mean(axis=0))]]


def test_a_small_job_fills_the_figure_of_a_large_machine():
    torus = built({"kind": "torus", "shape": [50, 50, 50]})
    first = 7 + 50 * 20 + 2500 * 30
    starts = np.arange(first, first + 3)
    [panel] = lay_out(Loads(starts, starts + 1, np.ones(3), starts < 0), torus).panels
    assert [name for _, name in panel.x_ticks + panel.y_ticks] == ["7", "8", "9", "10", "20"]
    assert panel.title == "dimension 2 = 30"
