"""Making a :class:`Scheduler` of whatever a user brings: a name, a model, a function, a file."""

import inspect
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from sb3_uwsn.envs.observation import Observer, check_enumerable
from sb3_uwsn.envs.scale import measure_scale
from sb3_uwsn.errors import InputError
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.network.state import NetworkState
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers import SCHEDULERS, make_scheduler
from sb3_uwsn.schedulers.base import EnvLike, Scheduler, scenario_of
from sb3_uwsn.schedulers.import_paths import IMPORT_PATH, import_object
from sb3_uwsn.subsets import NO_ITEM, SubsetSpace

Normalizer = Callable[[np.ndarray], np.ndarray]

MAX_BATCH_ACTIONS = 2_000_000

_WITH_OPTIONS = re.compile(r"(?P<target>.+?):(?P<options>\w+=.*)")


class UserRule(Scheduler):
    """A function ``f(state) -> node indices``, or an object with such a method ``select``.

    It may remember things, so ``compare`` gives it one episode at a time, and calls its ``reset()``, if it has one,
    before each.
    """

    def __init__(self, env: EnvLike, rule: Any) -> None:
        super().__init__(env)
        self.max_batch = 1
        self.rule, self._select = rule, getattr(rule, "select", rule)
        self._name = getattr(rule, "__name__", type(rule).__name__)
        try:
            inspect.signature(self._select).bind(None)
        except TypeError:
            raise InputError(f"{self._name} should take one argument, a NetworkState") from None

    def reset(self, seeds: np.ndarray) -> None:
        if isinstance(self.rule, Scheduler):
            self.rule.reset(seeds)
        elif hasattr(self.rule, "reset"):
            self.rule.reset()

    def decide(self, networks: Networks, features: np.ndarray | None = None) -> np.ndarray:
        places = np.full((len(networks.status), self.sizes[1]), NO_ITEM)
        for b, row in enumerate(places):
            state = NetworkState(networks, b)
            chosen = self._places(self._select(state), state)
            chosen += range(len(chosen), self.sizes[0])  # too few candidates: the first empty places fill the row
            row[: len(chosen)] = chosen
        return places

    def _places(self, returned: Any, state: NetworkState) -> list[int]:
        candidates, (least, most) = state.candidates.tolist(), self.sizes
        least = min(least, len(candidates))
        nodes = list(returned) if np.iterable(returned) else [returned]
        if not all(isinstance(node, int | np.integer) and not isinstance(node, bool) for node in nodes):
            problem = "it should return node indices, as whole numbers"
        elif strangers := [int(node) for node in nodes if node not in candidates]:
            problem = f"node {strangers[0]} is not among state.candidates, which are {candidates}"
        elif len(set(nodes)) < len(nodes):
            problem = "a node is repeated"
        elif not least <= len(nodes) <= most:
            wanted = " to ".join(map(str, sorted({least, min(most, len(candidates))})))
            problem = f"it should wake {wanted} of the {len(candidates)} candidates (see cluster_size)"
        else:
            return sorted(map(candidates.index, nodes))
        raise InputError(f"{self._name} returned {returned!r:.80} at step {state.step}: {problem}")


