import sys
from pathlib import Path

import click

from hopcast import api
from hopcast.commands import options
from hopcast.reporters import data


@click.command("pairs")
@options.trace
@options.selection
def command(trace: Path, phase: str | None, steps: int | None) -> None:
    """Print, as CSV, the messages and bytes that each rank sends to each other."""
    data.write_csv(api.pairs(trace, phase=phase, steps=steps), sys.stdout.buffer)
