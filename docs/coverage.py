"""Prints mpi-coverage.md from the call table."""

from collections import defaultdict

from hopcast.calls import mpi_functions

INTRODUCTION = """\
# MPI coverage

These functions are recorded, in C and in all three Fortran bindings, wherever the MPI library has
them, along with their large-count forms. `MPI_Init` and `MPI_Finalize` bound the run. Time in any
other function counts as computation. Datatypes are recorded as bytes.

`python docs/coverage.py` writes this page from `hopcast/calls.toml`."""


def page() -> str:
    families = defaultdict(lambda: defaultdict(list))
    for function in mpi_functions():
        families[function.family][function.action].append(function.name)
    lines = [INTRODUCTION]
    for family, actions in families.items():
        lines += ["", f"## {family.replace('_', ' ').capitalize()}", ""]
        lines += ["| action in the trace | functions |", "| --- | --- |"]
        lines += [f"| `{action}` | {', '.join(names)} |" for action, names in actions.items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(page(), end="")
