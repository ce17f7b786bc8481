"""Computation times on the target grid.

Each rank keeps its donor's own gaps, and so its imbalance and its variation from step to step.
They are scaled by the law of the stretch of code that they time.
"""

from collections.abc import Sequence

import numpy as np

from hopcast.extrapolate import laws
from hopcast.extrapolate.findings import Findings
from hopcast.extrapolate.grid import Grid
from hopcast.extrapolate.grouping import Floats, groups, means
from hopcast.extrapolate.run import LOOP, Run

_SHARE_WORTH_NAMING = 0.05


class _Stretches:
    """A run's gaps, grouped by the calls that they lie between."""

    def __init__(self, run: Run) -> None:
        self.grid = run.grid
        self.rows = np.flatnonzero(run.rows["action"] != LOOP)
        before = run.routine[self.rows]
        starts_rank = np.diff(run.rows["rank"][self.rows], prepend=-1) != 0
        after = np.where(starts_rank, run.names("MPI_Init"), np.roll(before, 1))
        self.stretch, first_rows = groups(after, before)
        self.gaps = run.rows["gap"][self.rows]
        ends = zip(after[first_rows].tolist(), before[first_rows].tolist(), strict=True)
        self.mean = dict(zip(ends, means(self.stretch, self.gaps), strict=True))


def scale_gaps(runs: Sequence[Run], target: Grid, findings: Findings) -> Floats:
    """The gap of each row of the last run, as it would be on `target`."""
    template, names = runs[-1], runs[-1].names
    stretches = [_Stretches(run) for run in runs]
    own = stretches[-1]
    overall = laws.best_law(
        [s.grid for s in stretches], np.array([s.gaps.mean() for s in stretches])
    )
    fitted = []
    for ends in own.mean:
        seen = [s for s in stretches if ends in s.mean]
        law = laws.best_law([s.grid for s in seen], np.array([s.mean[ends] for s in seen]))
        fitted.append(law if len(seen) >= 3 else overall)
    ratios = np.array([law.ratio(target, template.grid) for law in fitted])
    totals = np.bincount(own.stretch, own.gaps) * ratios
    for (after, before), law, total in zip(own.mean, fitted, totals, strict=True):
        if total > _SHARE_WORTH_NAMING * totals.sum():
            between = f"between {names[after]} and {names[before]}"
            findings.laws.append(f"ns {between}: {law.text(len(target))}")
    gaps = np.zeros(len(template.routine))
    gaps[own.rows] = own.gaps * ratios[own.stretch]
    return gaps
