"""Converts the files that hopcast's own tracer writes."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa

from hopcast import _native, store
from hopcast.convert.folding import NO_CUTOFF, Draft, fold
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


def raw_files(path: Path) -> list[Path]:
    return sorted(file for file in path.glob("*.raw") if file.is_file())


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
    if (stopped.any() or not draft.is_balanced()) and (dropped := draft.repair(cutoffs)):
        caveats.append(
            f"{dropped:,} sends, receives and collective calls are left out, because their other "
            "ends were not recorded."
        )
    return partial, caveats


def _doubts(facts: store.Columns) -> list[str]:
    doubts = []
    share = facts["computed_in_short_gaps"].sum() / max(facts["computed"].sum(), 1)
    if share > _DOUBTFUL_SHARE:
        doubts.append(
            f"{share:.0%} of the computation lies in gaps too short to time well: the tracer's own "
            f"cost, which is taken out, is {np.median(facts['gap_cost']):.0f} ns a gap."
        )
    if (facts["threads"] > 1).any():
        doubts.append("Several threads of a rank called MPI; replay keeps their captured order.")
    return doubts


def convert_raw(path: Path, folder: Path) -> Info:
    try:
        source = _native.RawSource([str(file) for file in raw_files(path)])
        converter = fold(source, folder)
        draft = Draft(folder, converter.columns(), resolve_sites(converter.sites()))
        facts = source.facts()
        partial, caveats = _cut(draft, facts)
        started = int(facts["start"].min())
        draft.columns |= {"ranks.host": facts["host"], "ranks.start": facts["start"] - started}
        store.write_table(folder, "hosts", pa.table({"name": source.hosts()}))
        origin = {
            "kind": "captured",
            "program": Path(source.executable()).name,
            "mpi": " ".join(source.library().split()),
            "date": datetime.fromtimestamp(started // 10**9, UTC).isoformat(),
            "hosts": len(source.hosts()),
            "clock": "cpu" if facts["by_processor_time"].any() else "wall",
        }
        return draft.finish(
            partial=partial,
            origin=origin,
            unmodelled=converter.unmodelled(),
            caveats=caveats + _doubts(facts),
        )
    except HopcastError as error:
        raise HopcastError(f"cannot convert {path}: {error}") from error
