"""What the benchmarks share."""

import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

HOPCAST = Path(sys.executable).parent / "hopcast"


def timed(command: Sequence[str | Path], cwd: Path | None = None) -> tuple[float, str]:
    """The wall time of a whole process, and its output."""
    start = time.perf_counter()
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{done.stderr}")
    return time.perf_counter() - start, done.stdout


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))
