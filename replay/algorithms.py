"""The [collectives] section of a network file; docs/collectives.md describes each key."""

import logging
from collections.abc import Buffer
from typing import Literal

from hopcast import _native
from hopcast.replay.schema import Count, Flag, Seconds, Section

log = logging.getLogger(__name__)

_WITH_RADIX = {"k-ary", "recursive-k", "ring-k"}
_WITH_DELAYS = {"binomial", "k-ary"}

_Trees = Literal["auto", "binomial", "k-ary", "burst"]
_Recursive = Literal["recursive-doubling", "recursive-k"]
_Alltoall = Literal["auto", "burst", "bruck", "ring", "ring-k", "pairwise", "scattered"]


class Collectives(Section):
    barrier: Literal[_Trees, _Recursive, "dissemination"] = "auto"
    broadcast: Literal[_Trees, "scatter-doubling", "scatter-ring"] = "auto"
    reduce: Literal[_Trees, "rabenseifner", "ring"] = "auto"
    allreduce: Literal[_Trees, _Recursive, "rabenseifner", "ring"] = "auto"
    gather: _Trees = "auto"
    scatter: _Trees = "auto"
    allgather: Literal["auto", _Recursive, "bruck", "ring", "ring-k", "burst"] = "auto"
    alltoall: _Alltoall = "auto"
    alltoallv: _Alltoall = "auto"
    reduce_scatter: Literal["auto", "recursive-halving", "ring", "ring-k", "pairwise", "burst"] = (
        "auto"
    )

    barrier_radix: Count = 4
    broadcast_radix: Count = 4
    reduce_radix: Count = 4
    allreduce_radix: Count = 4
    gather_radix: Count = 4
    scatter_radix: Count = 4
    allgather_radix: Count = 4
    alltoall_radix: Count = 4
    alltoallv_radix: Count = 4
    reduce_scatter_radix: Count = 4

    fan_in_delay: Seconds = 0.0
    fan_out_delay: Seconds = 0.0
    root_delay: Seconds = 0.0

    by_node: Flag = True

    @property
    def _delays(self) -> tuple[float, float, float]:
        return self.fan_in_delay, self.fan_out_delay, self.root_delay

    @property
    def _chosen(self) -> list[tuple[str, str, int]]:
        """Each collective, its algorithm and its radix."""
        keys = self.settings()
        return [(k, keys[k], keys[f"{k}_radix"]) for k in keys if f"{k}_radix" in keys]

    def check(self) -> None:
        for name, algorithm, radix in self._chosen:
            if algorithm in _WITH_RADIX - {"ring-k"} and radix < 2:
                raise ValueError(f"{name}_radix must be 2 or more for {algorithm}")
            if algorithm not in _WITH_RADIX and f"{name}_radix" in self.given:
                log.warning("collectives.%s_radix has no effect on %r.", name, algorithm)
        if any(self._delays) and not _WITH_DELAYS & {chosen for _, chosen, _ in self._chosen}:
            log.warning(
                "The delays in [collectives] have no effect until a tree is chosen by name, as in "
                "collectives.allreduce=k-ary."
            )

    def build(self, node_of_rank: Buffer) -> _native.Choices:
        choices = _native.Choices()
        for name, algorithm, radix in self._chosen:
            if algorithm != "auto":
                native = _native.Algorithm[algorithm.replace("-", "_")]
                choices.choose(_native.ACTIONS.index(name), native, radix)
            if algorithm in _WITH_DELAYS:
                choices.delay(_native.ACTIONS.index(name), *self._delays)
        if self.by_node:
            choices.work_by_node(node_of_rank)
        return choices
