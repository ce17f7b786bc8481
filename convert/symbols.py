"""Resolves call sites to function, file and line, from the binaries that made the calls."""

import logging
from collections import defaultdict
from pathlib import Path

import pyarrow as pa

from hopcast.errors import HopcastError
from hopcast.programs import output_of
from hopcast.trace import site_table

log = logging.getLogger(__name__)


def _locate(module: str, offsets: list[int]) -> dict[int, dict[str, str | int]]:
    # A return address may already belong to the next line.
    addresses = "".join(f"{offset - 1:#x}\n" for offset in offsets)
    try:
        lines = output_of(["addr2line", "-f", "-C", "-e", module], stdin=addresses).splitlines()
    except HopcastError as error:
        log.warning("Call sites in %s keep only their addresses: %s", module, error)
        return {}
    places: dict[int, dict[str, str | int]] = {}
    for offset, caller, place in zip(offsets, lines[::2], lines[1::2], strict=True):
        file, _, line = place.split(" (discriminator")[0].rpartition(":")
        number = int(line) if line.isdigit() else 0
        places[offset] = {
            "caller": "" if caller == "??" else caller,
            "file": Path(file).name if number else "",
            "line": number,
        }
    return places


def resolve_sites(sites: list[tuple[str, str, int, str]]) -> pa.Table:
    """Folders are left out of the names: a trace is shared more widely than its machine's paths."""
    offsets = defaultdict(list)
    for _, module, offset, _ in sites:
        offsets[module].append(offset)
    places = {module: _locate(module, wanted) for module, wanted in offsets.items() if module}
    rows = [
        {
            "function": function,
            "module": Path(module).name.encode(errors="replace").decode(),
            "offset": offset,
        }
        | places.get(module, {}).get(offset, {"caller": caller, "file": "", "line": 0})
        for function, module, offset, caller in sites
    ]
    return site_table(rows)
