"""What a network is made of, and how much can cross its middle."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hopcast import _native
from hopcast.replay.algorithms import Collectives
from hopcast.replay.network import Network
from hopcast.replay.schema import dotted
from hopcast.replay.topologies import Cascade, Dragonfly, DragonflyPlus, FatTree, HyperX, Torus

Cut = dict[str, int]  # cables by class


@dataclass(frozen=True)
class Links:
    count: int
    bandwidth_bytes_per_s: float
    latency_s: float


@dataclass(frozen=True)
class Inventory:
    name: str
    description: str
    source: str
    nodes: int
    ranks: int  # that fit
    switches: int
    links: int  # two-way, between switches
    bisection_bytes_per_s: float | None  # one way; None if all nodes are on one switch
    classes: dict[str, Links]
    settings: dict[str, Any]  # by dotted key, in bytes and seconds
    measured: dict[str, str]  # the method, by dotted key
    assumed: dict[str, str]  # the reason, by dotted key


def _pairs_across(members: int) -> int:
    return members // 2 * (members - members // 2)


def _cuts_of_groups(topology: Dragonfly | Cascade | DragonflyPlus) -> list[Cut]:
    cuts = [{"global": _pairs_across(topology.groups) * topology.links_between_two_groups}]
    if isinstance(topology, DragonflyPlus):
        return [*cuts, {"local": topology.leaves // 2 * topology.spines_per_group}]
    if topology.groups > 1:
        return cuts
    lines = zip(topology.classes[:-1], topology.leaf_digits[:-1], strict=True)
    return [{name: topology.leaves // size * _pairs_across(size)} for name, size in lines]


def _found_cut(network: Network) -> Cut:
    topology, wired = network.topology, network.topology.wired
    bandwidths = [bundle.bandwidth for bundle in network.bundles.values()]
    sides = np.array(_native.halve_switches(wired, topology.leaves, bandwidths))
    wiring = wired.wiring(0, wired.switches())
    crossing = wiring["class"][sides[wiring["from"]] < sides[wiring["to"]]]
    return dict(zip(topology.classes, np.bincount(crossing).tolist(), strict=False))


def _cuts(network: Network) -> list[Cut]:
    """Between whole planes, subtrees or groups, with as near to half on each side as can be."""
    match topology := network.topology:
        case Torus() | HyperX():
            rails = {"torus": 2, "mesh": 1}.get(topology.kind)
            return [
                {name: topology.leaves // extent * (rails or _pairs_across(extent))}
                for name, extent in zip(topology.classes, topology.shape, strict=True)
                if extent > 1
            ]
        case FatTree(down=down, up=up):
            return [
                {name: math.prod(down[level:]) // 2 * math.prod(up[:level])}
                for level, name in enumerate(topology.classes, 1)
            ]
        case Dragonfly() | Cascade() | DragonflyPlus():
            return _cuts_of_groups(topology)
    return [_found_cut(network)]


def bisection_bandwidth(network: Network) -> float | None:
    """With every link healthy. A narrower cut than those tried may exist."""
    widths = (
        sum(cables * network.bundles[name].bandwidth for name, cables in cut.items())
        for cut in _cuts(network)
    )
    return min(filter(None, widths), default=None)


def _settings(network: Network) -> dict[str, Any]:
    """Fit for JSON. The many keys of [collectives] are left out where they have their defaults."""
    tables = network.settings()
    tables["topology"] = {"kind": network.topology.kind} | tables["topology"]
    idle = dotted({"collectives": Collectives().settings()})
    return {
        key: str(value) if isinstance(value, Path) else value
        for key, value in dotted(tables).items()
        if value != idle.get(key)
    }


def take_inventory(name: str, network: Network) -> Inventory:
    topology = network.topology
    classes = {}
    for kind, cables in topology.cables.items():
        bundle = network.bundles[kind]
        each = bundle.bandwidth / bundle.parallel
        classes[kind] = Links(cables * bundle.parallel, each, bundle.latency)
    return Inventory(
        name=name,
        description=network.about.description,
        source=network.about.source,
        nodes=topology.nodes,
        ranks=network.capacity,
        switches=topology.wired.switches(),
        links=sum(links.count for links in classes.values()),
        bisection_bytes_per_s=bisection_bandwidth(network),
        classes=classes,
        settings=_settings(network),
        measured=network.about.measured,
        assumed=network.about.assumed,
    )
