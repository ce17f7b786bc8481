"""Loads a network from a file or a preset, and words what is wrong with one."""

import logging
import re
import tomllib
from collections.abc import Iterable
from copy import copy, deepcopy
from itertools import chain, repeat
from pathlib import Path
from typing import Any

lazy import tomlkit

from hopcast.errors import HopcastError
from hopcast.replay.network import PLACEMENTS, Network
from hopcast.replay.schema import as_word, dotted
from hopcast.replay.section_reader import by_kind, read_section
from hopcast.replay.text_files import plain, read_text
from hopcast.replay.topologies import AnyTopology
lazy from hopcast.replay.sizing import resized, warn_of_lost_proportions

log = logging.getLogger(__name__)


def _files_in(folder: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((Path(__file__).parent / folder).glob("*.toml"))}


PRESETS = _files_in("networks")  # the three of 512 nodes
NAMED = PRESETS | _files_in("networks/machines") | _files_in("networks/exascale")

_FILE_KEYS = {"edges", "file"}
_MAX_FILE_BYTES = 1 << 22


def _squeezed(name: str) -> str:
    """So "Fat tree", "fat_tree" and "fattree" are one name, as are "dragonfly+" and its kin."""
    return re.sub(r"[\s_-]", "", name.lower()).replace("plus", "+")


_KINDS = {_squeezed(kind): kind for kind in by_kind(AnyTopology)}


def _lower_case(value: Any, key: str = "") -> Any:
    """Of keys, and of the kind that decides what the other keys mean."""
    if isinstance(value, list):
        return [_lower_case(item) for item in value]
    if not isinstance(value, dict):
        return _KINDS.get(_squeezed(str(value)), value) if key == "kind" else value
    lowered = {}
    for name, item in value.items():
        if plain(name) in lowered:
            raise ValueError(f"{plain(name)} is given twice")
        lowered[plain(name)] = _lower_case(item, plain(name))
    return lowered


