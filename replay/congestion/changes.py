"""The changes to a network that are worth a replay, each as the overrides that make it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from msgspec import structs

from hopcast import units
from hopcast.replay.cautions import credit_loops
from hopcast.replay.network import Network

# Beyond this, finding a placement can take longer than all the replays together.
_MOST_RANKS_TO_OPTIMIZE = 1 << 16

_TREES = ("binomial", "k-ary", "burst")
_ALL_TO_ALL = ("bruck", "pairwise", "burst")
ALGORITHMS = {
    "barrier": ("dissemination", "recursive-k", "k-ary"),
    "broadcast": ("binomial", "k-ary", "scatter-ring"),
    "reduce": ("binomial", "k-ary", "rabenseifner"),
    "allreduce": ("recursive-doubling", "recursive-k", "rabenseifner", "ring"),
    "gather": _TREES,
    "scatter": _TREES,
    "allgather": ("bruck", "ring", "burst"),
    "alltoall": _ALL_TO_ALL,
    "alltoallv": _ALL_TO_ALL,
    "reduce_scatter": ("recursive-halving", "pairwise", "ring"),
}


@dataclass(frozen=True)
class Change:
    kind: str
    words: str
    overrides: Sequence[str]


@dataclass(frozen=True)
class Suspects:
    """What the diagnosis leaves open."""

    everything: bool
    ranks: int
    links_shared: bool
    classes: Sequence[str]  # that carry traffic
    collectives: Sequence[str]


def _setting(key: str, value: float, unit: str, read: Callable[[str], float]) -> str:
    short = units.show(value, unit).replace("µ", "u")
    return f"{key}={short if read(short) == value else f'{value!r} {unit}'}"


def _doubled(key: str, bandwidth: float) -> str:
    return _setting(key, 2 * bandwidth, "B/s", units.bandwidth)


def _halved(key: str, time: float) -> str:
    return _setting(key, time / 2, "s", units.seconds)


def buffer_needed(network: Network) -> int:
    return max(loop.buffer_needed(network.link.packet) for loop in credit_loops(network))


def lacks_buffer(network: Network) -> bool:
    return buffer_needed(network) > network.link.buffer


def double_buffers(network: Network) -> str:
    return f"link.buffer={2 * network.link.buffer} B"


def _bandwidths(network: Network, suspects: Suspects) -> Iterator[Change]:
    nic = _doubled("nic.bandwidth", network.nic.bandwidth)
    yield Change("bandwidth", "doubling the NICs' bandwidth", [nic])
    everywhere = [nic]
    for name in suspects.classes:
        bundle = network.bundles[name]
        setting = _doubled(f"link.classes.{name}.bandwidth", bundle.bandwidth / bundle.parallel)
        everywhere.append(setting)
        if suspects.links_shared or bundle.bandwidth < network.nic.bandwidth:
            yield Change("bandwidth", f"doubling the {name} links' bandwidth", [setting])
    if suspects.classes:
        yield Change("bandwidth", "doubling the bandwidth of NICs and links", everywhere)
    if network.node.ranks > 1:
        setting = _doubled("node.memory_bandwidth", network.node.memory_bandwidth)
        yield Change("bandwidth", "doubling the bandwidth within a node", [setting])
    if lacks_buffer(network):
        yield Change("bandwidth", "doubling the buffers", [double_buffers(network)])


def _latencies(network: Network) -> Iterator[Change]:
    times = {"nic": network.nic.latency, "link": network.link.latency}
    times |= {f"link.classes.{name}": it.latency or 0 for name, it in network.link.classes.items()}
    if settings := [_halved(f"{key}.latency", time) for key, time in times.items() if time]:
        yield Change("latency", "halving the latency of NICs and links", settings)
    if overhead := network.mpi.overhead:
        yield Change("latency", "halving MPI's overhead", [_halved("mpi.overhead", overhead)])


def _routings(network: Network) -> Iterator[Change]:
    topology = network.topology
    names = get_args(topology.annotations()["routing"])
    # Some names mean the same. Only a fat tree has two ways to route minimally.
    seen = {topology.detours}
    for name in names:
        detours = structs.replace(topology, routing=name).detours
        if name != topology.routing and (detours not in seen or "d-mod-k" in names):
            seen.add(detours)
            yield Change("routing", f"{name} routing", [f"topology.routing={name}"])


def _placements(network: Network, suspects: Suspects) -> Iterator[Change]:
    kinds = ["block"]
    if suspects.links_shared:
        kinds.append("random")
    affordable = suspects.everything or suspects.ranks <= _MOST_RANKS_TO_OPTIMIZE
    if affordable and (suspects.links_shared or network.node.ranks > 1):
        kinds.append("optimized")
    for kind in kinds:
        if kind != network.placement.kind:
            yield Change("placement", f"{kind} placement", [f"placement.kind={kind}"])


def changes(network: Network, suspects: Suspects) -> Iterator[Change]:
    for fault in ("degraded", "failed"):
        if getattr(network.link, fault):
            yield Change("repair", f"repairing the {fault} links", [f"link.{fault}=[]"])
    yield from _bandwidths(network, suspects)
    yield from _latencies(network)
    if suspects.links_shared and suspects.classes:
        yield from _routings(network)
    yield from _placements(network, suspects)
    for name in suspects.collectives:
        for algorithm in ALGORITHMS[name]:
            if algorithm != getattr(network.collectives, name):
                setting = f"collectives.{name}={algorithm}"
                yield Change("collective", f"the {algorithm} {name}", [setting])
