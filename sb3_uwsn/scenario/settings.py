"""The scenario: everything that defines a simulation."""

import zlib
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
import yaml
from pydantic import BaseModel, Field, TypeAdapter, field_validator, model_validator

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.files import atomic_write
from sb3_uwsn.scenario.arrays import MAX_NODES, LayoutArray, Origin
from sb3_uwsn.scenario.base import Settings, spelt
from sb3_uwsn.scenario.groups import (
    Amount,
    Battery,
    Depth,
    Faults,
    Filter,
    Length,
    Modem,
    Number,
    Pair,
    Positive,
    Reward,
    Rising,
    Sea,
    Sensor,
    Target,
    Traffic,
    Watch,
)
from sb3_uwsn.scenario.parts import CLASS, Assumptions, Frozen, Models
from sb3_uwsn.scenario.sources import LayoutFile, TracksFile
from sb3_uwsn.scenario.yaml_files import MAX_BYTES, read_yaml

FORMAT_VERSION = 1
MAX_CANDIDATES = 1000
MAX_STEPS = 10_000_000
MAX_PASSES = 10_000_000
PATTERNS = ("random", "grid", "line")
_SHORT_FOR = {"layout": "path", "tracks": "path", "modem": "preset"} | dict.fromkeys(Models.model_fields, CLASS)
"""The setting that a bare word stands for, in each group that may be given as one."""

FromLog = Literal["noise", "ranges", "step"]

_Count = Annotated[int, Number]
_COUNTS: TypeAdapter[tuple[int, int]] = TypeAdapter(Annotated[tuple[_Count, _Count], Pair])


