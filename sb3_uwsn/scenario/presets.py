"""The scenario behind each environment id, and the order in which users' settings override it."""

from pathlib import Path
from typing import Any

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.scenario.settings import Scenario, merge

ScenarioLike = Scenario | str | Path | dict[str, Any] | None
DEFAULT_ID = "UWSNTrack-v0"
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
}


def resolve(env_id: str = DEFAULT_ID, scenario: ScenarioLike = None, **changes: Any) -> Scenario:
    """An id's preset, overridden by what ``scenario`` sets, and then by ``changes``.

    :param env_id: One of the package's environment ids.
    :param scenario: A scenario, a dict of settings, a YAML file, or the name of a shipped example.
    :param changes: Single settings.
    """
    if env_id not in PRESETS:
        raise ScenarioError(f"unknown environment {env_id!r}: the ids are {', '.join(PRESETS)}")
    if isinstance(scenario, str | Path):
        scenario = Scenario.from_yaml(_file_or_example(scenario), **changes)
    if not isinstance(scenario, Scenario | dict | None):
        raise ScenarioError(f"scenario: expected a Scenario, a dict or a YAML path, got {type(scenario).__name__}")
    given = scenario.given() if isinstance(scenario, Scenario) else scenario or {}
    return Scenario(**merge(merge(PRESETS[env_id], given), changes))


def _file_or_example(name: str | Path) -> str | Path:
    if Path(name).is_file() or not str(name).isidentifier():
        return name
    examples = {file.stem: file for file in sorted(EXAMPLES.glob("*.yaml"))}
    if str(name).lower() not in examples:
        raise ScenarioError(f"scenario: {name} is neither a file nor one of the examples, {', '.join(examples)}")
    return examples[str(name).lower()]
