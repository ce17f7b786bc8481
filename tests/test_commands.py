import json
import subprocess
import sys
from pathlib import Path

import pytest

from hopcast import api
from hopcast.traces import example_traces

DATA = Path(__file__).parent / "data"
HOPCAST = Path(sys.executable).parent / "hopcast"


@pytest.mark.parametrize("trace", example_traces("*"), ids=lambda path: path.stem)
def test_shipped_traces_have_the_pairs_that_were_counted_independently(trace, hopcast):
    assert hopcast("pairs", trace).stdout == (DATA / f"{trace.stem}.csv").read_text()
    info = json.loads(hopcast("info", trace, "--json").stdout)
    replayed = json.loads(hopcast("replay", trace, "--network", "dragonfly", "--json").stdout)
    assert [replayed[key] for key in ("ranks", "messages", "bytes")] == [
        info[key] for key in ("ranks", "messages", "bytes")
    ]
    assert info["steps"] == (20 if trace.stem.startswith("gtc") else 3)


def test_the_stored_steps_of_mpas_are_its_halo_exchanges_and_not_its_set_up():
    for trace in example_traces("mpas"):
        functions = api.events(trace, ranks=[1], phase="loop").read_all()["function"].to_pylist()
        assert functions.count("MPI_Waitany") == functions.count("MPI_Irecv") > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["info", "nowhere.hop"], "nowhere.hop does not exist"),
        (["info", DATA], "neither"),
        (["info", example_traces("mitgcm")[0].parent], "several traces"),
        (["pairs", example_traces("mitgcm")[0], "--phase", "middle"], "no phase 'middle'"),
        (["pairs", example_traces("mitgcm")[0], "--steps", "4"], "steps 1 to 3"),
        (["replay", example_traces("mitgcm")[0], "--network", "ring"], "neither a network file"),
        (["capture", "-o", "x.hop", "--", "no-such-launcher"], "no program"),
    ],
)
def test_a_mistake_gets_a_message(hopcast, arguments, message):
    assert message in hopcast(*arguments, status=1).stderr


HEAVY = {"scipy", "matplotlib", "jinja2", "distributed", "pymetis", "otf2", "pyarrow.compute"}
NUMERIC = {"numpy", "pyarrow", "msgspec", "rich", "quantiphy", "tomlkit", "subprocess"}
TRACE = DATA / "format-1" / "recorded.hop"


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], NUMERIC | {"hopcast._native"}),
        (["info", TRACE], NUMERIC | {"hopcast.commands.replay", "hopcast.api.replaying"}),
        (["pairs", TRACE], {"msgspec", "rich", "hopcast.replay", "hopcast.extrapolate"}),
        (["replay", TRACE, "--network", "torus"], {"rich", "hopcast.extrapolate"}),
        (
            ["replay", TRACE, "--network", "torus", "--json"],
            NUMERIC - {"msgspec"} | {"hopcast.extrapolate"},
        ),
    ],
    ids=["help", "info", "pairs", "replay", "replay as JSON"],
)
def test_a_command_loads_only_what_it_needs(arguments, unwanted):
    code = (
        "import sys; from hopcast.commands import main; "
        "main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    said = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True)
    loaded = set(said.splitlines()[-1].split())
    assert "click" in loaded
    assert loaded & (HEAVY | unwanted) == set()


def test_a_misspelt_command_gets_a_suggestion(hopcast):
    assert "Did you mean 'replay'?" in hopcast("repaly", status=2).stderr


def test_the_demo_captures_extrapolates_and_compares():
    output = subprocess.run([HOPCAST, "demo"], capture_output=True, text=True, check=True).stdout
    for expected in ("hottest cell", "messages     320", "16x16", "torus", "fat-tree", "dragonfly"):
        assert expected in output


def test_the_coverage_page_matches_the_call_table():
    docs = Path(__file__).parents[1] / "docs"
    generated = subprocess.check_output([sys.executable, docs / "coverage.py"], text=True)
    assert generated == (docs / "mpi-coverage.md").read_text()
