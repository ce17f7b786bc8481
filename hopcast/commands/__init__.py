"""The hopcast command. Each subcommand has a file."""

import os
import sys
from importlib import import_module
from typing import Any

import click

from hopcast.commands import process
from hopcast.errors import HopcastError
lazy from hopcast.commands.log import show_log

_COMMANDS = (
    "capture",
    "tracer",
    "convert",
    "info",
    "pairs",
    "extrapolate",
    "compare",
    "synth",
    "replay",
    "congestion",
    "profile",
    "potential",
    "sweep",
    "networks",
    "calibrate",
    "demo",
)


class _Commands(click.Group):
    """Loads only the subcommand that runs, and turns what a user can mend into a message."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # Click suggests the nearest of the loaded commands for a misspelt one.
        for name in [cmd_name] if cmd_name in _COMMANDS else _COMMANDS:
            command = import_module(f"{__name__}.{name}").command
            command.short_help = command.get_short_help_str(sys.maxsize)  # wrapped, and not cut
            self.add_command(command)
        return super().get_command(ctx, cmd_name)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        try:
            with process.tidy_termination(), process.whole_stdout():
                return super().main(*args, **kwargs)
        except BrokenPipeError:
            pass
        except (HopcastError, OSError) as error:
            click.ClickException(str(error)).show()
        except MemoryError:
            click.ClickException("out of memory; try fewer ranks or --steps").show()
        sys.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hopcast")
@click.pass_context
def main(context: click.Context) -> None:
    """Predicts how an MPI application runs on another network, at another scale."""
    show_log()
    # Starting threads costs more than a small replay does. A captured job keeps its environment.
    if context.invoked_subcommand != "capture":
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
