"""Results as JSON and CSV."""

from typing import BinaryIO
lazy import json

lazy import pyarrow as pa
lazy from pyarrow import csv


def as_json(result: object) -> str:
    return json.dumps(vars(result), default=lambda table: table.to_pylist())


def write_csv(table: pa.Table, stream: BinaryIO) -> None:
    stream.write(f"{','.join(table.column_names)}\n".encode())
    csv.write_csv(table, stream, csv.WriteOptions(include_header=False))
