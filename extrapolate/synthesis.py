"""Builds the target's trace from the largest run's programs.

Every target rank has a donor in that run, the template, and runs the donor's program. The rows of
the template are rewritten for the target grid and then encoded as expressions in the donor.
"""

import math
from collections.abc import Sequence

import numpy as np

from hopcast import _native
from hopcast.extrapolate import communicators, computation, loops, peers, sizes
from hopcast.extrapolate.donors import choose_donors
from hopcast.extrapolate.encoding import Encoder
from hopcast.extrapolate.findings import Findings
from hopcast.extrapolate.grid import Grid
from hopcast.extrapolate.grouping import Mask
from hopcast.extrapolate.run import IO, PEERS, Run
from hopcast.extrapolate.stretching import Stretcher
from hopcast.store import Columns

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


def _refuse_the_unsupported(template: Run) -> None:
    rows = template.rows
    if (one_sided := np.isin(rows["action"], _ONE_SIDED)).any():
        raise template.refuse(int(one_sided.argmax()), "is one-sided, which cannot be extrapolated")
    if (listed := (rows["outgoing"] != 0) | (rows["incoming"] != 0)).any():
        raise template.refuse(
            int(listed.argmax()), "has a size for each peer, which cannot be extrapolated"
        )


def _rewritten(runs: Sequence[Run], target: Grid, findings: Findings) -> tuple[Columns, Mask]:
    """The template's fields, but for peers and communicators, as they would be on the target.

    Also marks the lone ranks: those unlike the rest, of which a larger run has no more.
    """
    template = runs[-1]
    rows = template.rows
    values = {field: rows[field].copy() for field in ("request", "requests", "trips")}
    values["tag"] = peers.relabel_tags(template)
    values["bytes"], lone_in_size = sizes.scale_sizes(runs, target, findings)
    values["receive_tag"] = template.as_received(values["tag"])
    values["receive_bytes"] = template.as_received(values["bytes"])
    gaps, lone_in_time = computation.scale_gaps(runs, target, findings)
    values["gap"] = np.rint(gaps).astype(np.int64)
    values["duration"] = np.where(rows["action"] == IO, rows["duration"], 0)
    if values["duration"].any():
        findings.caveats.append("MPI-IO is taken to last as long as in the largest run.")
    return values, lone_in_size | lone_in_time


def synthesize(runs: Sequence[Run], target: Grid, steps: int | None, findings: Findings) -> Columns:
    template = runs[-1]
    _refuse_the_unsupported(template)
    peers.check_stencils(runs, target)
    families, family = communicators.find_families(template)
    communicators.note_node_communicators(template, findings)
    values, lone = _rewritten(runs, target, findings)
    donors = choose_donors(template, target, lone, findings)
    encoder = Encoder(template, donors)

    values |= {peer: peers.indices(template, peer, families, family) for peer in PEERS}
    stretcher = Stretcher(template, encoder, values | {"communicator": family})
    rank_loops = loops.find_rank_loops(runs, target, findings)
    if steps is not None:
        stretcher.repeat_steps(steps)
    for loop in rank_loops:
        stretcher.stretch(loop)
    loops.note_other_changes(runs, rank_loops, findings)
    if (unfollowed := template.from_leader("destination") & ~stretcher.swept["destination"]).any():
        raise template.refuse(int(unfollowed.argmax()), "sends to every rank in no known order")

    new_sizes = np.array([members.size(target) for members in families])[family]
    values["root"] = peers.scale_roots(runs, values["root"], new_sizes, stretcher.swept["root"])
    fields = {
        name: encoder.column(column) for name, column in values.items() if name not in PEERS[:2]
    }
    for peer in PEERS[:2]:
        swept = stretcher.swept[peer]
        fields[peer] = encoder.by_rank(
            *peers.neighbour_tables(template, peer, families, family, swept, target)
        )
    columns, communicator_of_rank = communicators.lay_out(families, target)
    fields["communicator"] = encoder.by_rank(communicator_of_rank, family)
    for (field, node), expression in stretcher.overrides.items():
        fields[field][node] = expression
    stretcher.put_back_lead_ins(fields["gap"])

    old = template.trace.columns
    for field in _native.FIELDS:
        applies = old[f"nodes.{_PRESENT_WITH.get(field, field)}"] >= 0
        columns[f"nodes.{field}"] = np.where(applies, fields.get(field, -1), -1)
    marks = old["nodes.action"] == _native.ACTIONS.index("mark")
    columns["nodes.tag"][marks] = fields["tag"][marks]
    columns["ranks.program"] = old["ranks.program"][donors]
    columns["ranks.first_call"] = np.zeros(math.prod(target), np.int64)
    return columns | {name: old[name] for name in _COPIED} | encoder.pool.columns()
