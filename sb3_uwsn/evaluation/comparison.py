"""``compare``: schedulers on the same episodes."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from tqdm import tqdm

from sb3_uwsn.envs.rewards import RewardFunction
from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation.results import Results
from sb3_uwsn.evaluation.tally import Run
from sb3_uwsn.evaluation.trial import Trial
from sb3_uwsn.scenario.presets import DEFAULT_ID, PRESETS, ScenarioLike, resolve
from sb3_uwsn.scenario.settings import Scenario, merge
from sb3_uwsn.schedulers import SCHEDULERS
from sb3_uwsn.schedulers.adapters import as_scheduler, remake
from sb3_uwsn.schedulers.base import EnvLike, Scheduler, find_cores, scenario_of
from sb3_uwsn.subsets import MAX_ACTIONS, count_subsets

FIRST_SEED, MAX_EPISODES, MAX_SEED = 10**10, 10**6, 2**32 - 1
"""SB3 takes no training seed above ``MAX_SEED``, and the pilot passes have seeds from 2**62."""

STEP_LIMIT = 10**9
"""One scheduler's episodes have fewer steps than this in all."""

SWEEP_FACTORS = (1 / 16, 1 / 4, 1 / 2, 1, 2, 4, 8, 16)
"""A sweep multiplies the scheduler's own trade-off by these, or its odds if it is a ``weight`` from 0 to 1."""

Sweep = bool | Iterable[str] | Mapping[str, Sequence[float] | None]


def episode_seeds(n_episodes: int, seed: int = 0) -> range:
    """The seeds of ``compare``'s episodes. No two values of ``seed`` share one, and no training run reaches them."""
    for name, value, least, most in (("n_episodes", n_episodes, 1, MAX_EPISODES), ("seed", seed, 0, MAX_SEED)):
        if not (isinstance(value, Integral) and least <= int(value) <= most):
            raise InputError(f"{name} should be a whole number from {least} to {most:,}, got {value!r}")
    first = FIRST_SEED + int(seed) * MAX_EPISODES
    return range(first, first + n_episodes)


def check_length(scenario: Scenario, n_episodes: int) -> None:
    """Refuse a comparison that would run for hours. An episode that may end early counts as one pass."""
    n_steps = n_episodes * scenario.n_steps * (scenario.n_passes if scenario.ends_at == "last_pass" else 1)
    if n_steps >= STEP_LIMIT:
        raise InputError(
            f"{n_episodes:,} episodes make {n_steps:,} steps, and a comparison takes fewer than {STEP_LIMIT:,}: "
            "lower the number of episodes, n_steps or n_passes"
        )


def held_out(scenario: Scenario) -> Scenario:
    """The scenario on the vessels that environments do not train on, unless it chooses its own."""
    return scenario.replace(vessels="test") if scenario.tracks and scenario.vessels == "auto" else scenario


def compare(
    schedulers: Mapping[str, Any] | Iterable[Any],
    env: EnvLike = DEFAULT_ID,
    n_episodes: int = 100,
    seed: int = 0,
    scenario: ScenarioLike = None,
    reward_fn: RewardFunction | None = None,
    baseline: str | None = "dp",
    sweep: Sweep = False,
    progress_bar: bool = False,
    trust: bool = False,
    **settings: Any,
) -> Results:
    """Run schedulers on the same episodes: the same layouts, tracks and noise.

    :param schedulers: A list, or a dict by the names to show. Each is anything that
        :func:`~sb3_uwsn.schedulers.adapters.as_scheduler` takes: a name, a model, a function, a file.
    :param env: An id, a Scenario, or an environment of this package, whose settings and reward then count. It is not
        stepped.
    :param n_episodes: How many episodes each scheduler plays.
    :param seed: Chooses the set of episodes. Tune on one value, and report on another.
    :param scenario: A Scenario, a dict of settings, a YAML path or an example's name, which overrides ``env``.
    :param reward_fn: A reward of your own, for the ``return``.
    :param baseline: The scheduler that the others are set against. A built-in one is added if it is missing, except
        ``dp`` past the limit on actions. Then, and with None, it is the first.
    :param sweep: Whose accuracy-energy frontier to trace: True for all that have a trade-off, ``"quick"`` for those but
        ``ga``, ``rollout`` and your own, a list of names, or a dict of the values to try for each.
    :param progress_bar: Whether to show one in a terminal.
    :param trust: Whether a model file may run pickled code, as those of other algorithms than ``D3QNPER`` must.
    :param settings: Fields of the scenario, which override all the rest.
    """
    seeds = episode_seeds(n_episodes, seed)
    chosen = held_out(_scenario(env, scenario, settings))
    check_length(chosen, n_episodes)
    things = _named(schedulers)
    baseline = _baseline(baseline, things, chosen)
    things.setdefault(baseline, baseline)
    made = {name: as_scheduler(thing, chosen, trust) for name, thing in things.items()}
    variants = {name: _variants(name, made[name], values) for name, values in _swept(sweep, made).items()}
    trial = Trial(chosen, seeds, reward_fn or _reward_of(env))

    n_runs, finished = len(made) + sum(map(len, variants.values())), list[Run]()
    with tqdm(
        total=n_runs, disable=None if progress_bar else True, bar_format="{l_bar}{bar}| {elapsed}", leave=False
    ) as bar:

        def advance(share: float) -> None:
            bar.update(len(finished) + share - bar.n)

        def run(label: str, scheduler: Scheduler) -> Run:
            bar.set_description(f"Running {label}")
            finished.append(trial.run(scheduler, advance if progress_bar else None))
            return finished[-1]

        runs = {name: run(name, scheduler) for name, scheduler in made.items()}
        sweeps = {
            name: {x: runs[name] if each is made[name] else run(f"{name} at {x:g}", each) for x, each in points.items()}
            for name, points in variants.items()
        }
    names = () if trial.site.names is None else tuple(map(str, trial.site.names))
    return Results(chosen, seeds, baseline, runs, sweeps, trial.site.vessels, names)


