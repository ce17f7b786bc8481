"""The [topology] section of a network file, for each kind; docs/networks.md describes the keys."""

import math
from abc import abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta
lazy import numpy as np

from hopcast import _native
from hopcast.errors import HopcastError
from hopcast.replay.schema import Count, Positive, Section, Seed, extents
lazy from hopcast.replay.edge_list import EdgeList, read_edge_list

MAX_SWITCHES = 1 << 24
MAX_LINKS = 1 << 28

_Turns = Annotated[Positive, Meta(le=1 << 15)]  # links that packets take in turn
Shape = Annotated[list[Count], Meta(min_length=1, max_length=16), extents]
Adaptive = Literal["minimal", "valiant", "ugal", "par"]


class Topology(Section):
    routing: str
    seed: Seed = 0

    @property
    @abstractmethod
    def leaf_digits(self) -> list[int]:
        """The radixes in which the switches that have nodes are numbered, fastest first."""

    @property
    @abstractmethod
    def nodes_per_leaf(self) -> int: ...

    @property
    @abstractmethod
    def ports(self) -> int:
        """Link numbers, of which some may stand for no link."""

    @property
    @abstractmethod
    def cables(self) -> dict[str, int]:
        """The two-way links of each class, not counting link.parallel."""

    @property
    @abstractmethod
    def switch_ports(self) -> int:
        """Of the largest switch, with one for each node and not counting link.parallel."""

    @abstractmethod
    def _build(self) -> _native.Topology: ...

    @property
    def leaves(self) -> int:
        """The switches that have nodes. They are numbered first."""
        return math.prod(self.leaf_digits)

    @property
    def classes(self) -> list[str]:
        return list(self.cables)

    @property
    def nodes(self) -> int:
        return self.leaves * self.nodes_per_leaf

    @property
    def detours(self) -> _native.Routing:
        return _native.Routing.__members__.get(self.routing, _native.Routing.minimal)

    @cached_property
    def wired(self) -> _native.Topology:
        if self.leaves > MAX_SWITCHES or self.ports > MAX_LINKS:
            raise ValueError(
                f"a topology may have {MAX_SWITCHES:,} switches with nodes and {MAX_LINKS:,} "
                f"ports between switches, not {self.leaves:,} and {self.ports:,}"
            )
        return self._build()


class _EqualLeaves(Topology):
    nodes_per_switch: Count = 1

    @property
    def nodes_per_leaf(self) -> int:
        return self.nodes_per_switch


class _Grid(_EqualLeaves):
    shape: Shape

    @abstractmethod
    def _cables_in_line(self, extent: int) -> int: ...

    @property
    def leaf_digits(self) -> list[int]:
        return self.shape

    @property
    def cables(self) -> dict[str, int]:
        return {
            f"dimension-{index}": self.leaves // extent * self._cables_in_line(extent)
            for index, extent in enumerate(self.shape)
        }


class Torus(_Grid):
    kind: Literal["torus", "mesh"]
    routing: Literal["dimension-order", "minimal", "valiant", "ugal"] = "dimension-order"

    @property
    def ports(self) -> int:
        return self.leaves * 2 * len(self.shape)

    @property
    def switch_ports(self) -> int:
        return self.nodes_per_switch + 2 * len(self.shape)

    def _cables_in_line(self, extent: int) -> int:
        return extent if self.kind == "torus" and extent > 1 else extent - 1

    def _build(self) -> _native.Topology:
        return _native.Torus(self.shape, self.kind == "torus")


class HyperX(_Grid):
    kind: Literal["hyperx"]
    routing: Literal["dimension-order", "minimal", "valiant", "ugal", "par"] = "dimension-order"

    @property
    def ports(self) -> int:
        return self.leaves * sum(self.shape)

    @property
    def switch_ports(self) -> int:
        return self.nodes_per_switch + sum(self.shape) - len(self.shape)

    def _cables_in_line(self, extent: int) -> int:
        return math.comb(extent, 2)

    def _build(self) -> _native.Topology:
        return _native.HyperX(self.shape)


class FatTree(Topology):
    kind: Literal["fat-tree"]
    down: Shape
    up: Annotated[list[_Turns], extents]
    routing: Literal["round-robin", "d-mod-k"] = "round-robin"

    def check(self) -> None:
        if len(self.up) != len(self.down) - 1:
            raise ValueError("up needs one entry fewer than down, since the top has no parents")

    @property
    def leaf_digits(self) -> list[int]:
        return self.down[1:]

    @property
    def nodes_per_leaf(self) -> int:
        return self.down[0]

    @property
    def ports(self) -> int:
        return 2 * sum(self.cables.values())

    @property
    def cables(self) -> dict[str, int]:
        upper = ["aggregation"] if len(self.up) == 2 else [f"level-{i}" for i in range(1, 16)]
        return {
            f"{name}-uplink": math.prod(self.down[level:]) * math.prod(self.up[:level])
            for level, name in enumerate(["leaf", *upper][: len(self.up)], 1)
        }

    @property
    def switch_ports(self) -> int:
        return max(map(sum, zip(self.down, [*self.up, 0], strict=True)))

    def _build(self) -> _native.Topology:
        return _native.FatTree(self.down, self.up, self.routing == "round-robin")


