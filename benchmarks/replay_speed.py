"""The packet engine beside SST/macro's SNAPPR, whole process against whole process.

Needs sstmac on PATH and an MPI that can run 36 ranks here. Takes about five minutes.
"""

import json
import logging
import re
import statistics
import tempfile
from pathlib import Path

from timing import HOPCAST, print_header, print_row, timed

from hopcast import api
from hopcast.capture.local import find_local_mpi
from hopcast.replay.experiment import Experiment
from hopcast.replay.network_file import PRESETS, load_network
from hopcast.replay.sstmacro import find_sstmac, write_inputs
from hopcast.trace import Trace
from hopcast.traces import example_traces

REPEATS = 3


def mitgcm(folder: Path, steps: int) -> Path:
    trace = folder / f"mitgcm-{steps}.hop"
    api.extrapolate(example_traces("mitgcm"), trace, ranks=128, steps=steps)
    return trace


def halo(folder: Path, steps: int) -> Path:
    mpi = find_local_mpi()
    program = mpi.compile(Path(__file__).parent / "halo.c", folder / "halo")
    runs = [folder / f"halo-{ranks}.hop" for ranks in (9, 20, 36)]
    for ranks, run in zip((9, 20, 36), runs, strict=True):
        api.capture([*mpi.launcher(ranks), program], run)
    api.extrapolate(runs, folder / "halo.hop", grid=(32, 16), steps=2 * steps)
    return folder / "halo.hop"


def sstmacro(folder: Path, name: str) -> tuple[float, float]:
    wall, output = timed([find_sstmac(), "-f", f"{name}.ini"], cwd=folder)
    return wall, float(re.findall(r"runtime of\s+(\S+)", output)[0])


def compare(label: str, path: Path, network: str, compute_scale: float, folder: Path) -> None:
    trace = Trace(path)
    experiment = Experiment(trace, load_network(network), trace.select(), compute_scale)
    write_inputs(experiment, folder)
    their_wall, their_total = sstmacro(folder, "trace")
    their_time = their_total - sstmacro(folder, "idle")[1]
    command = [HOPCAST, "replay", path, "--network", network, f"--compute-scale={compute_scale}"]
    runs = [timed([*command, "--json"]) for _ in range(REPEATS)]
    our_wall = statistics.median(wall for wall, _ in runs)
    our_time = json.loads(runs[0][1])["time_s"]
    print_row(
        label,
        network,
        f"{their_wall:.1f} s",
        f"{our_wall:.2f} s",
        f"{their_wall / our_wall:.1f}",
        f"{our_time / their_time - 1:+.1%}",
    )


def main() -> None:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        cases = [
            ("MITgcm, 128 ranks, 18 steps", mitgcm(folder, 18), 1.0),
            ("64 KiB halo, 512 ranks, 280 steps", halo(folder, 280), 0.0),
            ("MITgcm, 128 ranks, 3 steps", mitgcm(folder, 3), 1.0),
        ]
        print_header("trace", "network", "SNAPPR", "hopcast", "ratio", "simulated time")
        for label, trace, compute_scale in cases:
            for network in PRESETS:
                compare(label, trace, network, compute_scale, folder)


if __name__ == "__main__":
    main()