class Predictor(Scheduler):
    """Anything with SB3's ``predict``, fed the kind of observation that it was made for.

    :param model: A model, a policy, or another object whose ``predict`` takes a batch.
    :param normalize: What was done to observations in training.
    """

    def __init__(self, env: EnvLike, model: Any, normalize: Normalizer | None = None) -> None:
        super().__init__(env, _observation_kind(model, scenario_of(env)))
        self.model, self.normalize = model, normalize
        self._arguments = inspect.signature(model.predict).parameters
        self._takes_any = any(argument.kind is argument.VAR_KEYWORD for argument in self._arguments.values())
        self._memory: Any = None
        self.max_batch = max(MAX_BATCH_ACTIONS // self.observer.n_subsets, 1)

    def reset(self, seeds: np.ndarray) -> None:
        self._memory = None

    def decide(self, networks: Networks, features: np.ndarray | None = None) -> np.ndarray:
        observations, status = self.observer.observe(networks, features), networks.status
        starts = (status["step"] == 0) & (status["pass_index"] == 0)
        offered = {"state": self._memory, "episode_start": starts, "deterministic": True}
        arguments = {key: value for key, value in offered.items() if self._takes_any or key in self._arguments}
        if "action_masks" in self._arguments:
            arguments["action_masks"] = self.observer.masks(networks)
        answer = self.model.predict(self.normalize(observations) if self.normalize else observations, **arguments)
        actions, self._memory = answer if isinstance(answer, tuple) else (answer, None)
        actions, table = np.asarray(actions).reshape(-1), self.observer.action_space.table
        whole = actions.dtype.kind in "iu" and len(actions) == len(observations)
        if not (whole and actions.min() >= 0 and actions.max() < len(table)):
            raise InputError(
                f"{type(self.model).__name__}.predict should return an action in 0..{len(table) - 1} for each of "
                f"{len(observations)} observations, got {actions.tolist()!r:.60}"
            )
        return table[actions]


def _observation_kind(model: Any, scenario: Scenario) -> str:
    """The observation that a model's spaces were made for. A model that names no spaces gets the scenario's."""
    check_enumerable(scenario)
    observations, actions = getattr(model, "observation_space", None), getattr(model, "action_space", None)
    scale, sizes = measure_scale(scenario), {}
    for kind in dict.fromkeys((scenario.observation, "nodes", "health", "paper")):
        observer = Observer(scenario.replace(observation=kind), scale)
        space, sizes[kind] = observer.action_space, observer.observation_space.shape
        same = actions == space if isinstance(actions, SubsetSpace) else getattr(actions, "n", None) == space.n
        if (actions is None or same) and (observations is None or observations.shape == sizes[kind]):
            return kind
    raise InputError(
        f"the model does not fit the scenario: it takes observations of shape {getattr(observations, 'shape', None)} "
        f"and has the actions {actions}, but {scenario.cluster_size} of {scenario.n_candidates} candidates in "
        f"{scenario.dimensions}-D make {space.n} actions and the shape {' or '.join(map(str, sizes.values()))}"
    )


def as_scheduler(thing: Any, env: EnvLike, trust: bool = False) -> Scheduler:
    """A scheduler for ``env``, from any of these:

    - a name, with options if need be: ``"greedy"``, ``"battery:price=0.1,exponent=3"``;
    - a :class:`Scheduler` or a subclass. One of this package's that was made for another scenario is made again;
    - a model or a policy, or another object with SB3's ``predict``;
    - a function ``f(state) -> node indices``, or an object or a class with such a method ``select``;
    - the import path of one of those: ``"module:name"`` or ``"file.py:name"``, in the user's own code;
    - a saved model, or a folder from RL Zoo or from ``sb3-uwsn demo``.

    :param env: An environment of this package, an id, a Scenario or a scenario's YAML path.
    :param trust: Whether a model file may run pickled code, as those of other algorithms than ``D3QNPER`` must.
    """
    if not isinstance(thing, str | Path):
        return _from_object(thing, env, {})
    target, options = _split_options(str(thing))
    if isinstance(thing, str) and target.lower() in SCHEDULERS:
        return _with_options(target, partial(make_scheduler, target, env, **options), options)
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
    except ValueError as error:
        raise InputError(f"{target}: {error}") from None


def remake(scheduler: Scheduler, env: EnvLike, **changes: Any) -> Scheduler:
    """A scheduler of the same class and arguments, for ``env``. Each argument must be kept under its own name."""
    kind, own = type(scheduler), scheduler.observer.scenario.observation
    known = {"observation": None if own == scheduler.scenario.observation else own} | vars(scheduler) | changes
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


def _with_options(name: str, make: Callable[[], Any], options: dict[str, Any]) -> Any:
    try:
        return make()
    except TypeError as error:
        if not options:
            raise
        raise InputError(f"{name} does not take these options: {error}") from None


def _from_object(thing: Any, env: EnvLike, options: dict[str, Any]) -> Scheduler:
    if isinstance(thing, type):
        kind = thing
        if not (hasattr(kind, "select") or hasattr(kind, "predict") or "__call__" in dir(kind)):
            raise InputError(f"{kind.__name__} is no scheduler: a class needs a method select(state)")
        given = (env,) if issubclass(kind, Scheduler) else ()
        try:
            inspect.signature(kind).bind(*given, **options)
        except TypeError as error:
            raise InputError(f"cannot make a {kind.__name__}: {error}") from None
        thing, options = kind(*given, **options), {}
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
    scenario, kind = scenario_of(env), type(scheduler)
    made_for, wanted = scheduler.scenario.model_dump(), scenario.model_dump()
    differing = [key for key in wanted if key != "vessels" and made_for[key] != wanted[key]]
    if differing or scheduler.observer.scale != measure_scale(scenario):
        if not kind.__module__.startswith("sb3_uwsn."):
            raise InputError(
                f"this {kind.__name__} was made for a scenario with other settings "
                f"({', '.join(differing) or 'vessels'}): make it for this one, or pass its class"
            )
        if kind.__name__ == "Pretrained":  # made again, it could pick another task's weights
            return _learned(env, **{key: vars(scheduler)[key] for key in ("network", "price_factor")})
        scheduler = remake(scheduler, env)
    only_selects = kind.decide is Scheduler.decide and kind.choose is Scheduler.choose
    return UserRule(env, scheduler) if only_selects else scheduler


def _from_model(model: Any, env: EnvLike, normalize: Normalizer | None, options: dict[str, Any]) -> Scheduler:
    q_net = getattr(getattr(model, "policy", model), "q_net", None)
    if hasattr(q_net, "modules") and normalize is None:
        from sb3_uwsn.d3qn_per.subset_network import SubsetQNetwork

        for module in q_net.modules():  # type: ignore[union-attr]
            if isinstance(module, SubsetQNetwork):
                return _with_options("the model", partial(_learned, env, module, **options), options)
    if options:
        raise InputError("only a model with shared weights takes options")
    return Predictor(env, model, normalize)


def _learned(env: EnvLike, network: Any, **options: Any) -> Scheduler:
    from sb3_uwsn.schedulers.learned import Learned  # PyTorch is slow to import

    return Learned(env, network, **options)
