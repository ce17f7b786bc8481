"""The path from any reader to a trace folder: fold, repair if need be, find the steps, seal."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hopcast import _native, store
from hopcast.manifest import Info
from hopcast.packed import Ints, PackedWriter
from hopcast.trace import Trace, seal, untimed_programs

NO_CUTOFF = np.iinfo(np.int64).max


def fold(source: _native.Source, folder: Path) -> _native.Converter:
    """Reads every rank. The times go straight to `folder`, so they never fill the memory."""
    converter = _native.Converter(source)
    with (
        PackedWriter(store.table_path(folder, "gaps")) as gaps,
        PackedWriter(store.table_path(folder, "durations")) as durations,
        ThreadPoolExecutor(2) as pool,
    ):
        # One batch is compressed while the next is read.
        writing: Iterable[None] = ()
        while not converter.done():
            times = converter.advance()
            list(writing)
            writing = pool.map(
                PackedWriter.write, (gaps, durations), (times.pop("gaps"), times.pop("durations"))
            )
        list(writing)
    return converter


def timed_programs(columns: store.Columns, folder: Path) -> _native.Programs:
    """A draft, read back with the times that were streamed to `folder`."""
    times = store.read_columns(folder, store.TIMES, store.checksums(folder))
    return _native.Programs(columns | times, [""] * int(columns["nodes.site"].max(initial=-1) + 1))


@dataclass
class Draft:
    folder: Path
    columns: store.Columns
    sites: pa.Table
    _census: _native.Census | None = None

    def census(self) -> _native.Census:
        """Kept, since it takes a pass over every call."""
        if self._census is None:
            self._census = untimed_programs(self.columns, self.sites).census(_native.Slice())
        return self._census

    def repair(self, cutoffs: Ints) -> int:
        """Ends each rank at its cut-off, and returns how many operations lost their partners."""
        programs = timed_programs(self.columns, self.folder)
        return self.refold(programs, cutoffs, np.arange(self.sites.num_rows))

    def refold(self, programs: _native.Programs, cutoffs: Ints, sites: Ints) -> int:
        source = _native.RepairedSource(programs, cutoffs, sites)
        converter = fold(source, self.folder)
        self.columns |= converter.columns()
        self._census = None
        self.sites = self.sites.take(
            np.array([old for _, _, old, _ in converter.sites()], np.int64)
        )
        return source.dropped()

    def finish(self, **description: Any) -> Info:
        step_loops = _native.find_step_loops(
            untimed_programs(self.columns, self.sites), description["partial"]
        )
        columns = self.columns | {"programs.step_loop": step_loops}
        return seal(self.folder, columns, self.sites, self.census(), **description)


def by_source_line(trace: Trace, folder: Path) -> Trace:
    """The same run, with the sites of one line, or of one function if lines are unknown, as one.

    Compilers copy calls when they unroll loops, and do so differently in each build.
    """
    first: dict[tuple[object, ...], int] = {}
    places = trace.sites.drop_columns("offset").to_pylist()
    sites = [first.setdefault(tuple(place.values()), n) for n, place in enumerate(places)]
    if len(first) == len(sites):
        return trace
    draft, info = Draft(folder, {}, trace.sites), trace.info
    draft.refold(trace.programs, np.full(info.ranks, NO_CUTOFF), np.array(sites))
    draft.finish(**info.description)
    return Trace(folder, trace.name)
