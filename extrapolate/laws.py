"""Few-term laws in the dimensions of the process grid."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from hopcast.extrapolate.grid import AXES, Grid
from hopcast.extrapolate.grouping import Floats

_EXACT = 1e-9
_MOST_EXACT_TERMS = 4

# With so few points, a richer law often wins by chance; it has to win clearly.
_CLEARLY_BETTER = 0.7


@dataclass(frozen=True)
class Term:
    axes: tuple[int, ...] = ()
    power: int = 0
    logarithmic: bool = False

    def __call__(self, grid: Grid) -> float:
        extent = math.prod(grid[axis] for axis in self.axes)
        return math.log2(extent) if self.logarithmic else float(extent**self.power)

    def text(self, coefficient: float, dimensions: int) -> str:
        extent = "P" if len(self.axes) == dimensions else "p" + "".join(AXES[a] for a in self.axes)
        factors = {0: "", 1: f"*{extent}", -1: f"/{extent}", -2: f"/{extent}^2"}
        factor = f"*log2({extent})" if self.logarithmic else factors[self.power]
        return f"{coefficient:.6g}{factor}"


@dataclass(frozen=True)
class Law:
    terms: tuple[Term, ...]
    coefficients: tuple[float, ...]
    exact: bool

    def __call__(self, grid: Grid) -> float:
        return sum(c * term(grid) for c, term in zip(self.coefficients, self.terms, strict=True))

    def ratio(self, new: Grid, old: Grid) -> float:
        return self(new) / self(old) if self(old) > 0 else 1.0

    def text(self, dimensions: int) -> str:
        pairs = zip(self.terms, self.coefficients, strict=True)
        return ("" if self.exact else "about ") + " + ".join(
            t.text(c, dimensions) for t, c in pairs
        )


def _terms(dimensions: int) -> list[Term]:
    """A tile's faces shrink with some of the grid's dimensions; global arrays grow with them."""
    every = tuple(range(dimensions))
    subsets = [every, *(s for n in range(1, dimensions) for s in itertools.combinations(every, n))]
    powers = [Term(axes, power) for power in (-1, 1) for axes in subsets]
    transposed_block = Term(every, -2)
    return [Term(), *powers, Term(every, 1, logarithmic=True), transposed_block]


def _solve(terms: tuple[Term, ...], grids: Sequence[Grid], values: Floats) -> Law | None:
    """Least squares on relative errors. Negative or undetermined coefficients are no law."""
    scale = np.maximum(values, values.max() * 1e-3)[:, None]
    design = np.array([[term(grid) for term in terms] for grid in grids]) / scale
    wanted = values / scale[:, 0]
    coefficients, _, rank, _ = np.linalg.lstsq(design, wanted)
    if rank < len(terms) or (coefficients <= 0).any():
        return None
    exact = bool(np.abs(design @ coefficients - wanted).max() < _EXACT)
    return Law(terms, tuple(map(float, coefficients)), exact)


@cache
def exact_laws(grids: tuple[Grid, ...], values: tuple[float, ...]) -> list[Law]:
    """All the shortest laws that hit every point, with a point to spare."""
    if len(set(values)) == 1:
        return [Law((Term(),), values[:1], exact=True)]
    for count in range(1, min(len(grids) - 1, _MOST_EXACT_TERMS) + 1):
        combinations = itertools.combinations(_terms(len(grids[0])), count)
        # No buffer both shrinks with a tile and grows with the machine.
        plausible = (c for c in combinations if not {-1, 1} <= {np.sign(term.power) for term in c})
        laws = (_solve(terms, grids, np.array(values)) for terms in plausible)
        if found := [law for law in laws if law and law.exact]:
            return found
    return []


def _held_out_error(terms: tuple[Term, ...], grids: Sequence[Grid], values: Floats) -> float:
    errors = []
    for out in range(len(grids)):
        others = np.delete(values, out)
        law = _solve(terms, [*grids[:out], *grids[out + 1 :]], others) if others.any() else None
        if law is None:
            return math.inf
        errors.append(abs(law(grids[out]) - values[out]) / max(values[out], values.max() * 1e-3))
    return float(np.mean(errors))


def _by_simplicity(dimensions: int, may_grow: bool) -> Iterator[list[tuple[Term, ...]]]:
    constant, *others, transposed_block = _terms(dimensions)
    shrinking = [term for term in others if term.power < 0]
    growing = [term for term in others if term.power > 0 and may_grow]
    yield [(constant,), (shrinking[0],)]
    yield [(term,) for term in shrinking[1:]] + [(constant, shrinking[0])]
    yield [(constant, term) for term in shrinking[1:]] + [(transposed_block,)]
    yield [terms for term in growing for terms in ((term,), (constant, term))]


def best_law(grids: Sequence[Grid], values: Floats, may_grow: bool = True) -> Law:
    """The law that best predicts each point from the others."""
    best, least_error = Law((Term(),), (float(values.mean()),), exact=False), math.inf
    tiers = _by_simplicity(len(grids[0]), may_grow)
    for candidates in tiers if values.any() and len(grids) > 1 else ():
        if not candidates:
            continue
        errors = {terms: _held_out_error(terms, grids, values) for terms in candidates}
        terms = min(errors, key=errors.__getitem__)
        law = _solve(terms, grids, values)
        if law and errors[terms] < _CLEARLY_BETTER * least_error:
            best, least_error = Law(law.terms, law.coefficients, exact=False), errors[terms]
    return best
