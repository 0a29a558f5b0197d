"""Making a :class:`WatchScheduler` of a user's object: a class, a function or a model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sb3_uwsn.errors import InputError
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import load_site
from sb3_uwsn.schedulers import instantiate
from sb3_uwsn.schedulers.base import EnvLike, Scheduler
from sb3_uwsn.schedulers.watch.base import Values, WatchScheduler
from sb3_uwsn.schedulers.watch.tuning import essence
from sb3_uwsn.watch.inputs import COLUMNS


class NodeRule(WatchScheduler):
    """A function ``rule(nodes) -> (sleeps, reports)``, as :meth:`WatchScheduler.choose` without its values."""

    def __init__(self, env: EnvLike, rule: Callable[[np.ndarray], tuple[Any, Any]]) -> None:
        super().__init__(env)
        self.rule = rule

    def choose(self, nodes: np.ndarray, values: Values) -> tuple[Any, Any]:
        returned = self.rule(nodes)
        if not (isinstance(returned, tuple) and len(returned) == 2):
            raise InputError(f"a rule of the watch should return (sleeps, reports), got {returned!r:.60}")
        return returned


def as_watch_scheduler(thing: Any, scenario: Scenario, options: dict[str, Any]) -> WatchScheduler:
    """A scheduler of anything but a name or a file. Only a class or a model with shared weights takes options."""
    if isinstance(thing, type) and issubclass(thing, WatchScheduler):
        return instantiate(thing, scenario, **options)
    if isinstance(thing, Scheduler | type):
        raise InputError(f"{thing!r:.60} is no scheduler of the watch: derive it from WatchScheduler")
    if hasattr(thing, "predict") and not isinstance(thing, WatchScheduler):
        return _from_model(thing, scenario, options)
    if options:
        raise InputError(f"options are for names, classes and models; {thing!r:.60} takes none")
    if isinstance(thing, WatchScheduler):
        if essence(thing.scenario) != essence(scenario):
            raise InputError(
                f"this {type(thing).__name__} was made for other settings: make it for these, or pass its name or class"
            )
        return thing
    if not callable(thing):
        raise InputError(f"{thing!r:.60} is no scheduler: expected a name, a path, a model or a function of the nodes")
    return NodeRule(scenario, thing)


def _from_model(model: Any, scenario: Scenario, options: dict[str, Any]) -> WatchScheduler:
    from sb3_uwsn.schedulers.watch import learned  # PyTorch is slow to import

    policy = getattr(model, "policy", model)
    if isinstance(network := getattr(policy, "q_net", None), learned.TeamQNetwork):
        match getattr(model, "metadata", None):
            case {"scenario": {"watch": {"sleeps": sleeps}}}:
                options = {"sleeps": sleeps} | options
        return instantiate(learned.LearnedWatch, scenario, network, **options)
    shape = getattr(getattr(policy, "observation_space", None), "shape", None)
    if shape == (len(COLUMNS),):
        return instantiate(learned.NodePredictor, scenario, policy, **options)
    if options:
        raise InputError("only a model with shared weights takes options")
    if shape not in (None, (len(COLUMNS) * load_site(scenario).n_nodes,)):
        raise InputError(f"the model takes observations of shape {shape}, so it was not trained on this watch")
    return learned.TeamPredictor(scenario, model)
