"""Builds the target's trace from the largest run's programs.

Every target rank has a donor in that run, the template, and runs the donor's program. The rows of
the template are rewritten for the target grid and then encoded as expressions in the donor.
"""

import math
from collections.abc import Sequence

import numpy as np

from hopcast import _native
from hopcast._native import Operator
from hopcast.extrapolate import communicators, computation, loops, peers, sizes
from hopcast.extrapolate import grid as grids
from hopcast.extrapolate.findings import Findings
from hopcast.extrapolate.grid import Grid
from hopcast.extrapolate.grouping import groups, is_constant_within, means, order_of_appearance
from hopcast.extrapolate.loops import RankLoop
from hopcast.extrapolate.run import IO, Run
from hopcast.packed import Ints
from hopcast.store import Columns

_PEERS = ("destination", "source", "root")
_ONE_SIDED = [_native.ACTIONS.index(name) for name in ("access", "flush", "signal", "fence")]
_PRESENT_WITH = {"tag": "destination", "receive_tag": "source", "receive_bytes": "source"}
_COPIED = (
    "nodes.action",
    "nodes.site",
    "nodes.body",
    "programs.end",
    "programs.step_loop",
    "lists",
)


class _Encoder:
    def __init__(self, template: Run, donors: Ints) -> None:
        self.pool = _native.ExpressionPool()
        self._template = template
        self._ranks = len(donors)
        programs = template.trace.columns["ranks.program"]
        member = order_of_appearance(np.arange(len(programs)), programs)
        self._donor = self.pool.lookup(member[donors], self.pool.variable(Operator.rank))

    def column(self, values: Ints) -> Ints:
        """An expression for each node."""
        rows, structure = self._template.rows, self._template.trace.structure
        return self.pool.encode_column(structure, rows["rank"], rows["node"], values, self._donor)

    def by_rank(self, tables: list[Ints], table_of_row: Ints) -> Ints:
        """The same, where each row says which table to look the target rank up in."""
        starts, of_node = np.unique(self.column(table_of_row * self._ranks), return_inverse=True)
        joined, rank = np.concatenate(tables), self.pool.variable(Operator.rank)
        lookups = [
            self.pool.lookup(joined, self.pool.combine(Operator.add, rank, s)) for s in starts
        ]
        return np.array(lookups)[of_node]

    def apply(self, operator: Operator, left: int, number: int) -> int:
        return self.pool.combine(operator, left, self.pool.constant(number))


