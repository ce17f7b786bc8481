"""Puts one call in the place of each habit, so that the rest can be extrapolated, and undoes that.

The stand-in is a collective of all ranks, whose size is the habit's block. Its size and its gap get
laws as any collective's do.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from hopcast import _native
from hopcast.errors import HopcastError
from hopcast.extrapolate import communicators
from hopcast.extrapolate.findings import Findings
from hopcast.extrapolate.formulas import Formulas
from hopcast.extrapolate.grid import Axes, Grid
from hopcast.extrapolate.grouping import Mask, ragged
from hopcast.extrapolate.handwritten import teams as dealing
from hopcast.extrapolate.handwritten.habits import Habit, Setting, find_handwritten
from hopcast.extrapolate.handwritten.io_groups import find_group_collectives
from hopcast.extrapolate.handwritten.rewriting import unfolded
from hopcast.extrapolate.handwritten.splicing import splice
from hopcast.extrapolate.handwritten.teams import Teams
from hopcast.extrapolate.handwritten.writing import Node
from hopcast.extrapolate.program import Program
from hopcast.extrapolate.request import Prediction, Trial
from hopcast.extrapolate.run import LOOP, PEERS, Run
from hopcast.extrapolate.totals import weighted_sum
from hopcast.store import Columns
from hopcast.trace import Trace, seal, site_table

# Folds a trace afresh into a folder, with so many time steps or as many as it finds.
Refolder = Callable[[Trace, Path, int | None], object]

_STAND_IN = _native.ACTIONS.index("allreduce")


def _with_stand_ins(run: Run, number: int, habits: Sequence[Habit]) -> tuple[Columns, pa.Table]:
    rows = {name: column.copy() for name, column in run.rows.items()}
    kept = rows["action"] != LOOP
    for site, habit in enumerate(habits, run.trace.sites.num_rows):
        windows = habit.windows[number]
        first = windows.first_rows
        window, place = ragged(windows.last_rows - first)
        kept[first[window] + 1 + place] = False
        for name in set(_native.FIELDS) - {"gap"}:
            rows[name][first] = -1 if name in {*PEERS, "request"} else 0
        rows["action"][first], rows["site"][first] = _STAND_IN, site
        rows["bytes"][first] = np.rint(windows.sizes)
    nowhere = {"caller": "", "file": "", "line": 0, "module": "", "offset": 0}
    added = site_table([nowhere | {"function": _label(h)} for h in habits])
    sites = pa.concat_tables([run.trace.sites, added])
    return unfolded(run, {name: column[kept] for name, column in rows.items()}), sites


def _label(habit: Habit) -> str:
    return f"a block of {habit.name}"


def _add_communicators(columns: Columns, teams: Teams) -> int:
    """Returns the first one's number."""
    firsts, number = np.unique(teams.first), len(columns["communicators.end"])
    added = {
        "members.start": firsts,
        "members.stride": np.full_like(firsts, teams.stride),
        "members.count": teams.sizes[firsts],
        "communicators.end": len(columns["members.start"]) + 1 + np.arange(len(firsts)),
        "communicators.second_group": np.zeros_like(firsts),
    }
    columns |= {name: np.append(columns[name], column) for name, column in added.items()}
    return number


def _alone(habit: Habit, setting: Setting) -> Columns:
    """Twice through the habit, and nothing else.

    The rest has its own trial, in which the stand-in holds the ranks up more than the habit can.
    """
    teams = setting.teams.in_trial()
    around, formulas = (Formulas(np.zeros(teams.ranks, np.int64)) for _ in range(2))
    out = Program(around)
    with out.loop(around.constant(2)):
        out.call(_STAND_IN, 0, 0, {"bytes": around.constant(round(setting.usual_size))})
    world = communicators.lay_out([communicators.Family((True,), 0)], (teams.ranks,))[0]
    script = habit.script(replace(setting, teams=teams, formulas=formulas, findings=Findings()))
    return splice(out.columns() | world, formulas, {0: script.nodes})


