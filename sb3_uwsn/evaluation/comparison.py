"""``compare``: schedulers on the same episodes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sb3_uwsn.envs.rewards import RewardFunction
from sb3_uwsn.envs.user_observation import ObservationFunction
from sb3_uwsn.envs.user_parts import UserParts, split_tracker
from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation.conditions import Conditions
from sb3_uwsn.evaluation.episodes import check_length, episode_seeds, held_out
from sb3_uwsn.evaluation.equal_terms import is_already_equal, matches, ways, why_incomparable
from sb3_uwsn.evaluation.frontier import Frontier
from sb3_uwsn.evaluation.measurements import Measurements
from sb3_uwsn.evaluation.modems import CHEAPEST, is_idealised, measure_modems
from sb3_uwsn.evaluation.progress import progress_of_runs
from sb3_uwsn.evaluation.results import Results
from sb3_uwsn.evaluation.statistics import estimate
from sb3_uwsn.evaluation.tally import Run
from sb3_uwsn.evaluation.traffic import comparison as traffic
from sb3_uwsn.evaluation.trial import Trial
from sb3_uwsn.evaluation.watch import comparison as watch
from sb3_uwsn.scenario.presets import DEFAULT_ID, PRESETS, ScenarioLike, resolve
from sb3_uwsn.scenario.settings import Scenario, merge
from sb3_uwsn.schedulers import SCHEDULERS, WATCH_SCHEDULERS
from sb3_uwsn.schedulers.base import EnvLike, Scheduler, parts_of, scenario_of
from sb3_uwsn.schedulers.one_step import checked
from sb3_uwsn.schedulers.simple import Everyone
from sb3_uwsn.schedulers.threshold import Threshold
from sb3_uwsn.subsets import can_be_numbered

Sweep = bool | Iterable[str] | Mapping[str, Sequence[float] | None]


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
    equal_terms: bool = True,
    real_modems: bool | None = None,
    observation_fn: ObservationFunction | None = None,
    spread_limit: float | None = None,
    **settings: Any,
) -> Any:
    """Run schedulers on the same episodes: the same layouts, tracks and noise.

    It returns :class:`Results`, or :class:`WatchResults` on the watch. There ``awake`` takes the place of ``dp``,
    and ``sweep`` and ``real_modems`` do nothing. On traffic it returns :class:`TrafficResults`, ``greedy`` takes the
    place of ``dp``, and ``real_modems`` does nothing.

    :param schedulers: A list, or a dict by the names to show. Each is anything that
        :func:`~sb3_uwsn.schedulers.adapters.as_scheduler` takes: a name, a model, a function, a file.
    :param env: An id, a Scenario, or an environment of this package, whose settings, functions and wrappers then
        count. It is left as it was.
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
    :param equal_terms: Whether to run further values of the trade-offs, to compare at equal energy or equal error.
    :param real_modems: Whether to repeat a short comparison under each real modem, where the scenario's is idealised.
        By default it is done when ``sweep`` is True or ``"quick"``, as in the commands.
    :param observation_fn: An observation of your own, for the models that were trained on it.
    :param spread_limit: In metres. The share of steps whose spread is over it is reported as ``over_limit``. By default
        it is the limit of the first ``threshold`` scheduler, if there is one.
    :param settings: Fields of the scenario, which override all the rest. ``tracker`` may also be an object of your own.
    """
    seeds = episode_seeds(n_episodes, seed)
    names_filter = isinstance(settings.get("tracker"), str)
    tracker, settings = split_tracker(settings)
    if names_filter and parts_of(env).tracker is not None:
        raise InputError("tracker: the environment has a tracker of your own; give its id or its scenario instead")
    chosen = held_out(_scenario(env, scenario, settings))
    check_length(chosen, n_episodes)
    things = _named(schedulers)
    baseline = _baseline(baseline, things, chosen)
    things.setdefault(baseline, baseline)
    conditions = Conditions(env, UserParts(reward_fn, observation_fn, tracker), trust)
    if chosen.task != "track":
        conditions.check_fits(chosen.task, spread_limit)
        (watch if chosen.task == "watch" else traffic).check_size(chosen, n_episodes)
    made: dict[str, Any] = {name: conditions.scheduler(thing, chosen) for name, thing in things.items()}
    if chosen.task == "watch":
        return watch.compare_watch(made, chosen, seeds, baseline, equal_terms, progress_bar)
    swept = _swept(sweep, made)
    if chosen.task == "traffic":
        return traffic.compare_traffic(made, chosen, seeds, baseline, equal_terms, swept, progress_bar)
    trial = conditions.trial(chosen, seeds)
    if spread_limit is None:
        spread_limit = next((each.limit for each in made.values() if isinstance(each, Threshold)), None)
    if spread_limit is not None:
        trial.spread_limit = spread_limit = checked("spread_limit", spread_limit)

    with _player(trial, progress_bar) as play:
        tunable = [name for name, each in made.items() if name in swept or (each.trade_off and each.is_quick)]
        frontiers = {name: Frontier(name, made[name], play) for name in tunable}
        values = {name: frontiers[name].checked_values(given) for name, given in swept.items()}

        runs = {name: play(name, scheduler) for name, scheduler in made.items()}
        for name, frontier in frontiers.items():
            frontier.runs[frontier.own] = runs[name]
        results = Results(
            chosen,
            seeds,
            baseline,
            runs,
            sweeps={name: {value: frontiers[name].run(value) for value in values[name]} for name in swept},
            vessels=trial.site.vessels,
            node_names=() if trial.site.names is None else tuple(map(str, trial.site.names)),
            references=[name for name in made if _is_reference(made[name], runs[name], chosen)],
            lost_distance=trial.lost_distance,
            tracker_name=None if conditions.parts.tracker is None else type(conditions.parts.tracker).__name__,
            spread_limit=spread_limit,
            parts=conditions.parts.for_replay(),
        )
        if equal_terms:
            _match_baseline(results, frontiers, made)
            _match_sweeps(results, frontiers)
            results = replace(results, probes=_probes(results, frontiers))

    if real_modems is None:
        real_modems = sweep is True or sweep == "quick"
    if real_modems and is_idealised(chosen.modem) and chosen.models.energy is None:
        results = replace(results, modem_rows=_under_modems(results, things, made, conditions))
    return results


@contextmanager
def _player(trial: Trial, progress_bar: bool) -> Iterator[Callable[[str, Scheduler], Run]]:
    """A function that runs a scheduler under a label."""
    with progress_of_runs(progress_bar) as begin:
        yield lambda label, scheduler: trial.run(scheduler, begin(label) if progress_bar else None)


def _is_reference(scheduler: Scheduler, run: Run, scenario: Scenario) -> bool:
    return isinstance(scheduler, Everyone) or estimate("members", run, scenario) > scenario.sizes[1]


def _match_baseline(results: Results, frontiers: dict[str, Frontier], made: dict[str, Scheduler]) -> None:
    """Retune the baseline to each other scheduler or, where that fails, the other to the baseline."""
    for name in results.runs:
        if name == results.baseline or why_incomparable(results, name):
            continue
        for way in ways(results.scenario, results.runs, name, results.baseline):
            if is_already_equal(results.scenario, results.runs, way):
                break
            frontier = frontiers.get(way.retuned)
            if frontier and frontier.approach(results.runs[way.kept], way.match, extend=made[way.retuned].is_quick):
                break


def _match_sweeps(results: Results, frontiers: dict[str, Frontier]) -> None:
    """Fill in each sweep next to every scheduler that it spans."""
    for along in results.sweeps:
        for name, run in results.runs.items():
            if name != along:
                best, *_ = matches(results.scenario, run, results.runs[along])
                frontiers[along].approach(run, best, extend=False)


def _probes(results: Results, frontiers: dict[str, Frontier]) -> dict[str, dict[float, Run]]:
    """The runs along each frontier that no sweep holds."""
    probes = {}
    for name, frontier in frontiers.items():
        further = {value: run for value, run in frontier.runs.items() if value not in results.sweeps.get(name, {})}
        if further and len(frontier.runs) > 1:
            probes[name] = further
    return probes


def _under_modems(
    results: Results, things: dict[str, Any], made: dict[str, Scheduler], conditions: Conditions
) -> list[dict[str, Any]]:
    """Compare the first rival and the quick ones with the baseline, under each modem."""
    rivals = [name for name in made if name != results.baseline and name not in results.references]
    names = [name for name in rivals if name == rivals[0] or made[name].is_quick]
    cheapest = max(made, key=len) + " (cheapest)"  # a name that no scheduler has

    def measure(scenario: Scenario, n_episodes: int) -> tuple[Measurements, str]:
        again = {results.baseline: conditions.scheduler(things[results.baseline], scenario)}
        again[cheapest] = conditions.scheduler(CHEAPEST, scenario)
        for name in names:
            with suppress(InputError):  # a user's own Scheduler object belongs to its scenario
                again[name] = conditions.scheduler(things[name], scenario)
        seeds = results.seeds[:n_episodes]
        trial = conditions.trial(scenario, seeds)
        runs = {name: trial.run(scheduler) for name, scheduler in again.items()}
        return Measurements(scenario, seeds, results.baseline, runs), cheapest

    return measure_modems(results, measure)


def _scenario(env: EnvLike, scenario: ScenarioLike, settings: dict[str, Any]) -> Scenario:
    if isinstance(env, str) and env in PRESETS:
        return resolve(env, scenario, **settings)
    given = scenario if isinstance(scenario, dict) else resolve(scenario=scenario).given()
    return resolve(scenario=scenario_of(env), **merge(given, settings))


def _named(schedulers: Any) -> dict[str, Any]:
    if isinstance(schedulers, Mapping):
        things = {str(name): thing for name, thing in schedulers.items()}
    else:
        is_single = isinstance(schedulers, str) or not isinstance(schedulers, Iterable)
        things = {}
        for thing in [schedulers] if is_single else schedulers:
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
    if not isinstance(wanted, str):
        raise InputError(f"the baseline is the name of a scheduler, as one of {', '.join(things)}; got {wanted!r:.60}")
    if wanted == "dp" and wanted not in things:
        wanted = {"watch": "awake", "traffic": "greedy"}.get(scenario.task, wanted)
    if wanted in things:
        return wanted
    for name, thing in things.items():
        if name.lower() == wanted.lower() or (isinstance(thing, str) and thing.lower() == wanted.lower()):
            return name
    if wanted.partition(":")[0].lower() not in SCHEDULERS | WATCH_SCHEDULERS:
        raise InputError(f"the baseline {wanted!r} is neither a built-in scheduler nor one of {', '.join(things)}")
    too_large = wanted == "dp" and not can_be_numbered(scenario.n_candidates, scenario.sizes)
    return next(iter(things)) if too_large else wanted


def _swept(sweep: Sweep, made: dict[str, Scheduler]) -> Mapping[str, Sequence[float] | None]:
    if sweep == "quick":
        return {name: None for name, each in made.items() if each.trade_off and each.is_quick}
    if isinstance(sweep, bool):
        return {name: None for name, each in made.items() if sweep and each.trade_off}
    if not isinstance(sweep, Iterable):
        raise InputError(f"sweep should be True, 'quick', a list of names, or a dict of values by name; got {sweep!r}")
    wanted = sweep if isinstance(sweep, Mapping) else dict.fromkeys([sweep] if isinstance(sweep, str) else sweep)
    if unknown := [name for name in wanted if name not in made]:
        raise InputError(f"cannot sweep {unknown[0]!r}: the schedulers are {', '.join(made)}")
    return wanted