class _Groups(_EqualLeaves):
    groups: Count
    global_links_per_switch: Count
    routing: Adaptive = "minimal"

    @property
    @abstractmethod
    def _cables_in_group(self) -> dict[str, int]: ...

    @property
    def gateways(self) -> int:
        """The switches of a group that have global links."""
        return self.leaves // self.groups

    @property
    def links_between_two_groups(self) -> int:
        return self.gateways * self.global_links_per_switch // max(self.groups - 1, 1)

    @property
    def cables(self) -> dict[str, int]:
        local = {name: self.groups * count for name, count in self._cables_in_group.items()}
        return local | {"global": math.comb(self.groups, 2) * self.links_between_two_groups}

    @property
    def switch_ports(self) -> int:
        local = sum(extent - 1 for extent in self.leaf_digits[:-1])
        return self.nodes_per_switch + local + self.global_links_per_switch

    def check(self) -> None:
        if self.links_between_two_groups == 0:
            raise ValueError(
                "the switches of a group times global_links_per_switch must be at least "
                "groups - 1, so that each group has a link to every other"
            )


class Dragonfly(_Groups):
    kind: Literal["dragonfly"]
    switches_per_group: Count

    @property
    def leaf_digits(self) -> list[int]:
        return [self.switches_per_group, self.groups]

    @property
    def _cables_in_group(self) -> dict[str, int]:
        return {"local": math.comb(self.switches_per_group, 2)}

    @property
    def ports(self) -> int:
        return self.leaves * (self.switches_per_group + self.global_links_per_switch)

    def _build(self) -> _native.Topology:
        return _native.Dragonfly(self.groups, self.switches_per_group, self.global_links_per_switch)


class Cascade(_Groups):
    kind: Literal["cascade"]
    group_shape: Annotated[list[Count], Meta(min_length=2, max_length=2), extents]

    @property
    def leaf_digits(self) -> list[int]:
        return [*self.group_shape, self.groups]

    @property
    def ports(self) -> int:
        return self.leaves * (sum(self.group_shape) + self.global_links_per_switch)

    @property
    def _cables_in_group(self) -> dict[str, int]:
        width, height = self.group_shape
        return {"row": height * math.comb(width, 2), "column": width * math.comb(height, 2)}

    def _build(self) -> _native.Topology:
        width, height = self.group_shape
        return _native.Cascade(self.groups, width, height, self.global_links_per_switch)


class DragonflyPlus(_Groups):
    kind: Literal["dragonfly+"]
    leaves_per_group: Count
    spines_per_group: _Turns
    global_links_per_switch: _Turns

    def check(self) -> None:
        if self.global_links_per_switch % max(self.groups - 1, 1):
            raise ValueError(
                "global_links_per_switch must be a multiple of groups - 1, so that each spine has "
                "as many links to every other group"
            )

    @property
    def leaf_digits(self) -> list[int]:
        return [self.leaves_per_group, self.groups]

    @property
    def gateways(self) -> int:
        return self.spines_per_group

    @property
    def _cables_in_group(self) -> dict[str, int]:
        return {"local": self.leaves_per_group * self.spines_per_group}

    @property
    def switch_ports(self) -> int:
        leaf = self.nodes_per_switch + self.spines_per_group
        return max(leaf, self.leaves_per_group + self.global_links_per_switch)

    @property
    def ports(self) -> int:
        spines = self.groups * self.spines_per_group
        return spines * (2 * self.leaves_per_group + self.global_links_per_switch)

    @property
    def detours(self) -> _native.Routing:
        # A packet passes only one switch at which it can choose.
        return _native.Routing.ugal if self.routing == "par" else super().detours

    def _build(self) -> _native.Topology:
        return _native.DragonflyPlus(
            self.groups, self.leaves_per_group, self.spines_per_group, self.global_links_per_switch
        )


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


class Graph(_EqualLeaves):
    kind: Literal["graph"]
    edges: Path
    leaf_names: Annotated[list[str], Meta(min_length=1), _listed]
    routing: Literal["minimal", "valiant", "ugal"] = "minimal"

    @cached_property
    def edge_list(self) -> EdgeList:
        return read_edge_list(self.edges, self.leaf_names)

    @property
    def leaf_digits(self) -> list[int]:
        return [self.edge_list.leaves]

    @property
    def ports(self) -> int:
        return len(self.edge_list.far_ends)

    @cached_property
    def cables(self) -> dict[str, int]:
        cables = np.bincount(self.edge_list.classes) // 2
        return dict(zip(self.edge_list.class_names, cables.tolist(), strict=True))

    @property
    def switch_ports(self) -> int:
        links = np.diff(self.edge_list.first_links)
        return int(max(links.max(), links[: self.leaves].max() + self.nodes_per_switch))

    def _build(self) -> _native.Topology:
        edges = self.edge_list
        columns = edges.first_links, edges.far_ends, edges.classes
        first_links, far_ends, classes = (it.tolist() for it in columns)
        try:
            return _native.Graph(edges.names, first_links, far_ends, classes, edges.leaves)
        except HopcastError as error:
            raise ValueError(f"{self.edges}: {error}") from error


AnyTopology = Torus | HyperX | FatTree | Dragonfly | Cascade | DragonflyPlus | Graph
