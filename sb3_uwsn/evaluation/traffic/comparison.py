"""Traffic's side of ``compare``: each scheduler as it was set, and the baseline retuned to spend as much as each."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation.progress import progress_of_runs
from sb3_uwsn.evaluation.traffic.results import TrafficResults
from sb3_uwsn.evaluation.traffic.runs import TrafficRun, run_traffic
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import load_site
from sb3_uwsn.schedulers.one_step import checked
from sb3_uwsn.schedulers.traffic.base import TrafficScheduler
from sb3_uwsn.schedulers.traffic.rules import Everyone

SWEPT = (1 / 9, 1 / 3, 3.0)
"""The factors on a trade-off at which a frontier is traced."""

MAX_PROBES = 6
MOST_FACTOR = 1000.0
"""For each rival, the baseline's trade-off is moved in at most that many runs, and by at most this factor."""

ELASTICITY = 0.6
"""Energy falls with about this power of its price."""

CLOSE = 0.03
"""A line between two runs serves once one of them is within this share of the energy that is to be matched."""

MAX_NODE_STEPS = 2 * 10**9
MAX_STEPS = 100_000


def check_size(scenario: Scenario, n_episodes: int) -> None:
    """Refuse a comparison that would run for hours, or fill the memory."""
    node_steps = n_episodes * load_site(scenario).n_nodes * scenario.n_steps
    if node_steps > MAX_NODE_STEPS or scenario.n_steps > MAX_STEPS:
        raise InputError(
            f"episodes times nodes times steps make {node_steps:,}; traffic takes at most {MAX_NODE_STEPS:,}, and "
            f"{MAX_STEPS:,} steps in an episode: lower the episodes or n_steps"
        )


def compare_traffic(
    schedulers: dict[str, TrafficScheduler],
    scenario: Scenario,
    seeds: Sequence[int],
    baseline: str,
    equal_terms: bool,
    swept: Mapping[str, Sequence[float] | None],
    progress_bar: bool,
) -> TrafficResults:
    """Run the schedulers, and further values of the trade-offs of the ``swept`` ones and of the baseline."""
    factors = {name: _factors(name, schedulers[name], values) for name, values in swept.items()}
    with progress_of_runs(progress_bar) as begin:

        def run(name: str, factor: float) -> TrafficRun:
            scheduler = schedulers[name]
            if factor != 1 and (option := scheduler.trade_off):
                scheduler = copy.copy(scheduler)
                setattr(scheduler, option, factor * getattr(scheduler, option))
            return run_traffic(scheduler, scenario, seeds, begin(name))

        runs = {name: {1.0: run(name, 1.0)} for name in schedulers}
        for name, own in factors.items():
            runs[name] |= {factor: run(name, factor) for factor in own if factor != 1}
        for name, scheduler in schedulers.items() if equal_terms and schedulers[baseline].trade_off else ():
            if not isinstance(scheduler, Everyone):
                _approach(runs[baseline], partial(run, baseline), runs[name][1.0].energy)
    return TrafficResults(scenario, list(seeds), baseline, runs, load_site(scenario).edges)


def _factors(name: str, scheduler: TrafficScheduler, values: Sequence[float] | None) -> Sequence[float]:
    """The factors on a scheduler's trade-off that give these values of it."""
    if not (scheduler.trade_off and (own := getattr(scheduler, scheduler.trade_off))):
        if values is None and scheduler.trade_off:
            return ()
        raise InputError(f"cannot sweep {name}: it has no trade-off, or that is zero")
    return SWEPT if values is None else [max(checked(scheduler.trade_off, value) / own, 1e-12) for value in values]


def _approach(runs: dict[float, TrafficRun], run: Callable[[float], TrafficRun], energy: float) -> None:
    """Add runs until two lie on either side of an energy, one of them close to it, or the trade-off has no more."""
    for probe in range(MAX_PROBES if energy > 0 else 0):
        gaps = {factor: math.log(max(each.energy, 1e-300) / energy) for factor, each in runs.items()}
        above = min((factor for factor in gaps if gaps[factor] >= 0), key=gaps.__getitem__, default=None)
        below = max((factor for factor in gaps if gaps[factor] <= 0), key=gaps.__getitem__, default=None)
        if above and below:
            if min(gaps[above], -gaps[below]) < CLOSE:
                return
            factor = above * (below / above) ** (gaps[above] / (gaps[above] - gaps[below]))
        else:
            nearest = max(gaps) if above else min(gaps)
            stride = (gaps[nearest] + math.copysign(CLOSE / 2, gaps[nearest])) / ELASTICITY * 2**probe
            factor = min(max(nearest * math.exp(min(stride, 20.0)), 1 / MOST_FACTOR), MOST_FACTOR)
        if factor in runs:
            return
        runs[factor] = run(factor)
