"""Runs the embedded engines: refuses what could not finish, and reports how far a long run is."""

import logging
import math
import operator
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
lazy from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait

from hopcast import _native, units
from hopcast._native import Detail, Model, SecondCore
from hopcast.errors import HopcastError
from hopcast.logs import Pace
from hopcast.memory import address_limit, own_limit
from hopcast.store import Buffers, Columns, as_arrays

log = logging.getLogger(__name__)

PICOSECONDS = 1e12  # in a second; the engines' figures are in these

Jobs = Sequence[tuple[_native.Programs, _native.Playback]]

# About the least that a current processor and the engines' records take, so no refusal is hasty.
_SECONDS_PER_CALL = 5e-9
_SECONDS_PER_HOP = 15e-9
_SECONDS_PER_TRANSFER = 30e-9
_SECONDS_PER_UNROLLED = 0.5e-9
_BYTES_PER_RANK = 400
_BYTES_PER_MESSAGE = 120
_BYTES_PER_PACKET = 120
_BYTES_PER_NIC = 520  # two ports, with their credits
_BYTES_PER_LINK = 130
_BYTES_PER_WATCHED_RANK = 56
_BYTES_PER_WATCHED_MESSAGE = 230
_BYTES_PER_WATCHED_PORT = 72

# Replays run side by side only if this many times their estimates would fit.
_MEMORY_MARGIN = 3
_MOST_THREADS = 8  # a login node has many cores that are not ours to take

# Below these, two halves have too little to do between their meetings, or a thread is not worth
# its start.
_LEAST_NICS_TO_SPLIT = 256
_LEAST_SECONDS_TO_SHARE = 0.005
_MOST_RANKS_READ_AHEAD = 1024  # more would lose their blocks from the cache

_DAY = 86_400


@dataclass(frozen=True)
class Setup:
    """The jobs' ranks and call sites are numbered one job after another."""

    jobs: Jobs
    machine: _native.Machine

    @cached_property
    def _works(self) -> list[_native.Workload]:
        return _native.estimate_workloads(self.jobs, self.machine)

    def estimate(self, figure: str) -> float:
        return float(sum(getattr(work, figure) for work in self._works))


@dataclass(frozen=True)
class Task:
    """One replay."""

    setup: Setup
    model: Model
    detail: Detail = Detail.none
    second_core: SecondCore = SecondCore.unused

    @property
    def _by_packet(self) -> bool:
        return self.model in {Model.shared_endpoints, Model.packet}

    @property
    def deliveries(self) -> float:
        count = self.setup.estimate
        return count("packets") if self._by_packet else count("transfers") - count("in_closed_form")

    @property
    def _seconds_in_calls(self) -> float:
        return self.setup.estimate("calls") * _SECONDS_PER_CALL

    @property
    def _seconds_in_messages(self) -> float:
        count = self.setup.estimate
        if self._by_packet:
            return count("transfers") * _SECONDS_PER_TRANSFER + count("hops") * _SECONDS_PER_HOP
        walked = self.deliveries - count("unrolled")
        return walked * _SECONDS_PER_TRANSFER + count("unrolled") * _SECONDS_PER_UNROLLED

    @property
    def seconds(self) -> float:
        return max(self._seconds_in_calls, self._seconds_in_messages)

    @property
    def _in_flight(self) -> float:
        return self.setup.estimate("in_flight" if self._by_packet else "walked_in_flight")

    @property
    def _links_in_use(self) -> float:
        """Those that the messages under way at once would cover."""
        if self.model != Model.packet:
            return 0
        route = self.setup.estimate("hops") / max(self.deliveries, 1) - 2  # less the NICs' ports
        return min(self.setup.machine.links(), self._in_flight * max(route, 0))

    @cached_property
    def memory(self) -> float:
        machine, in_flight = self.setup.machine, self._in_flight
        memory = machine.ranks() * _BYTES_PER_RANK + in_flight * _BYTES_PER_MESSAGE
        if not self._by_packet:
            return memory
        nics, links = machine.nics_in_use(), self._links_in_use
        memory += in_flight * _BYTES_PER_PACKET + nics * _BYTES_PER_NIC + links * _BYTES_PER_LINK
        if self.detail == Detail.all:
            memory += machine.ranks() * _BYTES_PER_WATCHED_RANK
            memory += in_flight * _BYTES_PER_WATCHED_MESSAGE
            memory += (2 * nics + links) * _BYTES_PER_WATCHED_PORT
        return memory

    def refuse_if_hopeless(self) -> None:
        if self.memory > own_limit():
            raise HopcastError(
                f"the replay would need at least {units.show(self.memory, 'B')} for "
                f"{self.setup.machine.ranks():,} ranks with about "
                f"{self._in_flight:.2g} messages under way at once, and there are "
                f"only {units.show(own_limit(), 'B')}. Try fewer ranks, or collective "
                "algorithms that post less at once"
            )
        if self.seconds > _DAY:
            work = f"{self.deliveries:.2g} {'packets' if self._by_packet else 'transfers'}"
            if self._seconds_in_calls > self._seconds_in_messages:
                work = f"{self.setup.estimate('calls'):.2g} calls"
            remedy = (
                "fewer --steps, a larger link.packet, or --engine ideal"
                if Task(self.setup, Model.ideal).seconds < _DAY
                else "fewer --steps, fewer ranks, or collective algorithms with fewer messages"
            )
            raise HopcastError(
                f"the replay would take at least {self.seconds / _DAY:,.1f} days, for about "
                f"{work}. Try {remedy}"
            )

    def best_second_core(self) -> SecondCore:
        machine = self.setup.machine
        if (
            (os.process_cpu_count() or 1) < 2
            or self.detail != Detail.none
            or self.seconds < _LEAST_SECONDS_TO_SHARE
            or _MEMORY_MARGIN * self.memory > own_limit()
            or address_limit() is not None  # each half reserves room for the whole machine
        ):
            return SecondCore.unused
        if (
            self.model == Model.packet
            and machine.nics_in_use() >= _LEAST_NICS_TO_SPLIT
            and self.setup.estimate("hops") >= machine.links()  # the cut may look at every link
        ):
            return SecondCore.takes_half
        few_ranks = machine.ranks() <= _MOST_RANKS_READ_AHEAD
        return SecondCore.reads_ahead if few_ranks else SecondCore.unused

    def run(self, progress: Callable[[int], None]) -> Buffers:
        setup = self.setup
        return _native.replay(
            setup.jobs, setup.machine, self.model, self.detail, self.second_core, progress
        )


