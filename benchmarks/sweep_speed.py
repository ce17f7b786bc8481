"""A sweep of 100 designs over mitgcm-64: from nothing, resumed, and as a loop of replays."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from replay_inputs import NETWORKS
from tables import Table
from timing import HOPCAST, BenchmarkError, scaled, seconds, timed

from hopcast import api
from hopcast.traces import example_traces

AXES = {
    "link.bandwidth": ["1 GB/s", "2.5 GB/s", "5 GB/s", "10 GB/s", "25 GB/s"],
    "link.latency": ["25 ns", "50 ns", "100 ns", "200 ns", "400 ns"],
    "dragonfly:topology.routing": ["minimal", "ugal"],
}


def replay_each(trace: Path, swept: dict[str, Any]) -> None:
    for row in swept["designs"]:
        overrides = [f"{key}={row[key]}" for key in swept["keys"] if row[key]]
        if api.replay(trace, row["network"], overrides=overrides).time_s != row["time_s"]:
            raise BenchmarkError(f"the sweep and a replay differ on {row['network']} {overrides}")


def measure(folder: Path, size: float) -> Iterator[Table]:
    [trace] = (path for path in example_traces("mitgcm") if path.stem == "mitgcm-64")
    sweep = [HOPCAST, "sweep", trace, "--json", *(f"--network={name}" for name in NETWORKS)]
    for key, values in AXES.items():
        sweep.append(f"--set={key}={','.join(values[: scaled(len(values), size)])}")
    outputs = ("-o", folder / "table.parquet", "--report", folder / "report.html")
    table = Table("sweep", ("sweep", "designs replayed", "wall time"))
    for title, cache, options in (
        ("on every core", "first", ()),
        ("the same, with a Parquet table and a report", "second", outputs),
        ("resumed when finished", "first", ()),
    ):
        run = timed([*sweep, "--cache", folder / cache, *options])
        table.add(title, run.json["replayed"], f"{run.wall_s:.1f} s")
    wall = seconds(lambda: replay_each(trace, run.json))
    table.add("`api.replay` in a loop", len(run.json["designs"]), f"{wall:.1f} s")
    yield table
