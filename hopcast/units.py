"""Reads quantities such as "100 Gb/s", and refuses those that could be misread."""

import re
import unicodedata

lazy from quantiphy import Quantity

# quantiphy would also take comments and "nan", and read "mB" as a thousandth of a byte.
_QUANTITY = re.compile(r"([-+]?(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?)\s*(.*)")
_DATA = re.compile(r"(?i)(?P<scale>[kmgtp]i?)?(?P<unit>b|bits?|bytes?)(?P<per> ?/ ?s(?:ec)?|ps)?")
_TIME = re.compile(r"(?P<scale>[afpnu\N{GREEK SMALL LETTER MU}m])?(?:s|secs?|seconds?)")
_POWERS = {"a": -18, "f": -15, "p": -12, "n": -9, "u": -6, "\N{GREEK SMALL LETTER MU}": -6, "m": -3}
_POWERS |= {"K": 3, "M": 6, "G": 9, "T": 12, "P": 15}
_LONGER_TIMES = {"min": 60, "h": 3600}

_A_TIME, _A_SIZE, _A_RATE = '"100 ns"', '"64 kB" or "64 KiB"', '"12.5 GB/s" or "100 Gb/s"'


def _parts(text: object, example: str) -> tuple[str, str]:
    """The number and the unit, with one kind of mu and of space."""
    if isinstance(text, str) and "," in text:
        raise ValueError(f"the comma in {text!r} is ambiguous; write it like {example}")
    found = _QUANTITY.fullmatch(unicodedata.normalize("NFKC", str(text)).strip())
    if not found:
        raise ValueError(f"{text!r} is not a number with a unit; write it like {example}")
    if not found[2]:
        raise ValueError(f"{text!r} has no unit; write it, in quotes, like {example}")
    return found[1], found[2]


def _scaled(number: str, scale: str | None) -> float:
    """Rounded only once, so that 0.1 us is 100 ns."""
    scale = scale or ""
    digits, _, exponent = number.lower().partition("e")
    if scale.endswith("i"):
        return float(number) * 2.0 ** (10 * _POWERS[scale[0]] // 3)
    return float(f"{digits}e{int(exponent or 0) + _POWERS.get(scale, 0)}")


def _unknown(text: object, example: str) -> ValueError:
    return ValueError(f"the unit of {text!r} is unknown or ambiguous here; write it like {example}")


def seconds(text: object) -> float:
    number, unit = _parts(text, _A_TIME)
    if unit.lower() in _LONGER_TIMES:
        return float(number) * _LONGER_TIMES[unit.lower()]
    if not (found := _TIME.fullmatch(unit.lower())):
        raise _unknown(text, _A_TIME)
    return _scaled(number, found["scale"])


def size(text: object) -> int:
    number, unit = _parts(text, _A_SIZE)
    found = _DATA.fullmatch(unit)
    if not found or found["per"] or _is_bits(found["unit"]):
        raise _unknown(text, _A_SIZE)
    value = _scaled(number, (found["scale"] or "").capitalize())
    if not 0 <= value < 2**62 or abs(value - round(value)) > 1e-6 * value:
        raise ValueError(f"{text!r} is not a whole number of bytes")
    return round(value)


def bandwidth(text: object) -> float:
    number, unit = _parts(text, _A_RATE)
    found = _DATA.fullmatch(unit)
    if not found or not found["per"]:
        raise _unknown(text, _A_RATE)
    scale = (found["scale"] or "").capitalize()
    # Only its case tells b from B, and a unit that is all in one case may have lost it.
    if len(found["unit"]) == 1 and (unit.islower() or unit.isupper()):
        raise ValueError(
            f"{text!r} is ambiguous, as its unit is all in one letter case; write "
            f'"{number} {scale}B/s" for bytes or "{number} {scale}bit/s" for bits'
        )
    return _scaled(number, scale) / (8 if _is_bits(found["unit"]) else 1)


def _is_bits(unit: str) -> bool:
    return unit == "b" or unit.lower().startswith("bit")


def show(value: float, unit: str) -> str:
    return str(Quantity(value, unit).render(prec=3))


def percent(fraction: float) -> str:
    return "<0.1%" if 0 < fraction < 0.0005 else f"{fraction:z.1%}"
