"""The hopcast command. Each subcommand has a file, which imports the heavy parts only when run."""

import logging
from typing import Any

import click

from hopcast.commands import (
    capture,
    congestion,
    convert,
    demo,
    extrapolate,
    info,
    pairs,
    replay,
    tracer,
)
from hopcast.errors import HopcastError


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        click.echo(prefix + record.getMessage(), err=True)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (HopcastError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException("out of memory; try fewer ranks or --steps") from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hopcast")
def main() -> None:
    """Predicts how an MPI application runs on another network, at another scale."""
    logger = logging.getLogger("hopcast")
    logger.handlers = [_Stderr()]
    logger.setLevel(logging.INFO)


for _module in (capture, tracer, convert, info, pairs, extrapolate, replay, congestion, demo):
    main.add_command(_module.command)
