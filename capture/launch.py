"""Runs a launch line with the tracer preloaded into its ranks."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hopcast.errors import HopcastError

# Open MPI passes a variable to other nodes only if told to. Unlike its environment list, a file
# of -x options can be combined with the user's own -x.
_OPEN_MPI_OPTION_FILES = "OMPI_MCA_mca_base_envar_file_prefix"


@dataclass(frozen=True)
class Recording:
    raw: Path
    scratch: Path | None = None
    max_bytes: float | None = None
    max_seconds: float | None = None

    @property
    def own_scratch(self) -> Path | None:
        return None if self.scratch is None else self.scratch.absolute() / self.raw.name


def _prepended(name: str, value: object, separator: str) -> dict[str, str]:
    return {name: separator.join(filter(None, [str(value), os.environ.get(name)]))}


def tracing_environment(library: Path | None, recording: Recording) -> dict[str, str]:
    """The variables that switch the tracer on, and preload it unless it is linked in."""
    settings = {
        "HOPCAST_RAW": recording.raw.absolute(),
        "HOPCAST_SCRATCH": recording.own_scratch,
        "HOPCAST_MAX_BYTES": recording.max_bytes,
        "HOPCAST_MAX_SECONDS": recording.max_seconds,
    }
    variables = {name: str(value) for name, value in settings.items() if value is not None}
    if library is not None and " " in str(library):  # LD_PRELOAD cannot hold a space
        variables |= _prepended("LD_LIBRARY_PATH", library.parent, ":")
        library = Path(library.name)
    if library is not None:
        variables |= _prepended("LD_PRELOAD", library, ":")
    exports = recording.raw.absolute() / "open-mpi-exports"
    exports.write_text("".join(f"-x {name}\n" for name in variables), encoding="utf-8")
    return variables | _prepended(_OPEN_MPI_OPTION_FILES, exports, ",")


@contextmanager
def _signals_passed_to(job: subprocess.Popen[bytes]) -> Iterator[None]:
    """We outlive the job to convert what it recorded. The terminal sends it Ctrl-C itself."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    passed = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
    previous = {s: signal.signal(s, lambda number, _: job.send_signal(number)) for s in passed}
    previous[signal.SIGINT] = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def run_job(command: Sequence[str], variables: dict[str, str]) -> int:
    """Returns the exit status, as a shell would give it."""
    try:
        job = subprocess.Popen(command, env=os.environ | variables, close_fds=False)
    except OSError as error:
        raise HopcastError(f"cannot run {command[0]}: {error.strerror}") from error
    with _signals_passed_to(job):
        status = job.wait()
    return status if status >= 0 else 128 - status
