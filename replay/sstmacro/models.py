"""SST/macro's network models, and what a user may choose about a run."""

from dataclasses import dataclass
from enum import Enum
from typing import Self
lazy import shlex

from hopcast.errors import HopcastError


class Model(Enum):
    """The values are SST/macro's names for the model's switch and NIC."""

    SNAPPR = "snappr"
    PISCES = "pisces"
    SCULPIN = "sculpin"
    MACRELS = "logp"

    @property
    def has_credits(self) -> bool:
        """These are also the models whose NICs take in whatever their switch sends."""
        return self in {Model.SNAPPR, Model.PISCES}


@dataclass(frozen=True)
class Settings:
    model: Model = Model.SNAPPR
    launcher: tuple[str, ...] = ()  # if any, SST Core runs under it

    @classmethod
    def parse(cls, model: str | None, launcher: str | None) -> Self | None:
        """Nothing if the user chose nothing."""
        if model is None and launcher is None:
            return None
        name = "SNAPPR" if model is None else model.strip().upper()
        if name not in Model.__members__:
            choices = ", ".join(Model.__members__)
            raise HopcastError(f"SST/macro has no model {model!r}; choose one of {choices}")
        try:
            words = shlex.split(launcher or "")
        except ValueError as error:
            raise HopcastError(f"cannot read the launcher {launcher!r}: {error}") from error
        if launcher is not None and not words:
            raise HopcastError('the launcher is empty; give one such as "mpirun -n 2"')
        return cls(Model[name], tuple(words))


class InexpressibleError(HopcastError):
    def __init__(self, what: str, remedy: str = "use the packet engine") -> None:
        super().__init__(f"SST/macro {what}; {remedy}")
