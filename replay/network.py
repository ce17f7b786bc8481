"""What a network file may say; docs/networks.md describes each key."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, field

from hopcast import _native
from hopcast.errors import HopcastError
from hopcast.replay.algorithms import Collectives
from hopcast.replay.schema import (
    Bandwidth,
    BufferSize,
    Count,
    HeaderSize,
    Seconds,
    Section,
    Seed,
    Size,
    dotted,
)
from hopcast.replay.text_files import plain
from hopcast.replay.topologies import AnyTopology

_MAX_NICS = 1 << 28
_MAX_DEGRADED = 1 << 15


def _two_switches(ends: object) -> object:
    if not (isinstance(ends, list) and len(ends) == 2 and {*map(type, ends)} <= {int, str}):
        raise ValueError('a link is its two switches, such as [0, 1] or ["leaf 0", "core 2"]')
    return ends


Cable = Annotated[tuple[int | str, int | str], _two_switches]


class LinkClass(Section):
    bandwidth: Bandwidth | None = None
    latency: Seconds | None = None
    parallel: Count | None = None


class Degraded(Section):
    between: Cable
    bandwidth: Bandwidth | None = None
    latency: Seconds | None = None

    def check(self) -> None:
        if self.bandwidth is None and self.latency is None:
            raise ValueError("give the link's bandwidth, its latency or both")


class Link(Section):
    bandwidth: Bandwidth
    latency: Seconds
    buffer: BufferSize
    packet: BufferSize
    parallel: Count = 1
    classes: dict[str, LinkClass] = field(default_factory=dict)
    failed: list[Cable] = field(default_factory=list)
    degraded: Annotated[list[Degraded], Meta(max_length=_MAX_DEGRADED)] = field(
        default_factory=list
    )


class Nic(Section):
    bandwidth: Bandwidth
    latency: Seconds
    header: HeaderSize = 0


class Node(Section):
    ranks: Count = 1
    nics: Count = 1
    memory_bandwidth: Bandwidth = 10e9
    memory_latency: Seconds = 200e-9
    memory_overhead: Seconds | None = None

    def enough_for(self, ranks: int) -> int:
        return -(-ranks // self.ranks)


class Mpi(Section):
    eager_limit: Size = 8192
    overhead: Seconds = 0.0


PlacementKind = Literal["block", "round-robin", "random", "captured", "optimized", "file"]
PLACEMENTS: tuple[str, ...] = get_args(PlacementKind)


class Placement(Section):
    kind: PlacementKind = "block"
    seed: Seed = 0
    file: Path | None = None

    def check(self) -> None:
        if self.kind == "file" and self.file is None:
            raise ValueError("placement.file must name the file")


def _a_file_is_enough(keys: object) -> object:
    return {"kind": "file"} | keys if isinstance(keys, dict) and "file" in keys else keys


def _by_dotted_key(value: object) -> object:
    return dotted(value) if isinstance(value, dict) else value


Origins = Annotated[dict[str, str], _by_dotted_key]


class About(Section):
    description: str = ""
    source: str = ""
    measured: Origins = field(default_factory=dict)
    assumed: Origins = field(default_factory=dict)


@dataclass(frozen=True)
class Bundle:
    """Parallel links of one class, which act as one with all their bandwidth and buffers."""

    bandwidth: float
    latency: float
    buffer: int
    parallel: int


def _switch_key(name: str) -> str:
    return "".join(plain(name).split())


class Network(Section):
    about: About = field(default_factory=About)
    topology: AnyTopology
    link: Link
    nic: Nic
    node: Node = field(default_factory=Node)
    placement: Annotated[Placement, _a_file_is_enough] = field(default_factory=Placement)
    mpi: Mpi = field(default_factory=Mpi)
    collectives: Collectives = field(default_factory=Collectives)

    def check(self) -> None:
        try:
            needed = self.router.lanes() * self.link.packet
        except HopcastError as error:
            raise ValueError(str(error)) from error
        if self.topology.nodes * self.node.nics > _MAX_NICS:
            raise ValueError(f"a network may have at most {_MAX_NICS:,} NICs")
        if self.link.buffer < needed:
            raise ValueError(
                f"link.buffer must hold a link.packet for each virtual channel: {needed} B here"
            )
        if unknown := self.link.classes.keys() - self.bundles.keys():
            raise ValueError(
                f"link.classes.{min(unknown)}: this topology's classes of link are "
                f"{', '.join(self.bundles) or 'none'}"
            )
        if any(bundle.buffer > 1 << 31 for bundle in self.bundles.values()):
            raise ValueError("link.buffer times the parallel links must not exceed 2 GiB")
        if both := self.degraded_links.keys() & self.failed_links:
            ends = map(self.topology.wired.switch_name, self.topology.wired.ends(min(both)))
            raise ValueError(f"the link between {' and '.join(ends)} is both failed and degraded")

    def settings(self) -> dict[str, Any]:
        """Those that a replay depends on."""
        return {key: table for key, table in super().settings().items() if key != "about"}

    @property
    def capacity(self) -> int:
        return self.topology.nodes * self.node.ranks

    @property
    def files(self) -> list[Path]:
        """The edge list and the placement file, where there are any."""
        values = *self.topology.settings().values(), self.placement.file
        return [it for it in values if isinstance(it, Path)]

    @cached_property
    def bundles(self) -> dict[str, Bundle]:
        """Each class of link, in the topology's order."""
        bundles = {}
        for name in self.topology.classes:
            own = self.link.classes.get(name, LinkClass())
            parallel = own.parallel or self.link.parallel
            bundles[name] = Bundle(
                (own.bandwidth or self.link.bandwidth) * parallel,
                self.link.latency if own.latency is None else own.latency,
                self.link.buffer * parallel,
                parallel,
            )
        return bundles

    @cached_property
    def failed_links(self) -> set[int]:
        return {link for cable in self.link.failed for link in self._links(cable, "link.failed")}

    @cached_property
    def degraded_links(self) -> dict[int, Degraded]:
        entries = self.link.degraded
        return {link: it for it in entries for link in self._links(it.between, "link.degraded")}

    @cached_property
    def router(self) -> _native.Router:
        topology = self.topology
        return _native.Router(topology.wired, topology.detours, topology.seed, self.failed_links)

    @cached_property
    def _switch_numbers(self) -> dict[str, int]:
        return {_switch_key(name): i for i, name in enumerate(self.topology.wired.switch_names())}

    def _links(self, cable: Cable, key: str) -> list[int]:
        """All between the two switches, both ways."""
        wired = self.topology.wired
        ends = [self._switch(end, key) for end in cable]
        links = []
        for start, end in (ends, ends[::-1]):
            wiring = wired.wiring(start, start + 1)
            links += wiring["link"][wiring["to"] == end].tolist()
        if not links:
            raise ValueError(f"{key}: no link joins {' and '.join(map(wired.switch_name, ends))}")
        return links

    def _switch(self, end: int | str, key: str) -> int:
        wired = self.topology.wired
        # An edge list's switches may have numbers for names.
        by_name = isinstance(end, str) or self.topology.kind == "graph"
        number = self._switch_numbers.get(_switch_key(str(end)), -1) if by_name else int(end)
        if not 0 <= number < wired.switches():
            first, last = wired.switch_name(0), wired.switch_name(wired.switches() - 1)
            raise ValueError(f"{key}: there is no switch {end!r}; they run from {first} to {last}")
        return number
