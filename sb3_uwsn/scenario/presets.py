"""The scenario behind each environment id, and the order in which users' settings override it."""

from functools import cache
from pathlib import Path
from typing import Any, cast

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.scenario.groups import MODEMS, Modem
from sb3_uwsn.scenario.idle import flattened, name_idle_settings
from sb3_uwsn.scenario.settings import Scenario, is_as_written, merge

ScenarioLike = Scenario | str | Path | dict[str, Any] | None
DEFAULT_ID = "UWSNTrack-v0"
WATCH_ID = "UWSNWatch-v0"
TRAFFIC_ID = "UWSNTraffic-v0"
EXAMPLES = Path(__file__).parent / "examples"

PRESETS: dict[str, dict[str, Any]] = {
    DEFAULT_ID: {},
    "UWSNTrackPaper-v0": {"observation": "paper", "reward": {"kind": "paper"}},
    "UWSNLifetime-v0": {
        "n_passes": 10_000,
        "pass_gap": 30.0,
        "ends_at": "first_death",
        "battery": {"capacity": 20.0},
        "reward": {"kind": "lifetime", "battery_exponent": 5.5, "energy_weight": 0.5},
    },
    "UWSNFaulty-v0": {
        "n_passes": 20,
        "tracker": "calibrating",
        "observation": "health",
        "faults": {"biased_share": 0.2, "outlier_rate": 0.03, "miss_rate": 0.02, "packet_loss": 0.05},
        "reward": {"energy_weight": 2.4, "calibration_weight": 0.7},
    },
    WATCH_ID: {
        "task": "watch",
        "layout": "grid",
        "n_nodes": 100,
        "field_size": 1500,
        "step_time": 4.0,
        "n_steps": 1800,
        "cluster_size": 2,
        "modem": "nm3",
        "target": {"process_noise": 0.05},
        "faults": {"packet_loss": 0.05},
    },
    TRAFFIC_ID: {
        "task": "traffic",
        "layout": "grid",
        "n_nodes": 100,
        "field_size": 1500,
        "step_time": 4.0,
        "n_steps": 200,
        "cluster_size": [0, 24],
        "modem": "micromodem",
        "target": {"process_noise": 0.05},
        "faults": {"packet_loss": 0.05},
    },
}


def resolve(env_id: str = DEFAULT_ID, scenario: ScenarioLike = None, **changes: Any) -> Scenario:
    """An id's preset, overridden by what ``scenario`` sets, and then by ``changes``.

    :param env_id: One of the package's environment ids.
    :param scenario: A scenario, a dict of settings, a YAML file, or the name of a shipped example.
    :param changes: Single settings.
    """
    if env_id not in PRESETS:
        raise ScenarioError(f"unknown environment {env_id!r}: the ids are {', '.join(PRESETS)}")
    return _resolve(env_id, scenario, changes, is_live=False)


def resolve_live(scenario: ScenarioLike = None, **changes: Any) -> Scenario:
    """As :func:`resolve`, for real measurements. The tracker calibrates, unless the settings name one."""
    return _resolve(DEFAULT_ID, scenario, changes, is_live=True)


def _resolve(env_id: str, source: ScenarioLike, changes: dict[str, Any], is_live: bool) -> Scenario:
    if not isinstance(source, Scenario | dict | str | Path | None):
        raise ScenarioError(f"scenario: expected a Scenario, a dict or a YAML path, got {type(source).__name__}")
    file = _file_or_example(source) if isinstance(source, str | Path) else None
    scenario = source if file is None else Scenario.from_yaml(file, **changes)
    given = scenario.given() if isinstance(scenario, Scenario) else cast(dict[str, Any], scenario or {})
    resolved = Scenario(**merge(merge(PRESETS[env_id], given), changes))
    if isinstance(scenario, Scenario) and "version" in given:
        _check_same_task(env_id, resolved, file)
    if is_live and "tracker" not in resolved.model_fields_set:
        resolved = resolved.replace(tracker="calibrating")
    name_idle_settings(resolved, {key for key, _ in flattened(changes)}, is_live)
    name_idle_settings(resolved, _chosen_keys(resolved, given), is_live, file is not None and is_as_written(file))
    return resolved


def _chosen_keys(resolved: Scenario, given: dict[str, Any]) -> set[str]:
    """The keys whose values come from no preset and no example. A saved scenario does not choose its defaults."""
    keys = {key for key, _ in flattened(given)} - {"layout.positions"}
    if not keys:
        return keys
    ours = _shipped_values() + (list(flattened(Scenario().model_dump(mode="json"))) if "version" in given else [])
    return {key for key, value in flattened(resolved.given()) if key in keys and (key, value) not in ours}


@cache
def _shipped_values() -> list[tuple[str, Any]]:
    shipped = [*(Scenario(**preset) for preset in PRESETS.values()), *map(Scenario.from_yaml, EXAMPLES.glob("*.yaml"))]
    modems = [{"modem": Modem.model_validate(name).model_dump(mode="json")} for name in MODEMS]
    return [pair for settings in (*(each.given() for each in shipped), *modems) for pair in flattened(settings)]


def _check_same_task(env_id: str, resolved: Scenario, file: str | Path | None) -> None:
    """A saved scenario holds every setting, so beside another task's id it would undo that id in silence."""
    values = dict(flattened(resolved.model_dump()))
    preset = dict(flattened(PRESETS[env_id]))
    if "task" in preset:  # its other settings describe a site, and a user's may differ in all of them
        preset = {"task": preset["task"]}
    undone = [key for key, value in preset.items() if values[key] != value]
    if 2 * len(undone) > len(preset):
        raise ScenarioError(
            f"{file or 'the scenario'} holds every setting of another task than {env_id}, and would undo its "
            f"{', '.join(undone)}. Leave out the id (--env) to run it as it is, or remove those settings from it"
        )


def _file_or_example(name: str | Path) -> str | Path:
    if Path(name).is_file() or not str(name).isidentifier():
        return name
    examples = {file.stem: file for file in sorted(EXAMPLES.glob("*.yaml"))}
    if str(name).lower() not in examples:
        raise ScenarioError(f"scenario: {name} is neither a file nor one of the examples, {', '.join(examples)}")
    return examples[str(name).lower()]
