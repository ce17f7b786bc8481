"""How much memory this process may use."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # cgroup versions 2 and 1


def group_limits(membership: str, root: Path) -> Iterator[int]:
    """Of the control groups round this process, by which Slurm and containers limit memory."""
    for line in membership.splitlines():
        _, controller, group = line.split(":", 2)
        if controller in _LIMIT_FILES:
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    yield int((root / controller / folder / _LIMIT_FILES[controller]).read_text())


def shared_limit() -> int:
    """For this process and its children together."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    groups = group_limits(Path("/proc/self/cgroup").read_text(), Path("/sys/fs/cgroup"))
    return min([physical, *groups])


def address_limit() -> int | None:
    allowed = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if allowed == resource.RLIM_INFINITY else allowed


def own_limit() -> int:
    allowed = address_limit()
    return shared_limit() if allowed is None else min(shared_limit(), allowed)
