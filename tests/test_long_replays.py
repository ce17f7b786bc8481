import logging
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from test_packet_engine import exchanging

from hopcast import _native, api
from hopcast.errors import HopcastError
from hopcast.replay.experiment import Experiment, set_up
from hopcast.replay.machine import build_machine
from hopcast.replay.network_file import load_network
from hopcast.trace import Trace
from hopcast.traces import example_traces

HOPCAST = Path(sys.executable).parent / "hopcast"


def synth(folder, pattern, ranks, size, steps):
    api.synth(pattern, folder / "run.hop", ranks=ranks, bytes=size, steps=steps)
    return folder / "run.hop"


@pytest.mark.parametrize("application", ["gtc", "mitgcm", "mpas"])
def test_the_estimate_is_near_the_packets_and_hops_of_the_run(application):
    trace = Trace(example_traces(application)[-1])
    experiment = Experiment(trace, load_network("fat-tree"), trace.select())
    machine = build_machine(experiment.network, experiment.slots)
    [work] = _native.estimate_workloads([(trace.programs, experiment.playback)], machine)
    hops = experiment.run(_native.Model.packet, statistics=True)["packets"].sum()
    assert 0.5 < work.hops / hops < 2


def test_one_busy_rank_is_not_taken_for_many(record):
    """Wherever it is. Otherwise a replay that would soon finish could be refused."""
    ranks = 41
    for busy in range(ranks):
        messages = [(0, busy, peer, 8) for peer in range(ranks) if peer != busy]
        trace = Trace(record(ranks, exchanging(messages)))
        experiment = Experiment(trace, load_network("fat-tree"), trace.select())
        machine = build_machine(experiment.network, experiment.slots)
        [work] = _native.estimate_workloads([(trace.programs, experiment.playback)], machine)
        assert max(work.transfers, work.packets, work.in_flight) <= len(messages)


def test_days_of_packets_are_refused_and_ideal_is_offered(tmp_path):
    trace = synth(tmp_path, "halo", 512, 10**12, 100)
    with pytest.raises(HopcastError, match=r"at least [0-9,.]+ days.*link.packet.*ideal"):
        api.replay(trace, "torus")
    assert api.replay(trace, "torus", engine="ideal").time_s == pytest.approx(200 * 100, rel=1e-3)


def test_days_of_calls_that_send_nothing_are_refused(tmp_path):
    with pytest.raises(HopcastError, match=r"days, for about 1e\+14 calls. Try fewer --steps"):
        api.replay(synth(tmp_path, "allreduce", 100_000, 0, 10**9), "torus-M")


def test_a_ring_that_is_too_long_to_keep_is_not_taken_for_quick(tmp_path):
    """Otherwise `congestion` would try it as a remedy, and take many times as long."""
    network = load_network("torus-M", ["collectives.allreduce=ring"])
    shares = []
    for ranks in (100, 5000):
        api.synth("allreduce", path := tmp_path / f"{ranks}.hop", ranks=ranks)
        trace = Trace(path)
        setup = set_up([Experiment(trace, network, trace.select())])
        shares.append(setup.estimate("unrolled") / setup.estimate("transfers"))
    assert shares == [1, 0]


def test_more_messages_at_once_than_memory_holds_are_refused(tmp_path):
    trace = synth(tmp_path, "allreduce", 100_000, 8, 1)
    limit = 4 << 30
    done = subprocess.run(
        [HOPCAST, "replay", trace, "--network=torus-M", "--set=collectives.allreduce=burst"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit)),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert "1e+10 messages under way at once, and there are only 4.295 GB" in done.stderr


@pytest.fixture
def reported_percents(tmp_path, monkeypatch, caplog):
    def replay(engine, cores):
        monkeypatch.setattr("os.process_cpu_count", lambda: cores)
        monkeypatch.setattr("hopcast.logs._FIRST_REPORT_S", 0)
        monkeypatch.setattr("hopcast.logs._LONGEST_SILENCE_S", 0)
        with caplog.at_level(logging.INFO, "hopcast"):
            api.replay(synth(tmp_path, "halo", 512, 100, 600), "torus", engine=engine)
        return [record.args[0] for record in caplog.records if "Replayed" in record.msg]

    return replay


def test_two_halves_report_progress_by_the_clock_to_the_end(reported_percents):
    percents = reported_percents("packet", 2)
    assert percents == sorted(percents)
    assert percents[0] < percents[-1] == 99


@pytest.mark.parametrize(("engine", "cores"), [("packet", 1), ("ideal", 1), ("ideal", 2)])
def test_progress_follows_the_work(reported_percents, engine, cores):
    percents = reported_percents(engine, cores)
    beats = range(1 << 18, 512 * 4 * 600, 1 << 18)
    assert percents == pytest.approx([100 * beat / (512 * 4 * 600) for beat in beats], abs=2)


@pytest.mark.parametrize(
    ("size", "options"),
    [(10**9, []), (10**12, ["--engine=ideal", "--set=link.bandwidth=5 GB/s"])],
    ids=["packet", "ideal, which times a message on slow links packet by packet"],
)
def test_ctrl_c_stops_a_replay_at_once_and_without_a_traceback(tmp_path, size, options):
    trace = synth(tmp_path, "halo", 512, size, 100)
    command = [HOPCAST, "replay", trace, "--network=torus", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline().startswith("Replayed about 0%")
            process.send_signal(signal.SIGINT)
            sent = time.monotonic()
            said = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert (said.strip(), process.returncode) == ("Aborted!", 1)
    assert time.monotonic() - sent < 5
