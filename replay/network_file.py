"""Loads a network from a file or a preset, and words what is wrong with one."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from hopcast.errors import HopcastError
from hopcast.replay.network import Network, Section

PRESETS = {path.stem: path for path in sorted((Path(__file__).parent / "networks").glob("*.toml"))}

_TOPOLOGIES: dict[str, type[Section]] = {
    get_args(model.model_fields["kind"].annotation)[0]: model
    for model in get_args(Network.model_fields["topology"].annotation)
}
_WORDS = {"kind", "routing"}


def _lower_case(table: dict[str, Any]) -> dict[str, Any]:
    lowered = {}
    for key, value in table.items():
        name = key.lower()
        if name in lowered:
            raise ValueError(f"{name} is given twice")
        lowered[name] = _lower_case(value) if isinstance(value, dict) else value
        if name in _WORDS and isinstance(value, str):
            lowered[name] = value.strip().lower()
    return lowered


def _override(settings: dict[str, Any], assignment: str) -> None:
    key, equals, text = assignment.partition("=")
    section, dot, name = key.strip().lower().partition(".")
    if not equals or not dot or not isinstance(settings.setdefault(section, {}), dict):
        raise HopcastError(f'cannot set {assignment!r}; write it like link.bandwidth="25 GB/s"')
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:  # the shell took the quotes off a string
        value = text.strip()
    settings[section] |= _lower_case({name: value})


def _explain(error: ErrorDetails) -> str:
    path = [str(part) for part in error["loc"]]
    owner: Any = Network
    if len(path) > 1 and path[0] == "topology":
        owner = _TOPOLOGIES[path.pop(1)]
    elif len(path) > 1:
        owner = Network.model_fields[path[0]].annotation
    problem = {
        "extra_forbidden": f"there is no such key among {', '.join(owner.model_fields)}",
        "missing": "this key is required",
        "union_tag_invalid": f"kind must be one of {', '.join(_TOPOLOGIES)}",
        "union_tag_not_found": f"kind is required: one of {', '.join(_TOPOLOGIES)}",
        "value_error": error["msg"].removeprefix("Value error, "),
    }.get(error["type"], f"{error['msg'].replace('Input', 'it', 1)}, not {error['input']!r}")
    return f"{'.'.join(path)}: {problem}" if path else problem


def load_network(source: str | Path, overrides: Iterable[str] = ()) -> Network:
    path = Path(source) if Path(source).is_file() else PRESETS.get(str(source).lower())
    if path is None:
        raise HopcastError(f"{source} is neither a network file nor one of {', '.join(PRESETS)}")
    try:
        settings = _lower_case(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValueError as error:
        raise HopcastError(f"{source} is not valid TOML in UTF-8: {error}") from error
    for assignment in overrides:
        _override(settings, assignment)
    try:
        return Network.model_validate(settings)
    except ValidationError as error:
        raise HopcastError(f"{source}: " + "\n  ".join(map(_explain, error.errors()))) from error
