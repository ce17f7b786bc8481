"""Damages copies of small traces, and reports whatever gives neither a trace nor a message.

    pip install . -Ccmake.define.HOPCAST_SANITIZE=ON -Cbuild-dir=build/sanitize  # in a new venv
    LD_PRELOAD="$(c++ -print-file-name=libasan.so) $(c++ -print-file-name=libstdc++.so)" \\
    ASAN_OPTIONS=detect_leaks=0:max_allocation_size_mb=1024 UBSAN_OPTIONS=halt_on_error=1 \\
    python tests/fuzz_readers.py FIRST_SEED END_SEED FOLDER...

Each folder holds one trace, in any format. A seed always does the same damage to the same folder.
The OTF2 library allocates what a file asks for; allocator_may_return_null=1 gets past that.
"""

import json
import logging
import os
import random
import shutil
import signal
import sys
import tempfile
from multiprocessing import RawArray, get_context
from pathlib import Path

from hopcast import api, store
from hopcast.errors import HopcastError
from hopcast.output import MANIFEST


def damage(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        # Headers and indexes are at the ends, and raw blocks are mostly padding.
        near = rng.randrange(128)
        at = rng.choice([near, len(data) - near, *rng.choices(range(len(data) + 1), k=6)])
        while at > 0 and not any(data[at - 24 : at + 1]) and rng.random() < 0.99:
            at = rng.randrange(len(data) + 1)
        at, width, kind = max(at, 0), rng.choice([1, 1, 2, 4, 8]), rng.random()
        if kind < 0.03:
            del data[at:]
        elif kind < 0.4:
            data[at : at + 1] = [byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1]]
        elif kind < 0.8:
            half = 1 << 8 * width - 1
            value = rng.choice([0, 1, rng.randrange(32), half - 1, half, 2 * half - 1])
            data[at : at + width] = value.to_bytes(width, rng.choice(["big", "little"]))
        else:
            piece = data[rng.randrange(len(data) + 1) :][: rng.randrange(1, 64)]
            data[at : at + len(piece) * (kind < 0.97)] = piece
    return data


def is_accepted(original, rng, folder):
    trace, output = shutil.copytree(original, folder / "input"), folder / "output.hop"
    files = sorted(path for path in trace.rglob("*") if path.is_file())
    (victim,) = rng.choices(files, [path.stat().st_size ** 0.5 for path in files])
    victim.write_bytes(damage(victim.read_bytes(), rng))
    if victim.suffix == ".arrow" and rng.random() < 0.9:  # or it would get no further than this
        manifest = json.loads((trace / MANIFEST).read_text()) | {"crc32": store.checksums(trace)}
        (trace / MANIFEST).write_text(json.dumps(manifest))
    try:
        api.convert(trace, output)
    except HopcastError as error:
        if str(trace) not in str(error) or list(folder.iterdir()) != [trace]:
            raise AssertionError("the message names no file, or something is left") from error
        return False
    try:
        api.events(output).read_all()
    except HopcastError:
        assert (trace / MANIFEST).exists(), "only a .hop is copied without being read"
        return False
    return True


def work(original, end, state, scratch):
    while state[0] < end:
        signal.alarm(10)  # a hang ends the process
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            state[1] += is_accepted(original, random.Random(state[0]), Path(folder))
        state[0] += 1


def fuzz(original, first, end):
    state, failures = RawArray("q", [first, 0]), 0  # the next seed, and how many were accepted
    while state[0] < end:
        with tempfile.TemporaryDirectory() as scratch:
            child = get_context("fork").Process(target=work, args=(original, end, state, scratch))
            child.start()
            child.join()
        if child.exitcode:
            print(f"FAILED: {original}, seed {state[0]}, status {child.exitcode}", flush=True)
            state[0], failures = state[0] + 1, failures + 1
    print(f"{original}: {end - first} inputs, {state[1]} accepted, {failures} failed", flush=True)
    return failures


if __name__ == "__main__":
    os.environ.pop("LD_PRELOAD", None)  # not for addr2line
    logging.disable()
    sys.exit(sum(fuzz(Path(name), *map(int, sys.argv[1:3])) for name in sys.argv[3:]) > 0)