def _parse(text: str, source: str | Path) -> Any:
    try:
        return _lower_case(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        line = text.split("\n")[error.lineno - 1].strip()[:80]
        advice = 'Words and quantities take plain quotes, as in latency = "1 us"'
        if error.msg.startswith("Cannot"):  # overwrite a value, or declare a table twice
            advice = "Give each key and each table once"
        raise HopcastError(
            f"{source}, line {error.lineno} ({line!r}) is not valid TOML: {error.msg}. {advice}"
        ) from error
    except (ValueError, RecursionError) as error:
        raise HopcastError(f"{source}: {error}") from error


def _key_of(assignment: str) -> str:
    return plain(assignment.partition("=")[0]).strip()


def _override(settings: dict[str, Any], assignment: str) -> str:
    """Returns the key that was set."""
    key, (_, equals, text) = _key_of(assignment), assignment.partition("=")
    *sections, name = key.split(".")
    table: Any = settings
    for section in sections:
        table = table.setdefault(section, {}) if isinstance(table, dict) else None
    if not equals or not sections or not isinstance(table, dict):
        raise HopcastError(f'cannot set {assignment!r}; write it like link.bandwidth="25 GB/s"')
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except ValueError, RecursionError:  # the shell took the quotes off a string
        value = text.strip()
    if name in _FILE_KEYS:
        # A path that is typed starts from the working folder, not from the network file's.
        table[name] = Path(value if isinstance(value, str) else text.strip()).absolute()
        return key
    try:
        table[name] = _lower_case(value, name)
    except ValueError as error:
        raise HopcastError(f"cannot set {assignment!r}: {error}") from error
    return key


def _locate(source: str | Path) -> Path:
    if Path(source).is_file():
        return Path(source)
    for name, path in NAMED.items():
        if _squeezed(name) == _squeezed(str(source)):
            return path
    several = "; for several in a sweep, repeat --network" * ("," in str(source))
    raise HopcastError(f"{source} is neither a network file nor one of {', '.join(NAMED)}{several}")


class NetworkFile:
    """The settings of a file or preset, with any overrides, and the network that they describe."""

    def __init__(self, source: str | Path, overrides: Iterable[str] = ()) -> None:
        self._source, self._path = source, _locate(source)
        self._changed = False
        try:
            self._text = read_text(self._path, _MAX_FILE_BYTES, "a network file")
        except ValueError as error:
            raise HopcastError(str(error)) from error
        self._settings = _parse(self._text, source)
        self._keys_set = [_override(self._settings, assignment) for assignment in overrides]
        if "placement.file" in self._keys_set and "placement.kind" not in self._keys_set:
            _override(self._settings, "placement.kind=file")  # whatever kind the network file has
        for key in self._keys_set:
            self._forget_origin(key)
        self.network = self._validated()

    def warn_of_idle_overrides(self) -> None:
        """Those that do less than they seem to, once any fitting is done."""
        link, cables = self.network.link, self.network.topology.cables
        for key in self._keys_set:
            match key.split("."):
                case ["link", "classes", name, _] if not cables.get(name):
                    log.warning("%s has no effect: this network has no %s links.", key, name)
                case ["link", "bandwidth" | "latency" | "parallel" as figure]:
                    for name, own in link.classes.items():
                        theirs = f"link.classes.{name}.{figure}"
                        if getattr(own, figure) is not None and theirs not in self._keys_set:
                            log.warning("%s does not change %s links; %s does.", key, name, theirs)

    def _validated(self) -> Network:
        try:
            return read_section(Network, self._settings, self._path.parent)
        except ValueError as error:
            raise HopcastError(f"{self._source}: {error}") from error

    def _forget_origin(self, key: str) -> None:
        self._changed = True
        about = self._settings.get("about")
        for name in ("measured", "assumed"):
            if isinstance(about, dict) and isinstance(about.get(name), dict):
                about[name] = {k: words for k, words in dotted(about[name]).items() if k != key}

    def share_cores(self, ranks_per_core: int) -> None:
        """Takes node.ranks for the cores of a node, and makes room for this many ranks on each."""
        if ranks_per_core > 1:
            ranks = self.network.node.ranks * ranks_per_core
            _override(self._settings, f"node.ranks={ranks}")
            self._changed = True
            self.network = self._validated()

    def fit(self, nodes: int) -> None:
        """Makes it the smallest network of its family that has this many nodes."""
        old, link = self.network.topology, self._settings["link"]
        if self.network.link.failed or self.network.link.degraded:
            raise HopcastError(
                f"{self._source} cannot be sized to fit, as its failed or degraded links name "
                "particular switches"
            )
        keys = resized(old, nodes)
        self._settings["topology"] |= keys
        if classes := link.get("classes"):
            # A fat tree's classes are named by its depth. A new level is like the old top one.
            figures = chain(map(classes.get, old.classes), repeat(classes.get(old.classes[-1])))
            names = read_section(type(old), self._settings["topology"]).classes
            link["classes"] = {name: own for name, own in zip(names, figures, strict=False) if own}
        about = self._settings.setdefault("about", {})
        resizing = f"Resized to hold {nodes:,} nodes."
        about["description"] = f"{about.get('description', '')} {resizing}".strip()
        self._changed = True
        self.network = self._validated()
        warn_of_lost_proportions(old, self.network.topology)

    def varied(self, overrides: Iterable[str]) -> Network:
        """The network with more overrides. The file stays as it is."""
        other = copy(self)
        other._settings = deepcopy(self._settings)
        for assignment in overrides:
            _override(other._settings, assignment)
        return other._validated()

    def as_toml(self) -> str:
        """The file as it is if nothing was changed; otherwise without its comments."""
        if not self._changed:
            return self._text
        settings = deepcopy(self._settings)
        for section in settings.values():
            for key in _FILE_KEYS & section.keys():
                section[key] = str((self._path.parent / section[key]).absolute())
        return tomlkit.dumps(settings)


def load_network(source: str | Path, overrides: Iterable[str] = ()) -> Network:
    return NetworkFile(source, overrides).network


def _placing(placement: str | Path) -> list[str]:
    if isinstance(placement, str) and as_word(placement) in PLACEMENTS:
        return [f"placement.kind={placement}"]
    if not Path(placement).is_file():
        kinds = ", ".join(kind for kind in PLACEMENTS if kind != "file")
        raise HopcastError(f"the placement {placement} is neither a file nor one of {kinds}")
    return [f"placement.file={Path(placement).absolute()}"]


def placement_overrides(placement: str | Path | None, others: Iterable[str] = ()) -> list[str]:
    """What --placement stands for, where `others`, the overrides or their keys, leave it open.

    --set decides, so that a remedy's settings can be added to the command that found it.
    """
    decided = set(map(_key_of, others))
    if placement is None or "placement.file" in decided:
        return []
    return [it for it in _placing(placement) if _key_of(it) not in decided]
