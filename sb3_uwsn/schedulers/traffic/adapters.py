"""Making a :class:`TrafficScheduler` of a user's object: a class, a function or a model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sb3_uwsn.errors import InputError
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers import instantiate
from sb3_uwsn.schedulers.base import EnvLike
from sb3_uwsn.schedulers.traffic.base import TrafficProblem, TrafficScheduler


class ProblemRule(TrafficScheduler):
    """A function ``rule(problem) -> rows of nodes``, as :meth:`TrafficScheduler.choose`."""

    def __init__(self, env: EnvLike, rule: Callable[[TrafficProblem], np.ndarray]) -> None:
        super().__init__(env)
        self.rule = rule

    def choose(self, problem: TrafficProblem) -> np.ndarray:
        return self.rule(problem)


def as_traffic_scheduler(thing: Any, scenario: Scenario, options: dict[str, Any]) -> TrafficScheduler:
    """A scheduler of anything but a name or a file. Only a class or a model with shared weights takes options."""
    if isinstance(thing, type) and issubclass(thing, TrafficScheduler):
        return instantiate(thing, scenario, **options)
    is_ours = isinstance(thing, TrafficScheduler)
    if isinstance(thing, type) or (hasattr(thing, "choose") and not is_ours):
        raise InputError(f"{thing!r:.60} is no scheduler of traffic: derive it from TrafficScheduler")
    is_model = hasattr(thing, "predict") and not is_ours
    if is_model:
        from sb3_uwsn.schedulers.traffic import learned  # PyTorch is slow to import

        if isinstance(network := getattr(getattr(thing, "policy", thing), "q_net", None), learned.GoalQNetwork):
            return instantiate(learned.LearnedTraffic, scenario, network, **options)
    if options:
        raise InputError(f"options are for names, classes and models with shared weights; {thing!r:.60} takes none")
    if is_model:
        return learned.Predictor(scenario, thing)
    if is_ours:
        if thing.action_space != TrafficScheduler(scenario).action_space:
            raise InputError(
                f"this {type(thing).__name__} was made for another field or cluster_size: make it for these settings, "
                "or pass its name or class"
            )
        return thing
    if not callable(thing):
        raise InputError(
            f"{thing!r:.60} is no scheduler: expected a name, a path, a model or a function of the problem"
        )
    return ProblemRule(scenario, thing)
