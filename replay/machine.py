"""Turns a network and the ranks' places on it into the engines' machine."""

from collections.abc import Buffer

from hopcast import _native
from hopcast.replay.network import Network

_FIRST_CLASS = 2  # after injection and ejection


def nics_of(network: Network, slots: Buffer) -> memoryview:
    return _native.nics_of(slots, network.node.ranks, network.node.nics)


def nodes_of(network: Network, slots: Buffer) -> memoryview:
    return _native.nics_of(slots, network.node.ranks, 1)


def overheads(network: Network, slots: Buffer) -> _native.Overheads:
    node, between = network.node, network.mpi.overhead
    within = between if node.memory_overhead is None else node.memory_overhead
    return _native.Overheads(between, within, nodes_of(network, slots))


def build_machine(network: Network, slots: Buffer) -> _native.Machine:
    link, nic, node, wired = network.link, network.nic, network.node, network.topology.wired
    lanes = network.router.lanes()
    bundles = list(network.bundles.values())
    channels = [
        _native.Channel(nic.bandwidth, nic.latency, link.buffer, 0),
        _native.Channel(nic.bandwidth, nic.latency, link.buffer // lanes, 1),
        *(
            _native.Channel(bundle.bandwidth, bundle.latency, bundle.buffer // lanes, number)
            for number, bundle in enumerate(bundles, _FIRST_CLASS)
        ),
    ]
    degraded = {}
    copies: dict[tuple[float, float, int, int], int] = {}
    for number, change in network.degraded_links.items():
        kind = wired.link_class(number)
        healthy = bundles[kind]
        figures = (
            change.bandwidth or healthy.bandwidth,
            healthy.latency if change.latency is None else change.latency,
            healthy.buffer // lanes,
            _FIRST_CLASS + kind,
        )
        degraded[number] = copies.setdefault(figures, len(channels) + len(copies))
    return _native.Machine(
        router=network.router,
        channels=channels + [_native.Channel(*figures) for figures in copies],
        degraded=degraded,
        memory=_native.Channel(node.memory_bandwidth, node.memory_latency, 0, 0),
        packet=link.packet,
        nics_per_node=node.nics,
        nics_per_switch=node.nics * network.topology.nodes_per_leaf,
        nic_of_rank=nics_of(network, slots),
        eager_limit=network.mpi.eager_limit,
        overhead=overheads(network, slots),
        header=nic.header,
    )
