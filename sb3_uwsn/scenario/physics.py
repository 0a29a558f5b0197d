"""The physics that a scenario describes, as fields of a kernel's record. The world and the network each have a set."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sb3_uwsn import models
from sb3_uwsn.errors import InputError, ScenarioError
from sb3_uwsn.import_paths import IMPORT_PATH, import_object
from sb3_uwsn.models.checks import check_part, completed
from sb3_uwsn.models.freezing import FROZEN, freeze
from sb3_uwsn.models.slots import built_in_digest, part_fields
from sb3_uwsn.physics.acoustics import ambient_noise, thorp_absorption
from sb3_uwsn.physics.geometry import AT_ONCE
from sb3_uwsn.physics.motion import N_DRAWS, Target
from sb3_uwsn.scenario.parts import CLASS, CODE, Frozen, Models
from sb3_uwsn.scenario.settings import Scenario


def physics_fields(scenario: Scenario) -> dict[str, Any]:
    """The parts, and the constants that go with them, in SI units, radians and dB."""
    target = scenario.target
    sea = scenario.sea
    sensor = scenario.sensor
    faults = scenario.faults
    noise_density = ambient_noise(sensor.frequency, sea.shipping, sea.wind)
    turns = target.turn_rate_deg > 0
    fields = {
        "dimensions": int(scenario.dimensions),
        "step_time": scenario.step_time,
        "n_steps": scenario.n_steps,
        "n_motion": 2 * scenario.dimensions + turns,
        "target_depth": target.depth,
        "dive_variance": target.dive_speed**2,  # at the start of a pass, as is the next
        "turn_variance": math.radians(target.turn_rate_deg) ** 2,
        "cue_position_variance": scenario.filter.cue_position_sd**2,
        "cue_velocity_variance": scenario.filter.cue_velocity_sd**2,
        "sensing_range": sensor.range,
        "sound_speed": sea.sound_speed if sea.travel_time else AT_ONCE,
        "noise_level": noise_density + 10 * math.log10(sensor.bandwidth) - sensor.directivity_db,
        "level_variance": sensor.level_noise_db**2,
        "drift_variance": faults.drift_radius**2,
        "drift_time": faults.drift_radius / faults.drift_speed,
        "persistent_time": faults.persistent_time,
    }
    parts = parts_of(scenario)
    for slot, (part, digest) in parts.items():
        fields |= part_fields(slot, part, digest)
    is_linear = not turns if scenario.models.motion is None else _is_linear(parts["motion"][0], scenario)
    has_reading = scenario.models.sensor is not None and not hasattr(parts["sensor"][0], "lacks_reading")
    return fields | {"is_linear": is_linear, "has_reading": has_reading}


def parts_of(scenario: Scenario) -> dict[str, tuple[Any, str]]:
    """The part in each slot, with the digest of its class."""
    parts = {}
    for slot, built_in in _built_in_parts(scenario).items():
        if (settings := getattr(scenario.models, slot)) is None:
            parts[slot] = built_in, built_in_digest(type(built_in))
        else:
            parts[slot] = _given_part(slot, settings.values, built_in)
    return parts


def part_stamps(scenario: Scenario) -> tuple[object, ...]:
    """Values that change when the code or the table of one of the scenario's parts does."""
    scenarios = [each for each in (scenario, scenario.believed()) if each.models != Models()]
    return tuple((digest, Frozen.of(part._asdict())) for each in scenarios for part, digest in parts_of(each).values())


def _built_in_parts(scenario: Scenario) -> dict[str, Any]:
    target = scenario.target
    sensor = scenario.sensor
    modem = scenario.modem
    spreading = scenario.sea.spreading
    turn_variance = math.radians(target.turn_rate_deg) ** 2
    return {
        "motion": models.CoordinatedTurn(target.process_noise, target.dive_noise, turn_variance, target.turn_time),
        "sensor": models.Hydrophone(
            math.radians(sensor.bearing_floor_deg) ** 2, math.radians(sensor.bearing_noise_deg) ** 2
        ),
        "propagation": models.Spreading(spreading, thorp_absorption(sensor.frequency)),
        "energy": models.AcousticModem(
            transmit_power=modem.transmit_power,
            receive_power=modem.receive_power,
            bit_rate=modem.bit_rate,
            power_control=modem.power_control,
            range=modem.range,
            spreading=spreading,
            absorption=thorp_absorption(modem.frequency),
        ),
    }