class Lifting:
    """`runs` are those to extrapolate, and `hints` may say why that fails."""

    def __init__(self, originals: list[Run], refold: Refolder, folder: Path) -> None:
        self._originals, self.runs = originals, originals
        self.hints: list[str] = []
        self._habits: list[Habit] = [
            *find_handwritten(originals, self.hints),
            *find_group_collectives(originals),
        ]
        names = Counter[str]()
        for habit in self._habits:
            names[habit.name] += 1
            habit.name += f" ({names[habit.name]})" * (names[habit.name] > 1)
        if self._habits:
            self.runs = [self._lift(n, refold, folder / str(n)) for n in range(len(originals))]

    def _lift(self, number: int, refold: Refolder, folder: Path) -> Run:
        original = self._originals[number]
        flat, folded = folder / "flat", folder / "folded"
        flat.mkdir(parents=True)
        folded.mkdir()
        seal(flat, *_with_stand_ins(original, number, self._habits))
        # A count that differs between the runs may be of a habit's rounds.
        counts = {run.trace.info.steps for run in self._originals}
        steps = (len(counts) == 1 and counts.pop()) or None
        try:
            refold(Trace(flat), folded, steps)
        except HopcastError:
            refold(Trace(flat), folded, None)
        run = Run(Trace(folded, original.trace.name), original.names)
        run.stand_ins = [run.trace.functions.index(_label(habit)) for habit in self._habits]
        for habit, site in zip(self._habits, run.stand_ins, strict=True):
            if habit.all_hold_all:
                run.block_axes[site] = partial(self._growing_axes, habit, number + 1)
            if dealing.need_a_grid(habit.teams):
                run.rings.append(habit.teams[number].neighbours())
            if habit.chief is not None and run.chiefs is None:
                run.chiefs = partial(self._chiefs, habit, number + 1)
        return run

    def _teams(self, habit: Habit, count: int, grid: Grid, findings: Findings) -> Teams:
        grids = [run.grid for run in self.runs[:count]]
        return dealing.on_target(habit.name, habit.teams[:count], grids, grid, findings)

    def _growing_axes(self, habit: Habit, count: int) -> Axes:
        return dealing.growing_axes(habit.teams[:count], [run.grid for run in self.runs[:count]])

    def _chiefs(self, habit: Habit, count: int, grid: Grid) -> Mask:
        teams = self._teams(habit, count, grid, Findings())
        return np.asarray(teams.index == (habit.chief or 0) % teams.sizes)

    def restore(self, count: int, prediction: Prediction, findings: Findings) -> Prediction:
        """Of a prediction from so many of the smallest runs."""
        if not self._habits:
            return prediction
        template, original = self.runs[count - 1], self._originals[count - 1]
        columns, totals = dict(prediction.columns), replace(prediction.totals)
        formulas = Formulas(prediction.donors)
        formulas.store_lists(columns["lists"][1:])
        grids, target = [run.grid for run in self.runs[:count]], prediction.target
        first_slot = int(template.rows["request"].max()) + 1
        scripts: dict[int, list[Node]] = {}
        trials = list(prediction.trials)
        for habit, site in zip(self._habits, template.stand_ins, strict=True):
            if site not in totals.stand_ins:
                continue  # it is in a part of the run that was left out
            teams = self._teams(habit, count, target.grid, findings)
            times, sizes = totals.stand_ins[site]
            usual = float(sizes.max() / max(times, 1))
            setting = Setting(grids, target, teams, usual, formulas, first_slot, findings)
            script = habit.script(setting)
            findings.laws.append(f"{habit.name} is among {teams}")
            if teams.left_over:
                findings.assumptions.append(
                    f"in {habit.name}, the last group has {teams.left_over:,} "
                    f"rank{'s' * (teams.left_over > 1)}"
                )
            if script.among:
                number = np.unique(teams.first, return_inverse=True)[1]
                of_rank = formulas.rank.into(number + _add_communicators(columns, teams))
                script.nodes[0].fields["communicator"] = of_rank
            else:
                failure = (
                    f"{habit.name} does not carry over to {teams} of {teams.ranks:,}; capture a "
                    "run with larger groups"
                )
                trials.append(Trial(partial(_alone, habit, setting), original.trace.sites, failure))
            shift = template.trace.sites.num_rows
            scripts[site] = [replace(n, site=n.site + shift * (n.site >= 0)) for n in script.nodes]
            totals.add(
                times * (script.calls - teams.ranks),
                times * script.messages,
                weighted_sum(script.blocks, sizes[prediction.donors]),
                0 if script.among else -times * teams.ranks,
            )
        columns = splice(columns, formulas, scripts)
        used, numbers = np.unique(np.append(-1, columns["nodes.site"]), return_inverse=True)
        columns["nodes.site"] = numbers[1:] - 1
        both = [run.trace.sites for run in (template, original)]
        sites = pa.concat_tables(both).take(used[1:])
        return replace(
            prediction, columns=columns, totals=totals, sites=sites, trials=tuple(trials)
        )