class _Progress:
    """Of replays together, each by its share of the work."""

    def __init__(self, tasks: Sequence[Task], what: str = "") -> None:
        self.cancelled = False
        self._tasks = tasks
        self._what = what and f" of {what}"
        self._shares = [0.0] * len(tasks)
        self._lock = threading.Lock()
        self._pace = Pace()

    def run(self, index: int) -> Buffers:
        outcome = self._tasks[index].run(partial(self._note, index))
        self._shares[index] = 1
        return outcome

    def _note(self, index: int, delivered: int) -> None:
        if self.cancelled:
            raise CancelledError
        self._shares[index] = min(delivered / max(self._tasks[index].deliveries, 1), 1)
        with self._lock:
            elapsed = self._pace.due()
        if elapsed is None:
            return
        weights = [task.seconds or 1e-9 for task in self._tasks]
        done = sum(map(operator.mul, self._shares, weights, strict=True)) / sum(weights)
        percent = min(math.floor(100 * done), 99)
        log.info("Replayed about %d%%%s in %.0f s.", percent, self._what, elapsed)


def _check(tasks: Sequence[Task]) -> None:
    for task in tasks:
        task.refuse_if_hopeless()
    if any(task.model == Model.ideal and task.setup.estimate("in_closed_form") for task in tasks):
        log.warning(
            "Some rings or all-to-alls have too many messages to walk, and are timed in closed "
            "form, from when their last member enters. Expect an error of up to a tenth in them."
        )


def run_to_buffers(
    setup: Setup, model: Model, detail: Detail = Detail.none, *, one_core: bool = False
) -> Buffers:
    """Needs no NumPy, which is slow to load."""
    task = Task(setup, model, detail)
    _check([task])
    if not one_core:
        task = replace(task, second_core=task.best_second_core())
    return _Progress([task]).run(0)


def run(setup: Setup, model: Model, detail: Detail = Detail.none) -> Columns:
    return as_arrays(run_to_buffers(setup, model, detail))


def run_all(tasks: Sequence[Task], what: str = "", at_once: bool = True) -> list[Future[Columns]]:
    """On as many cores as the memory allows, the longest first. All have ended on return."""
    _check(tasks)
    fit = own_limit() // (_MEMORY_MARGIN * max((task.memory for task in tasks), default=1))
    cores = min(os.process_cpu_count() or 1, _MOST_THREADS) if at_once else 1
    progress = _Progress(tasks, what)
    order = sorted(range(len(tasks)), key=lambda i: (-tasks[i].seconds, -tasks[i].detail.value))
    pool = ThreadPoolExecutor(max(min(cores, int(fit)), 1))
    try:
        futures = {
            index: pool.submit(lambda i: as_arrays(progress.run(i)), index) for index in order
        }
        wait(futures.values())
    finally:
        progress.cancelled = True  # only this thread hears Ctrl-C
        pool.shutdown(cancel_futures=True)
    return [futures[index] for index in range(len(tasks))]
