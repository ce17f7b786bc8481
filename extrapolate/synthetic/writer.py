"""Builds the tables of a synthetic trace, call by call."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hopcast import _native
from hopcast.extrapolate.formula import Formula
from hopcast.extrapolate.formulas import Formulas
from hopcast.extrapolate.grid import Grid
from hopcast.extrapolate.program import node_columns
from hopcast.extrapolate.synthetic.recipe import Recipe
from hopcast.packed import Ints
from hopcast.store import Columns
from hopcast.trace import site_table

_ACTIONS = {
    "Irecv": "receive",
    "Isend": "send",
    "Waitall": "wait",
    "Allreduce": "allreduce",
    "Alltoall": "alltoall",
    "Alltoallv": "alltoallv",
    "Pcontrol": "mark",
    "Finalize": "local",
}


class Message(NamedTuple):
    peer: Formula  # -1 for none
    bytes: Formula | int


def shares(total: int, parts: int) -> Ints:
    """As even as they can be, the larger ones first."""
    return total // parts + (np.arange(parts) < total % parts)


class Writer:
    """Collects one step of each program, and wraps it in the step loop."""

    def __init__(self, recipe: Recipe, grid: Grid) -> None:
        self.recipe, self.grid, self.ranks = recipe, grid, math.prod(grid)
        self._formulas = Formulas(np.zeros(self.ranks, np.int64))
        self.rank, self.execution = self._formulas.rank, self._formulas.execution
        self.gap = round(recipe.compute_s * 1e9)
        self.program_of_rank = np.zeros(self.ranks, np.int64)
        self.origin: dict[str, object] = {}
        self._nodes: list[dict[str, int]] = []
        self._ends: list[int] = []
        self._step_loops: list[int] = []
        self._step_start = 0
        self._sites: dict[tuple[str, str], int] = {}
        self._ranges = [np.array([[0], [1], [self.ranks]])]  # start, stride and count

    def _node(self, action: str, site: int, body: int, **fields: Formula | int) -> dict[str, int]:
        expressions = {name: self.rank.number_of(value) for name, value in fields.items()}
        return {"action": _native.ACTIONS.index(action), "site": site, "body": body, **expressions}

    def call(self, function: str, caller: str, **fields: Formula | int) -> None:
        site = self._sites.setdefault((f"MPI_{function}", caller), len(self._sites))
        self._nodes.append(self._node(_ACTIONS[function], site, 0, **fields))

    def repeat_last(self, calls: int, trips: int) -> None:
        self._nodes.insert(-calls, self._node("loop", -1, calls, trips=trips))

    @contextmanager
    def loop(self, trips: int) -> Iterator[None]:
        first = len(self._nodes)
        yield
        self.repeat_last(len(self._nodes) - first, trips)

    def _list(self, items: Ints) -> int:
        return self._formulas.store_lists(np.append(len(items), items))

    def blocks(self, peers: Ints, sizes: Ints) -> int:
        """A list for MPI_Alltoallv, without the empty blocks."""
        return self._list(np.column_stack([peers, sizes])[sizes > 0].ravel())

    def wait_all(self, caller: str, requests: int) -> None:
        self.call("Waitall", caller, requests=self._list(np.arange(requests)))

    def exchange(self, caller: str, receives: Sequence[Message], sends: Sequence[Message]) -> None:
        first = len(self._nodes)
        for slot, (peer, size) in enumerate(receives):
            self.call("Irecv", caller, source=peer, receive_bytes=size, request=slot)
        for slot, (peer, size) in enumerate(sends, len(receives)):
            self.call("Isend", caller, destination=peer, bytes=size, request=slot)
        self._nodes[first]["gap"] = self.rank.number_of(self.gap)
        self.wait_all(caller, len(receives) + len(sends))

    def ahead(self, offset: Formula | int, slab: Formula | int) -> Formula:
        """The rank `offset` (not negative) further on, wrapping round within each `slab` ranks."""
        return self.rank // slab * slab + (self.rank + offset) % slab

    def communicators(self, starts: Ints, stride: int, counts: Ints | int) -> int:
        """Makes one for each start, and gives the number of the first."""
        earlier = sum(ranges.shape[1] for ranges in self._ranges)
        self._ranges.append(np.array(np.broadcast_arrays(starts, stride, counts)))
        return earlier

    def lines(self, stride: int, extent: int) -> Formula:
        """Makes a communicator of each line along an axis, and gives each rank's own."""
        line = np.arange(self.ranks // extent)
        first = self.communicators(line // stride * stride * extent + line % stride, stride, extent)
        return self.rank // (stride * extent) * stride + self.rank % stride + first

    def begin_steps(self) -> None:
        """The program's calls so far are made once, before the loop."""
        self._step_start = len(self._nodes)

    def end_program(self) -> None:
        self.repeat_last(len(self._nodes) - self._step_start, self.recipe.steps)
        self._step_loops.append(self._step_start)
        self.call("Finalize", "")
        self._ends.append(len(self._nodes))
        self.begin_steps()

    def columns(self) -> Columns:
        start, stride, count = np.concatenate(self._ranges, axis=1)
        return {
            **self._formulas.columns(),
            **node_columns(self._nodes),
            "programs.end": np.array(self._ends),
            "programs.step_loop": np.array(self._step_loops),
            "ranks.program": self.program_of_rank,
            "ranks.first_call": np.zeros(self.ranks, np.int64),
            "communicators.end": np.arange(1, len(start) + 1),
            "communicators.second_group": np.zeros(len(start), np.int64),
            "members.start": start,
            "members.stride": stride,
            "members.count": count,
        }

    def sites(self) -> pa.Table:
        nowhere = {"file": "", "line": 0, "module": "", "offset": 0}
        rows = [{"function": f, "caller": caller, **nowhere} for f, caller in self._sites]
        return site_table(rows)
