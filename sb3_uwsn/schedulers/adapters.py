"""Making a :class:`Scheduler` of whatever a user brings: a name, a model, a function, a file."""

import inspect
import re
from pathlib import Path
from typing import Any

import yaml

from sb3_uwsn.envs.scale import measure_scale
from sb3_uwsn.errors import InputError
from sb3_uwsn.schedulers import SCHEDULERS, instantiate, make_scheduler
from sb3_uwsn.schedulers.base import EnvLike, Scheduler, scenario_of
from sb3_uwsn.schedulers.import_paths import IMPORT_PATH, import_object
from sb3_uwsn.schedulers.training_reward import training_reward
from sb3_uwsn.schedulers.wrappers import Normalizer, Predictor, UserRule

_WITH_OPTIONS = re.compile(r"(?P<target>.+?):(?P<options>\w+=.*)")


def as_scheduler(thing: Any, env: EnvLike, trust: bool = False) -> Scheduler:
    """A scheduler for ``env``, from any of these:

    - a name, with options if need be: ``"greedy"``, ``"battery:price=0.1,exponent=3"``;
    - a :class:`Scheduler` or a subclass. One of this package's that was made for another scenario is made again;
    - a model or a policy, or another object with SB3's ``predict``;
    - a function ``f(state) -> node indices``, or an object or a class with such a method ``select``;
    - the import path of one of those: ``"module:name"`` or ``"file.py:name"``, in the user's own code;
    - a saved model, or a folder from RL Zoo or from ``sb3-uwsn demo``.

    A model acts as it was trained to: it is shown energy at the prices of the reward that it was trained with.

    :param env: An environment of this package, an id, a Scenario or a scenario's YAML path.
    :param trust: Whether a model file may run pickled code, as those of other algorithms than ``D3QNPER`` must.
    """
    if not isinstance(thing, str | Path):
        return _from_object(thing, env, {})
    target, options = _split_options(str(thing))
    if isinstance(thing, str) and target.lower() in SCHEDULERS:
        return make_scheduler(target, env, **options)
    if IMPORT_PATH.fullmatch(target) and not Path(target).exists():
        return _from_object(import_object(target), env, options)
    if Path(target).suffix == ".py":
        raise InputError(f"say which function or class of {target} to use, as in {target}:my_rule")
    if isinstance(thing, str) and target.isidentifier() and not any(Path(target + x).exists() for x in ("", ".zip")):
        return make_scheduler(target, env)  # raises, with the names

    from sb3_uwsn.schedulers.model_files import open_model

    policy, normalize = open_model(Path(target).expanduser(), trust)
    try:
        return _from_model(policy, env, normalize, options)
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
    if not (match := _WITH_OPTIONS.fullmatch(text)) or Path(text).exists():
        return text, {}
    options = {}
    for option in match["options"].split(","):
        key, _, value = map(str.strip, option.partition("="))
        try:
            options[key] = yaml.safe_load(value)
        except (yaml.YAMLError, RecursionError, ValueError):  # the last is for a date such as 2020-13-01
            value = ""
        if not value:
            raise InputError(f"{text}: expected options of the form key=value,key=value")
        if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+", value):  # text to YAML
            options[key] = float(value)
    return match["target"], options


def _from_object(thing: Any, env: EnvLike, options: dict[str, Any]) -> Scheduler:
    if isinstance(thing, type):
        kind = thing
        if not (hasattr(kind, "select") or hasattr(kind, "predict") or "__call__" in dir(kind)):
            raise InputError(f"{kind.__name__} is no scheduler: a class needs a method select(state)")
        thing = instantiate(kind, *([env] if issubclass(kind, Scheduler) else []), **options)
        options = {}
    if isinstance(thing, Scheduler) and not options:
        return _fitted(thing, env)
    if hasattr(thing, "predict") and not hasattr(thing, "select"):
        statistics = thing.get_vec_normalize_env() if hasattr(thing, "get_vec_normalize_env") else None
        normalize = statistics.normalize_obs if statistics is not None and statistics.norm_obs else None
        return _from_model(thing, env, normalize, options)
    if options:
        raise InputError(f"options are for names, classes and models; {thing!r:.60} takes none")
    if not callable(getattr(thing, "select", thing)):
        raise InputError(f"{thing!r:.60} is no scheduler: expected a name, a path, a model or a function of the state")
    return UserRule(env, thing)


def _fitted(scheduler: Scheduler, env: EnvLike) -> Scheduler:
    """The scheduler itself if it was made for this scenario. Otherwise one of ours is made again."""
    scenario = scenario_of(env)
    made_for = scheduler.scenario.model_dump()
    differing = [key for key, value in scenario.model_dump().items() if key != "vessels" and made_for[key] != value]
    if not differing and scheduler.observer.scale == measure_scale(scenario):
        return scheduler
    if not type(scheduler).__module__.startswith("sb3_uwsn."):  # a user's may keep more than its arguments
        raise InputError(
            f"this {type(scheduler).__name__} was made for a scenario with other settings "
            f"({', '.join(differing) or 'vessels'}): make it for this one, or pass its class"
        )
    return remake(scheduler, env)


def _from_model(model: Any, env: EnvLike, normalize: Normalizer | None, options: dict[str, Any]) -> Scheduler:
    reward = training_reward(model)
    q_net = getattr(getattr(model, "policy", model), "q_net", None)
    if hasattr(q_net, "modules") and normalize is None:
        from sb3_uwsn.schedulers.learned import Learned, SubsetQNetwork  # PyTorch is slow to import

        for module in q_net.modules():  # type: ignore[union-attr]
            if isinstance(module, SubsetQNetwork):
                if unknown := set(options) - {Learned.trade_off}:
                    raise InputError(f"a model takes the option {Learned.trade_off}, and not {unknown.pop()}")
                return Learned(env, module, trained_reward=reward, **options)
    if options:
        raise InputError("only a model with shared weights takes options")
    return Predictor(env, model, normalize, reward)
