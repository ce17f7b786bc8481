"""Whatever a second core does, a replay gives what it gives on one."""

import os
import resource
import threading
import time

import numpy as np
import pytest
from designs import networks, with_failures
from hypothesis import assume, given
from hypothesis import strategies as st
from random_programs import as_program, random_calls
from test_long_replays import synth

from hopcast import store
from hopcast._native import Detail, Model, SecondCore
from hopcast.errors import HopcastError
from hopcast.manifest import write_manifest
from hopcast.replay.experiment import Experiment, set_up
from hopcast.replay.network_file import load_network
from hopcast.replay.running import Task
from hopcast.trace import Trace
from hopcast.traces import example_traces

USES = [SecondCore.reads_ahead, SecondCore.takes_half]
ONE_A_SWITCH = ["topology.nodes_per_switch=1"]


def prepare(path, network, overrides=(), **part):
    trace = Trace(path)
    return set_up([Experiment(trace, load_network(network, overrides), trace.select(**part))])


def ends(setup, use, model=Model.packet, progress=lambda _: None):
    return Task(setup, model, Detail.none, use).run(progress)["finished"].tolist()


def ends_in_halves(setup):
    """Nothing if the replay was not split. A whole one reports no progress so soon."""
    reports = []
    finished = ends(setup, SecondCore.takes_half, progress=reports.append)
    return finished if reports else None


@pytest.mark.parametrize("failures", [False, True])
@given(data=st.data(), seed=st.integers(0, 9999))
def test_random_programs_end_alike_on_any_network(record, failures, data, seed):
    path, overrides, nodes = data.draw(networks())
    if failures:
        overrides = with_failures(data.draw, path, overrides)
    per_node = data.draw(st.integers(1, 3))
    overrides += [
        f"node.ranks={per_node}",
        f"node.nics={data.draw(st.integers(1, per_node))}",
        f"node.memory_latency={data.draw(st.sampled_from([0, 200]))} ns",
        "node.memory_overhead=30 ns",
        f"mpi.overhead={data.draw(st.sampled_from([0, 900]))} ns",
        f"nic.header={data.draw(st.sampled_from([0, 40]))} B",
        f"placement.kind={data.draw(st.sampled_from(['block', 'random']))}",
    ]
    ranks = min(nodes * per_node, 14)
    setup = prepare(record(ranks, as_program(random_calls(seed, ranks, 150))), path, overrides)
    in_halves = ends_in_halves(setup)
    assume(in_halves)
    assert in_halves == ends(setup, SecondCore.reads_ahead) == ends(setup, SecondCore.unused)


@pytest.mark.parametrize("application", ["gtc", "mitgcm", "mpas"])
def test_the_applications_end_alike(application):
    overrides = ["node.ranks=2", "mpi.overhead=300 ns", "node.memory_overhead=50 ns"]
    setup = prepare(example_traces(application)[0], "torus", overrides, phase="loop", steps=2)
    assert ends_in_halves(setup) == ends(setup, SecondCore.unused)
    for model in (Model.packet, Model.ideal):
        assert ends(setup, SecondCore.reads_ahead, model) == ends(setup, SecondCore.unused, model)


def test_one_sided_transfers_cross_between_the_halves(record):
    def program(rank):
        for distance in range(1, 4):
            rank.access((rank.rank + distance) % 4, 9000 * distance, 20_000 * (distance - 1))
        rank.collective("flush")

    setup = prepare(record(4, program), "torus", ONE_A_SWITCH)
    assert ends_in_halves(setup) == ends(setup, SecondCore.unused)


def test_on_a_busy_core_the_halves_take_turns_and_count_every_packet(tmp_path):
    setup = prepare(synth(tmp_path, "halo", 64, 100, 1500), "torus")
    cores, reports = os.sched_getaffinity(0), []
    os.sched_setaffinity(0, [min(cores)])
    try:
        in_halves = ends(setup, SecondCore.takes_half, progress=reports.append)
    finally:
        os.sched_setaffinity(0, cores)
    assert in_halves == ends(setup, SecondCore.unused)
    assert len(reports) > 1
    assert reports == sorted(reports)
    assert reports[-1] == 64 * 4 * 1500


def refusal(setup, use):
    with pytest.raises(HopcastError) as raised:
        ends(setup, use)
    return str(raised.value)


@pytest.mark.parametrize("use", USES)
def test_a_deadlock_is_reported_alike(record, use):
    def program(rank):
        rank.collective("barrier")
        requests = [rank.isend((rank.rank + far) % 4, 100_000, far) for far in (1, 2)]
        rank.wait(*requests)
        for far in (1, 2):
            rank.recv((rank.rank - far) % 4, far)

    setup = prepare(record(4, program), "torus", ONE_A_SWITCH)
    assert "deadlocks with 4 of 4" in refusal(setup, use)
    assert refusal(setup, use) == refusal(setup, SecondCore.unused)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("culprit", [0, 1])
def test_damage_that_either_thread_finds_is_reported(record, use, culprit):
    def program(rank):
        rank.collective("barrier")
        if rank.rank == culprit:
            rank.access(0, 5000)

    trace = Trace(path := record(2, program))
    columns = dict(trace.columns)
    values = columns["expressions.value"]
    columns["expressions.value"] = np.where(values == 5000, -1, values)
    store.write_columns(path, columns)
    write_manifest(path, trace.info, store.checksums(path))
    setup = prepare(path, "torus", ONE_A_SWITCH)
    assert f"rank {culprit}'s call 2" in refusal(setup, use)
    assert refusal(setup, use) == refusal(setup, SecondCore.unused)


@pytest.mark.parametrize("use", USES)
def test_an_interrupt_ends_both_threads(tmp_path, use):
    def interrupt(_):
        assert threading.current_thread() is threading.main_thread()
        raise KeyboardInterrupt

    setup = prepare(synth(tmp_path, "halo", 64, 100, 10**7), "torus")
    with pytest.raises(KeyboardInterrupt):
        ends(setup, use, progress=interrupt)
    before = time.process_time()
    time.sleep(0.1)
    assert time.process_time() - before < 0.05


@pytest.mark.parametrize(
    ("cores", "ranks", "steps", "model", "expected"),
    [
        (2, 512, 100, Model.packet, SecondCore.takes_half),
        (2, 16, 5000, Model.packet, SecondCore.reads_ahead),
        (2, 512, 1000, Model.ideal, SecondCore.reads_ahead),
        (2, 512, 1, Model.packet, SecondCore.unused),
        (1, 512, 100, Model.packet, SecondCore.unused),
    ],
)
def test_its_use_follows_the_size_of_the_run(
    tmp_path, monkeypatch, cores, ranks, steps, model, expected
):
    monkeypatch.setattr(os, "process_cpu_count", lambda: cores)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (resource.RLIM_INFINITY,) * 2)
    setup = prepare(synth(tmp_path, "halo", ranks, 100, steps), "torus")
    assert Task(setup, model).best_second_core() == expected


def test_it_is_unused_where_address_space_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 2)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1 << 40, 1 << 40))
    setup = prepare(synth(tmp_path, "halo", 512, 100, 100), "torus")
    assert Task(setup, Model.packet).best_second_core() == SecondCore.unused
