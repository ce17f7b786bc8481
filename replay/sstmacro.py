"""Replays on the real SST/macro: writes its inputs, runs sstmac and reads the time back."""

import logging
import re
import resource
import shutil
import tempfile
from pathlib import Path

from hopcast import _native
from hopcast.errors import HopcastError
from hopcast.programs import output_of
from hopcast.replay.experiment import Experiment
from hopcast.replay.sstmacro_parameters import parameter_file

log = logging.getLogger(__name__)

_TOTAL = re.compile(r"Estimated total runtime of\s+([0-9.]+) seconds")
_SPARE_FILES = 64


def find_sstmac() -> Path:
    found = shutil.which("sstmac")
    if found is None:
        raise HopcastError(
            "the sstmacro engine needs SST/macro's sstmac on PATH. Get it from "
            "https://github.com/sstsimulator/sst-macro and build it as its README says, or use "
            "--engine packet, which needs nothing"
        )
    return Path(found).absolute()


def write_inputs(experiment: Experiment, folder: Path) -> set[str]:
    """Writes trace.ini and idle.ini, and their DUMPI traces. Returns the approximations made.

    SST/macro's MPI_Init holds an allreduce, which the idle trace measures.
    """
    network, ranks = experiment.network, experiment.trace.info.ranks
    for name in ("trace", "idle"):
        (folder / f"{name}.ini").write_text(parameter_file(network, ranks, f"{name}.meta"), "ascii")
    _native.write_idle_dumpi(ranks, str(folder / "idle"))
    programs, prefix = experiment.trace.programs, str(folder / "trace")
    return _native.write_lowered_dumpi(
        programs, experiment.playback, network.mpi.overhead, prefix, False
    )


def _allow_open_files(ranks: int) -> None:
    needed = ranks + _SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < needed:
        raise HopcastError(
            f"SST/macro opens a file for each of {ranks:,} ranks; the limit is {hard}"
        )
    if 0 <= soft < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))


def _run(sstmac: Path, folder: Path, name: str) -> float:
    output = output_of([sstmac, "-f", f"{name}.ini"], cwd=folder)
    total = _TOTAL.search(output)
    if total is None:
        raise HopcastError(f"sstmac gave no run time:\n{output[-1000:]}")
    return float(total[1])


def simulate(experiment: Experiment, keep: Path | None) -> float:
    sstmac = find_sstmac()
    _allow_open_files(experiment.trace.info.ranks)
    # SST/macro reports a deadlocked run's time as if it had finished.
    experiment.run(_native.Model.instant)
    with tempfile.TemporaryDirectory(prefix="hopcast-") as scratch:
        folder = keep or Path(scratch)
        if keep is not None:
            keep.mkdir()
        approximations = write_inputs(experiment, folder)
        if experiment.network.node.ranks > 1:
            approximations.add("messages within a node have no latency")
        for approximation in sorted(approximations):
            log.warning("On SST/macro, %s.", approximation)
        return round(_run(sstmac, folder, "trace") - _run(sstmac, folder, "idle"), 8)
