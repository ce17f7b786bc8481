"""Opens each input format as a native source."""

import importlib.util
import re
from pathlib import Path

from hopcast import _native
from hopcast.calls import mpi_functions
from hopcast.convert.formats import Found, raw_files
from hopcast.errors import HopcastError


def function_table() -> dict[str, tuple[str, str]]:
    return {f"MPI_{f.name}": (f.action, f.style) for f in mpi_functions()}


def load_otf2() -> None:
    package = importlib.util.find_spec("_otf2")
    folders = package.submodule_search_locations if package else None
    libraries = [path for folder in folders or [] for path in Path(folder).glob("_otf2*.so")]
    if not libraries:
        raise HopcastError("OTF2 needs the library in the otf2 package's wheel; `pip install otf2`")
    _native.load_otf2(str(libraries[0]))


def _dumpi_files(meta: Path) -> list[Path]:
    """The files are looked for beside the .meta file, whatever folder it names."""
    lines = meta.read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
    settings = {key.strip(): value.strip() for key, _, value in (s.partition("=") for s in lines)}
    if not re.fullmatch("0*[1-9][0-9]{0,7}", settings.get("numprocs", "")):
        raise HopcastError("it does not give numprocs, so it is not DUMPI's .meta file")
    sets: dict[str, dict[int, Path]] = {}
    for path in meta.parent.glob("*.bin"):
        if name := re.fullmatch(r"(.*)-([0-9]+)", path.stem):
            sets.setdefault(name[1], {})[int(name[2])] = path
    prefix = Path(settings.get("fileprefix", "")).name
    files = sets.get(prefix) or sets.get(meta.stem, {})
    ranks = int(settings["numprocs"])
    missing = next((rank for rank in range(ranks) if rank not in files), None)
    if missing is not None:
        raise HopcastError(f"rank {missing}'s file, {prefix}-{missing:04}.bin, is not beside it")
    return [files[rank] for rank in range(ranks)]


def open_source(found: Found, clock: str | None) -> _native.RecordSource:
    if found.kind == "dumpi":
        files = [str(file) for file in _dumpi_files(found.path)]
        return _native.DumpiSource(files, function_table(), clock or "")
    if found.kind == "otf2":
        load_otf2()
        return _native.Otf2Source(str(found.path), function_table())
    return _native.RawSource([str(file) for file in raw_files(found.path)])
