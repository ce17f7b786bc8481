"""Gathers what a reader of a report cannot see on the terminal: the options and the warnings."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
lazy import shlex

from hopcast.api.opening import PathLike, log
from hopcast.output import check_output
lazy from hopcast.replay.congestion import Congestion
lazy from hopcast.reporters.congestion_page import write_report

_USUAL = {"compute_scale": 1, "io": True}


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.said: dict[str, None] = {}
        # Python prints a warning by itself only while there is no handler.
        self._printer = None if log.hasHandlers() else logging.lastResort

    def emit(self, record: logging.LogRecord) -> None:
        self.said[record.getMessage()] = None
        if self._printer:
            self._printer.handle(record)


def _as_typed(options: Mapping[str, object]) -> Iterator[str]:
    """Those that were given, as on a command line."""
    for key, value in options.items():
        name = "set" if key == "overrides" else key.replace("_", "-")
        if value is None or value == _USUAL.get(key, False):
            continue
        if isinstance(value, bool):
            yield f"--{name}" if value else f"--no-{name}"
        else:
            values = value if isinstance(value, list | tuple) else [value]
            yield from (f"--{name} {shlex.quote(str(each))}" for each in values)


@contextmanager
def reporting(
    path: PathLike | None, force: bool, network: PathLike, options: Mapping[str, object]
) -> Iterator[Callable[[Congestion], None]]:
    """Goes around the replays, and gives a function that then writes the report, if any."""
    if path is None:
        yield lambda _: None
        return
    placement = options.get("placement")
    inputs = [network, placement] if isinstance(placement, PathLike) else [network]
    check_output(Path(path), force, "html", inputs)
    warnings = _Warnings()

    def write(result: Congestion) -> None:
        check_output(Path(path), force, "html", result.network.files)
        given = list(_as_typed(options))
        write_report(result, Path(path), force, str(network), given, list(warnings.said))

    log.addHandler(warnings)
    try:
        yield write
    finally:
        log.removeHandler(warnings)