class _Stretcher:
    """Rewrites the bodies of loops that run once for each rank."""

    def __init__(self, template: Run, encoder: _Encoder, values: Columns) -> None:
        self._template, self._encoder, self._values = template, encoder, values
        self.swept = {peer: np.zeros(len(template.routine), bool) for peer in _PEERS}
        self.overrides: dict[tuple[str, int], int] = {}
        self.first_gaps: dict[int, int] = {}
        self.first_gap_extras = np.zeros(len(template.routine), np.int64)

    def stretch(self, loop: RankLoop) -> None:
        rows, encoder = self._template.rows, self._encoder
        starts = rows["node"] == loop.node
        self._values["trips"][starts] = loop.new_trips
        for node in range(loop.node + 1, loop.end):
            own = np.flatnonzero(rows["node"] == node)
            per_trip = max(len(own) // (int(starts.sum()) * loop.old_trips), 1)
            execution = encoder.pool.variable(Operator.execution)
            trip = encoder.apply(Operator.divide, execution, per_trip)
            trip = encoder.apply(Operator.modulo, trip, loop.new_trips)
            self._follow(node, own, rows["execution"][own] // per_trip % loop.old_trips, trip)
            # The first trip's gap holds whatever came before the loop; it must not be repeated.
            place = encoder.apply(Operator.modulo, execution, per_trip * loop.new_trips)
            one_more = encoder.apply(Operator.add, place, 1)
            self.first_gaps[node] = encoder.pool.combine(
                Operator.divide, encoder.pool.constant(1), one_more
            )
            self._level_gaps(own, rows["execution"][own] % (per_trip * loop.old_trips) == 0)

    def _follow(self, node: int, own: Ints, trips: Ints, trip: int) -> None:
        ranks = self._template.rows["rank"][own]
        for field, values in self._values.items():
            if field in {"gap", "duration"} or is_constant_within(values[own], ranks):
                continue
            first_peer = np.unique(values[own] - trips)
            if field not in _PEERS or len(first_peer) > 1 or (field, node) in self.overrides:
                raise self._template.refuse(
                    own[0], f"is in a loop over ranks, where its {field} changes in no known way"
                )
            self.swept[field][own] = True
            self.overrides[field, node] = self._encoder.apply(Operator.add, trip, first_peer[0])

    def _level_gaps(self, own: Ints, is_first: Ints) -> None:
        gaps = self._values["gap"]
        group = groups(self._template.rows["rank"][own])[0]
        first, later = (
            means(group[p], gaps[own][p])[group].astype(np.int64) for p in (is_first, ~is_first)
        )
        gaps[own], self.first_gap_extras[own] = later, first - later


def _refuse_the_unsupported(template: Run) -> None:
    rows = template.rows
    if (one_sided := np.isin(rows["action"], _ONE_SIDED)).any():
        raise template.refuse(int(one_sided.argmax()), "is one-sided, which cannot be extrapolated")
    if (listed := (rows["outgoing"] != 0) | (rows["incoming"] != 0)).any():
        raise template.refuse(
            int(listed.argmax()), "has a size for each peer, which cannot be extrapolated"
        )


def _rewritten(runs: Sequence[Run], target: Grid, findings: Findings) -> Columns:
    """The template's fields, but for peers and communicators, as they would be on the target."""
    template = runs[-1]
    rows = template.rows
    values = {field: rows[field].copy() for field in ("request", "requests", "trips")}
    values["tag"] = peers.relabel_tags(template)
    values["bytes"] = sizes.scale_sizes(runs, target, findings)
    values["receive_tag"] = template.as_received(values["tag"])
    values["receive_bytes"] = template.as_received(values["bytes"])
    values["gap"] = np.rint(computation.scale_gaps(runs, target, findings)).astype(np.int64)
    values["duration"] = np.where(rows["action"] == IO, rows["duration"], 0)
    if values["duration"].any():
        findings.caveats.append("MPI-IO is taken to last as long as in the largest run.")
    return values


def synthesize(runs: Sequence[Run], target: Grid, steps: int | None, findings: Findings) -> Columns:
    template = runs[-1]
    _refuse_the_unsupported(template)
    peers.check_stencils(runs, target)
    families, family = communicators.find_families(template)
    communicators.note_node_communicators(template, findings)
    donors = grids.donors(template.grid, target, np.abs(template.steps).max(axis=0))
    encoder = _Encoder(template, donors)

    values = _rewritten(runs, target, findings)
    values |= {peer: peers.indices(template, peer, families, family) for peer in _PEERS}
    stretcher = _Stretcher(template, encoder, values | {"communicator": family})
    rank_loops = loops.find_rank_loops(runs, target, findings)
    for loop in rank_loops:
        stretcher.stretch(loop)
    if steps is not None:
        step_loops = template.trace.columns["programs.step_loop"]
        values["trips"][np.isin(template.rows["node"], step_loops)] = steps
    loops.note_other_changes(runs, rank_loops, findings)
    if (unfollowed := template.from_leader("destination") & ~stretcher.swept["destination"]).any():
        raise template.refuse(int(unfollowed.argmax()), "sends to every rank in no known order")

    new_sizes = np.array([members.size(target) for members in families])[family]
    values["root"] = peers.scale_roots(runs, values["root"], new_sizes, stretcher.swept["root"])
    fields = {
        name: encoder.column(column) for name, column in values.items() if name not in _PEERS[:2]
    }
    for peer in _PEERS[:2]:
        swept = stretcher.swept[peer]
        fields[peer] = encoder.by_rank(
            *peers.neighbour_tables(template, peer, families, family, swept, target)
        )
    columns, communicator_of_rank = communicators.lay_out(families, target)
    fields["communicator"] = encoder.by_rank(communicator_of_rank, family)
    for (field, node), expression in stretcher.overrides.items():
        fields[field][node] = expression
    extras = encoder.column(stretcher.first_gap_extras)
    for node, is_first in stretcher.first_gaps.items():
        extra = encoder.pool.combine(Operator.multiply, is_first, extras[node])
        fields["gap"][node] = encoder.pool.combine(Operator.add, fields["gap"][node], extra)

    old = template.trace.columns
    for field in _native.FIELDS:
        applies = old[f"nodes.{_PRESENT_WITH.get(field, field)}"] >= 0
        columns[f"nodes.{field}"] = np.where(applies, fields.get(field, -1), -1)
    marks = old["nodes.action"] == _native.ACTIONS.index("mark")
    columns["nodes.tag"][marks] = fields["tag"][marks]
    columns["ranks.program"] = old["ranks.program"][donors]
    columns["ranks.first_call"] = np.zeros(math.prod(target), np.int64)
    return columns | {name: old[name] for name in _COPIED} | encoder.pool.columns()
