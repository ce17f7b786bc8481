"""A trace on disk, whatever its origin, and the parts of it that can be selected."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

lazy import numpy as np
lazy import pyarrow as pa

from hopcast import _native, store
from hopcast.errors import HopcastError, damaged
from hopcast.manifest import MAX_CALLS, Info, read_manifest, write_manifest
from hopcast.packed import Ints, arrow_schema
from hopcast.store import Buffers, Columns

_SITE_TYPES = {
    "function": "string",
    "caller": "string",
    "file": "string",
    "line": "int64",
    "module": "string",
    "offset": "int64",
}
_MAX_SITES = 1 << 20
_NO_TIMES: Buffers = dict.fromkeys(store.TIMES, memoryview(b"").cast("q"))


class Counts(Protocol):
    """A census, or the same figures worked out by whoever made the trace."""

    calls: int
    messages: int
    bytes: int
    collectives: int
    balanced: bool


def site_table(rows: list[dict[str, Any]]) -> pa.Table:
    return pa.Table.from_pylist(rows, arrow_schema(_SITE_TYPES))


def site_name(site: dict[str, Any]) -> str:
    place = (
        f"{site['file']}:{site['line']}"
        if site["line"]
        else f"{site['module']}+{site['offset']:#x}"
    )
    caller = f" in {site['caller']}" if site["caller"] else ""
    return (
        f"{site['function']}{caller} at {place}"
        if site["module"]
        else f"{site['function']}{caller}"
    )


def _limit_sites(count: int) -> None:
    if count > _MAX_SITES:
        raise HopcastError(f"the trace has {count:,} call sites, and the limit is {_MAX_SITES:,}")


def untimed_programs(columns: Columns, sites: pa.Table) -> _native.Programs:
    _limit_sites(len(sites))
    return _native.Programs(columns | _NO_TIMES, list(map(site_name, sites.to_pylist())))


def _step_end(columns: Columns, sites: pa.Table) -> str:
    loop = columns["programs.step_loop"][columns["ranks.program"][0]]
    if loop < 0:
        return ""
    last = columns["nodes.site"][loop + columns["nodes.body"][loop]]
    return site_name(sites.slice(last, 1).to_pylist()[0])


def seal(
    folder: Path,
    columns: Columns,
    sites: pa.Table,
    census: Counts | None = None,
    **description: Any,
) -> Info:
    """Writes all of a trace but the times that are already in `folder`."""
    programs = untimed_programs(columns, sites)
    if (programs.unfolded_size(MAX_CALLS) or 0) > MAX_CALLS:
        raise HopcastError(
            f"the trace would have more than {MAX_CALLS:,} calls, which is the limit; "
            "take fewer steps or ranks"
        )
    census = census or programs.census(_native.Slice())
    if not census.balanced:
        raise HopcastError(programs.unmatched_call())
    info = Info(
        ranks=len(columns["ranks.program"]),
        calls=census.calls,
        messages=census.messages,
        bytes=census.bytes,
        collectives=census.collectives,
        steps=programs.steps(),
        programs=len(columns["programs.end"]),
        step_end=_step_end(columns, sites),
        **description,
    )
    absent = {k: v for k, v in _NO_TIMES.items() if not store.table_path(folder, k).exists()}
    store.write_columns(folder, store.as_arrays(absent) | columns)
    store.write_table(folder, "sites", sites)
    write_manifest(folder, info, store.checksums(folder))
    return info


class Trace:
    def __init__(self, folder: Path, name: str | None = None) -> None:
        self.folder = folder
        # The user's word for it, if the folder is temporary. Tables take only valid Unicode.
        self.name = os.fsencode(name or folder).decode(errors="replace")
        self.info, self._checksums = read_manifest(folder)

    @cached_property
    def _checked(self) -> tuple[Buffers, _native.Programs]:
        """So that no reader meets a wrong index, or a size other than the manifest's."""
        columns = store.read_buffers(self.folder, store.TABLES + store.PACKED, self._checksums)
        with self.named_in_errors():
            programs = _native.Programs(columns | _NO_TIMES, self.site_names)
            found = {
                "ranks": len(columns["ranks.program"]),
                "programs": len(columns["programs.end"]),
                "calls": programs.unfolded_size(self.info.calls),
                "steps": programs.steps(),
            }
        for name, count in found.items():
            if count not in {None, stated := getattr(self.info, name)}:
                raise damaged(self.name, f"its tables do not hold its manifest's {stated:,} {name}")
        return columns, programs

    @cached_property
    def columns(self) -> Columns:
        return store.as_arrays(self._checked[0])

    @cached_property
    def _site_rows(self) -> list[dict[str, Any]]:
        with self.named_in_errors(), store.reading(self.folder, "sites", self._checksums) as table:
            table.require(_SITE_TYPES)
            _limit_sites(table.length)
            return table.rows()

    @cached_property
    def sites(self) -> pa.Table:
        return site_table(self._site_rows)

    @cached_property
    def site_names(self) -> list[str]:
        return list(map(site_name, self._site_rows))

    @property
    def functions(self) -> list[str]:
        """The MPI function of each site."""
        return [site["function"] for site in self._site_rows]

    @property
    def starts(self) -> Ints:
        """When each rank left MPI_Init, in ns after the first."""
        starts = self.columns.get("ranks.start", np.zeros_like(self.columns["ranks.program"]))
        return np.clip(starts, 0, 2**60)

    @property
    def structure(self) -> _native.Programs:
        """Enough for anything that does not read gaps or durations."""
        return self._checked[1]

    def _with_times(self, names: tuple[str, ...]) -> _native.Programs:
        columns = self._checked[0] | _NO_TIMES
        times = store.read_buffers(self.folder, names, self._checksums)
        if not any(map(len, times.values())):
            return self.structure
        return _native.Programs(columns | times, self.site_names)

    @cached_property
    def programs(self) -> _native.Programs:
        return self._with_times(store.TIMES)

    @cached_property
    def for_replay(self) -> _native.Programs:
        """A replay reads no durations but those of MPI-IO, and they take 8 bytes a call."""
        return self.programs if self.structure.has_io() else self._with_times(("gaps",))

    def copy_to(self, folder: Path) -> Info:
        """Only a trace that is sound, and nothing else that its folder holds."""
        _ = self._checked
        for name in (*store.REQUIRED, "hosts"):
            store.copy_table(self.folder, folder, name)
        write_manifest(folder, self.info, store.checksums(folder))
        return self.info

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except HopcastError as error:
            if self.name in str(error):
                raise
            raise HopcastError(f"{self.name}: {error}") from error

    def select(self, phase: str | None = None, steps: int | None = None) -> _native.Slice:
        part = _native.Slice()
        name = (phase or ("all" if steps is None else "loop")).lower()
        if re.fullmatch("[0-9]{1,9}", name) and int(name) >= 2:
            part.phase, part.mark = _native.Phase.marked, int(name)
            if self.structure.census(part).calls == 0:
                raise HopcastError(f"the run never called MPI_Pcontrol({name})")
        elif name in {"all", "startup", "loop", "shutdown"}:
            part.phase = _native.Phase[name]
        else:
            raise HopcastError(
                f"there is no phase {phase!r}; choose startup, loop, shutdown, or a level of "
                "MPI_Pcontrol from 2 up"
            )
        if name == "loop":
            part.end_step = self.info.steps  # ranks of a partial trace may have begun one more
        if steps is not None:
            if name != "loop":
                raise HopcastError(f"steps belong to the loop phase, not to {phase}")
            if self.info.steps and not 1 <= steps <= self.info.steps:
                raise HopcastError(f"the trace has steps 1 to {self.info.steps}, not {steps}")
            part.end_step = steps
        return part