class Scenario(Settings):
    """A validated, frozen description of the network, the sea, the target and the task.

    Units are SI, unless a name ends in ``_deg`` or ``_db``. A group may be given as a dict of the settings that
    change, and a range as one number::

        Scenario(n_nodes=100, n_candidates=12, cluster_size=4, target={"speed": 5})
    """

    version: int = FORMAT_VERSION
    """The version of the file format."""
    task: Literal["track", "watch", "traffic"] = "track"
    """To choose one target's members, who listens at all, or who wakes among several targets. The id sets it."""
    n_nodes: Annotated[int, Field(ge=1, le=MAX_NODES), Number] = 64
    """How many nodes a generated layout has. A layout file brings its own number."""
    field_size: Annotated[tuple[Length, Length], Pair] = (1000.0, 1000.0)
    """East-west and north-south extent of a generated layout, m."""
    layout: Literal["random", "grid", "line"] | LayoutFile | LayoutArray = "random"
    """A pattern, a file of node positions, or an array of them. A random layout is drawn afresh for each episode."""
    node_depth: Annotated[tuple[Depth, Depth], Pair, Rising] = (40.0, 100.0)
    """Least and most depth of the nodes, m, unless the layout gives depths. A live tracker takes the middle."""
    tracks: TracksFile | None = None
    """A file of real tracks to replay in place of simulated targets."""
    origin: Origin | None = None
    """Latitude and longitude of the point (0, 0), which is the centre of a generated layout. By default it is the
    middle of the layout file, or else of the tracks."""
    vessels: Literal["auto", "train", "test", "all"] = "auto"
    """Which half of the vessels to replay. With ``auto``, environments use one half and ``compare`` the other.
    In traffic the halves are those of the file's time: ``train`` is the earlier one."""
    n_candidates: Annotated[int, Field(ge=1, le=MAX_CANDIDATES), Number] = 10
    """How many of the loudest nodes a scheduler chooses from."""
    cluster_size: int | tuple[int, int] = 3
    """How many nodes wake, or the least and the most; the least may be zero. In the watch, the most reports that a
    node lets pass in a step before it withdraws its own."""
    n_steps: Annotated[int, Field(ge=1, le=MAX_STEPS), Number] = 30
    """Steps in one pass of a target, or in an episode of the watch or of traffic."""
    step_time: Annotated[float, Field(ge=1e-3, le=86_400), Number] = 1.0
    """s."""
    n_passes: Annotated[int, Field(ge=1, le=MAX_PASSES), Number] = 1
    """The most passes in an episode. Batteries and calibration carry over from one to the next."""
    pass_gap: Amount = 0.0
    """Idle time between two passes, s."""
    ends_at: Literal["last_pass", "first_death", "coverage"] = "last_pass"
    """The episode may end sooner: when a node is exhausted, or after a pass in which most steps had fewer than two
    candidates."""
    dimensions: Literal[2, 3] = 2
    """With 3 the target's depth is unknown, and nodes measure elevation as well as azimuth."""
    tracker: Literal["plain", "calibrating"] = "plain"
    """The calibrating tracker rejects outliers and estimates each node's compass bias. Left out, or given as ``auto``,
    it is plain in a simulation and calibrating on real measurements."""
    observation: Literal["nodes", "health", "paper"] = "nodes"
    """The candidates' features; the same with their health; or the paper's eq. (5)."""
    from_log: Literal["auto"] | tuple[FromLog, ...] = "auto"
    """What ``sb3-uwsn track`` takes from the log in place of this scenario: any of ``noise``, ``ranges`` and ``step``.
    With ``auto`` that is the noise unless the sensor's is set, and the rest if the default ranges miss the array."""
    hold_radius: Positive = 25.0
    """The watch holds a target in a step if the track lies within this of it, m."""
    hold_share: Annotated[float, Field(gt=0, lt=1), Number] = 0.95
    """The watch promises to hold targets in this share of the steps that they spend in the field."""
    target: Target = Target()
    sea: Sea = Sea()
    sensor: Sensor = Sensor()
    modem: Modem = Modem()
    battery: Battery = Battery()
    faults: Faults = Faults()
    filter: Filter = Filter()
    reward: Reward = Reward()
    watch: Watch = Watch()
    traffic: Traffic = Traffic()
    models: Models = Models()
    assumed: Assumptions = Frozen.of({})
    """Where the network believes other settings than the world has, as in ``{target: {process_noise: 1}}``. It may be
    wrong about ``target``, ``sea``, ``sensor``, ``faults`` and ``models``, in which ``null`` is the built-in model."""

    @property
    def sizes(self) -> tuple[int, int]:
        """The least and the most members."""
        return (self.cluster_size, self.cluster_size) if isinstance(self.cluster_size, int) else self.cluster_size

    @property
    def cutoff(self) -> float:
        """``traffic.cutoff``, or its default, m."""
        return self.traffic.cutoff or self.sensor.range * 2 / 7

    @model_validator(mode="before")
    @classmethod
    def _leave_out_auto(cls, values: Any) -> Any:
        if isinstance(values, dict) and spelt(str(values.get("tracker"))) == "auto":
            return {key: value for key, value in values.items() if key != "tracker"}
        return values

    @field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version != FORMAT_VERSION:
            raise ValueError(f"this release reads format {FORMAT_VERSION}, not {version}: upgrade sb3_uwsn")
        return version

    @field_validator("cluster_size", mode="before")
    @classmethod
    def _one_size_or_two(cls, size: Any) -> int | tuple[int, int]:
        sizes = _COUNTS.validate_python(size)
        return sizes[0] if np.ndim(size) == 0 else sizes

    @field_validator("from_log", mode="before")
    @classmethod
    def _auto_or_a_list(cls, parts: Any) -> Any:
        words = [spelt(str(part)) for part in (parts if isinstance(parts, list | tuple) else [parts])]
        if words == ["auto"]:
            return "auto"
        if not set(words) <= set(get_args(FromLog)):
            raise ValueError(f"should be auto, or a list of any of noise, ranges and step; got {parts!r:.60}")
        return words

    @field_validator("origin", mode="before")
    @classmethod
    def _two_coordinates(cls, origin: Any) -> Any:
        if origin is not None and np.array(origin, object).shape != (2,):
            raise ValueError(f"should be [latitude, longitude], as [50.7, -1.3]; got {origin!r:.60}")
        return origin

    @field_validator("layout", mode="before")
    @classmethod
    def _pattern_or_file(cls, layout: Any) -> Any:
        if isinstance(layout, LayoutFile | LayoutArray) or (isinstance(layout, str) and layout in PATTERNS):
            return layout
        if isinstance(layout, dict):
            return LayoutArray(**layout) if "positions" in layout else LayoutFile(**layout)
        if isinstance(layout, list | tuple | np.ndarray) or hasattr(layout, "positions") or hasattr(layout, "iloc"):
            return LayoutArray.of(layout)
        if isinstance(layout, PathLike) or _names_file(layout, Path()):
            return LayoutFile(path=layout)
        close = get_close_matches(str(layout).lower(), PATTERNS, n=1)
        fix = f"did you mean {close[0]!r}?" if close else f"give {', '.join(PATTERNS)} or the path of a file"
        raise ValueError(f"unknown layout {layout!r:.60}: {fix}")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        least, most = self.sizes
        if not 0 <= least <= most or most == 0:
            raise ValueError(
                f"cluster_size: give the least and then the most, as [0, 3], or a size from 1; got {self.cluster_size}"
            )
        if self.task != "track":
            self._check_field()
        elif most > self.n_candidates:
            raise ValueError(f"cluster_size: cannot wake {most} of {self.n_candidates}; lower it or raise n_candidates")
        self._check_airtime()
        if self.target.speed[1] > self.sea.sound_speed / 2:
            raise ValueError("target.speed: keep it below half of sea.sound_speed")
        try:
            self.believed()
        except ScenarioError as error:
            raise ValueError(f"assumed: {error}") from None
        return self

    def _check_airtime(self) -> None:
        most = self.sizes[1]
        modem = self.modem
        longest = 2 * modem.command_bits + self.traffic.most_bearings * self.traffic.bearing_bits
        what, airtime = {
            "track": ("reports, their commands and a hand-over", modem.airtime(most)),
            "watch": ("reports", most * self.watch.packet_bits / modem.bit_rate),
            "traffic": ("full reports and their commands", most * longest / modem.bit_rate),
        }[self.task]
        if airtime > self.step_time:
            raise ValueError(
                f"step_time: {most} {what} take {airtime:.3g} s on air, but a step has {self.step_time:g} s; raise "
                "step_time or modem.bit_rate, or lower cluster_size"
            )

    def _check_field(self) -> None:
        """What the two tasks need whose targets come unannounced."""
        task = "the watch" if self.task == "watch" else "traffic"
        if self.sea.carries_nodes:
            raise ValueError(f"sea.current: {task} guards a fixed field, so its nodes must be moored")
        if self.tracks is None and self.target.speed[0] == 0:
            raise ValueError(f"target.speed: a target of {task} must cross the field, so keep it above zero")
        if self.task == "traffic" and self.dimensions != 2:
            raise ValueError("dimensions: several targets are tracked in two dimensions only")

    def believed(self) -> "Scenario":
        """The scenario as the network believes it to be."""
        return Scenario(**merge(self.given() | {"assumed": {}}, changes)) if (changes := self.assumed.values) else self

    def replace(self, /, **changes: Any) -> "Scenario":
        """A copy with some settings changed. A group that is given as a dict keeps its other settings."""
        return Scenario(**merge(self.given(), changes))

    def given(self) -> dict[str, Any]:
        """The settings that were given rather than left to their defaults, as JSON values."""
        return self.model_dump(mode="json", exclude_unset=True)

    @classmethod
    def from_yaml(cls, path: str | Path, /, **changes: Any) -> "Scenario":
        """Read a scenario, with some settings changed. Paths in the file are relative to its folder."""
        typed = read_yaml(path)
        folder = Path(path).expanduser().resolve().parent
        try:
            values = {
                key: _respelt(value) if isinstance(value, dict) else value
                for key, value in _respelt(typed).items()
                if not (value is None and key in cls.groups())  # a group whose lines are all commented out
            }
            for key in ("layout", "tracks"):
                source = {"path": values[key]} if _names_file(values.get(key), folder) else values.get(key)
                if isinstance(source, dict) and isinstance(source.get("path"), str):
                    values[key] = source | {"path": folder / Path(source["path"]).expanduser()}
            for holder in (values, values.get("assumed")):
                if isinstance(holder, dict) and isinstance(holder.get("models"), dict):
                    holder["models"] = {slot: _located(part, folder) for slot, part in holder["models"].items()}
            return cls(**merge(values, changes))
        except ScenarioError as error:
            raise ScenarioError(f"{path}: {error}") from None

    def to_yaml(self, path: str | Path) -> None:
        """Write every setting, so that the file does not depend on later defaults."""
        values = self.model_dump(mode="json")
        if "tracker" not in self.model_fields_set:
            values["tracker"] = "auto"
        for source in (values["layout"], values["tracks"]):
            if isinstance(source, dict) and "path" in source:
                source["path"] = str(Path(source["path"]).resolve())
        for holder in (values, values["assumed"]):
            if "models" in holder:
                holder["models"] = {slot: _located(part, Path.cwd()) for slot, part in holder["models"].items()}
        text = yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=None).encode()
        if len(text) > MAX_BYTES * 0.99:
            raise ScenarioError(
                f"{path}: its arrays are too large for a settings file; give them as files of their own"
            )
        with atomic_write(path) as file:
            file.write(text + _signature(text))


