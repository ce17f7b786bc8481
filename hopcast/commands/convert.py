from pathlib import Path

import click

from hopcast import api
from hopcast.commands import options


@click.command("convert")
@options.trace
@click.argument("output", type=options.PATH)
@options.force
def command(trace: Path, output: Path, force: bool) -> None:
    """Fold and compress the tracer's raw records into a .hop trace."""
    info = api.convert(trace, output, force=force)
    click.echo(f"Wrote {output}: {info.ranks} ranks, {info.calls:,} calls.", err=True)
