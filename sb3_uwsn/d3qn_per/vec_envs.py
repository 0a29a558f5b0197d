"""Questions to a ``VecEnv``. SB3 trains on ones that cannot answer any, such as SuperSuit's."""

from collections.abc import Iterator
from typing import Any

from gymnasium.wrappers import NormalizeObservation, RescaleObservation
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

STUB_ERRORS = (NotImplementedError, AttributeError, TypeError)
"""What a call of a method that a ``VecEnv`` has left as a stub ends in."""


def layers(env: VecEnv) -> Iterator[VecEnv]:
    """The wrappers from the outside in, and then what they wrap."""
    yield env
    if isinstance(env, VecEnvWrapper):
        yield from layers(env.venv)


def reports_attributes(env: VecEnv) -> bool:
    """Whether ``has_attr`` can be believed. Over a stub ``get_attr`` it fails, or finds every name."""
    try:
        return not env.has_attr("an_attribute_of_no_environment")
    except (*STUB_ERRORS, LookupError, ValueError, RuntimeError, AssertionError):  # or it knows only a few names
        return False


def env_attribute(env: VecEnv | None, name: str) -> Any:
    """An attribute of the first environment, also under wrappers, or None."""
    if env is None or not reports_attributes(env) or not env.has_attr(name):
        return None
    return env.get_attr(name, [0])[0]


def is_rescaled_by_gymnasium(env: VecEnv) -> bool:
    """Whether one of Gymnasium's wrappers rescales the observations."""
    rescalers = (NormalizeObservation, RescaleObservation)
    return reports_attributes(env) and any(any(env.env_is_wrapped(wrapper)) for wrapper in rescalers)
