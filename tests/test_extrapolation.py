"""Predictions against the same scripted program run at the target size."""

import itertools
import math
from pathlib import Path

import numpy as np
import pyarrow.csv
import pytest
from scripted import rows

from hopcast import api
from hopcast.errors import HopcastError
from hopcast.traces import example_traces

PLANES = [(4, 3), (4, 4), (6, 4), (6, 6)]


def stencil(grid, periodic=True, corners=False, weak=False, extra=None):
    """A halo exchange on 720 cells a side, with tags that hold the rank."""
    tile = [30 if weak else 720 // extent for extent in grid]
    steps = [s for s in itertools.product((-1, 0, 1), repeat=len(grid)) if any(s)]
    steps = [s for s in steps if corners or sum(map(abs, s)) == 1]

    def program(rank):
        here = np.array(np.unravel_index(rank.rank, grid))
        if extra:
            extra(rank, grid, here)
        for _ in range(3):
            rank.compute(5000 + 10 * math.prod(tile))
            requests = []
            for step in steps:
                if periodic or ((here + step >= 0) & (here + step < grid)).all():
                    peer = int(np.ravel_multi_index(here + step, grid, mode="wrap"))
                    face = math.prod(
                        n + 2 for n, moves in zip(tile, step, strict=True) if not moves
                    )
                    requests.append(
                        rank.irecv(peer, 50 * peer + steps.index(tuple(-s for s in step)))
                    )
                    requests.append(rank.isend(peer, 8 * face, 50 * rank.rank + steps.index(step)))
            rank.wait(*requests)
            rank.collective("allreduce", 8 * rank.ranks)

    return program


@pytest.fixture
def predict(record, fresh):
    def run(grids, target, make=stencil, **options):
        runs = [record(math.prod(grid), make(grid, **options)) for grid in grids]
        predicted = fresh()
        api.extrapolate(runs, predicted, grid=target)
        return predicted, lambda: record(math.prod(target), make(target, **options))

    return run


def assert_same_run(predicted, real):
    ours, theirs = rows(predicted), rows(real)
    for column in ("rank", "action", "destination", "source", "root", "bytes"):
        assert ours[column].tolist() == theirs[column].tolist(), column
    assert ours["gap"] == pytest.approx(theirs["gap"], abs=1)
    assert api.replay(predicted, "torus").time_s == pytest.approx(
        api.replay(real, "torus").time_s, rel=1e-4
    )


@pytest.mark.parametrize(
    ("grids", "target", "options"),
    [
        (PLANES, (12, 9), {}),
        (PLANES, (12, 9), {"periodic": False}),
        (PLANES, (9, 10), {"periodic": False, "corners": True}),
        (PLANES, (15, 8), {"weak": True}),
        ([(4,), (6,), (9,)], (40,), {"periodic": False}),
    ],
)
def test_a_stencil_is_predicted_call_for_call(predict, grids, target, options):
    predicted, real = predict(grids, target, **options)
    assert_same_run(predicted, real())
    assert not [caveat for caveat in api.info(predicted).caveats if "sizes" in caveat]


def test_three_dimensions(predict):
    grids = [(3, 3, 3), (4, 3, 3), (4, 4, 3), (4, 4, 4), (5, 4, 4), (5, 5, 4), (5, 5, 5)]
    predicted, real = predict(grids, (8, 6, 6), periodic=False)
    assert api.pairs(predicted) == api.pairs(real())


def rows_and_columns(rank, grid, here):
    world = np.arange(rank.ranks).reshape(grid)
    row, column = rank.split(world[here[0]].tolist()), rank.split(world[:, here[1]].tolist())
    rank.collective("alltoall", 7200 // grid[1], comm=row)
    rank.collective("broadcast", 64, root=0, comm=column)


def every_rank_in_turn(rank, grid, here):
    rank.compute(10**6)
    for root in range(rank.ranks):
        rank.compute(100)
        rank.collective("broadcast", 16, root=root)
    for peer in range(1, rank.ranks) if rank.rank == 0 else []:
        rank.recv(peer, tag=peer)
    if rank.rank > 0:
        rank.send(0, 8 * 720 * 720 // rank.ranks, tag=rank.rank)
    rank.collective("reduce", 8, root=rank.ranks - 1)


@pytest.mark.parametrize("extra", [rows_and_columns, every_rank_in_turn])
def test_communicators_and_loops_over_ranks_grow_with_the_grid(predict, extra):
    predicted, real = predict(PLANES, (12, 9), extra=extra)
    assert_same_run(predicted, real())


def butterfly():
    def program(rank):
        for bit in range(rank.ranks.bit_length() - 1):
            request = rank.isend(rank.rank ^ 1 << bit, 8)
            rank.recv(rank.rank ^ 1 << bit)
            rank.wait(request)

    return program


def varying_sizes(rank, grid, here):
    rank.collective("allgatherv", incoming={0: 8})


def diagonal_groups(rank, grid, here):
    comm = rank.split([r for r in range(rank.ranks) if r % 5 == rank.rank % 5])
    rank.collective("barrier", comm=comm)


@pytest.mark.parametrize(
    ("grids", "target", "options", "message"),
    [
        (PLANES[:2], (8, 8), {}, "three or more runs"),
        (PLANES, (4, 16), {}, "none of them smaller"),
        ([(3, 2), (5, 2), (7, 2)], (8, 4), {}, "half way along axis y"),
        (PLANES, (8, 8), {"extra": varying_sizes}, "a size for each peer"),
        (PLANES, (8, 8), {"extra": diagonal_groups}, "not whole axes"),
    ],
)
def test_what_the_runs_cannot_determine_is_refused(predict, grids, target, options, message):
    with pytest.raises(HopcastError, match=message):
        predict(grids, target, **options)


def test_a_butterfly_is_not_taken_for_a_stencil(record, fresh):
    runs = [record(ranks, butterfly()) for ranks in (8, 16, 32)]
    with pytest.raises(HopcastError, match=r"half way|not one stencil"):
        api.extrapolate(runs, fresh(), ranks=128)


def test_runs_of_different_programs_are_refused(record, fresh):
    with pytest.raises(HopcastError, match="different programs"):
        api.extrapolate(
            [*example_traces("mitgcm")[:3], record(64, butterfly())], fresh(), ranks=128
        )


def test_a_growing_iteration_count_is_named(predict):
    def solver(rank, grid, here):
        for _ in range(rank.ranks // 3 + 7):
            rank.collective("barrier")

    predicted, _ = predict(PLANES, (8, 8), extra=solver)
    assert any("MPI_Barrier" in c and "11, 12, 15, 19" in c for c in api.info(predicted).caveats)


def test_mitgcm_on_128_ranks_equals_the_real_run(fresh, hopcast):
    predicted = fresh()
    report = hopcast("extrapolate", *example_traces("mitgcm"), "--ranks", 128, "-o", predicted)
    assert "16x8" in report.stdout
    real = Path(__file__).parent / "data" / "mitgcm-128.csv"
    assert hopcast("pairs", predicted).stdout == real.read_text()
    assert api.info(predicted).messages == sum(pyarrow.csv.read_csv(real)["messages"].to_pylist())


def test_steps_repeat_in_turn(fresh):
    once, twice = fresh(), fresh()
    api.extrapolate(example_traces("mitgcm")[:3], once, ranks=64)
    api.extrapolate(example_traces("mitgcm")[:3], twice, ranks=64, steps=6)
    single, double = rows(once, "loop"), rows(twice, "loop")
    for column in ("bytes", "gap"):
        assert (
            double[column][double["rank"] == 9].tolist()
            == single[column][single["rank"] == 9].tolist() * 2
        )
