"""Runs one collective under a chosen algorithm, on one switch where all pairs are equally near."""

from collections import defaultdict
from typing import get_args

from hopcast import _native
from hopcast.replay.algorithms import Collectives
from hopcast.replay.experiment import Experiment
from hopcast.replay.network_file import load_network
from hopcast.trace import Trace

CROSSBAR = ["topology.down=[256]", "topology.up=[]", "mpi.eager_limit=1 GB"]
LATENCY, BYTE = 1_000_000, 100  # picoseconds
ROOTED = {"broadcast", "reduce", "gather", "scatter"}
WITH_RADIX = {"k-ary", "recursive-k", "ring-k"}
ALGORITHMS = {
    key: get_args(annotation)
    for key, annotation in Collectives.annotations().items()
    if "auto" in get_args(annotation)
}
EVERY_CHOICE = [(key, algorithm) for key in ALGORITHMS for algorithm in ALGORITHMS[key]]


def choose(key, algorithm, radix=4):
    radixes = [f"collectives.{key}_radix={radix}"] if algorithm in WITH_RADIX else []
    return [f"collectives.{key}={algorithm}", *radixes]


def one(key, size, root=0, blocking=True):
    """A program of one call, with equal blocks."""

    def program(rank):
        if key == "alltoallv":
            blocks = dict.fromkeys(range(rank.ranks), size)
            request = rank.collective(key, blocking=blocking, outgoing=blocks, incoming=blocks)
        else:
            request = rank.collective(
                key.replace("reduce_scatter", "reduce_scatter_block"),
                0 if key == "barrier" else size,
                root if key in ROOTED else None,
                blocking=blocking,
            )
        if not blocking:
            rank.wait(request)

    return program


def experiment(path, settings=()):
    trace = Trace(path)
    return Experiment(trace, load_network("fat-tree", [*CROSSBAR, *settings]), trace.select())


def messages(path, settings=()):
    """Each as (sender, its round, receiver, its round, bytes). Every send must have its receive."""
    run = experiment(path, settings)
    rows = _native.list_rounds(run.trace.programs, run.playback)
    sends, receives = defaultdict(list), defaultdict(list)
    columns = (rows[name].tolist() for name in ("rank", "round", "peer", "bytes"))
    for rank, step, peer, size in zip(*columns, strict=True):
        assert rank != peer
        if size < 0:
            receives[peer, rank].append(step)
        else:
            sends[rank, peer].append((step, size))
    assert sends.keys() == receives.keys()
    return [
        (sender, sent, receiver, received, size)
        for sender, receiver in sends
        for (sent, size), received in zip(
            sends[sender, receiver], receives[sender, receiver], strict=True
        )
    ]
