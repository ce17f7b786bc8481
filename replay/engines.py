"""Runs an experiment on the chosen engine."""

from dataclasses import dataclass
from pathlib import Path

from hopcast import _native
from hopcast.errors import HopcastError
from hopcast.replay import running
from hopcast.replay.experiment import Experiment, run_time, set_up
lazy from hopcast.replay.sstmacro.models import Settings
lazy from hopcast.replay.sstmacro.running import simulate

_NATIVE = {"packet": _native.Model.packet, "ideal": _native.Model.ideal}


@dataclass(frozen=True)
class Replay:
    time_s: float
    ranks: int
    messages: int
    bytes: int
    engine: str


def check_engine(engine: str, keep: Path | None = None, sst: Settings | None = None) -> None:
    if engine != "sstmacro" and engine not in _NATIVE:
        raise HopcastError(f"there is no engine {engine!r}; choose packet, ideal or sstmacro")
    if engine != "sstmacro" and keep is not None:
        raise HopcastError("only the sstmacro engine has inputs to keep")
    if engine != "sstmacro" and sst is not None:
        raise HopcastError("--sst-model and --sst-launcher need --engine sstmacro")


def replay(
    experiment: Experiment,
    engine: str,
    keep: Path | None = None,
    sst: Settings | None = None,
    *,
    one_core: bool = False,
) -> Replay:
    check_engine(engine, keep, sst)
    if engine == "sstmacro":
        time = simulate(experiment, sst, keep).time_s
    else:
        setup = set_up([experiment])
        time = run_time(running.run_to_buffers(setup, _NATIVE[engine], one_core=one_core))
    return Replay(time, experiment.trace.info.ranks, *experiment.traffic, engine)
