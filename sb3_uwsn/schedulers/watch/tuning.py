"""The one search by which every scheduler of the watch is tuned to a promise.

The thrift is set first, so that the usual parameters keep the promise. From there CMA-ES looks for better ones, under a
price of missed steps that follows the share missed. The thrift is then set again. Each stage plays fresh episodes. None
is one that a comparison plays, and none has a held-out vessel.
"""

import json
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from sb3_uwsn.errors import InputError
from sb3_uwsn.scenario.physics import part_stamps
from sb3_uwsn.scenario.presets import WATCH_ID, resolve
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import file_stamps, load_site
from sb3_uwsn.schedulers.watch.base import Values, WatchScheduler, play

logger = logging.getLogger("sb3_uwsn")

SHIPPED = Path(__file__).parents[1] / "weights" / "watch.json"
"""For each real modem, the values of each scheduler in the watch's own scenario."""

SHIPPED_BUDGET = 6_000_000
"""The steps that the search for those values simulated."""

BUDGET = 2_000_000
"""The steps that a search simulates by default, for up to 100 nodes. With more it takes fewer, in proportion."""

FIRST_SEED = 2**61
EPISODE_STEPS = 1800
POPULATION = 16
MOST_GENERATIONS = 40
FIRST_THRIFT, SEARCH, CHECK, LAST_THRIFT = 0.05, 0.65, 0.05, 0.25
"""Each stage's share of the budget."""

COARSE_ROUND, FINE_ROUND = (0.25, 2.5, 5), (0.75, 1.15, 3)
"""A round's share of a stage's budget, the factor by which it strays from the best thrift so far, and its values."""

MOST_COARSE_ROUNDS = 3
"""The coarse round is repeated while the best thrift lies beyond its ends."""

CLIFF = 0.5
"""If the next thrift misses this share more than the promise allows, the line towards it is no guide."""

_TUNED: dict[Any, Values] = {}


class Parameter(NamedTuple):
    """The range of a rule's parameter, where a search starts in it, and what it means."""

    least: float
    usual: float
    most: float
    meaning: str


class Totals(NamedTuple):
    """Each is (candidates, episodes, vessels). Simulated targets count as one vessel."""

    energy: np.ndarray
    present: np.ndarray
    missed: np.ndarray


class _Episodes:
    """Plays fresh episodes in each call, and the same ones for all candidates."""

    def __init__(self, scheduler: WatchScheduler) -> None:
        scenario = scheduler.scenario
        self._scheduler = scheduler
        self._scenario = scenario.replace(n_steps=EPISODE_STEPS, vessels=_tuning_vessels(scenario))
        self._next_seed = FIRST_SEED

    def totals(self, candidates: Values, budget: float) -> Totals:
        n_candidates = len(next(iter(candidates.values())))
        n_episodes = max(round(budget / (n_candidates * EPISODE_STEPS)), 1)
        seeds = list(range(self._next_seed, self._next_seed + n_episodes)) * n_candidates
        self._next_seed += n_episodes
        by_episode = {name: np.repeat(values, n_episodes) for name, values in candidates.items()}
        candidate, episode = np.divmod(np.arange(len(seeds)), n_episodes)
        sums = np.zeros((n_candidates, n_episodes, len(load_site(self._scenario).vessels) or 1, 3))
        for episodes, _, step in play(self._scheduler, self._scenario, seeds, by_episode):
            outcomes = step.outcomes
            vessel = outcomes["vessel"] if self._scenario.tracks else 0
            amounts = np.column_stack([outcomes[name] for name in ("energy", "target_present", "held")])
            sums[candidate[episodes], episode[episodes], vessel] += amounts
        energy, present, held = np.moveaxis(sums, -1, 0)
        return Totals(energy, present, present - held)

    def excess(self, totals: Totals) -> np.ndarray:
        """(candidates,) the steps missed, over those that the promise allows. It is never quite zero."""
        allowed = (1 - self._scenario.hold_share) * totals.present.sum((1, 2))
        return (totals.missed.sum((1, 2)) + 0.5) / (allowed + 0.5)

    def costs(self, totals: Totals, price: float) -> np.ndarray:
        """(candidates,) ``log power + price * excess``. A further term rules out a network that sleeps for ever."""
        excess = self.excess(totals)
        return np.log(totals.energy.sum((1, 2))) + price * (excess + np.maximum(excess - 2, 0) ** 2)


def _tuning_vessels(scenario: Scenario) -> str:
    return "auto" if scenario.tracks is None else "all" if scenario.vessels == "all" else "train"


def essence(scenario: Scenario) -> str:
    """All of a scenario that a tuning depends on."""
    values = scenario.model_dump(mode="json", exclude={"n_steps": True, "watch": {"miss_price"}})
    return json.dumps(values | {"vessels": _tuning_vessels(scenario)})


def _check_budget(budget: Any) -> None:
    if not (isinstance(budget, int) and budget > 0):
        raise InputError(f"budget should be a whole number of steps, got {budget!r}")


