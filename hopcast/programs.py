"""Runs the helper programs that hopcast needs, such as compilers."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from hopcast.errors import HopcastError


def output_of(command: Sequence[str | Path], stdin: str = "", cwd: Path | None = None) -> str:
    try:
        done = subprocess.run(
            command, input=stdin, cwd=cwd, capture_output=True, errors="replace", check=False
        )
    except OSError as error:
        raise HopcastError(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode != 0:
        last_lines = "\n".join((done.stderr or done.stdout).strip().splitlines()[-15:])
        raise HopcastError(f"{command[0]} failed with status {done.returncode}:\n{last_lines}")
    return done.stdout
