"""Reruns the benchmarks beside the peers on PATH, and rewrites their tables in the docs."""

import logging
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import agreement
import capture_cost
import click
import closed_forms
import congestion_cost
import conversion_memory
import conversion_speed
import every_command
import extrapolation_scale
import peers
import replay_cores
import replay_peers
import replay_scale
import replay_speed
import sweep_speed
from provenance import provenance
from tables import Table

PAGES = [Path(__file__).parents[1] / "docs" / f"{name}.md" for name in ("performance", "accuracy")]
QUICK_SIZE = 0.01


@dataclass(frozen=True)
class Benchmark:
    measure: Callable[[Path, float], Iterator[Table]]  # given an empty folder, and the size
    needs: tuple[peers.Peer, ...] = ()


USUAL = {
    "commands": Benchmark(every_command.measure),
    "snappr": Benchmark(replay_speed.measure, (peers.SST_MACRO,)),
    "simgrid": Benchmark(replay_peers.beside_simgrid, (peers.SIMGRID,)),
    "loggopsim": Benchmark(replay_peers.beside_loggopsim, (peers.LOGGOPSIM,)),
    "second-core": Benchmark(replay_cores.measure),
    "million-ranks": Benchmark(replay_scale.measure),
    "congestion": Benchmark(congestion_cost.measure),
    "sweep": Benchmark(sweep_speed.measure),
    "extrapolation": Benchmark(extrapolation_scale.measure),
    "capture": Benchmark(capture_cost.measure, (peers.OPEN_MPI,)),
    "conversion": Benchmark(conversion_speed.measure, (peers.OPEN_MPI,)),
}
ONLY_BY_NAME = {
    "conversion-memory": Benchmark(conversion_memory.measure, (peers.OPEN_MPI,)),
    "full-size-steps": Benchmark(extrapolation_scale.full_size_steps),
    "agreement": Benchmark(agreement.measure),
    "closed-forms": Benchmark(closed_forms.measure),
}
BENCHMARKS = USUAL | ONLY_BY_NAME


def rerun(name: str, quick: bool) -> None:
    benchmark = BENCHMARKS[name]
    with tempfile.TemporaryDirectory(prefix="hopcast-") as folder:
        for table in benchmark.measure(Path(folder), QUICK_SIZE if quick else 1):
            origin = provenance(name, [*benchmark.needs, *table.peers])
            print(f"\n{table.summary} {origin}".replace("\n ", "\n"), flush=True)
            if not quick:
                table.rewrite(PAGES, origin)


@click.command(help=__doc__, epilog=f"Run only when named: {', '.join(ONLY_BY_NAME)}.")
@click.argument("names", nargs=-1, type=click.Choice(BENCHMARKS))
@click.option("--quick", is_flag=True, help="Try them on small inputs, and leave the docs alone.")
def main(names: tuple[str, ...], quick: bool) -> None:
    logging.disable(logging.WARNING)
    outcomes = {}
    for name in names or USUAL:
        print(f"\n## {name}", flush=True)
        start = time.monotonic()
        if absent := [peer.absence for peer in BENCHMARKS[name].needs if not peer.installed]:
            outcomes[name] = f"skipped, as {' and '.join(absent)}"
        else:
            try:
                rerun(name, quick)
                outcomes[name] = f"done in {time.monotonic() - start:.0f} s"
            except Exception:  # the others are still worth their time
                traceback.print_exc()
                outcomes[name] = "failed"
    print("", *(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")
    raise SystemExit("failed" in outcomes.values())


if __name__ == "__main__":
    main()
