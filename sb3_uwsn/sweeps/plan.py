"""From a sweep to its cells, with every default filled in."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sb3_uwsn.errors import InputError, ScenarioError
from sb3_uwsn.scenario.presets import DEFAULT_ID, resolve
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.sweeps.axes import Variant
from sb3_uwsn.sweeps.cells import Cell
from sb3_uwsn.sweeps.fingerprint import our_code
from sb3_uwsn.sweeps.inputs import Inputs
from sb3_uwsn.sweeps.spec import AlgorithmEntry, Sweep


def plan(sweep: Sweep, inputs: Inputs) -> list[Cell]:
    """The cells, seed by seed, so that a sweep which is cut short has compared everyone."""
    schedulers = {}
    for name, text in sweep.schedulers.items():
        with _blaming(f"schedulers.{name}"):
            schedulers[name] = inputs.scheduler(text)

    pairs = []
    for variant, given in sweep.scenario_variants:
        with _blaming(f"scenarios.{variant.name}"):
            env_id, scenario = _scenario(given, inputs)
            common = {"env": env_id, "scenario": inputs.scenario(scenario), "episodes": sweep.episodes}
        pairs += [(variant, Variant(name), common | {"scheduler": text}) for name, text in schedulers.items()]
        for learner, entry in sweep.algorithm_variants:
            with _blaming(f"algorithms.{learner.name}"):
                pairs.append((variant, learner, common | {"training": _training(entry, env_id, scenario, inputs)}))

    used = [inputs.used_by(settings) for _, _, settings in pairs]
    return [
        Cell(variant, entry, settings | {"seed": seed, "code": our_code()}, paths, modules, inputs.trust)
        for seed in sweep.seeds
        for (variant, entry, settings), (paths, modules) in zip(pairs, used, strict=True)
    ]


@contextmanager
def _blaming(key: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise ScenarioError(f"{key}: {error}") from None


def _scenario(given: dict[str, Any], inputs: Inputs) -> tuple[str, Scenario]:
    settings = dict(given)
    env_id = str(settings.pop("env", DEFAULT_ID))
    base = settings.pop("scenario", None)
    if isinstance(base, str) and "." in base:  # else it is the name of an example
        base = inputs.locate(base)
    scenario = resolve(env_id, base, **settings)
    if scenario.task != "track":
        raise InputError(
            "a sweep compares errors and energies by pass, which the watch and traffic have none of: use compare"
        )
    return env_id, scenario


def _training(entry: AlgorithmEntry, env_id: str, scenario: Scenario, inputs: Inputs) -> dict[str, Any]:
    from sb3_uwsn.sweeps.algorithms import hyperparameters, take_in  # PyTorch is slow to import

    name, algorithm = take_in(entry.algorithm, inputs)
    reward_fn, _ = inputs.code(entry.reward_fn) if entry.reward_fn else (None, None)
    return {
        "algorithm": name,
        "hyperparameters": hyperparameters(algorithm, env_id, entry.config, entry.hyperparameters),
        "scenario": inputs.scenario(scenario.replace(**entry.train_on)),
        "reward_fn": reward_fn,
    }
