"""Damages a stored trace under good checksums, and lists the commands that read one."""

import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa

from hopcast import _native, store
from hopcast.packed import PackedWriter

FORMAT_1 = Path(__file__).parent / "data" / "format-1"
EXPORTS = ("hop", "dumpi", "otf2", "parquet", "perfetto", "goal")


def copy_of(name, path):
    return shutil.copytree(FORMAT_1 / f"{name}.hop", path)


def commands(trace, output):
    """`output` gives a new path each time."""
    network = ["--network", "torus", "--fit"]
    return {
        "info": ["info", trace],
        "pairs": ["pairs", trace],
        **{to: ["convert", trace, output(), "--to", to] for to in EXPORTS},
        "lowered": ["convert", trace, output(), "--to", "dumpi", "--lowered"],
        "summary": ["convert", trace, output(), "--timing", "summary"],
        "refold": ["convert", trace, output(), "--time-steps", "2"],
        "replay": ["replay", trace, *network],
        "ideal": ["replay", trace, *network, "--engine", "ideal", "--phase", "loop"],
        "congestion": ["congestion", trace, *network, "--remedies", "none", "--json"],
        "compare": ["compare", trace, FORMAT_1 / "synthetic.hop", "--json"],
    }


def reseal(trace, **changes):
    """By the rules in docs/trace-format.md, and with none of the writer's checks."""
    path = trace / "manifest.json"
    manifest = json.loads(path.read_text()) | {"crc32": store.checksums(trace)} | changes
    del manifest["manifest_crc32"]
    text = json.dumps(manifest, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    path.write_text(json.dumps(manifest | {"manifest_crc32": zlib.crc32(text.encode())}))
    return trace


def columns_of(trace):
    names = store.TABLES + store.PACKED + store.TIMES
    columns = store.as_arrays(store.read_buffers(trace, names, store.checksums(trace)))
    return {name: values.copy() for name, values in columns.items()}


def rewrite(trace, columns, **changes):
    store.write_columns(trace, columns)
    return reseal(trace, **changes)


def add_expression(columns, operator, left=-1, right=-1, value=0):
    row = {"operator": _native.OPERATORS.index(operator), "left": left, "right": right}
    for name, entry in (row | {"value": value}).items():
        columns[f"expressions.{name}"] = np.append(columns[f"expressions.{name}"], entry)
    return len(columns["expressions.value"]) - 1


def nested_loops(trace, trips, changing=False, **changes):
    """Gives every rank one call in loops of these trips. The innermost may add 0 and 1 in turn."""
    columns, depth = columns_of(trace), len(trips)
    counts = [add_expression(columns, "constant", value=count) for count in trips]
    if changing:
        two = add_expression(columns, "constant", value=2)
        parity = add_expression(columns, "modulo", add_expression(columns, "execution"), two)
        counts[-1] = add_expression(columns, "add", counts[-1], parity)
    nodes = {name: [-1] * (depth + 1) for name in _native.FIELDS} | {
        "action": [_native.ACTIONS.index(a) for a in ["loop"] * depth + ["local"]],
        "site": [-1] * depth + [0],
        "body": range(depth, -1, -1),
        "trips": [*counts, -1],
    }
    columns |= {f"nodes.{name}": np.array(values) for name, values in nodes.items()}
    columns |= {"programs.end": np.array([depth + 1]), "programs.step_loop": np.array([0])}
    columns["ranks.program"][:] = 0
    return rewrite(trace, columns, **{"programs": 1, "steps": trips[0]} | changes)


def write_constant_blocks(trace, name, count):
    """Each of 2^20 values, in a few bytes."""
    blocks = {"length": np.full(count, 1 << 20), "base": np.ones(count, np.int64)}
    planes = pa.array([b""] * count, pa.large_binary())
    store.write_table(trace, name, pa.table(blocks | {"planes": planes}))
    return reseal(trace)


def write_repeated_batch(trace, name, count):
    """A valid Arrow stream of zeros: 8 MB a batch once unpacked, and under 1 kB as stored."""
    path = store.table_path(trace, name)
    if name in store.PACKED:
        with PackedWriter(path) as writer:
            writer.write_block((1 << 20, 0, bytes(8 << 20)))
    else:
        store.write_table(trace, name, pa.table({"program": np.zeros(1 << 20, np.int64)}))
    data = path.read_bytes()
    schema, batch = (m.serialize().to_pybytes() for m in pa.ipc.MessageReader.open_stream(data[8:]))
    path.write_bytes(data[:8] + schema + batch * count + data[8 + len(schema) + len(batch) :])
    return reseal(trace)
