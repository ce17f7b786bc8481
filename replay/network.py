"""What a network file may say; docs/networks.md describes each key."""

import math
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from hopcast import _native, units

MAX_LINKS = 1 << 28

Count = Annotated[int, Field(ge=1, le=_native.MAX_RANKS, strict=True)]
Bandwidth = Annotated[float, Field(ge=1e3, le=1e16), BeforeValidator(units.bandwidth)]
Seconds = Annotated[float, Field(ge=0, le=10), BeforeValidator(units.seconds)]
Size = Annotated[int, Field(le=1 << 48), BeforeValidator(units.size)]
BufferSize = Annotated[int, Field(ge=1, le=1 << 31), BeforeValidator(units.size)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Torus(Section):
    kind: Literal["torus"]
    shape: list[Count] = Field(min_length=1, max_length=16)
    nodes_per_switch: Count = 1
    routing: Literal["dimension-order"] = "dimension-order"

    @property
    def nodes(self) -> int:
        return math.prod(self.shape) * self.nodes_per_switch

    @property
    def ports(self) -> int:
        return math.prod(self.shape) * 2 * len(self.shape)

    def build(self) -> _native.Topology:
        return _native.Torus(self.shape, self.nodes_per_switch)


class FatTree(Section):
    kind: Literal["fat-tree"]
    down: list[Count] = Field(min_length=1, max_length=16)
    up: list[Count]
    routing: Literal["round-robin", "d-mod-k"] = "round-robin"

    @model_validator(mode="after")
    def _levels_agree(self) -> Self:
        if len(self.up) != len(self.down) - 1:
            raise ValueError("up needs one entry fewer than down, since the top has no parents")
        return self

    @property
    def nodes(self) -> int:
        return math.prod(self.down)

    @property
    def ports(self) -> int:
        levels = range(1, len(self.down))
        return sum(
            2 * math.prod(self.down[level:]) * math.prod(self.up[:level]) for level in levels
        )

    def build(self) -> _native.Topology:
        return _native.FatTree(self.down, self.up, self.routing == "round-robin")


class Dragonfly(Section):
    kind: Literal["dragonfly"]
    groups: Count
    switches_per_group: Count
    nodes_per_switch: Count = 1
    global_links_per_switch: Count
    routing: Literal["minimal"] = "minimal"

    @model_validator(mode="after")
    def _groups_are_connected(self) -> Self:
        if self.switches_per_group * self.global_links_per_switch < self.groups - 1:
            raise ValueError(
                "switches_per_group times global_links_per_switch must be at least groups - 1, "
                "so that each group has a link to every other"
            )
        return self

    @property
    def nodes(self) -> int:
        return self.groups * self.switches_per_group * self.nodes_per_switch

    @property
    def ports(self) -> int:
        radix = self.switches_per_group + self.global_links_per_switch
        return self.groups * self.switches_per_group * radix

    def build(self) -> _native.Topology:
        return _native.Dragonfly(
            self.groups,
            self.switches_per_group,
            self.global_links_per_switch,
            self.nodes_per_switch,
        )


class Link(Section):
    bandwidth: Bandwidth
    latency: Seconds
    buffer: BufferSize
    packet: BufferSize


class Nic(Section):
    bandwidth: Bandwidth
    latency: Seconds


class Node(Section):
    ranks: Count = 1
    memory_bandwidth: Bandwidth = 10e9
    memory_latency: Seconds = 200e-9


class Mpi(Section):
    eager_limit: Size = 8192
    overhead: Seconds = 0.0


class Network(Section):
    topology: Torus | FatTree | Dragonfly = Field(discriminator="kind")
    link: Link
    nic: Nic
    node: Node = Field(default_factory=Node)
    mpi: Mpi = Field(default_factory=Mpi)

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if self.topology.ports > MAX_LINKS:
            raise ValueError(f"the topology has more than {MAX_LINKS:,} one-way links")
        needed = self.topology.build().lanes() * self.link.packet
        if self.link.buffer < needed:
            raise ValueError(
                f"link.buffer must hold a link.packet for each virtual channel: {needed} B here"
            )
        return self

    @property
    def capacity(self) -> int:
        return self.topology.nodes * self.node.ranks

    def build(self) -> _native.Machine:
        return _native.Machine(
            topology=self.topology.build(),
            link=_native.Channel(self.link.bandwidth, self.link.latency),
            nic=_native.Channel(self.nic.bandwidth, self.nic.latency),
            memory=_native.Channel(self.node.memory_bandwidth, self.node.memory_latency),
            buffer=self.link.buffer,
            packet=self.link.packet,
            ranks_per_node=self.node.ranks,
            eager_limit=self.mpi.eager_limit,
            overhead=self.mpi.overhead,
        )
