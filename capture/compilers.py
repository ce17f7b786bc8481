"""Finds the mpicc of the MPI library that a launch line's programs are linked to."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from hopcast.calls import mpi_functions
from hopcast.capture.wrappers import SESSION
from hopcast.errors import HopcastError
from hopcast.programs import output_of

_MPI_LIBRARY = re.compile(
    r"^\s*(libmpi(?:ch|_abi|_cray|_gnu\w*|_intel)?\.so\S*) => (.+?)(?: \(0x|$)", re.M
)
_LAUNCHER = re.compile(r"^mpi(run|exec)(\.hydra)?")
_LONGEST_SCRIPT = 1 << 16
_MARK_OF_TRACER = b"HOPCAST_RAW\0"  # unlike a symbol, it survives stripping
_PROBE = "#include <mpi.h>\nint main(void) { return MPI_Finalize(); }\n"


# Importing mpi4py's extension this way loads its MPI library without starting MPI.
_MPI4PY_EXTENSION = (
    "import mpi4py; mpi4py.rc(initialize=False); from mpi4py import MPI; print(MPI.__file__)"
)


def linked_libraries(program: str | Path) -> dict[str, Path]:
    """By soname, which is what names a library's binary interface."""
    try:
        if re.fullmatch(r"python[0-9.]*", Path(program).name):
            program = output_of([program, "-c", _MPI4PY_EXTENSION]).strip()
        listing = output_of(["ldd", program])
    except HopcastError:  # a script, a static binary, or a Python without mpi4py
        return {}
    return {soname: Path(path) for soname, path in _MPI_LIBRARY.findall(listing)}


def _libraries_of(mpicc: Path) -> dict[str, Path]:
    with tempfile.TemporaryDirectory() as work:
        probe = Path(work) / "probe"
        output_of([mpicc, "-x", "c", "-", "-x", "none", "-o", probe], stdin=_PROBE)
        return linked_libraries(probe)


def _programs(command: Sequence[str]) -> Iterator[str]:
    for word in dict.fromkeys(command):
        if found := shutil.which(word, path=f"{os.environ.get('PATH', '')}{os.pathsep}."):
            yield found


def _script_words(program: str) -> list[str]:
    try:
        with Path(program).open("rb") as file:
            start = file.read(_LONGEST_SCRIPT)
    except OSError:
        return []
    if b"\0" in start:
        return []
    return re.findall(r"[\w./+-]+", re.sub(r"(?m)(^|\s)#.*", "", os.fsdecode(start)))


def _words_of_scripts(command: Sequence[str]) -> list[str]:
    """Of scripts on the launch line, but not of a launcher that happens to be one."""
    files = [*_programs(command), *(word for word in command if word.endswith(".sh"))]
    scripts = [name for name in files if not _LAUNCHER.match(Path(name).name)]
    return [word for script in scripts for word in _script_words(script)]


def mpi_programs(words: Sequence[str]) -> dict[str, dict[str, Path]]:
    return {name: found for name in _programs(words) if (found := linked_libraries(name))}


def _recorded_functions_defined_in(program: str) -> list[str]:
    names = [*(function.name for function in mpi_functions()), *(name[4:] for name in SESSION)]
    in_c = "|".join(names)
    recorded = re.compile(
        f"MPIX?_({in_c})(_c)?|MPIX?_({in_c.upper()})|mpix?_({in_c.lower()})(_f08|_f08ts)?__?"
    )
    try:
        symbols = output_of(["nm", "-D", "--defined-only", program]).split()
    except HopcastError:
        return []
    return sorted(filter(recorded.fullmatch, symbols))


def _refuse_own_mpi_functions(program: str) -> None:
    """An executable's own definitions come before those of any preloaded library."""
    defined = _recorded_functions_defined_in(program)
    if defined and _MARK_OF_TRACER not in Path(program).read_bytes():
        raise HopcastError(
            f"{program} defines {', '.join(defined)} itself, so the trace would lack those calls; "
            "link it without that PMPI layer, or with the layer as a shared library"
        )


def _candidates(launcher: str, libraries: dict[str, Path]) -> Iterator[Path]:
    path = Path(shutil.which(launcher) or launcher)
    twin, renamed = _LAUNCHER.subn("mpicc", path.name)
    beside_library = [library.parent.parent / "bin" / "mpicc" for library in libraries.values()]
    names: list[str | Path] = [
        *[path.parent / twin] * renamed,
        "mpicc",
        *beside_library,
        "mpicc.openmpi",
        "mpicc.mpich",
    ]
    # A wrapper compiler goes by the name it is called by, so links are not resolved.
    found = (shutil.which(name) for name in names)
    yield from dict.fromkeys(Path(name).absolute() for name in found if name)


def find_mpicc(command: Sequence[str], chosen: str | Path | None = None) -> Path:
    linked = mpi_programs(command)
    scripted = [] if linked else _words_of_scripts(command)
    hidden = mpi_programs(scripted)
    for program in linked | hidden:
        _refuse_own_mpi_functions(program)
    # A script may name programs that it does not run, so it counts only if it leaves no doubt.
    if chosen is None and len({frozenset(found) for found in hidden.values()}) == 1:
        linked = hidden
    launchers = (
        name for name in _programs([*command, *scripted]) if _LAUNCHER.match(Path(name).name)
    )
    libraries = {soname: path for found in linked.values() for soname, path in found.items()}
    if chosen is None:
        candidates = list(_candidates(next(launchers, "mpicc"), libraries))
    elif found := shutil.which(chosen):
        candidates = [Path(found).absolute()]
    else:
        raise HopcastError(f"there is no program {chosen}; --mpicc takes your MPI's C compiler")
    if not candidates:
        raise HopcastError("there is no mpicc on PATH; load your MPI or name it with --mpicc")
    # Open MPI 4 and 5 share a soname but not their functions, so the very same files come first.
    same_soname = []
    for mpicc in candidates:
        its = _libraries_of(mpicc) if libraries else {}
        if libraries.keys() <= its.keys():
            if all(path.resolve() == its[soname].resolve() for soname, path in libraries.items()):
                return mpicc
            same_soname.append(mpicc)
    if same_soname:
        return same_soname[0]
    uses = " and ".join(f"{name} uses {', '.join(found)}" for name, found in linked.items())
    raise HopcastError(
        f"{uses}, but {candidates[0]} belongs to another MPI, and a tracer built with it would "
        "crash the job; name the right compiler with --mpicc"
    )