def _scenario(env: EnvLike, scenario: ScenarioLike, settings: dict[str, Any]) -> Scenario:
    if isinstance(env, str) and env in PRESETS:
        return resolve(env, scenario, **settings)
    given = scenario if isinstance(scenario, dict) else resolve(scenario=scenario).given()
    return scenario_of(env).replace(**merge(given, settings))


def _reward_of(env: EnvLike) -> RewardFunction | None:
    cores = find_cores(env)
    return cores[0].reward_fn if cores else None


def _named(schedulers: Any) -> dict[str, Any]:
    if isinstance(schedulers, Mapping):
        things = {str(name): thing for name, thing in schedulers.items()}
    else:
        things = {}
        for thing in (
            [schedulers] if isinstance(schedulers, str) or not isinstance(schedulers, Iterable) else schedulers
        ):
            name = str(thing) if isinstance(thing, str | Path) else getattr(thing, "__name__", type(thing).__name__)
            if name in things:
                raise InputError(f"two schedulers are called {name!r}: give each a name of its own")
            things[name] = thing
    if not things:
        raise InputError("name at least one scheduler to compare")
    return things


def _baseline(wanted: str | None, things: dict[str, Any], scenario: Scenario) -> str:
    if wanted is None:
        return next(iter(things))
    if wanted in things:
        return wanted
    for name, thing in things.items():
        if name.lower() == wanted.lower() or (isinstance(thing, str) and thing.lower() == wanted.lower()):
            return name
    if wanted.partition(":")[0].lower() not in SCHEDULERS:
        raise InputError(f"the baseline {wanted!r} is neither a built-in scheduler nor one of {', '.join(things)}")
    too_large = wanted == "dp" and count_subsets(scenario.n_candidates, *scenario.sizes) > MAX_ACTIONS
    return next(iter(things)) if too_large else wanted


def _swept(sweep: Sweep, made: dict[str, Scheduler]) -> Mapping[str, Sequence[float] | None]:
    if sweep == "quick":
        return {name: None for name, each in made.items() if each.trade_off and each.is_quick}
    if isinstance(sweep, bool):
        return {name: None for name, each in made.items() if sweep and each.trade_off}
    wanted = sweep if isinstance(sweep, Mapping) else dict.fromkeys([sweep] if isinstance(sweep, str) else sweep)
    if unknown := [name for name in wanted if name not in made]:
        raise InputError(f"cannot sweep {unknown[0]!r}: the schedulers are {', '.join(made)}")
    return wanted


def _variants(name: str, scheduler: Scheduler, values: Sequence[float] | None) -> dict[float, Scheduler]:
    """The scheduler at each value of its trade-off, in rising order."""
    if (argument := scheduler.trade_off) is None:
        raise InputError(f"cannot sweep {name!r}: it has no trade-off between accuracy and energy")
    own = getattr(scheduler, argument)
    if values is None:
        if argument == "weight":
            odds = own / (1 - own) if 0 < own < 1 else 1.0
            around = [factor * odds / (1 + factor * odds) for factor in SWEEP_FACTORS]
        else:
            around = [factor * (own or 0.1) for factor in SWEEP_FACTORS]
        values = [own, *(float(f"{value:.3g}") for value in around if abs(value - own) > 1e-9 * own)]
    return {
        value: scheduler if value == own else remake(scheduler, scheduler.scenario, **{argument: value})
        for value in sorted(map(float, values))
    }
