"""Turns a network file's tables into sections, and names each key that is wrong."""

import re
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from msgspec import ValidationError, convert

from hopcast.replay.schema import Section, as_word

_MOST_PROBLEMS = 10
_TYPE_NAMES = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "a table of keys",
}

type _Key = tuple[str | int, ...]


def by_kind(union: Any) -> dict[str, type[Section]]:
    """Of sections that their key `kind` tells apart."""
    return {kind: it for it in get_args(union) for kind in get_args(it.annotations()["kind"])}


def _chosen(union: Any, table: dict[str, Any]) -> type[Section]:
    kinds = by_kind(union)
    if "kind" not in table:
        raise ValueError(f"kind is required: one of {', '.join(kinds)}")
    if str(table["kind"]) not in kinds:
        raise ValueError(f"kind must be one of {', '.join(kinds)}, not {table['kind']!r}")
    return kinds[table["kind"]]


def _word(typed: object, words: tuple[str, ...]) -> object:
    if as_word(typed) not in words:
        *others, last = map(repr, words)
        raise ValueError(f"it should be {', '.join(others)} or {last}, not {typed!r}")
    return as_word(typed)


def _converted(value: object, annotation: Any, typed: object) -> Any:
    try:
        return convert(value, annotation)
    except ValidationError as error:
        wanted = str(error).removeprefix("Expected ").partition(", got")[0]
        if limit := re.fullmatch(r"`\w+` ([<>])= (.*?)(\.0)?", wanted):
            unit = [note for note in get_args(annotation) if isinstance(note, str)]
            wanted = " ".join(["at least" if limit[1] == ">" else "at most", limit[2], *unit])
        wanted = re.sub(r"`(\w+)`", lambda name: _TYPE_NAMES[name[1]], wanted)
        raise ValueError(f"it should be {wanted}, not {typed!r:.80}") from error


class _Reader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.problems: list[tuple[_Key, str]] = []

    def read(self, typed: object, annotation: Any, key: _Key) -> Any:
        """None, once the problem is noted, for what is wrong."""
        try:
            return self._value(typed, annotation, key)
        except ValueError as error:
            self.problems.append((key, str(error)))
            return None

    def _value(self, typed: object, annotation: Any, key: _Key) -> Any:
        kind, *notes = get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
        value = typed
        for as_meant in filter(callable, notes):
            value = as_meant(value)
        origin, inner = get_origin(kind), get_args(kind)
        if NoneType in inner:
            return self._value(value, inner[0], key)
        if origin is Literal:
            return _word(value, inner)
        if origin is Union or (isinstance(kind, type) and issubclass(kind, Section)):
            table = _converted(value, dict, typed)
            return self._section(_chosen(kind, table) if origin else kind, table, key)
        if origin is list:
            items = _converted(value, Annotated[list, None, *notes], typed)
            return [self.read(item, inner[0], (*key, at)) for at, item in enumerate(items)]
        if origin is dict:
            table = _converted(value, dict, typed)
            return {name: self.read(item, inner[1], (*key, name)) for name, item in table.items()}
        if kind is Path:
            return self._folder / (
                value if isinstance(value, Path) else _converted(value, str, typed)
            )
        return _converted(value, annotation, typed)

    def _section(self, kind: type[Section], table: dict[str, Any], key: _Key) -> Section | None:
        known, earlier = kind.annotations(), len(self.problems)
        values = {}
        for name, typed in table.items():
            if name in known:
                values[name] = self.read(typed, known[name], (*key, name))
            else:
                self.problems.append(
                    ((*key, name), f"there is no such key among {', '.join(known)}")
                )
        # After a misspelt key comes the one that is missing because of it.
        missing = [name for name in kind.required() if name not in table]
        self.problems += [((*key, name), "this is required") for name in missing]
        if len(self.problems) > earlier:
            return None
        section = kind(given=frozenset(values), **values)
        section.check()
        return section


def read_section[Kind: Section](kind: type[Kind], table: object, folder: Path = Path()) -> Kind:
    """Raises ValueError. The paths in the table start from `folder`."""
    reader = _Reader(folder)
    section: Kind = reader.read(table, kind, ())
    lines = [
        f"{'.'.join(map(str, key))}: {problem}" if key else problem
        for key, problem in reader.problems[:_MOST_PROBLEMS]
    ]
    if lines:
        raise ValueError("\n  ".join(lines))
    return section