def tuned_values(scheduler: Any, budget: int | None) -> Values:
    """The values with which a scheduler keeps its scenario's promise on the least power, or comes closest to it."""
    if budget is not None:
        _check_budget(budget)
    scenario = scheduler.scenario
    if (budget or 0) <= SHIPPED_BUDGET and type(scheduler).__module__.startswith(__package__):
        for modem, shipped in json.loads(SHIPPED.read_text()).items():
            if essence(scenario) == essence(resolve(WATCH_ID, modem=modem)):
                return shipped[scheduler.name]
    key = type(scheduler), essence(scenario), file_stamps(scenario), part_stamps(scenario), budget
    if key not in _TUNED:
        logger.info("Tuning %s to the promise.", scheduler.name)
        _TUNED[key] = tune(scheduler, budget or BUDGET * 100 // max(load_site(scenario).n_nodes, 100))
    return _TUNED[key]


def tune(scheduler: Any, budget: int) -> Values:
    """Search for those values, in about this many steps."""
    _check_budget(budget)
    episodes = _Episodes(scheduler)
    if not scheduler.parameters:
        return _with_thrift_for_promise(episodes, {"thrift": 1.0}, budget)
    usual = {name: parameter.usual for name, parameter in scheduler.parameters.items()}
    start = _with_thrift_for_promise(episodes, usual | {"thrift": 1.0}, FIRST_THRIFT * budget)
    found, price = _search(episodes, scheduler.parameters, start["thrift"], SEARCH * budget)
    # On a small budget, noise can lead the search astray.
    both = episodes.totals({name: np.array([start[name], found[name]]) for name in start}, CHECK * budget)
    better = (start, found)[episodes.costs(both, price).argmin()]
    return _with_thrift_for_promise(episodes, better, LAST_THRIFT * budget)


def _search(
    episodes: _Episodes, parameters: dict[str, Parameter], thrift: float, budget: float
) -> tuple[Values, float]:
    """The values of least cost, and the price, which has risen while the better half missed too much."""
    from deap import cma

    least, usual, most = np.array([parameter[:3] for parameter in parameters.values()]).T

    def values_at(points: np.ndarray) -> Values:
        values = dict(zip(parameters, (least + (most - least) * expit(points)).T, strict=True))
        return values | {"thrift": np.full(points.shape[:-1], thrift)}

    n_generations = int(np.clip(math.sqrt(budget / EPISODE_STEPS), 1, MOST_GENERATIONS))
    strategy = cma.Strategy(logit((usual - least) / (most - least)), sigma=0.6, lambda_=POPULATION)
    price = 0.2
    for generation in range(n_generations):
        with _seeded(generation):
            population = strategy.generate(_Candidate)
        totals = episodes.totals(values_at(np.array(population)), budget / n_generations)
        costs = episodes.costs(totals, price)
        for candidate, cost in zip(population, costs, strict=True):
            candidate.fitness = -cost
        strategy.update(population)
        excess = episodes.excess(totals)[np.argsort(costs)[: POPULATION // 2]].mean()
        price = min(price * np.clip(excess, 0.5, 2.0) ** 0.6, 100.0)
    return {name: float(value) for name, value in values_at(strategy.centroid).items()}, price


class _Candidate(list):
    fitness: float


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """DEAP draws from NumPy's global generator, which is the user's."""
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)


def _with_thrift_for_promise(episodes: _Episodes, values: Values, budget: float) -> Values:
    """The values, with the highest thrift that keeps the promise by one standard error, or else that holds most."""
    kept: list[float] = []  # the logs of the thrifts that were seen to keep the promise, in order

    def play_round(log_thrift: float, share: float, factor: float, n_values: int) -> tuple[np.ndarray, np.ndarray]:
        """The logs of the thrifts tried, and by what share each misses more than the promise allows."""
        tried = log_thrift + math.log(factor) * np.linspace(-1, 1, n_values)
        fixed = {name: np.full(n_values, value) for name, value in values.items()}
        totals = episodes.totals(fixed | {"thrift": np.exp(tried)}, share * budget)
        errors = [_relative_error(totals.missed.sum(axis), totals.present.sum(axis)) for axis in (1, 2)]
        excess = episodes.excess(totals) * (1 + np.maximum(*errors)) - 1
        kept[:] = [*(each for each in kept if each < tried[0]), *tried[excess <= 0]]
        return tried, excess

    log_thrift = math.log(values["thrift"])
    for _ in range(MOST_COARSE_ROUNDS):
        tried, excess = play_round(log_thrift, *COARSE_ROUND)
        log_thrift = _crossing(tried, excess)
        if tried[0] <= log_thrift <= tried[-1]:
            break
    tried, excess = play_round(log_thrift, *FINE_ROUND)
    is_at_cliff = kept and next(iter(excess[tried > kept[-1]]), math.inf) > CLIFF
    return values | {"thrift": math.exp(kept[-1] if is_at_cliff else _crossing(tried, excess))}


def _relative_error(missed: np.ndarray, present: np.ndarray) -> np.ndarray:
    """The standard error of the share missed, over that share. Few samples cannot tell it, so it is capped.

    Both arguments are (candidates, samples), and the samples are episodes or vessels.
    """
    all_missed = np.maximum(missed.sum(1, keepdims=True), 1)
    expected = all_missed * present / np.maximum(present.sum(1, keepdims=True), 1)
    return np.minimum(np.linalg.norm(missed - expected, axis=1) / all_missed[:, 0], 0.5)


def _crossing(tried: np.ndarray, excess: np.ndarray) -> float:
    """Where the line through the points rises through zero. It is followed for one spacing beyond either end."""
    kept = np.flatnonzero(excess <= 0)
    if not len(kept) and excess.argmin() > 0:
        return float(tried[excess.argmin()])
    left = int(np.clip(kept.max(initial=0), 0, len(tried) - 2))
    share = -excess[left] / max(excess[left + 1] - excess[left], 1e-9)
    return float(tried[left] + np.clip(share, -1, 2) * (tried[1] - tried[0]))