def _given_part(slot: str, settings: dict[str, Any], built_in: Any) -> tuple[Any, str]:
    name = settings.pop(CLASS)
    known = settings.pop(CODE, None)
    kind: Any
    if slot == "propagation" and name.lower() == "transition":
        kind = models.Transition
        settings = built_in._asdict() | settings
    elif slot == "propagation" and name.lower() == "table":
        kind = models.LossTable
        settings = _table(settings)
    else:
        kind = FROZEN[known] if known in FROZEN else _imported(slot, name)
    digest = freeze(completed(slot, kind))
    kind = FROZEN[digest]
    try:
        given = kind(**settings)
    except TypeError:
        wanted = ", ".join(kind._fields) or "none"
        raise ScenarioError(f"models.{slot}: {name} has the parameters {wanted}, but got {list(settings)}") from None
    part = kind(**{field: _parameter(slot, kind, field, value) for field, value in given._asdict().items()})
    check_part(slot, part, digest)
    return part, digest


def _imported(slot: str, name: str) -> Any:
    if not IMPORT_PATH.fullmatch(name):
        shipped = "table, transition or " if slot == "propagation" else ""
        raise ScenarioError(
            f"models.{slot}: expected {shipped}an import path such as my_models.py:Name, got {name!r}. A class that a "
            "function defines is known only in its own process"
        )
    source = name.rpartition(":")[0]
    file = Path(source).expanduser().resolve()
    try:
        if source.endswith(".py") and file.is_file():
            return _class_in_file(name, (file, file.read_bytes()))
        return import_object(name)
    except InputError as error:
        raise ScenarioError(f"models.{slot}: {error}") from None


@lru_cache(maxsize=16)
def _class_in_file(name: str, stamp: object) -> Any:
    """A comparison asks for its parts hundreds of times, so the user's file is run again only after an edit."""
    return import_object(name)


def _parameter(slot: str, kind: Any, field: str, value: Any) -> Any:
    """A parameter as the record holds it. A whole number stays whole only where the class asks for an ``int``."""
    annotations = next(vars(base)["__annotations__"] for base in kind.__mro__ if "_fields" in vars(base))
    is_whole = isinstance(value, int) and "int" in str(annotations.get(field))
    if isinstance(value, bool) or is_whole:
        return value
    try:
        values = np.array(value, float)
    except (TypeError, ValueError):
        values = np.array(math.nan)
    if np.isnan(values).any() or not values.size:
        raise ScenarioError(f"models.{slot}.{field}: expected a number or an array of numbers, got {value!r:.60}")
    return values if values.ndim else float(values)


def _table(settings: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(settings.get("path"), str):
        raise ScenarioError("models.propagation: give the table's file, as {class: table, path: FILE}")
    path = Path(settings.pop("path")).expanduser().resolve()
    if not path.is_file():
        raise ScenarioError(f"models.propagation: no such file: {path}")
    return _read_table(path, Frozen.of(settings), (path.stat().st_mtime_ns, path.stat().st_size))._asdict()


@lru_cache(maxsize=4)
def _read_table(path: Path, options: Frozen, stamp: object) -> models.LossTable:
    return models.LossTable.read(path, **options.values)


def _is_linear(motion: Any, scenario: Scenario) -> bool:
    """Whether the motion takes the middle of any two states to the middle of their results, at the times tried."""
    generator = np.random.default_rng(0)
    turn_rate = math.radians(scenario.target.turn_rate_deg)
    sizes = np.array([*scenario.field_size, scenario.target.depth, 10.0, 10.0, 1.0, turn_rate])
    for time in generator.uniform(0, scenario.n_steps * scenario.step_time, 16):
        first, second = sizes * generator.uniform(-1, 1, (2, len(sizes)))
        moved = [
            np.array(motion.move(Target(*state.tolist()), time, scenario.step_time, (0.0,) * N_DRAWS))
            for state in (first, second, (first + second) / 2)
        ]
        if not np.allclose((moved[0] + moved[1]) / 2, moved[2], rtol=1e-9, atol=1e-7):
            return False
    return True
