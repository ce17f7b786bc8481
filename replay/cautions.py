"""Points out what in a network may not be what its author meant."""

import logging
import math
from dataclasses import dataclass

from hopcast import units
from hopcast._native import Phase
from hopcast.replay.experiment import Experiment
from hopcast.replay.network import Network
from hopcast.replay.running import PICOSECONDS
from hopcast.replay.topologies import Graph

log = logging.getLogger(__name__)

ASSUMES = "This network assumes %d of its values; `hopcast networks NET` lists them."


@dataclass(frozen=True)
class CreditLoop:
    """A stream keeps its rate if a buffer holds what it sends before the first credit is back."""

    name: str
    rate: float  # of a lone stream
    round_trip: float
    share: float  # of link.buffer

    def packets_needed(self, packet: int) -> int:
        return max(math.ceil(round(self.rate * self.round_trip / packet, 6)), 1)

    def buffer_needed(self, packet: int) -> int:
        return math.ceil(round(self.packets_needed(packet) * packet / self.share, 3))


def credit_loops(network: Network) -> list[CreditLoop]:
    nic, packet, lanes = network.nic, network.link.packet, network.router.lanes()
    topology = network.topology
    bundles = {name: network.bundles[name] for name, n in topology.cables.items() if n}
    rate = nic.bandwidth
    if bundles and topology.nodes_per_leaf == 1 and topology.routing == "dimension-order":
        rate = min(rate, max(bundle.bandwidth for bundle in bundles.values()))
    loops = [
        CreditLoop("injection", rate, 2 * nic.latency + packet / rate, 1),
        # A NIC frees a packet's room when its head arrives; a switch, when its tail has left.
        CreditLoop("ejection", rate, 2 * nic.latency, 1 / lanes),
    ]
    for name, bundle in bundles.items():
        own = min(rate, bundle.bandwidth)
        trip = 2 * bundle.latency + packet / own
        loops.append(CreditLoop(f"{name} links", own, trip, bundle.parallel / lanes))
    return loops


def _warn_of_small_buffers(network: Network) -> None:
    buffer, packet = network.link.buffer, network.link.packet
    needs = {loop: loop.buffer_needed(packet) for loop in credit_loops(network)}
    caps = {
        loop: int(buffer * loop.share + 1e-3) // packet * packet / loop.round_trip
        for loop, needed in needs.items()
        if buffer < needed
    }
    if caps:
        worst = min(caps, key=lambda loop: caps[loop] / loop.rate)
        log.warning(
            "link.buffer is too small for the latency of %s: a lone stream there gets about %s, "
            'not %s. Unless that is meant, --set link.buffer="%d B" or more.',
            worst.name,
            units.show(caps[worst], "B/s"),
            units.show(worst.rate, "B/s"),
            max(needs.values()),
        )


def _warn_of_rounding(network: Network) -> None:
    packet = network.link.packet
    rates = [network.nic.bandwidth, *(bundle.bandwidth for bundle in network.bundles.values())]
    work = packet * PICOSECONDS
    rounded = {rate: work / math.ceil(work / rate) for rate in rates}
    worst = max(rates, key=lambda rate: abs(rounded[rate] / rate - 1))
    if abs(rounded[worst] / worst - 1) > 0.01:
        log.warning(
            "A packet takes whole picoseconds, so %s acts as %s. A larger link.packet avoids this.",
            units.show(worst, "B/s"),
            units.show(rounded[worst], "B/s"),
        )


def warn_about(network: Network) -> None:
    node = network.node
    if node.ranks > 1 and not {"memory_bandwidth", "memory_latency"} <= node.given:
        log.warning(
            "Ranks of one node are taken to exchange messages at %s with a latency of %s; "
            "node.memory_bandwidth and node.memory_latency set these.",
            units.show(node.memory_bandwidth, "B/s"),
            units.show(node.memory_latency, "s"),
        )
    if node.nics > node.ranks:
        log.warning(
            "Each rank keeps to one NIC, so with node.ranks = %d only %d of a node's %d are used. "
            "For a rank that spreads its messages over several, lower node.nics and raise "
            "nic.bandwidth.",
            node.ranks,
            node.ranks,
            node.nics,
        )
    if network.placement.file is not None and network.placement.kind != "file":
        log.warning("placement.file is not read, as placement.kind is %s.", network.placement.kind)
    if isinstance(network.topology, Graph) and (ends := network.topology.edge_list.dead_ends):
        log.warning(
            "%s has no nodes and leads to only one other switch, so no route passes it%s. "
            "Is it misspelt in the edge list?",
            ends[0],
            f", nor {len(ends) - 1:,} more like it" if ends[1:] else "",
        )
    about = network.about
    if about.measured and "nic.bandwidth" in about.assumed and network.topology.nodes > 1:
        log.warning(
            "nic.bandwidth is a stand-in: this file's calibration saw no network. Calibrate on "
            "two nodes, or give [nic] and [link] real figures."
        )
    _warn_of_small_buffers(network)
    _warn_of_rounding(network)
    if assumed := about.assumed:
        log.info(ASSUMES, len(assumed))


def warn_about_job(job: Experiment) -> None:
    moved = job.network.placement.kind != "captured"
    sets_up = job.part.phase in {Phase.all, Phase.startup}
    if moved and sets_up and "MPI_Comm_split_type" in job.trace.functions:
        log.warning(
            "%s: the program asks which ranks share a node, and its messages replay as they were "
            "on the capturing nodes. If it then reads or gathers through one rank a node, capture "
            "it with as many ranks on each node as this network has.",
            job.trace.name,
        )
