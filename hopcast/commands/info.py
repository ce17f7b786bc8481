from pathlib import Path

import click

from hopcast import api
from hopcast.commands import options
from hopcast.reporters import data, text


@click.command("info")
@options.trace
@options.as_json
def command(trace: Path, as_json: bool) -> None:
    """Describe a trace."""
    info = api.info(trace)
    click.echo(data.as_json(info) if as_json else text.describe_trace(info))
