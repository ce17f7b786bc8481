"""Changes to an application that a replay tries out: read from options, and built for an engine."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, TypeVar

lazy import numpy as np
lazy from numpy.typing import NDArray

from hopcast import _native, units
from hopcast.errors import HopcastError
from hopcast.trace import Trace
lazy from hopcast.calls import mpi_functions
lazy from hopcast.replay.experiment import Experiment

Value = TypeVar("Value")
type Mask = NDArray[np.bool_]

_LONGEST_S = 1e6
_MOST_CALLS_TO_MERGE = 4 * 10**9  # the plan reads each twice, and numbers messages in 32 bits
_ANY_SIZE = 2**62
_SEEDS_APART = 0x9E3779B97F4A7C15  # so that no job meets the next seed of another

_SLOWDOWN = re.compile(r"(?P<ranks>[^=]*)=\s*(?P<factor>\S+)(\s+before\s+(?P<site>.+))?", re.I)
_RANGE = re.compile(r"([0-9]{1,9})(?:\s*(-)\s*([0-9]{1,9})?(?:\s*:\s*([1-9][0-9]{0,8}))?)?")


def _duration(text: object) -> float:
    value = units.seconds(text)
    if not 0 <= value <= _LONGEST_S:
        raise ValueError(f"a time must be from 0 to {_LONGEST_S:,.0f} s")
    return value


def _whole(least: int, most: int) -> Callable[[Any], int]:
    def read(value: Any) -> int:
        if not isinstance(value, Integral) or not least <= int(value) <= most:
            raise ValueError(f"it must be a whole number from {least} to {most:,}")
        return int(value)

    return read


def _rank_range(text: str) -> slice:
    if text.lower() == "all":
        return slice(0, None)
    if not (found := _RANGE.fullmatch(text)):
        raise ValueError(f"{text!r} names no ranks; write them like 3, 4-7, 0-:8 or all")
    first, dash, last, stride = found.groups()
    if last and int(last) < int(first):
        raise ValueError(f"the ranks {text} run backwards")
    return slice(
        int(first), None if dash and not last else int(last or first) + 1, int(stride or 1)
    )


@dataclass(frozen=True)
class Slowdown:
    ranks: tuple[slice, ...]
    factor: float
    before: str | None

    @classmethod
    def read(cls, text: object) -> Slowdown:
        if not isinstance(text, str) or not (found := _SLOWDOWN.fullmatch(text.strip())):
            raise ValueError('write it like "0,4-7=1.5", or "0=2 before solve.c:40"')
        try:
            factor = float(found["factor"])
        except ValueError:
            factor = math.nan
        if not 0 <= factor < math.inf:
            raise ValueError(f"the factor must be a number from 0 up, not {found['factor']}")
        ranks = tuple(_rank_range(part.strip()) for part in found["ranks"].split(","))
        return cls(ranks, factor, found["site"])

    def rank_mask(self, ranks: int) -> Mask:
        mask = np.zeros(ranks, bool)
        for named in self.ranks:
            if (highest := max(named.start, (named.stop or 0) - 1)) >= ranks:
                raise HopcastError(f"--slow names rank {highest}, but the last is {ranks - 1}")
            mask[named] = True
        return mask

    def site_mask(self, trace: Trace) -> Mask:
        """Empty for all sites."""
        if self.before is None:
            return np.zeros(0, bool)
        # Whole words, but for the underscore that Fortran adds.
        words = re.compile(rf"(?<!\w){re.escape(self.before)}_?(?!\w)", re.I)
        mask = np.array([bool(words.search(name)) for name in trace.site_names], bool)
        if not mask.any():
            raise HopcastError(
                f"--slow names {self.before!r}, but no call site's name has that; they are like "
                f"{trace.site_names[len(mask) // 2]!r}"
            )
        return mask


@dataclass(frozen=True)
class Noise:
    length_s: float
    mean_interval_s: float

    @classmethod
    def read(cls, text: object) -> Noise:
        parts = text.lower().split("every") if isinstance(text, str) else []
        if len(parts) != 2:
            raise ValueError('write it like "100 us every 10 ms"')
        noise = cls(*(_duration(part.strip()) for part in parts))
        if noise.mean_interval_s < 1e-9:
            raise ValueError("the interval must be at least 1 ns")
        return noise


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _read[Value](name: str, value: object, reader: Callable[[Any], Value]) -> Value:
    try:
        return reader(value)
    except ValueError as error:
        raise HopcastError(f"{_flag(name)} {value!r}: {error}") from None


def _nonblocking_sites(trace: Trace) -> Mask:
    """Those whose function has an MPI_I form; making a communicator or a window has none."""
    known = {f"mpi_{function.name.lower()}" for function in mpi_functions()}
    forms = (name.lower().removesuffix("_c").replace("mpi_", "mpi_i") for name in trace.functions)
    return np.array([form in known for form in forms], bool)


@dataclass(frozen=True)
class WhatIfs:
    slow: tuple[Slowdown, ...] = ()
    noise: tuple[Noise, ...] = ()
    noise_seed: int = 0
    nonblocking_collectives: bool = False
    merge_bytes: int | None = None
    merge_exchanges: int = 1
    ranks_per_core: int = 1
    context_switch_s: float = 0.0
    job: int = 0
    # Replays on other networks and placements need no new plan.
    _plans: dict[object, _native.MergePlan] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def read(cls, options: Mapping[str, Any]) -> WhatIfs:
        def one(name: str, reader: Callable[[Any], Value], default: Value) -> Value:
            return default if options.get(name) is None else _read(name, options[name], reader)

        def each(name: str, reader: Callable[[Any], Value]) -> tuple[Value, ...]:
            given = options.get(name)
            values = given if isinstance(given, list | tuple) else [given] * (given is not None)
            return tuple(_read(name, value, reader) for value in values)

        for name, needed in (("noise_seed", "noise"), ("context_switch", "ranks_per_core")):
            if options.get(name) is not None and not options.get(needed):
                raise HopcastError(f"{_flag(name)} needs {_flag(needed)}")
        unlimited = None if options.get("merge_exchanges") is None else _ANY_SIZE
        return cls(
            each("slow", Slowdown.read),
            each("noise", Noise.read),
            one("noise_seed", _whole(0, 2**63 - 1), 0),
            bool(options.get("nonblocking_collectives")),
            one("merge_messages", units.size, unlimited),
            one("merge_exchanges", _whole(1, 10**9), 1),
            one("ranks_per_core", _whole(1, 4096), 1),
            one("context_switch", _duration, 0.0),
        )

    def for_job(self, number: int) -> WhatIfs:
        """Jobs that share a machine get noise of their own."""
        return replace(self, job=number) if self.noise else self

    def check(self, trace: Trace, engine: str) -> None:
        """Refuses now what a replay would refuse."""
        for slow in self.slow:
            slow.rank_mask(trace.info.ranks)
            slow.site_mask(trace)
        if engine == "sstmacro":
            self.refuse_on_sstmacro()

    def refuse_on_sstmacro(self) -> None:
        reasons = {
            "--nonblocking-collectives, since a rank's trace cannot pass a collective on while "
            "the rank computes": self.nonblocking_collectives,
            "--ranks-per-core, since each rank's trace has its own clock": self.ranks_per_core > 1,
        }
        for reason, chosen in reasons.items():
            if chosen:
                raise HopcastError(f"SST/macro cannot replay {reason}; use --engine packet")

    def merge_plan(self, job: Experiment) -> _native.MergePlan | None:
        if self.merge_bytes is None:
            return None
        if (calls := job.recorded.calls) > _MOST_CALLS_TO_MERGE:
            raise HopcastError(
                f"merging takes at most {_MOST_CALLS_TO_MERGE:,} calls, not {calls:,}; "
                "try fewer --steps"
            )
        limits = self.merge_bytes, self.merge_exchanges, job.network.mpi.eager_limit
        key = job.trace.structure, job.part, *limits
        if key not in self._plans:
            self._plans[key] = _native.MergePlan(*key)
        return self._plans[key]

    def applied_to(self, recorded: _native.Playback, job: Experiment) -> _native.Playback:
        if self == WhatIfs():
            return recorded
        built, trace = _native.WhatIfs(), job.trace
        for slow in self.slow:
            built.slow(slow.factor, slow.rank_mask(trace.info.ranks), slow.site_mask(trace))
        for noise in self.noise:
            built.add_noise(noise.length_s, noise.mean_interval_s)
        built.noise_seed = (self.noise_seed + self.job * _SEEDS_APART) % 2**64
        if self.nonblocking_collectives:
            built.unblock(_nonblocking_sites(trace))
        if plan := self.merge_plan(job):
            built.merges = plan
        if self.ranks_per_core > 1:
            built.share_cores(job.slots // self.ranks_per_core, self.context_switch_s)
        return built.applied_to(recorded)
