"""Converts the records of a run, from any tracer, and says what they left in doubt."""

import math
import os
import socket
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa

from hopcast import _native, store
from hopcast.convert.folding import NO_CUTOFF, Draft, fold, timed_programs
from hopcast.convert.formats import Found
from hopcast.convert.sources import open_source
from hopcast.convert.symbols import resolve_sites
from hopcast.errors import HopcastError
from hopcast.manifest import Info

# In the order of RawStop in raw_format.h.
_STOP_REASONS = (
    "",
    "at the size cap",
    "at the time cap",
    "as a write failed",
    "for lack of memory",
)
_DOUBTFUL_SHARE = 0.1


def _cut(draft: Draft, facts: store.Columns) -> tuple[bool, list[str]]:
    """Makes the draft replayable. Returns whether it is partial, and what the user should know."""
    ranks = len(facts["start"])
    stopped = facts["stop"] > 0
    unfinished = int((facts["finalized"] == 0).sum())
    cutoffs = np.full(ranks, NO_CUTOFF)
    caveats = []
    if stopped.any():
        first = int(np.where(stopped, facts["end"], cutoffs).argmin())
        cutoffs = facts["end"][first] - facts["start"]
        reason = _STOP_REASONS[facts["stop"][first]]
        caveats.append(f"Partial: recording stopped {reason}, after {cutoffs[first] / 1e9:.3g} s.")
    elif unfinished:
        caveats.append(f"Partial: {unfinished} of {ranks} ranks did not reach MPI_Finalize.")
    partial = bool(caveats)
    if (stopped.any() or not draft.census().balanced) and (dropped := draft.repair(cutoffs)):
        caveats.append(
            f"{dropped:,} sends, receives and collective calls are left out, because their other "
            "ends were not recorded."
        )
    return partial, caveats


_COUNTED_DOUBTS = {
    "estimated_bytes": "{:,} bytes in collectives are estimates: the format keeps only totals.",
    "guessed_senders": (
        "{:,} receives were recorded without their sender; they are matched in order of time."
    ),
    "assumed_completions": (
        "{:,} requests were recorded without their end; each is taken to end at the next wait."
    ),
}
_SHARED_DOUBTS = {
    "dropped_between_polls": (
        "Gaps between failed polls that were taken for spinning add up to {:.0%} of the "
        "computation; if they were work, it is missing."
    ),
    "kept_between_polls": (
        "{:.0%} of the computation lies between failed polls; if the program was only waiting "
        "there, it is too much."
    ),
    "computed_in_short_gaps": (
        "{:.0%} of the computation lies in gaps too short to time well: the tracer's own cost, "
        "which is taken out, is {:.0f} ns a gap."
    ),
}


def _doubts(source: _native.RecordSource, facts: store.Columns) -> list[str]:
    counts = {name: int(facts[name].sum()) for name in _COUNTED_DOUBTS}
    doubts = [text.format(counts[name]) for name, text in _COUNTED_DOUBTS.items() if counts[name]]
    for name, text in _SHARED_DOUBTS.items():
        if (share := facts[name].sum() / max(facts["computed"].sum(), 1)) > _DOUBTFUL_SHARE:
            doubts.append(text.format(share, np.median(facts["gap_cost"])))
    if (facts["threads"] > 1).any():
        doubts.append("Several threads of a rank called MPI; replay keeps their captured order.")
    # Only of the machine that we are on do we know how many cores it has.
    here = [n for n, host in enumerate(source.hosts()) if host == socket.gethostname()]
    crowded = np.isin(facts["host"], here).sum() > (os.cpu_count() or math.inf)
    if crowded and not facts["by_processor_time"].any():
        doubts.append(
            "More ranks ran on this machine than it has cores, and the trace has the wall clock: "
            "time spent descheduled counts as computation, so replay will be too long."
        )
    if isinstance(source, _native.DumpiSource) and not source.has_times():
        doubts.append("The trace was recorded without a clock, so it has no computation.")
    if isinstance(source, _native.DumpiSource) and source.assumed_communicators():
        doubts.append(
            f"DUMPI did not see {source.assumed_communicators()} communicators being made; by "
            "their sizes they are taken to hold a node's ranks, or all."
        )
    return doubts


def _origin(found: Found, source: _native.RecordSource, facts: store.Columns) -> dict[str, object]:
    origin: dict[str, object] = {"kind": f"converted from {found.kind.upper()}"}
    if found.kind == "otf2" and source.library():
        origin["tracer"] = source.library()
    if found.kind == "raw":
        origin = {
            "kind": "captured",
            "program": Path(source.executable()).name,
            "mpi": " ".join(source.library().split()),
            "date": datetime.fromtimestamp(facts["start"].min() // 10**9, UTC).isoformat(),
        }
    origin["hosts"] = len(source.hosts())
    origin["clock"] = "cpu" if facts["by_processor_time"].any() else "wall"
    if estimated := int(facts["estimated_bytes"].sum()):
        origin["estimated_bytes"] = estimated
    return origin


def _read(source: _native.RecordSource, folder: Path) -> tuple[Draft, dict[str, int]]:
    converter = fold(source, folder)
    if source.needs_second_pass():
        source.prepare_second_pass(timed_programs(converter.columns(), folder), converter)
        converter = fold(source, folder)
    return Draft(
        folder, converter.columns(), resolve_sites(converter.sites())
    ), converter.unmodelled()


def import_run(found: Found, folder: Path, clock: str | None = None) -> Info:
    try:
        source = open_source(found, clock)
        draft, unmodelled = _read(source, folder)
        facts = source.facts()
        origin = _origin(found, source, facts)
        if clock not in {None, origin["clock"]}:
            raise HopcastError(f"it has only the {origin['clock']} clock")
        partial, caveats = _cut(draft, facts)
        starts = facts["start"] - facts["start"].min()
        draft.columns |= {"ranks.host": facts["host"], "ranks.start": starts}
        store.write_table(folder, "hosts", pa.table({"name": source.hosts()}))
        caveats += _doubts(source, facts)
        return draft.finish(partial=partial, origin=origin, unmodelled=unmodelled, caveats=caveats)
    except HopcastError as error:
        raise HopcastError(f"cannot convert {found.path}: {error}") from error
