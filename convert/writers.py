"""Writes a trace in other tools' formats. Each returns the approximations that it needed."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hopcast import _native
from hopcast.convert.events import SCHEMA, events
from hopcast.convert.sources import load_otf2
from hopcast.trace import Trace


def write_dumpi(trace: Trace, folder: Path) -> set[str]:
    return _native.write_dumpi(trace.programs, trace.starts, trace.functions, str(folder / "trace"))


def write_otf2(trace: Trace, folder: Path) -> set[str]:
    load_otf2()
    creator = f"hopcast {version('hopcast')}"
    _native.write_otf2(trace.programs, trace.starts, trace.functions, str(folder), creator)
    return set()


def write_parquet(trace: Trace, path: Path) -> set[str]:
    with pq.ParquetWriter(path, SCHEMA, compression="zstd") as file:
        for batch in events(trace, None, trace.select()):
            file.write_batch(batch)
    return set()


def _quoted(names: Any) -> Any:
    return pa.array([json.dumps(name) for name in names.dictionary.to_pylist()]).take(names.indices)


def _text(numbers: Any) -> Any:
    return numbers.cast(pa.string()).fill_null("null")


def write_perfetto(trace: Trace, path: Path) -> set[str]:
    """As Trace Event JSON: a track for each rank, and a slice for each call, in microseconds."""
    with path.open("wb") as file:
        file.write(b'{"displayTimeUnit":"ns","traceEvents":[\n')
        file.write(b'{"ph":"M","pid":1,"name":"process_name","args":{"name":"MPI ranks"}}')
        last_rank = -1
        for batch in events(trace, None, trace.select()):
            ranks = np.unique(batch["rank"])
            track = (
                ',\n{{"ph":"M","pid":1,"tid":{},"name":"thread_name","args":{{"name":"rank {}"}}}}'
            )
            file.write("".join(track.format(r + 2, r) for r in ranks[ranks > last_rank]).encode())
            last_rank = ranks[-1]
            start, duration = (pc.divide(batch[name], 1e3) for name in ("start_ns", "duration_ns"))
            parts: list[Any] = [
                *(',\n{"ph":"X","pid":1,"tid":', _text(pc.add(batch["rank"], 2))),
                *(',"name":', _quoted(batch["function"]), ',"ts":', _text(start)),
                *(',"dur":', _text(duration), ',"args":{"site":', _quoted(batch["site"])),
                *(
                    p
                    for n in ("bytes", "destination", "source")
                    for p in (f',"{n}":', _text(batch[n]))
                ),
                "}}",
            ]
            lines: Any = pc.binary_join_element_wise(*parts, pa.scalar(""))
            joined: Any = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")
            file.write(joined[0].as_buffer())
        file.write(b"\n]}\n")
    return set()
