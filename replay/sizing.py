"""Resizes a topology to a number of nodes, keeping its proportions."""

import logging
import math
from typing import Any

from msgspec import structs

from hopcast import _native
from hopcast.errors import HopcastError
from hopcast.replay.topologies import (
    Cascade,
    Dragonfly,
    DragonflyPlus,
    FatTree,
    HyperX,
    Topology,
    Torus,
)

log = logging.getLogger(__name__)

_NOTABLE_LOSS = 0.8

Keys = dict[str, Any]


def _enough(total: int, each: int) -> int:
    return -(-total // each)


def _grid(grid: Torus | HyperX, nodes: int) -> Keys:
    """The dimension that is furthest behind its share grows next."""
    switches = _enough(nodes, grid.nodes_per_switch)
    free = [index for index, extent in enumerate(grid.shape) if extent > 1] or [0]
    shape = [1] * len(grid.shape)
    while math.prod(shape) < switches:
        index = min(free, key=lambda i: (shape[i] + 0.5) / grid.shape[i])
        shape[index] = switches if len(free) == 1 else shape[index] + 1
    return {"shape": shape}


def _fat_tree(tree: FatTree, nodes: int) -> Keys:
    """The top level takes as many subtrees as its switches can, and then gains one above it."""
    radix = max(tree.switch_ports, 4)
    down, up = tree.down[:-1], tree.up.copy()
    while len(down) > 1 and math.prod(down) >= nodes:
        del down[-1], up[-1]
    while math.prod(down) * radix < nodes:
        down.append(radix // 2)
        up.append(radix // 2)
    return {"down": [*down, _enough(nodes, math.prod(down))], "up": up}


def _scaled_group(topology: Dragonfly | Cascade | DragonflyPlus, factor: float) -> Keys:
    def scaled(count: int) -> int:
        return round(count * factor)

    keys: Keys = {}
    for key, value in topology.settings().items():
        if key == "group_shape":
            keys[key] = [scaled(extent) for extent in value]
        elif key.endswith(("_per_switch", "_per_group")):
            keys[key] = scaled(value)
    return keys


def _dragonfly(topology: Dragonfly | Cascade | DragonflyPlus, nodes: int) -> Keys:
    """Only the number of groups changes, while each can still have a link to every other.

    Past that, a switch's nodes, local links and global links all grow in proportion.
    """
    keys: Keys = {}
    grown, factor = topology, 1.0
    while True:
        groups = _enough(nodes, grown.nodes // grown.groups)
        ports = grown.global_links_per_switch
        if isinstance(grown, DragonflyPlus):
            if groups - 1 <= ports:
                keys["global_links_per_switch"] = ports - ports % max(groups - 1, 1)
                break
        elif groups - 1 <= grown.gateways * ports:
            break
        factor *= 1.01
        keys = _scaled_group(topology, factor)
        grown = structs.replace(topology, **keys)
    return keys | {"groups": groups}


def resized(topology: Topology, nodes: int) -> Keys:
    """The keys of [topology] that change."""
    if not 1 <= nodes <= _native.MAX_RANKS:
        raise HopcastError(f"a network can be sized for 1 to {_native.MAX_RANKS:,} nodes")
    match topology:
        case Torus() | HyperX():
            return _grid(topology, nodes)
        case FatTree():
            return _fat_tree(topology, nodes)
        case Dragonfly() | Cascade() | DragonflyPlus():
            return _dragonfly(topology, nodes)
    raise HopcastError("a graph cannot be sized to fit; write a larger edge list")


def _global_links_per_node(topology: Topology) -> float:
    return 2 * topology.cables.get("global", 0) / topology.nodes


def warn_of_lost_proportions(old: Topology, new: Topology) -> None:
    if new.switch_ports > old.switch_ports:
        log.warning(
            "The resized network needs larger switches: %d ports for nodes and links, not %d.",
            new.switch_ports,
            old.switch_ports,
        )
    before, after = map(_global_links_per_node, (old, new))
    if 0 < after < _NOTABLE_LOSS * before:
        log.warning(
            "The resized network has %.2f global links for each node, not %.2f: the other ports "
            "cannot be dealt evenly to its groups.",
            after,
            before,
        )
