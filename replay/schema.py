"""The kinds of value in a network file.

In an annotation, a function reads the value as typed, and a string is the unit of its limits.
"""

import re
from functools import cache
from typing import Annotated, Any, dataclass_transform, get_type_hints

from msgspec import Meta, Struct, StructMeta, field, structs

from hopcast import _native, units

_WHOLE = "(0|[1-9][0-9]{0,17})"  # a leading zero is the rest of a number such as 1,024
_TRUTHS = dict.fromkeys(["true", "yes", "y", "on", "1"], True)
_TRUTHS |= dict.fromkeys(["false", "no", "n", "off", "0"], False)


def as_word(value: object) -> object:
    """So "Round robin" and "round_robin" are "round-robin"."""
    if not isinstance(value, str):
        return value
    return "-".join(value.lower().replace("_", " ").replace("ised", "ized").split())


def extents(value: object) -> object:
    """A list may be typed as 8x8x4 or 8,8,4, which spares it the shell's quotes."""
    if isinstance(value, str) and re.fullmatch(f"{_WHOLE}( *[xX,] *{_WHOLE})*", value):
        return [int(number) for number in re.findall("[0-9]+", value)]
    return [value] if type(value) is int else value


def _unquoted(value: object) -> object:
    """Quantities need quotes, so counts are given them too."""
    return int(value) if isinstance(value, str) and re.fullmatch(_WHOLE, value.strip()) else value


def _truth(value: object) -> object:
    return _TRUTHS.get(str(value).strip().lower(), value)


def dotted(table: dict[str, Any]) -> dict[str, Any]:
    """Nested tables as one, with keys such as link.buffer."""
    flat: dict[str, Any] = {}
    for name, value in table.items():
        if isinstance(value, dict):
            flat |= {f"{name}.{key}": inner for key, inner in dotted(value).items()}
        else:
            flat[name] = value
    return flat


Positive = Annotated[int, Meta(ge=1), _unquoted]
Count = Annotated[Positive, Meta(le=_native.MAX_RANKS)]
Seed = Annotated[int, Meta(ge=0, le=(1 << 63) - 1), _unquoted]
Flag = Annotated[bool, _truth]
Bandwidth = Annotated[float, Meta(ge=1e3, le=1e16), units.bandwidth, "B/s"]
Seconds = Annotated[float, Meta(ge=0, le=10), units.seconds, "s"]
Size = Annotated[int, Meta(le=1 << 48), units.size, "B"]
HeaderSize = Annotated[int, Meta(le=1 << 20), units.size, "B"]
BufferSize = Annotated[int, Meta(ge=1, le=1 << 30), units.size, "B"]


class _ByKeyword(StructMeta):
    """A struct inherits its other options, but not this one."""

    def __new__(cls, *definition: Any, **options: Any) -> Any:
        return super().__new__(cls, *definition, kw_only=True, **options)


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class Section(Struct, metaclass=_ByKeyword, frozen=True, dict=True):
    given: frozenset[str] = frozenset()  # the keys that the file or an override has

    @classmethod
    @cache
    def annotations(cls) -> dict[str, Any]:
        """Of each key."""
        hints = get_type_hints(cls, include_extras=True)
        return {key: hints[key] for key in cls.__struct_fields__ if key != "given"}

    @classmethod
    @cache
    def required(cls) -> list[str]:
        return [key.name for key in structs.fields(cls) if key.required]

    def check(self) -> None:
        """Raises ValueError if the keys disagree with each other."""

    def settings(self) -> dict[str, Any]:
        """As nested tables, in bytes and seconds."""
        values = {key: getattr(self, key) for key in self.annotations()}
        return {key: _as_tables(value) for key, value in values.items() if value is not None}


def _as_tables(value: object) -> object:
    if isinstance(value, dict):
        return {key: _as_tables(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_tables, value))
    return value.settings() if isinstance(value, Section) else value
