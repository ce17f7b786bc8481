"""One replay of a sweep, as it is sent to a child process."""

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, cast

from hopcast.api.replaying import ReplayOptions, _experiment
from hopcast.errors import HopcastError
from hopcast.replay import engines
from hopcast.replay.experiment import Experiment
from hopcast.replay.inventory import take_inventory
from hopcast.replay.network import Network
from hopcast.replay.network_file import load_network
from hopcast.replay.sstmacro.models import Settings
from hopcast.sweep.designs import Design
from hopcast.sweep.fingerprints import (
    check_unchanged,
    code_digest,
    digest,
    network_digest,
    trace_digest,
)
from hopcast.trace import Trace

COUNTS = ("nodes", "switches", "links", "bisection_bytes_per_s")

_loaded_code = cache(code_digest)


@lru_cache(maxsize=1)
def _loaded_trace(folder: Path, _digest: str) -> Trace:
    """A process reads a trace once for all the cases that it gets."""
    return Trace(folder)


@dataclass(frozen=True)
class Method:
    """What all of a sweep's cases share."""

    engine: str
    sst: Settings | None
    options: dict[str, Any]  # the ReplayOptions that are not part of the network
    code: str
    cwd: Path

    def key(self, design: Design, seed: int) -> str:
        """Of a result, among those of one trace and one build."""
        return digest(design.digest, seed, self.engine, self.sst, self.options)

    def enter(self, *needed: Path) -> None:
        """Readies a child process, which may be on another machine."""
        for folder in (self.cwd, *needed):
            if not folder.is_dir():
                raise HopcastError(
                    f"{os.uname().nodename} has no folder {folder}; keep the working folder, the "
                    "traces and --cache on a file system that all workers share"
                )
        os.chdir(self.cwd)
        check_unchanged("hopcast's code", _loaded_code(self.engine), self.code)


@dataclass(frozen=True)
class Case:
    method: Method
    folder: Path
    trace: str  # its digest
    design: Design
    seed: int  # added to each seed that there is

    def experiment(self, network: Network) -> AbstractContextManager[Experiment]:
        options = dict(self.method.options)
        options["overrides"] = [
            *self.design.overrides,
            f"topology.seed={network.topology.seed + self.seed}",
            f"placement.seed={network.placement.seed + self.seed}",
        ]
        if options.get("noise"):
            options["noise_seed"] = (options.get("noise_seed") or 0) + self.seed
        return _experiment(self.folder, self.design.network, cast(ReplayOptions, options))

    def _unchanged_network(self) -> Network:
        network = load_network(self.design.network, self.design.overrides)
        check_unchanged("the trace", trace_digest(self.folder), self.trace)
        check_unchanged("the network", network_digest(network), self.design.digest)
        return network

    def __call__(self) -> dict[str, Any]:
        self.method.enter(self.folder)
        asked = self._unchanged_network()
        with self.experiment(asked) as opened:
            experiment = replace(opened, trace=_loaded_trace(self.folder, self.trace))
            result = engines.replay(
                experiment, self.method.engine, None, self.method.sst, one_core=True
            )
            inventory = take_inventory("", experiment.network)
        self._unchanged_network()
        resized = {
            f"topology.{key}": value
            for key, value in experiment.network.topology.settings().items()
            if key != "seed" and value != getattr(asked.topology, key)
        }
        counts = {name: getattr(inventory, name) for name in COUNTS}
        return {"time_s": result.time_s, **counts, "resized": resized}
