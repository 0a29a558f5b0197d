"""From a sweep to its cells, with every default filled in."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.integrations.zoo_entries import shipped_entry, with_numbers
from sb3_uwsn.scenario.presets import DEFAULT_ID, resolve
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.sweeps.cells import Cell
from sb3_uwsn.sweeps.inputs import Inputs
from sb3_uwsn.sweeps.spec import AlgorithmEntry, Sweep


def plan(sweep: Sweep, inputs: Inputs) -> list[Cell]:
    """The cells, seed by seed, so that a sweep which is cut short has compared everyone."""
    entries = []
    for scenario_name, given in sweep.scenarios.items():
        with _blaming(f"scenarios.{scenario_name}"):
            env_id, scenario = _scenario(given, inputs)
            common = {"env": env_id, "scenario": inputs.scenario(scenario), "episodes": sweep.episodes}
        for name, scheduler in sweep.schedulers.items():
            with _blaming(f"schedulers.{name}"):
                entries.append((scenario_name, name, common | {"scheduler": inputs.reference(scheduler)}))
        for name, entry in sweep.algorithms.items():
            with _blaming(f"algorithms.{name}"):
                entries.append((scenario_name, name, common | {"training": _training(entry, env_id, scenario, inputs)}))
    used = [inputs.used_by(settings) for _, _, settings in entries]
    return [
        Cell(scenario_name, name, settings | {"seed": seed}, paths)
        for seed in sweep.seeds
        for (scenario_name, name, settings), paths in zip(entries, used, strict=True)
    ]


@contextmanager
def _blaming(key: str) -> Iterator[None]:
    try:
        yield
    except ScenarioError as error:
        raise ScenarioError(f"{key}: {error}") from None


def _scenario(given: dict[str, Any], inputs: Inputs) -> tuple[str, Scenario]:
    settings = dict(given)
    env_id, base = str(settings.pop("env", DEFAULT_ID)), settings.pop("scenario", None)
    if isinstance(base, str) and "." in base:  # else it is the name of an example
        base = inputs.locate(base)
    return env_id, resolve(env_id, base, **settings)


def _training(entry: AlgorithmEntry, env_id: str, scenario: Scenario, inputs: Inputs) -> dict[str, Any]:
    defaults = shipped_entry(entry.algorithm, entry.config or env_id)
    if defaults is None:
        raise ScenarioError(f"config: {entry.algorithm}.yml has no entry for {entry.config or env_id}")
    changes = entry.hyperparameters
    if not isinstance(policy_kwargs := changes.get("policy_kwargs", {}), dict):
        raise ScenarioError("policy_kwargs: give a mapping, such as {net_arch: [64, 64]}")
    hyperparameters = with_numbers(
        {"n_envs": 1} | defaults | changes | {"policy_kwargs": defaults.get("policy_kwargs", {}) | policy_kwargs}
    )
    for name in ("n_timesteps", "n_envs"):
        if type(count := hyperparameters[name]) not in (int, float) or count < 1 or count % 1:
            raise ScenarioError(f"{name}: should be a whole number, at least 1; got {count!r}")
        hyperparameters[name] = int(count)
    return {
        "algorithm": entry.algorithm,
        "hyperparameters": hyperparameters,
        "scenario": inputs.scenario(scenario.replace(**entry.train_on)),
        "reward_fn": entry.reward_fn and inputs.reference(entry.reward_fn),
    }
