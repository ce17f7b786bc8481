"""Reads a sweep's --set, which is [NETWORK:]KEY[,KEY...]=VALUE[,VALUE...]."""

import re
from dataclasses import dataclass
from typing import get_args, get_origin, get_type_hints

from hopcast.errors import HopcastError
from hopcast.replay.topologies import AnyTopology

_KEY = re.compile(r"[^.\s]+(\.[^.]+)+")
_STRING = re.compile(r""""(?:\\.|[^"\\])*"|'[^']*'""")
_CLOSING = {"[": "]", "{": "}"}
_LISTS = {
    f"topology.{name}"
    for topology in get_args(AnyTopology)
    for name, annotation in get_type_hints(topology).items()
    if get_origin(annotation) is list
}


@dataclass(frozen=True)
class Axis:
    keys: tuple[str, ...]  # that take each value together
    values: tuple[str, ...]  # as typed
    network: str  # empty for all


def _end_of_value(text: str, start: int) -> int:
    """At the next comma outside brackets and quotes. Within a word, a quote is a letter."""
    expected: list[str] = []
    at = start
    while at < len(text) and (expected or text[at] != ","):
        letter = text[at]
        if letter in "\"'" and (expected or not text[start:at].strip()):
            if not (string := _STRING.match(text, at)):
                raise ValueError(f"a {letter} is not closed")
            at = string.end() - 1
        elif letter in _CLOSING:
            expected.append(_CLOSING[letter])
        elif letter in _CLOSING.values() and (not expected or expected.pop() != letter):
            raise ValueError(f"a {letter} closes nothing")
        at += 1
    if expected:
        raise ValueError(f"a {expected[-1]} is missing")
    return at


def split_values(text: str) -> list[str]:
    values, start = [], 0
    while start <= len(text):
        end = _end_of_value(text, start)
        values.append(text[start:end].strip())
        start = end + 1
    if not all(values):
        raise ValueError("a value is empty")
    return values


def _read(assignment: str) -> Axis:
    head, equals, text = assignment.partition("=")
    network, _, names = head.rpartition(":")
    keys = tuple(dict.fromkeys(name.strip().lower() for name in names.split(",")))
    if not equals or not all(map(_KEY.fullmatch, keys)):
        raise ValueError('write it like link.bandwidth="10 GB/s,25 GB/s"')
    values = split_values(text)
    # To `replay`, 8,8,8 is one shape.
    if len(values) > 1 and _LISTS.intersection(keys) and any(map(str.isdecimal, values)):
        raise ValueError(
            "this could be one list or several; write each like 8x8x4 or [8,8,4], with commas "
            "between them"
        )
    return Axis(keys, tuple(values), network.strip())


def read_axis(assignment: str) -> Axis:
    try:
        return _read(assignment)
    except ValueError as error:
        raise HopcastError(f"cannot set {assignment!r}: {error}") from error
