"""Gives each rank of one or more jobs its slot: a node times node.ranks, plus a place in it."""

import logging
from array import array
from collections.abc import Buffer, Sequence
from dataclasses import replace
from itertools import accumulate

lazy import numpy as np

from hopcast import _native, units
from hopcast.errors import HopcastError
from hopcast.packed import Ints
from hopcast.replay.machine import build_machine
from hopcast.replay.network import Network
from hopcast.replay.topologies import Torus
from hopcast.trace import Trace
lazy from hopcast.replay.experiment import Experiment
lazy from hopcast.replay.placement_file import read_placement

log = logging.getLogger(__name__)


def places_in_order(nodes: Ints) -> Ints:
    """For each rank, how many earlier ones are on its node."""
    order = np.argsort(nodes, kind="stable")
    ordered = nodes[order]
    places = np.empty_like(nodes)
    places[order] = np.arange(len(nodes)) - np.searchsorted(ordered, ordered)
    return places


def _as_captured(trace: Trace, room: int) -> Ints:
    hosts = trace.columns.get("ranks.host")
    if hosts is None:
        raise HopcastError(
            f"{trace.name} does not say which host each rank ran on, as only a trace of a real "
            "run can; choose another placement"
        )
    _, first_ranks, host_of_rank = np.unique(hosts, return_index=True, return_inverse=True)
    nodes = np.argsort(np.argsort(first_ranks))[host_of_rank]
    places = places_in_order(nodes)
    if (most := places.max() + 1) > room:
        raise HopcastError(
            f"{trace.name} had {most:,} ranks on one host; to place it as captured, "
            f"--set node.ranks={most}"
        )
    slots: Ints = nodes * room + places
    return slots


def _from_node_zero(trace: Trace, network: Network) -> Ints:
    kind, room = network.placement.kind, network.node.ranks
    ranks = np.arange(trace.info.ranks)
    if kind == "round-robin":
        nodes = network.node.enough_for(len(ranks))
        return ranks % nodes * room + ranks // nodes
    return _as_captured(trace, room) if kind == "captured" else ranks


def nodes_needed(trace: Trace, network: Network) -> int:
    if network.placement.kind != "captured":
        return network.node.enough_for(trace.info.ranks)
    return int(_from_node_zero(trace, network).max()) // network.node.ranks + 1


def _axes(network: Network) -> list[tuple[int, _native.Axis]]:
    topology, level = network.topology, _native.Axis.level
    between = level
    if isinstance(topology, Torus):
        between = _native.Axis.ring if topology.kind == "torus" else _native.Axis.line
    within = [(network.node.ranks, level), (topology.nodes_per_leaf, level)]
    return within + [(extent, between) for extent in topology.leaf_digits]


def hop_bytes(job: Experiment, slots: Ints) -> float:
    """Each message's bytes times the links of its minimal route, with injection and ejection."""
    playback = replace(job, placed=slots).playback
    return _native.hop_bytes(job.trace.structure, playback, build_machine(job.network, slots))


def _optimized(job: Experiment, block: Ints) -> Ints:
    network = job.network
    with job.trace.named_in_errors():
        before = hop_bytes(job, block)
        # Which ranks will share a node is not known yet, so collectives cannot work node by node.
        apart = replace(job, placed=block * network.node.ranks).playback
        seed = network.placement.seed
        mapped = _native.map_ranks(job.trace.structure, apart, block, _axes(network), seed)
        after = hop_bytes(job, mapped)
    if after >= before:
        log.info("No placement of %s with fewer hop-bytes than block was found.", job.trace.name)
        return block
    figures = (units.show(total, "B") for total in (before, after))
    log.info("Placement lowers the hop-bytes of %s from %s to %s.", job.trace.name, *figures)
    return mapped


def place(jobs: Sequence[Experiment]) -> Sequence[Buffer]:
    """The jobs have one network. They share no node unless a placement file says so."""
    network = jobs[0].network
    placement, room = network.placement, network.node.ranks
    if placement.file is not None and placement.kind == "file":
        return read_placement(placement.file, [job.trace.info.ranks for job in jobs], network)
    counts = [nodes_needed(job.trace, network) for job in jobs]
    if sum(counts) > network.topology.nodes:
        ranks = " and ".join(f"{job.trace.info.ranks:,}" for job in jobs)
        need = f"jobs of {ranks} ranks, which share no node," if jobs[1:] else f"its {ranks} ranks"
        raise HopcastError(
            f"{need} do not fit on {network.topology.nodes:,} nodes with node.ranks = {room}, but "
            f"need {sum(counts):,}; --fit sizes the network to fit, or raise node.ranks"
        )
    if placement.kind == "block":  # the default, which spares a replay the loading of NumPy
        starts = (node * room for node in accumulate(counts[:-1], initial=0))
        return [
            array("q", range(start, start + job.trace.info.ranks))
            for start, job in zip(starts, jobs, strict=True)
        ]
    nodes = np.arange(sum(counts))
    if placement.kind == "random":
        generator = np.random.default_rng(placement.seed)
        nodes = generator.choice(network.topology.nodes, len(nodes), replace=False)
    placed = []
    for job, own in zip(jobs, np.split(nodes, np.cumsum(counts[:-1], dtype=int)), strict=True):
        node, within = np.divmod(_from_node_zero(job.trace, network), room)
        slots = own[node] * room + within
        placed.append(_optimized(job, slots) if placement.kind == "optimized" else slots)
    return placed