def _located(part: Any, folder: Path) -> Any:
    """A part's settings, with the paths of its code and its table taken from a folder."""
    settings = {CLASS: part} if isinstance(part, str) else part
    if not isinstance(settings, dict):
        return part
    file, _, name = str(settings.get(CLASS)).rpartition(":")
    if file.endswith(".py"):
        settings = settings | {CLASS: f"{folder / Path(file).expanduser()}:{name}"}
    if isinstance(settings.get("path"), str):
        settings = settings | {"path": str(folder / Path(settings["path"]).expanduser())}
    return settings


def _signature(text: bytes) -> bytes:
    return b"# Written by sb3_uwsn, checksum %08x\n" % zlib.crc32(text)


def is_as_written(path: str | Path) -> bool:
    """Whether :meth:`Scenario.to_yaml` wrote this file, and nobody has edited it since."""
    *lines, last = Path(path).expanduser().read_bytes().splitlines(keepends=True) or [b""]
    return last == _signature(b"".join(lines))


def merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """``base`` overridden by ``changes``, group by group. A preset, an array or a class replaces its group."""
    merged = dict(base)
    for key, change in changes.items():
        value = change.model_dump(exclude_unset=True) if isinstance(change, BaseModel) else change
        if isinstance(value, dict) and not {"preset", "positions", CLASS} & set(value):
            if isinstance(old := merged.get(key), dict) and "positions" not in old:
                value = merge(old, value)
            elif key in _SHORT_FOR and isinstance(old, str | PathLike) and old not in PATTERNS:
                value = {_SHORT_FOR[key]: old} | value
        merged[key] = value
    return merged


def _names_file(word: Any, folder: Path) -> bool:
    if not isinstance(word, str) or spelt(word) in PATTERNS:
        return False
    return "." in word or "/" in word or (folder / word).is_file()


def _respelt(values: dict[Any, Any]) -> dict[str, Any]:
    respelt: dict[str, Any] = {}
    for key, value in values.items():
        if (name := spelt(str(key))) in respelt:
            raise ScenarioError(f"{name!r} is given twice")
        respelt[name] = value
    return respelt
