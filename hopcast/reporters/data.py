"""Results as JSON and CSV."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    import pyarrow as pa


def as_json(result: object) -> str:
    return json.dumps(vars(result), default=lambda table: table.to_pylist())


def write_csv(table: pa.Table, stream: BinaryIO) -> None:
    from pyarrow import csv

    stream.write(f"{','.join(table.column_names)}\n".encode())
    csv.write_csv(table, stream, csv.WriteOptions(include_header=False))
