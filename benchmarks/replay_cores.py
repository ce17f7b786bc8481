"""What a second core gains a replay: the same command, held to one core and to two."""

import os
import statistics
from collections.abc import Iterator
from pathlib import Path

from replay_inputs import APPLICATIONS, HALOS, STEPS, make_trace
from tables import Table
from timing import HOPCAST, BenchmarkError, Command, scaled, timed

from hopcast import api
from hopcast.traces import example_traces

PAIRS = 5
# An application's ranks and steps, and the network with its options.
LARGER = [
    ("GTC", 256, 80, "fat-tree", "--fit"),
    ("MPAS-A", 256, 8, "fat-tree", "--fit"),
    ("MITgcm", 1024, 1, "torus", "--fit"),
    ("GTC", 4096, 1, "aries"),
]


def one_and_two(command: Command) -> tuple[str, str]:
    cores = sorted(os.sched_getaffinity(0))
    masks = [",".join(map(str, cores[:count])) for count in (1, 2)]
    pairs = [[timed(["taskset", "-c", mask, *command]) for mask in masks] for _ in range(PAIRS)]
    if len({run.output for pair in pairs for run in pair}) != 1:
        raise BenchmarkError(f"one core and two differ on {command}")
    alone = statistics.median(one.wall_s for one, _ in pairs)
    gain = statistics.median(one.wall_s / two.wall_s for one, two in pairs)
    return f"{alone:.2f} s", f"{gain:.2f}"


def measure(folder: Path, size: float) -> Iterator[Table]:
    table = Table("second-core", ("trace", "ranks", "network", "on one core", "gain on two"))

    def add(name: str, trace: Path, network: str, *options: str) -> None:
        command = [HOPCAST, "replay", trace, "--network", network, "--json", *options]
        table.add(name, f"{api.info(trace).ranks:,}", network, *one_and_two(command))

    for name, steps in STEPS.items():
        add(name, trace := make_trace(name, scaled(steps, size), folder), "torus")
        if name in HALOS:
            add(f"{name}, placed at random", trace, "torus", "--placement=random")
    for name, ranks, steps, *network in LARGER:
        trace, runs = folder / f"{name} {ranks}.hop", example_traces(APPLICATIONS[name])
        api.extrapolate(runs, trace, ranks=ranks if size == 1 else 256, steps=scaled(steps, size))
        add(name, trace, *network)
    yield table
