"""The table of MPI functions in calls.toml, with each function's derived forms spelt out."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.resources import files

# The name and style of each derived form.
_FORMS = {
    "nonblocking": ("I{lower}", "nonblocking"),
    "request": ("R{lower}", "nonblocking"),
    "persistent": ("{name}_init", "persistent"),
}


@dataclass(frozen=True)
class MpiFunction:
    name: str
    family: str
    action: str
    style: str = "blocking"
    parameters: str = ""
    before: str = ""
    record: str = ""
    succeeded: str = ""
    fortran_aliases: tuple[str, ...] = ()

    @property
    def makes_request(self) -> bool:
        return self.style in {"nonblocking", "persistent"}


def mpi_functions() -> Iterator[MpiFunction]:
    table = tomllib.loads((files("hopcast") / "calls.toml").read_text(encoding="utf-8"))
    for family, entries in table.items():
        for entry in entries:
            names, forms = entry.pop("names"), entry.pop("forms", [])
            for name in names:
                function = MpiFunction(name, family, **entry)
                yield function
                for pattern, style in map(_FORMS.__getitem__, forms):
                    derived = pattern.format(name=name, lower=name.lower())
                    yield replace(function, name=derived, style=style)
