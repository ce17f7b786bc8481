"""Makes an output folder appear whole or not at all."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hopcast.errors import HopcastError

MANIFEST = "manifest.json"


def check_output(path: Path, force: bool) -> None:
    if not path.parent.is_dir():
        raise HopcastError(f"cannot write {path}: there is no folder {path.parent}")
    if not path.exists():
        return
    if not (path / MANIFEST).is_file() or not (path / "nodes.arrow").is_file():
        raise HopcastError(f"{path} exists and is not a hopcast trace; choose another name")
    if not force:
        raise HopcastError(f"{path} exists; pass --force to replace it")


def sibling(path: Path, purpose: str) -> Path:
    return path.with_name(f"{path.name}.{purpose}-{secrets.token_hex(4)}")


@contextmanager
def new_trace_folder(path: Path, force: bool) -> Iterator[Path]:
    check_output(path, force)
    unfinished, replaced = sibling(path, "unfinished"), sibling(path, "replaced")
    unfinished.mkdir()
    try:
        yield unfinished
        check_output(path, force)
        if path.exists():
            path.rename(replaced)
        unfinished.rename(path)
        shutil.rmtree(replaced, ignore_errors=True)
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
