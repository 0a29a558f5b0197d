"""DP, GA and the other schedulers, each behind SB3's ``predict`` and the enumeration-free ``select``."""

import inspect
from difflib import get_close_matches
from importlib import import_module
from typing import Any

from sb3_uwsn.errors import InputError
from sb3_uwsn.planning.problem import Problem
from sb3_uwsn.schedulers.base import EnvLike, Scheduler, scenario_of

__all__ = ["SCHEDULERS", "TRAFFIC_SCHEDULERS", "WATCH_SCHEDULERS", "Problem", "Scheduler", "make_scheduler"]

SCHEDULERS = {
    "dp": "one_step.DP",
    "ga": "genetic.Genetic",
    "greedy": "one_step.Greedy",
    "threshold": "threshold.Threshold",
    "nearest": "simple.Nearest",
    "random": "simple.Random",
    "rollout": "rollout.Rollout",
    "convex": "convex.Convex",
    "battery": "one_step.BatteryRule",
    "health": "one_step.HealthRule",
    "pretrained": "learned.Pretrained",
    "all": "simple.Everyone",
}
"""Each name's class. A module is imported when it is asked for, since some are heavy."""

WATCH_SCHEDULERS = {
    "awake": "watch.rules.Awake",
    "duty": "watch.rules.Duty",
    "sentry": "watch.rules.Sentry",
    "pretrained": "watch.learned.PretrainedWatch",
    "random": "watch.rules.RandomChoices",
}
"""Those of the watch."""

TRAFFIC_SCHEDULERS = {
    "greedy": "traffic.rules.Greedy",
    "dp": "traffic.rules.DP",
    "ga": "traffic.genetic.Genetic",
    "nearest": "traffic.rules.Nearest",
    "random": "traffic.rules.Random",
    "pretrained": "traffic.learned.PretrainedTraffic",
    "all": "traffic.rules.Everyone",
}
"""Those of traffic. Each has its like among the first."""

_BY_TASK = {"track": SCHEDULERS, "watch": WATCH_SCHEDULERS, "traffic": TRAFFIC_SCHEDULERS}


def make_scheduler(name: str, env: EnvLike, **options: Any) -> Any:
    """A scheduler by name.

    :param name: One of ``SCHEDULERS``, or on those tasks of ``WATCH_SCHEDULERS`` or ``TRAFFIC_SCHEDULERS``.
    :param env: An environment of this package, an id, a Scenario or a scenario's YAML path.
    :param options: The scheduler's own arguments, such as ``weight`` for ``dp`` or ``price`` for ``greedy``.
    """
    if not isinstance(name, str):
        raise TypeError(f"the name comes first, as in make_scheduler('dp', env); got {type(name).__name__}")
    classes = _BY_TASK[scenario_of(env).task]
    if name.lower() not in classes:
        close = get_close_matches(name.lower(), classes, n=1)
        fix = f"did you mean {close[0]!r}?" if close else f"the names are {', '.join(classes)}"
        if name.lower() in SCHEDULERS | WATCH_SCHEDULERS:
            raise InputError(f"{name!r} is a scheduler of another task: here the names are {', '.join(classes)}")
        raise InputError(f"unknown scheduler {name!r}: {fix}")
    module, _, kind = classes[name.lower()].rpartition(".")
    return instantiate(getattr(import_module(f"{__name__}.{module}"), kind), env, **options)


def instantiate(kind: type, /, *arguments: Any, **options: Any) -> Any:
    """An instance of a class. Options that it does not take are the user's mistake; errors inside it are not."""
    try:
        inspect.signature(kind).bind(*arguments, **options)
    except TypeError as error:
        raise InputError(f"cannot make a {kind.__name__}: {error}") from None
    return kind(*arguments, **options)
