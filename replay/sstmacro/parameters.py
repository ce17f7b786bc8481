"""Describes a network and a placement in the parameters of SST/macro 16."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hopcast.packed import Ints
from hopcast.replay.machine import nics_of
from hopcast.replay.network import Network
from hopcast.replay.sstmacro.built_in import built_in
from hopcast.replay.sstmacro.fabric import Demand, Fabric, Parameters
from hopcast.replay.sstmacro.models import InexpressibleError, Model
from hopcast.replay.sstmacro.tabulated import tabulated

TICK = 1e-16  # SST/macro's unit of time, in seconds
STATISTICS = {Model.SNAPPR: ("bytes_sent", "xmit_stall"), Model.PISCES: ("xmit_bytes",)}

_UNLIMITED = 1e14  # bytes per second
_SAFE_RANGE = 64  # from which on, under one draw in a hundred million hangs
_MOST_CREDITS = (1 << 31) - 1


def _time(seconds: float) -> str:
    return f"{max(round(seconds * 1e12), 1)}ps"


def _rate(bytes_per_second: float) -> str:
    return f"{bytes_per_second / 1e9:.12f}GB/s"


def _within(namespace: str, **values: object) -> Parameters:
    return {f"{namespace}.{key}": value for key, value in values.items()}


@dataclass(frozen=True)
class Description:
    network: Network
    model: Model
    slots: Ints

    @cached_property
    def demand(self) -> Demand:
        return Demand(self.network, self.model)

    @cached_property
    def fabric(self) -> Fabric:
        self.demand.check()
        try:
            return built_in(self.demand)
        except InexpressibleError:
            if self.demand.takes_detours:
                raise
        return tabulated(self.demand)

    @property
    def is_seeded(self) -> bool:
        """With a seed, a router hashes the time. At some instants each draw from a small power of
        two then gives zero, and a router that must avoid zero draws for ever."""
        safe = [size.bit_count() > 1 or size >= _SAFE_RANGE for size in self.fabric.draws]
        return bool(safe) and all(safe) and self.model is not Model.MACRELS

    @cached_property
    def nics(self) -> Ints:
        nics = np.asarray(nics_of(self.network, self.slots))
        if len(np.unique(nics)) > len(np.unique(nics // self.network.node.nics)):
            raise InexpressibleError(
                "has one NIC on a node, but node.nics gives ranks of one node different NICs"
            )
        return nics

    @cached_property
    def _lane_credits(self) -> int:
        """For one unit of bandwidth: the least that leaves no port worse off than ours."""
        link, nic, speeds = self.network.link, self.network.nic, self.fabric.speeds
        # More than this is of no use to an ejection port, whose NIC never holds packets back.
        useful = 2 * (nic.bandwidth * nic.latency + link.packet)
        ejection = min(link.buffer // self.network.router.lanes(), useful)
        shares = [
            bundle.buffer // self.fabric.lanes / speeds.multiples[kind]
            for kind, bundle in self.demand.bundles.items()
        ]
        whole_ports = self.fabric.files or self.model is Model.PISCES
        least = link.packet if whole_ports else 1
        return math.ceil(max(*shares, ejection / speeds.ejection, least))

    @property
    def approximations(self) -> set[str]:
        network, speeds = self.network, self.fabric.speeds
        buffers = {
            self._lane_credits * speeds.multiples[kind] * self.fabric.lanes / bundle.buffer
            for kind, bundle in self.demand.bundles.items()
        }
        ejection = speeds.unit * speeds.ejection / network.nic.bandwidth
        conditions = {
            "messages within a node have no latency": len(np.unique(self.nics)) < len(self.nics),
            f"ejection runs at the links' bandwidth, {ejection:.0%} of the NIC's": (
                ejection < 0.99 and self.model is not Model.MACRELS
            ),
            f"some buffers are {max(buffers, default=1):.2g} times as large": (
                self.model.has_credits and max(buffers, default=1) > 1.05
            ),
            "the routers take their seed from the clock, so the time is not repeatable": (
                bool(self.fabric.draws) and not self.is_seeded and self.model is not Model.MACRELS
            ),
            "MACRELS shares no links, and takes no detours": self.model is Model.MACRELS,
        }
        return {*self.fabric.approximations, *(text for text, holds in conditions.items() if holds)}

    @property
    def _packet(self) -> int:
        """A seeded router draws from the low bits of the time in ticks. Unless a packet takes an
        odd number of them, those of one message keep to a few detours, or to one."""
        return self.network.link.packet | self.is_seeded

    def _credits(self, size: int) -> int:
        return -(-size * self._packet // self.network.link.packet)

    def _speed(self, bytes_per_second: float) -> str:
        """An odd number of ticks to a byte, for the sake of `_packet`."""
        if not self.is_seeded:
            return _rate(bytes_per_second)
        return _rate(1 / ((round(1 / bytes_per_second / TICK) | 1) + 0.25) / TICK)

    def _nodes(self) -> Parameters:
        node = self.network.node
        return {
            "node.name": "simple",
            # SST/macro charges for copying eager messages. mpi.overhead stands for that, and is in
            # the trace's gaps, so the last two make the copies free.
            **_within(
                "node.proc",
                ncores=node.ranks,
                frequency="2GHz",
                parallelism=1e9,
                negligible_compute_bytes="2GB",
            ),
            **_within(
                "node.memory",
                name="pisces",
                nchannels=node.ranks,
                max_single_bandwidth=_rate(node.memory_bandwidth),
                total_bandwidth=_rate(node.memory_bandwidth * node.ranks),
                latency=_time(node.memory_latency),  # required, but never charged
                mtu="1GB",
            ),
        }

    def _network(self) -> Parameters:
        link, nic, fabric = self.network.link, self.network.nic, self.fabric
        injection = self._speed(nic.bandwidth)
        common = {
            **_within("node.nic", name=self.model.value, negligible_size=0),
            **_within("node.nic.injection", bandwidth=injection, latency=_time(nic.latency)),
            "switch.name": self.model.value,
            # All of MACRELS. In the other models it carries only the messages that launch the job.
            **_within(
                "switch.logp",
                bandwidth=_rate(fabric.speeds.unit),
                out_in_latency=_time(2 * nic.latency),
                hop_latency=_time(self.demand.latency),
            ),
        }
        if self.model is Model.MACRELS:
            # Here it is not a latency but a pause between messages, which our NIC does not make.
            return common | {"node.nic.injection.latency": _time(0)}
        bandwidth, latency = self._speed(fabric.speeds.unit), _time(self.demand.latency)
        common |= _within("switch.link", bandwidth=bandwidth, latency=latency)
        common["node.nic.ejection.latency"] = _time(nic.latency)
        credit, buffer = (
            self._credits(self._lane_credits) * fabric.lanes,
            self._credits(link.buffer),
        )
        most = credit * max(*fabric.speeds.multiples.values(), fabric.speeds.ejection, 1)
        if self.model.has_credits and max(most, buffer) > _MOST_CREDITS:
            raise InexpressibleError("cannot count this much link.buffer", "use less")
        own: dict[Model, Parameters] = {
            Model.SNAPPR: {
                **_within("node.nic", bandwidth=injection, mtu=self._packet),
                "node.nic.credits": f"{buffer}B",
                "switch.credits": f"{credit}B",
            },
            Model.PISCES: {
                **_within(
                    "node.nic.injection",
                    mtu=self._packet,
                    credits=f"{buffer}B",
                    arbitrator="cut_through",
                ),
                **_within("switch", mtu=self._packet, arbitrator="cut_through"),
                "switch.link.credits": f"{credit}B",
                "switch.xbar.bandwidth": _rate(_UNLIMITED),  # shared by all the ports
            },
            Model.SCULPIN: {"node.nic.injection.mtu": self._packet},
        }
        return common | own[self.model]

    def _job(self, name: str) -> Parameters:
        ranks, eager = len(self.slots), f"{self.network.mpi.eager_limit}B"
        return {
            **_within(
                "node.app1",
                name="parsedumpi",
                dumpi_metaname=f"{name}.meta",
                parsedumpi_print_progress="false",
                launch_cmd=f"aprun -n {ranks} -N {ranks}",  # the file overrides -N
                indexing="node_id",
                node_id_indexing_file="placement.txt",
            ),
            **_within("node.app1.mpi", max_vshort_msg_size=eager, max_eager_msg_size=eager),
            # Each rank logs the mark that ends its trace. The first component built sets the units.
            "debug": "[timestamp,mpi_collective]",
            "switch.logp.timestamp_print_units": "ns",
        }

    def _statistics(self, name: str) -> Parameters:
        return {
            f"{port}.{statistic}.{key}": value
            for port in ("switch.link", "node.nic.injection")
            for statistic in STATISTICS.get(self.model, ())
            for key, value in (("type", "accumulator"), ("group", f"{name}-links"))
        }

    def parameter_file(self, name: str, statistics: bool = False) -> str:
        """For running the DUMPI trace of this name."""
        parameters = self._nodes() | self._network() | self.fabric.parameters | self._job(name)
        if self.is_seeded:
            # It multiplies the time, and an odd one loses no bits.
            seed = int(np.random.PCG64(self.network.topology.seed).random_raw()) >> 33 | 1
            parameters["switch.router.seed"] = seed
        if self.model is Model.MACRELS:
            parameters = {key: it for key, it in parameters.items() if ".router." not in key}
        if statistics:
            parameters |= self._statistics(name)
        return "".join(f"{key} = {value}\n" for key, value in parameters.items())

    def shared_files(self) -> dict[str, str]:
        placement = "\n".join(np.append(len(self.nics), self.nics).astype(str))
        return self.fabric.files | {"placement.txt": f"{placement}\n"}
