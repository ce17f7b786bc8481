"""From the runs that the user gives to the trace that they get, with its own check."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hopcast import _native
from hopcast.errors import HopcastError
from hopcast.extrapolate import grid as grids
from hopcast.extrapolate.findings import Findings
from hopcast.extrapolate.grid import AXES, Grid
from hopcast.extrapolate.run import Names, Run
from hopcast.extrapolate.synthesis import synthesize
from hopcast.manifest import Info
from hopcast.store import Columns
from hopcast.trace import Trace, seal, untimed_programs

_FEWEST_RUNS = 3
_TRUSTED_TRAFFIC_ERROR = 0.02
_TRUSTED_COMPUTATION_ERROR = 0.15


def _aligned_runs(traces: Sequence[Trace]) -> list[Run]:
    names = Names()
    runs = sorted((Run(trace, names) for trace in traces), key=lambda run: run.ranks)
    counts = [run.ranks for run in runs]
    if len(runs) < _FEWEST_RUNS or len(set(counts)) < len(counts):
        raise HopcastError(
            f"extrapolation needs three or more runs of different sizes, not {counts} ranks"
        )
    ours = set(runs[-1].routine_of_site)
    for run in runs:
        if 2 * len(ours & set(run.routine_of_site)) <= len(ours) + 1:
            raise HopcastError(
                f"{run.trace.name} and {runs[-1].trace.name} are runs of different programs: "
                "most of their calls come from different functions"
            )
    inferred = grids.infer_grids([(run.ranks, run.neighbour_pairs()) for run in runs])
    for run, grid in zip(runs, inferred, strict=True):
        run.grid = grid
    return runs


def _target(runs: list[Run], ranks: int | None, grid: Sequence[int] | None) -> Grid:
    largest = runs[-1].grid
    wanted = math.prod(grid) if grid else ranks
    if wanted is None:
        raise HopcastError("give the number of ranks, or a grid")
    if ranks not in {None, wanted}:
        raise HopcastError(f"the grid has {wanted:,} ranks, not {ranks:,}")
    if not runs[-1].ranks <= wanted <= _native.MAX_RANKS:
        raise HopcastError(
            f"the target must have {runs[-1].ranks:,} to {_native.MAX_RANKS:,} ranks"
        )
    if not grid:
        return grids.next_grid([run.grid for run in runs], wanted)
    if len(grid) != len(largest) or (np.array(grid) < largest).any():
        raise HopcastError(
            f"the largest run's grid is {grids.show(largest)}; the target needs as many "
            "dimensions, none of them smaller"
        )
    return tuple(grid)


def _note_thin_axes(runs: list[Run], target: Grid, findings: Findings) -> None:
    for axis, extent in enumerate(target):
        seen = {run.grid[axis] for run in runs}
        if extent in seen or len(seen) > 2:
            continue
        if len(seen) == 1:
            findings.caveats.append(f"Axis {AXES[axis]} never varied, so nothing is scaled by it.")
        else:
            findings.assumptions.append(
                f"axis {AXES[axis]} took only two values, so the form of its laws is assumed"
            )


def _traffic_error(predicted: Columns, real: Columns, ranks: int) -> float:
    """Bytes put between the wrong ranks or missing, as a share of the real ones."""
    pairs = np.concatenate([p["source"] * ranks + p["destination"] for p in (predicted, real)])
    volumes = np.concatenate([predicted["bytes"], -real["bytes"]])
    differences = np.bincount(np.unique(pairs, return_inverse=True)[1], volumes)
    return float(np.abs(differences).sum() / max(real["bytes"].sum(), 1))


def _check(runs: list[Run], findings: Findings) -> str:
    """Predicts the largest run from the others."""
    *others, largest = runs
    if len(others) < _FEWEST_RUNS:
        return "none: it takes a fourth run"
    everything = _native.Slice()
    try:
        columns = synthesize(others, _target(others, None, largest.grid), None, Findings())
    except HopcastError:
        return "none: the smaller runs alone cannot be extrapolated"
    predicted = untimed_programs(columns, others[-1].trace.sites)
    real = largest.trace.structure
    traffic = _traffic_error(predicted.pairs(everything), real.pairs(everything), largest.ranks)
    ours, theirs = (
        np.bincount(rows["rank"], rows["gap"])
        for rows in (predicted.flatten(everything, False), largest.rows)
    )
    time = float(ours.sum() / max(theirs.sum(), 1) - 1)
    busiest = float(ours.max() / max(theirs.max(), 1) - 1)
    verdict = (
        f"predicting {largest.ranks} ranks from the smaller runs misplaces {traffic:.1%} of the "
        f"bytes and is off by {time:+.0%} in computation, {busiest:+.0%} on the busiest rank"
    )
    worst = max(abs(time), abs(busiest))
    if traffic > _TRUSTED_TRAFFIC_ERROR or worst > _TRUSTED_COMPUTATION_ERROR:
        findings.caveats.append(f"In its own check, {verdict}.")
    return verdict


def extrapolate(
    traces: Sequence[Trace],
    ranks: int | None,
    grid: Sequence[int] | None,
    steps: int | None,
    folder: Path,
) -> Info:
    runs = _aligned_runs(traces)
    target = _target(runs, ranks, grid)
    template = runs[-1].trace
    findings = Findings(
        caveats=[f"In the {r.ranks}-rank run: {c}" for r in runs for c in r.trace.info.caveats]
    )
    _note_thin_axes(runs, target, findings)
    if steps is not None:
        if steps < 1 or template.info.steps == 0:
            raise HopcastError(f"{template.name} has no time-step loop to run {steps} times")
        findings.assumptions.append(f"the {template.info.steps} captured steps repeat in turn")
    columns = synthesize(runs, target, steps, findings)
    origin = {
        "kind": "extrapolated",
        "program": template.info.origin.get("program", ""),
        "from": ", ".join(grids.show(run.grid) for run in runs),
        "grid": grids.show(target),
        "laws": findings.laws,
        "assumptions": findings.assumptions,
        "check": _check(runs, findings),
    }
    try:
        return seal(
            folder,
            columns,
            template.sites,
            origin=origin,
            unmodelled=template.info.unmodelled,
            caveats=findings.caveats,
        )
    except HopcastError as error:
        raise HopcastError(
            f"the runs do not carry over to a {grids.show(target)} grid: {error}"
        ) from error
