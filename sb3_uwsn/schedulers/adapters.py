"""Making a :class:`Scheduler` of whatever a user brings: a name, a model, a function, a file."""

import inspect
import re
from pathlib import Path
from typing import Any

import yaml

from sb3_uwsn.envs.scale import measure_scale
from sb3_uwsn.envs.user_observation import ObservationFunction
from sb3_uwsn.errors import InputError
from sb3_uwsn.import_paths import IMPORT_PATH, WITH_OPTIONS, import_object
from sb3_uwsn.scenario.yaml_files import parse_yaml
from sb3_uwsn.schedulers import SCHEDULERS, WATCH_SCHEDULERS, instantiate, make_scheduler
from sb3_uwsn.schedulers.base import EnvLike, Scheduler, parts_of, scenario_of
from sb3_uwsn.schedulers.traffic.adapters import as_traffic_scheduler
from sb3_uwsn.schedulers.training_reward import training_observation, training_reward
from sb3_uwsn.schedulers.watch.adapters import as_watch_scheduler
from sb3_uwsn.schedulers.wrappers import UNWRAPPED, Normalizer, Predictor, UserRule, Wrapping


def as_scheduler(
    thing: Any,
    env: EnvLike,
    trust: bool = False,
    observation_fn: ObservationFunction | None = None,
    wrapping: Wrapping = UNWRAPPED,
) -> Any:
    """A scheduler for ``env``, from any of these:

    - a name, with options if need be: ``"greedy"``, ``"battery:price=0.1,exponent=3"``;
    - a :class:`Scheduler` or a subclass. One of this package's that was made for another scenario is made again;
    - a model or a policy, or another object with SB3's ``predict``;
    - a function ``f(state) -> node indices``, or an object or a class with such a method ``select``;
    - the import path of one of those: ``"module:name"`` or ``"file.py:name"``, in the user's own code;
    - a saved model, or a folder from RL Zoo or from ``sb3-uwsn demo``.

    On the watch, a class is a ``WatchScheduler``'s, and a function is ``f(nodes) -> (sleeps, reports)``. On traffic, a
    class is a ``TrafficScheduler``'s, and a function is ``f(problem) -> rows of nodes``.

    A model acts as it was trained to: it is shown energy at the prices of the reward that it was trained with.

    :param env: An environment of this package, an id, a Scenario or a scenario's YAML path.
    :param trust: Whether a model file may run pickled code, as those of other algorithms than ``D3QNPER`` must.
    :param observation_fn: For a model that was trained on an observation of your own. By default, that of ``env``.
    :param wrapping: The wrappers that ``compare`` will play a model through.
    """
    if observation_fn is None:
        observation_fn = parts_of(env).observation_fn
    if not isinstance(thing, str | Path):
        return _from_object(thing, env, {}, observation_fn, wrapping)
    target, options = _split_options(str(thing))
    if isinstance(thing, str) and target.lower() in SCHEDULERS | WATCH_SCHEDULERS:
        return make_scheduler(target, env, **options)
    if IMPORT_PATH.fullmatch(target) and not Path(target).exists():
        return _from_object(import_object(target), env, options, observation_fn, wrapping)
    if Path(target).suffix == ".py":
        raise InputError(f"say which function or class of {target} to use, as in {target}:my_rule")
    if isinstance(thing, str) and target.isidentifier() and not any(Path(target + x).exists() for x in ("", ".zip")):
        return make_scheduler(target, env)  # raises, with the names

    from sb3_uwsn.schedulers.model_files import open_model

    policy, normalize = open_model(Path(target).expanduser(), trust, wrapping.names)
    try:
        if scenario_of(env).task != "track":
            return _for_other_task(policy, env, normalize, options)
        return _from_model(policy, env, normalize, options, observation_fn, wrapping)
    except InputError as error:
        raise InputError(f"{target}: {error}") from None


def remake(scheduler: Scheduler, env: EnvLike, **changes: Any) -> Scheduler:
    """A scheduler of the same class and arguments, for ``env``. Each argument must be kept under its own name."""
    kind = type(scheduler)
    known = vars(scheduler) | changes
    names = list(inspect.signature(kind).parameters)[1:]
    if missing := [name for name in names if name not in known]:
        raise InputError(f"cannot make {kind.__name__} again: it does not keep its argument as self.{missing[0]}")
    return kind(env, **{name: known[name] for name in names})


