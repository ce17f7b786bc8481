"""A part of a trace placed on a network, ready for any engine."""

import math
from collections.abc import Buffer, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

lazy import numpy as np

from hopcast import _native
from hopcast._native import Detail, Model
from hopcast.errors import HopcastError
from hopcast.manifest import Info
from hopcast.packed import Ints
from hopcast.replay import running
from hopcast.replay.machine import build_machine, nodes_of
from hopcast.replay.network import Network
from hopcast.replay.placement import place
from hopcast.replay.what_ifs import WhatIfs
from hopcast.store import Columns
from hopcast.trace import Trace


@dataclass(frozen=True)
class Experiment:
    trace: Trace
    network: Network
    part: _native.Slice
    compute_scale: float = 1.0
    io: bool = True
    recorded_order: bool = False
    what_ifs: WhatIfs = field(default_factory=WhatIfs)
    placed: Buffer | None = field(default=None, compare=False)  # in place of [placement]

    def __post_init__(self) -> None:
        if not 0 <= self.compute_scale < math.inf:
            raise HopcastError(f"computation cannot be scaled by {self.compute_scale}")
        if self.part.phase == _native.Phase.marked and not self.census.balanced:
            raise HopcastError(f"messages cross the edges of phase {self.part.mark}")

    @cached_property
    def census(self) -> _native.Census:
        return self.trace.structure.census(self.part)

    @property
    def recorded(self) -> Info | _native.Census:
        """The counts of the part, before any what-if."""
        return self.trace.info if self.part.phase == _native.Phase.all else self.census

    @property
    def traffic(self) -> tuple[int, int]:
        """The application's own messages as they are replayed, and their bytes."""
        plan = self.what_ifs.merge_plan(self)
        return self.recorded.messages - (plan.messages_saved() if plan else 0), self.recorded.bytes

    @cached_property
    def slot_buffer(self) -> Buffer:
        """Where each rank runs: its node times node.ranks, plus its place in the node."""
        return place([self])[0] if self.placed is None else self.placed

    @property
    def slots(self) -> Ints:
        return np.asarray(self.slot_buffer)

    @property
    def playback(self) -> _native.Playback:
        choices = self.network.collectives.build(nodes_of(self.network, self.slot_buffer))
        recorded = _native.Playback(
            self.part, self.compute_scale, self.io, self.recorded_order, choices
        )
        return self.what_ifs.applied_to(recorded, self)

    def without_io(self) -> Experiment:
        return replace(self, io=False, placed=self.slot_buffer)

    def run(self, model: Model, statistics: bool = False) -> Columns:
        return running.run(set_up([self]), model, Detail.all if statistics else Detail.none)


def set_up(jobs: Sequence[Experiment]) -> running.Setup:
    """Of one job, or of several that were placed together. They start at the same instant."""
    slots = memoryview(b"".join(job.slot_buffer for job in jobs)).cast("q")
    machine = build_machine(jobs[0].network, slots)
    return running.Setup([(job.trace.for_replay, job.playback) for job in jobs], machine)


def run_time(outcome: Mapping[str, Buffer]) -> float:
    return max(memoryview(outcome["finished"])) / running.PICOSECONDS
