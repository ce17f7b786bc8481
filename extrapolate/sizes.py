"""Message and collective sizes on the target grid."""

from collections.abc import Sequence

import numpy as np

from hopcast.extrapolate import laws
from hopcast.extrapolate.findings import Findings, listing
from hopcast.extrapolate.grid import AXES, Grid
from hopcast.extrapolate.grouping import Floats, groups, means, order_of_appearance
from hopcast.extrapolate.laws import Law
from hopcast.extrapolate.run import Run
from hopcast.packed import Ints

# A routine with more sizes than this sends data-dependent amounts; only their mean has a law.
_MOST_SIZES = 16
_LARGEST_ELEMENT = 8


class _Kind:
    """The calls of one routine in one direction, whose distinct sizes each have their own law."""

    def __init__(self, run: Run, rows: Ints) -> None:
        self.grid = run.grid
        self.rows = rows
        self.sizes = run.rows["bytes"][rows]
        # Sizes change between runs, but the order in which they first appear does not.
        self.variant = order_of_appearance(self.sizes, run.rows["rank"][rows])

    @property
    def variants(self) -> int:
        return int(self.variant.max()) + 1

    def mean_sizes(self, by_variant: bool) -> Floats:
        return means(self.variant * by_variant, self.sizes)


def _kinds(run: Run) -> dict[str, _Kind]:
    rows = np.flatnonzero(run.rows["bytes"] > 0)
    distance = np.abs(run.steps[rows])
    kind, first_rows = groups(run.routine[rows], *distance.T)
    kinds = {}
    for number, first in enumerate(first_rows):
        along = "".join(axis * steps for axis, steps in zip(AXES, distance[first], strict=False))
        name = run.names[run.routine[rows[first]]] + f" along {along}" * bool(along)
        kinds[name] = _Kind(run, rows[kind == number])
    return kinds


class _Doubts:
    def __init__(self) -> None:
        self.inexact: list[str] = []
        self.ambiguous: list[str] = []
        self.unseen: list[str] = []
        self.fractional: list[str] = []

    def report(self, findings: Findings) -> None:
        for names, doubt in (
            (self.inexact, "These sizes follow no exact law, and are estimates"),
            (self.ambiguous, "Other laws fit these sizes as well, and disagree at this scale"),
            (self.unseen, "These sizes are in fewer than three runs, so their law is a guess"),
            (
                self.fractional,
                "The problem does not divide evenly on this grid, so these are rounded",
            ),
        ):
            if names:
                findings.caveats.append(f"{doubt}: {listing(names)}.")


def _law(name: str, grids: tuple[Grid, ...], sizes: Floats, target: Grid, doubts: _Doubts) -> Law:
    exact = laws.exact_laws(grids, tuple(map(float, sizes)))
    if len(grids) < 3:
        doubts.unseen.append(name)
    elif not exact:
        doubts.inexact.append(name)
    elif not np.allclose([law(target) for law in exact], exact[0](target), rtol=1e-3):
        doubts.ambiguous.append(name)
    return exact[0] if exact else laws.best_law(grids, sizes)


def scale_sizes(runs: Sequence[Run], target: Grid, findings: Findings) -> Ints:
    """The bytes of each row of the last run, as they would be on `target`."""
    template = runs[-1]
    kinds = [_kinds(run) for run in runs]
    scaled = template.rows["bytes"].copy()
    doubts = _Doubts()
    for name, own in kinds[-1].items():
        seen = [of_run[name] for of_run in kinds if name in of_run]
        by_variant = all(k.variants == own.variants <= _MOST_SIZES for k in seen)
        if not by_variant:
            doubts.inexact.append(name)
        grids = tuple(kind.grid for kind in seen)
        observed = np.array([kind.mean_sizes(by_variant) for kind in seen]).T
        fitted = [_law(name, grids, sizes, target, doubts) for sizes in observed]
        findings.laws += [f"bytes of {name}: {law.text(len(target))}" for law in fitted]
        ratios = np.array([law.ratio(target, template.grid) for law in fitted])
        element = np.gcd.reduce(np.concatenate([[_LARGEST_ELEMENT], *(k.sizes for k in seen)]))
        elements = own.sizes * ratios[own.variant * by_variant] / element
        if all(law.exact for law in fitted) and not np.allclose(elements, np.rint(elements), 1e-9):
            doubts.fractional.append(name)
        scaled[own.rows] = np.maximum(np.rint(elements), 1) * element
    doubts.report(findings)
    return scaled
