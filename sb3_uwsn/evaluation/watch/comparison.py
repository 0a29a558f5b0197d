"""The watch's side of ``compare``: each scheduler as it was set, and then retuned to the promised share."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation.progress import progress_of_runs
from sb3_uwsn.evaluation.watch.results import WatchResults
from sb3_uwsn.evaluation.watch.runs import WatchRun, run_watch
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import load_site
from sb3_uwsn.schedulers.watch.base import WatchScheduler

MAX_PROBES = 7
MOST_FACTOR = 1000.0
"""A scheduler's thrift is moved in at most that many runs, and by at most this factor."""

CLOSE = 2.0
"""Two runs are near enough for a line between them once their shares missed are within this factor."""

MAX_NODE_STEPS = 10**10
MAX_NODE_EPISODES = 10**7


def check_size(scenario: Scenario, n_episodes: int) -> None:
    """Refuse a comparison that would run for hours, or fill the memory."""
    node_episodes = n_episodes * load_site(scenario).n_nodes
    if node_episodes > MAX_NODE_EPISODES or node_episodes * scenario.n_steps > MAX_NODE_STEPS:
        raise InputError(
            f"episodes times nodes make {node_episodes:,}, with {scenario.n_steps:,} steps each; the watch takes "
            f"at most {MAX_NODE_EPISODES:,}, and {MAX_NODE_STEPS:,} steps in all: lower the episodes or n_steps"
        )


def compare_watch(
    schedulers: dict[str, WatchScheduler],
    scenario: Scenario,
    seeds: Sequence[int],
    baseline: str,
    equal_terms: bool,
    progress_bar: bool,
) -> WatchResults:
    """Run the schedulers, and with ``equal_terms`` further values of their thrift."""
    site = load_site(scenario)
    runs = {}
    with progress_of_runs(progress_bar) as begin:

        def run(name: str, factor: float) -> WatchRun:
            return run_watch(schedulers[name], scenario, seeds, factor, begin(name))

        for name, scheduler in schedulers.items():
            runs[name] = {1.0: run(name, 1.0)}
            if equal_terms and scheduler.trade_off and not math.isnan(runs[name][1.0].held):
                _approach_promise(runs[name], partial(run, name), scenario.hold_share)
    names = () if site.names is None else tuple(map(str, site.names))
    return WatchResults(scenario, list(seeds), baseline, runs, site.edges, names)


def _approach_promise(runs: dict[float, WatchRun], run: Callable[[float], WatchRun], share: float) -> None:
    """Add runs until two close ones lie on either side of the promise, or the thrift has no more to give."""
    stride = 1.2
    for _ in range(MAX_PROBES):
        kept = max((factor for factor in runs if runs[factor].held >= share), default=0.0)
        broken = min((factor for factor in runs if factor > kept), default=math.inf)
        if kept and broken < math.inf:
            if 1 - runs[broken].held < CLOSE * (1 - runs[kept].held):
                return
            factor = math.sqrt(kept * broken)
        else:
            factor = float(np.clip(kept * stride if kept else broken / stride, 1 / MOST_FACTOR, MOST_FACTOR))
            stride **= 2.3
        if factor in runs:
            return
        runs[factor] = run(factor)
