from pathlib import Path
from typing import Any

import click

from hopcast import api
from hopcast.commands import options


@click.command("convert")
@options.trace
@click.argument("output", type=options.PATH)
@click.option(
    "--timing",
    type=click.Choice(["exact", "summary"]),
    default="exact",
    show_default=True,
    help="Keep every time, or a distribution for each call of the program.",
)
@click.option(
    "--clock",
    type=click.Choice(["wall", "cpu"]),
    help="Which of DUMPI's clocks to keep. By default the wall's, unless ranks shared cores.",
)
@options.force
def command(output: Path, **settings: Any) -> None:
    """Fold and compress the tracer's raw records into a .hop trace."""
    info = api.convert(output=output, **settings)
    click.echo(f"Wrote {output}: {info.ranks} ranks, {info.calls:,} calls.", err=True)
