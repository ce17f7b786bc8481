"""The path from any reader to a trace folder: fold, repair if need be, find the steps, seal."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hopcast import _native, store
from hopcast.errors import HopcastError
from hopcast.manifest import Info
from hopcast.packed import Ints, PackedWriter
from hopcast.trace import Trace, seal, untimed_programs

NO_CUTOFF = np.iinfo(np.int64).max
STEPS_GIVEN = {"steps_from": "--time-steps"}  # in a trace's origin
_FOLD_FREELY = 0


def fold(
    source: _native.Source, folder: Path, has_call_sites: bool, steps: int | None
) -> _native.Converted:
    """Reads every rank. The times go straight to `folder`, so they never fill the memory."""
    with (
        PackedWriter(store.table_path(folder, "gaps")) as gaps,
        PackedWriter(store.table_path(folder, "durations")) as durations,
    ):
        writers = gaps.write_block, durations.write_block
        return _native.convert(source, folder, has_call_sites, steps, *writers)


def timed_programs(columns: store.Columns, folder: Path) -> _native.Programs:
    """A draft, read back with the times that were streamed to `folder`."""
    times = store.read_buffers(folder, store.TIMES, store.checksums(folder))
    return _native.Programs(columns | times, [""] * int(columns["nodes.site"].max(initial=-1) + 1))


@dataclass
class Draft:
    folder: Path
    columns: store.Columns
    sites: pa.Table
    partial: bool = False
    given_steps: int | None = None
    planned_steps: int = 0
    is_cut: bool = False
    within_steps: Ints = field(init=False)

    @cached_property
    def _loops_steps_and_census(self) -> tuple[Ints, int, _native.Census]:
        """Kept, since it takes a pass over every call."""
        programs = untimed_programs(self.columns, self.sites)
        return _native.find_step_loops(
            programs, self.planned_steps, self.within_steps, self.partial
        )

    @property
    def balanced(self) -> bool:
        return self._loops_steps_and_census[2].balanced

    def take(self, converted: _native.Converted) -> None:
        self.columns |= converted.columns()
        self.planned_steps, self.is_cut = converted.steps, converted.cut
        self.within_steps = converted.within_steps()
        vars(self).pop("_loops_steps_and_census", None)

    def repair(self, cutoffs: Ints) -> int:
        """Ends each rank at its cut-off, and returns how many operations lost their partners."""
        return self.refold(timed_programs(self.columns, self.folder), self.given_steps, cutoffs)

    def refold(
        self,
        programs: _native.Programs,
        steps: int | None,
        cutoffs: Ints | None = None,
        sites: Ints | None = None,
    ) -> int:
        source = _native.RepairedSource(
            programs,
            np.full(len(self.columns["ranks.program"]), NO_CUTOFF) if cutoffs is None else cutoffs,
            np.arange(self.sites.num_rows) if sites is None else sites,
        )
        has_call_sites = any(self.sites["offset"].to_numpy())
        converted = fold(source, self.folder, has_call_sites, steps)
        self.take(converted)
        self.sites = self.sites.take(
            np.array([old for _, _, old, _ in converted.sites()], np.int64)
        )
        return source.dropped()

    def finish(self, **description: Any) -> Info:
        steps = self._loops_steps_and_census[1]
        if self.balanced and self.given_steps not in {None, steps}:
            raise HopcastError(
                f"it does not divide into {self.given_steps} time steps: neither a loop nor a "
                "collective recurs that often on every rank, with no message under way"
            )
        # What looked like steps on rank 0 need not be so on the others.
        holds = steps > 0 if self.partial else steps == self.planned_steps
        if self.balanced and self.is_cut and not holds:
            self.refold(timed_programs(self.columns, self.folder), _FOLD_FREELY)
        description["partial"] = self.partial
        description["origin"] = description["origin"] | (STEPS_GIVEN if self.given_steps else {})
        loops, _, census = self._loops_steps_and_census
        marked = self.columns | {"programs.step_loop": loops}
        return seal(self.folder, marked, self.sites, census, **description)


def refolded(trace: Trace, folder: Path, steps: int | None, sites: Ints | None = None) -> Info:
    draft = Draft(folder, dict(trace.columns), trace.sites, trace.info.partial, steps)
    draft.refold(trace.programs, steps, sites=sites)
    store.copy_table(trace.folder, folder, "hosts")
    return draft.finish(**trace.info.description)


def with_time_steps(trace: Trace, folder: Path, steps: int) -> Info:
    if (
        _native.OPERATORS.index("recorded_gap")
        not in trace.columns["expressions.operator"][trace.columns["nodes.gap"]]
    ):
        raise HopcastError("its times are not recorded ones; set the steps of the original run")
    return refolded(trace, folder, steps)


def by_source_line(trace: Trace, folder: Path) -> Trace:
    """The same run, with the sites of one line, or of one function if lines are unknown, as one.

    Compilers copy calls when they unroll loops, and do so differently in each build.
    """
    first: dict[tuple[object, ...], int] = {}
    places = trace.sites.drop_columns("offset").to_pylist()
    sites = [first.setdefault(tuple(place.values()), n) for n, place in enumerate(places)]
    if len(first) == len(sites):
        return trace
    given = STEPS_GIVEN.items() <= trace.info.origin.items()
    refolded(trace, folder, trace.info.steps if given else None, np.array(sites))
    return Trace(folder, trace.name)
