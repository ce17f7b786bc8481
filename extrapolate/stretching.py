"""Gives loops other trip counts than they have in the template."""

import numpy as np

from hopcast._native import Operator
from hopcast.extrapolate.encoding import Encoder
from hopcast.extrapolate.grouping import Mask, groups, is_constant_within, means
from hopcast.extrapolate.loops import RankLoop
from hopcast.extrapolate.run import LOOP, PEERS, Run
from hopcast.packed import Ints
from hopcast.store import Columns


class Stretcher:
    def __init__(self, template: Run, encoder: Encoder, values: Columns) -> None:
        self._template, self._encoder, self._values = template, encoder, values
        self.swept = {peer: np.zeros(len(template.routine), bool) for peer in PEERS}
        self.overrides: dict[tuple[str, int], int] = {}
        self._lead_ins: list[tuple[Ints, int]] = []
        self._starts_steps = np.zeros(len(template.routine), bool)

    def repeat_steps(self, steps: int) -> None:
        rows = self._template.rows
        step_loops = self._template.trace.columns["programs.step_loop"]
        step_loops = step_loops[step_loops >= 0]
        self._starts_steps = np.isin(rows["node"], step_loops)
        self._values["trips"][self._starts_steps] = steps
        # A step may open with an inner loop, which has no gap of its own.
        calls = np.flatnonzero(rows["action"] != LOOP)
        opens_step = np.isin(rows["node"], step_loops + 1)
        first, second = (
            calls[np.searchsorted(calls, np.flatnonzero(opens_step & (rows["execution"] == step)))]
            for step in (0, 1)
        )
        own = np.flatnonzero(np.isin(rows["node"], rows["node"][first]))
        execution = self._encoder.pool.variable(Operator.execution)
        self._set_lead_in_apart(own, np.isin(own, first), np.isin(own, second), execution)

    def stretch(self, loop: RankLoop) -> None:
        """Rewrites the body of a loop that runs once for each rank."""
        rows, encoder = self._template.rows, self._encoder
        starts = rows["node"] == loop.node
        self._values["trips"][starts & ~self._starts_steps] = loop.new_trips
        for node in range(loop.node + 1, loop.end):
            own = np.flatnonzero(rows["node"] == node)
            per_trip = max(len(own) // (int(starts.sum()) * loop.old_trips), 1)
            execution = encoder.pool.variable(Operator.execution)
            trip = encoder.apply(Operator.divide, execution, per_trip)
            trip = encoder.apply(Operator.modulo, trip, loop.new_trips)
            self._follow(node, own, rows["execution"][own] // per_trip % loop.old_trips, trip)
            place = encoder.apply(Operator.modulo, execution, per_trip * loop.new_trips)
            is_first = rows["execution"][own] % (per_trip * loop.old_trips) == 0
            self._values["gap"][own] = self._set_lead_in_apart(own, is_first, ~is_first, place)

    def with_lead_ins(self, gaps: Ints) -> Ints:
        """Each node's expression for its gap, with what was set apart put back."""
        pool, gaps = self._encoder.pool, gaps.copy()
        for excess, is_first in self._lead_ins:
            for node in np.flatnonzero((excess >= 0) & (excess != pool.constant(0))):
                once = pool.combine(Operator.multiply, is_first, excess[node])
                gaps[node] = pool.combine(Operator.add, gaps[node], once)
        return gaps

    def _set_lead_in_apart(self, own: Ints, is_first: Mask, is_usual: Mask, place: int) -> Ints:
        """A loop's first gap holds whatever came before the loop, which must not be repeated.

        Its excess over the usual gap will occur only where `place` is zero. Returns the usual gap.
        """
        rows, encoder, gaps = self._template.rows, self._encoder, self._values["gap"]
        group = groups(rows["rank"][own], rows["node"][own])[0]
        first, usual = (
            means(group[p], gaps[own][p])[group].astype(np.int64) for p in (is_first, is_usual)
        )
        gaps[own[is_first]] = usual[is_first]
        excess = np.zeros_like(gaps)
        excess[own] = first - usual
        one_more = encoder.apply(Operator.add, place, 1)
        at_zero = encoder.pool.combine(Operator.divide, encoder.pool.constant(1), one_more)
        self._lead_ins.append((encoder.column(excess), at_zero))
        return usual

    def _follow(self, node: int, own: Ints, trips: Ints, trip: int) -> None:
        ranks = self._template.rows["rank"][own]
        for field, values in self._values.items():
            if field in {"gap", "duration"} or is_constant_within(values[own], ranks):
                continue
            first_peer = np.unique(values[own] - trips)
            if field not in PEERS or len(first_peer) > 1 or (field, node) in self.overrides:
                raise self._template.refuse(
                    own[0], f"is in a loop over ranks, where its {field} changes in no known way"
                )
            self.swept[field][own] = True
            self.overrides[field, node] = self._encoder.apply(Operator.add, trip, first_peer[0])