def _split_options(text: str) -> tuple[str, dict[str, Any]]:
    if not (match := WITH_OPTIONS.fullmatch(text)) or Path(text).exists():
        return text, {}
    options = {}
    for option in match["options"].split(","):
        key, _, value = map(str.strip, option.partition("="))
        try:
            options[key] = parse_yaml(value)
        except yaml.YAMLError:
            value = ""
        if not value:
            raise InputError(f"{text}: expected options of the form key=value,key=value")
        if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+|[-+]\.\d+", value):  # text to YAML
            options[key] = float(value)
    return match["target"], options


def _from_object(
    thing: Any, env: EnvLike, options: dict[str, Any], observation_fn: ObservationFunction | None, wrapping: Wrapping
) -> Any:
    if scenario_of(env).task != "track":
        return _for_other_task(thing, env, _own_statistics(thing), options)
    if isinstance(thing, type):
        kind = thing
        if not (hasattr(kind, "select") or hasattr(kind, "predict") or "__call__" in dir(kind)):
            raise InputError(f"{kind.__name__} is no scheduler: a class needs a method select(state)")
        thing = instantiate(kind, *([env] if issubclass(kind, Scheduler) else []), **options)
        options = {}
    if isinstance(thing, Scheduler) and not options:
        return _fitted(thing, env)
    if hasattr(thing, "predict") and not hasattr(thing, "select"):
        return _from_model(thing, env, _own_statistics(thing), options, observation_fn, wrapping)
    if options:
        raise InputError(f"options are for names, classes and models; {thing!r:.60} takes none")
    if not callable(getattr(thing, "select", thing)):
        raise InputError(f"{thing!r:.60} is no scheduler: expected a name, a path, a model or a function of the state")
    return UserRule(env, thing)


def _for_other_task(thing: Any, env: EnvLike, normalize: Normalizer | None, options: dict[str, Any]) -> Any:
    if normalize is not None:
        raise InputError("this task's inputs are scaled already: train without normalising the observations")
    scenario = scenario_of(env)
    return (as_watch_scheduler if scenario.task == "watch" else as_traffic_scheduler)(thing, scenario, options)


def _fitted(scheduler: Scheduler, env: EnvLike) -> Scheduler:
    """The scheduler itself if it was made for this scenario. Otherwise one of ours is made again."""
    scenario = scenario_of(env)
    made_for = scheduler.scenario.model_dump()
    differing = [key for key, value in scenario.model_dump().items() if key != "vessels" and made_for[key] != value]
    if not differing and scheduler.observer.scale == measure_scale(scenario):
        return scheduler
    if not type(scheduler).__module__.startswith(__package__):  # a user's may keep more than its arguments
        raise InputError(
            f"this {type(scheduler).__name__} was made for a scenario with other settings "
            f"({', '.join(differing) or 'vessels'}): make it for this one, or pass its class"
        )
    return remake(scheduler, env)


def _own_statistics(model: Any) -> Normalizer | None:
    """What was done to a model's observations in training: by its env, or else as its policy has noted."""
    if (env := getattr(model, "get_vec_normalize_env", lambda: None)()) is not None:
        return env.normalize_obs if env.norm_obs else None
    if isinstance(noted := getattr(getattr(model, "policy", model), "normalization", None), dict):
        from sb3_uwsn.d3qn_per.normalization import read_statistics  # PyTorch is slow to import

        return read_statistics(noted)
    return None


def _from_model(
    model: Any,
    env: EnvLike,
    normalize: Normalizer | None,
    options: dict[str, Any],
    observation_fn: ObservationFunction | None,
    wrapping: Wrapping,
) -> Scheduler:
    observation_fn = training_observation(model, observation_fn)
    normalize = normalize or wrapping.normalize
    reward = training_reward(model)
    q_net = getattr(getattr(model, "policy", model), "q_net", None)
    if hasattr(q_net, "modules") and normalize is None and wrapping.changed_spaces is None:
        from sb3_uwsn.schedulers.learned import Learned, SetQNetwork  # PyTorch is slow to import

        for module in q_net.modules():  # type: ignore[union-attr]
            if isinstance(module, SetQNetwork):
                if unknown := set(options) - {Learned.trade_off}:
                    raise InputError(f"a model takes the option {Learned.trade_off}, and not {unknown.pop()}")
                return Learned(env, module, trained_reward=reward, observation_fn=observation_fn, **options)
    if options:
        raise InputError("only a model with shared weights takes options")
    return Predictor(env, model, normalize, reward, observation_fn, wrapping)
