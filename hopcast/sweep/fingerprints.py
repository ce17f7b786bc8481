"""Digests of everything that a result depends on, by content and never by name or date."""

import hashlib
import json
import shutil
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from hopcast import _native
from hopcast.errors import HopcastError
from hopcast.output import MANIFEST
from hopcast.replay.network import Network

_PACKAGES = ("api", "convert", "extrapolate", "replay", "sweep")
_LIBRARIES = ("hopcast", "numpy", "pymetis", "scipy")


def _contents(value: object) -> str:
    if not isinstance(value, Path):
        return repr(value)
    with value.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*values: object) -> str:
    """A path among them stands for what the file holds."""
    text = json.dumps(values, sort_keys=True, default=_contents)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def check_unchanged(what: str, found: str, expected: str) -> None:
    """A result must never be kept under the key of inputs that it did not come from."""
    if found != expected:
        raise HopcastError(f"{what} is not what it was where and when the sweep began")


def trace_digest(folder: Path) -> str:
    """The manifest has each table's checksum, and a table is checked whenever it is read."""
    return digest(folder / MANIFEST)


def network_digest(network: Network) -> str:
    return digest(network.settings())


def code_digest(engine: str) -> str:
    """The version number alone would miss a checkout that has been edited."""
    top = Path(__file__).parents[1]
    files = [Path(_native.__file__), *sorted([*top.glob("*.py"), *top.glob("*.toml")])]
    for package in _PACKAGES:
        folder = Path(str(import_module(f"hopcast.{package}").__file__)).parent
        files += sorted([*folder.rglob("*.py"), *folder.rglob("*.py.txt")])
    if engine == "sstmacro":
        files += map(Path, filter(None, map(shutil.which, ["sstmac", "sst"])))
    return digest(files, [version(library) for library in _LIBRARIES])
