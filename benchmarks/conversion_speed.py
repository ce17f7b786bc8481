"""A whole conversion beside the format's own readers: conversion_speed.py RUN.meta RUN.otf2 ...

Needs DUMPI's bin folder and otf2-print on PATH.
"""

import ctypes
import itertools
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import otf2
from timing import HOPCAST, print_header, print_row, timed

from hopcast import api
from hopcast.capture.peers import find_libdumpi

REPEATS = 3
PYTHON_EVENTS = 1_000_000


def libundumpi(meta: Path) -> float:
    """With no callbacks, which is the least that it can do."""
    library = ctypes.CDLL(str(find_libdumpi().with_name("libundumpi.so")))
    library.undumpi_open.restype = ctypes.c_void_p
    no_callbacks = ctypes.create_string_buffer(1 << 16)
    start = time.perf_counter()
    for file in sorted(meta.parent.glob(f"{meta.stem}-*.bin")):
        profile = ctypes.c_void_p(library.undumpi_open(bytes(file)))
        if not library.undumpi_read_stream(profile, no_callbacks, None, False):
            raise SystemExit(f"libundumpi cannot read {file}")
        library.undumpi_close(profile)
    return time.perf_counter() - start


def otf2_print(anchor: Path) -> float:
    return timed(["otf2-print", "--silent", anchor])[0]


def python_otf2(anchor: Path) -> float:
    """Scaled up from the first events, since all would take minutes."""
    with otf2.reader.open(str(anchor)) as reader:
        total = sum(location.number_of_events for location in reader.definitions.locations)
        start = time.perf_counter()
        read = sum(1 for _ in itertools.islice(reader.events, PYTHON_EVENTS))
        return (time.perf_counter() - start) * total / read


def conversion(source: Path, output: Path) -> tuple[float, float, float]:
    """Seconds, cores in use and peak megabytes."""
    usage = output.with_name("usage")
    command = [HOPCAST, "convert", source, output, "--force"]
    wall, _ = timed(["time", "-o", usage, "-f", "%P %M", *command])
    percent, kibibytes = map(int, re.findall(r"\d+", usage.read_text()))
    return wall, percent / 100, kibibytes * 1024 / 1e6


def main() -> None:
    print_header("calls", "hopcast", "cores", "memory", "reader", "its time", "ratio")
    for source in map(Path, sys.argv[1:]):
        readers = [libundumpi] if source.suffix == ".meta" else [otf2_print, python_otf2]
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / "run.hop"
            wall, cores, memory = sorted(conversion(source, output) for _ in range(REPEATS))[1]
            calls = api.info(output).calls
        for reader in readers:
            theirs = statistics.median(reader(source) for _ in range(REPEATS))
            ours = f"{wall:.2f} s", f"{cores:.1f}", f"{memory:.0f} MB"
            print_row(
                f"{calls:,}", *ours, reader.__name__, f"{theirs:.2f} s", f"{theirs / wall:.2f}"
            )


if __name__ == "__main__":
    main()
