"""Real runs that ship with hopcast; README.md says how each was made."""

from pathlib import Path


def example_traces(application: str) -> list[Path]:
    """The runs of "mitgcm", "gtc" or "mpas", smallest first."""
    found = Path(__file__).parent.glob(f"{application}-*.hop")
    return sorted(found, key=lambda path: int(path.stem.rpartition("-")[2]))
