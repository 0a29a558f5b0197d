"""Refusals and warnings, each with its reason, for settings under which training would go wrong in silence."""

import warnings
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.type_aliases import TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecFrameStack, is_vecenv_wrapped

from sb3_uwsn.d3qn_per.actions import mask_width
from sb3_uwsn.d3qn_per.buffers import PrioritizedReplayBuffer, UniformReplayBuffer
from sb3_uwsn.d3qn_per.team_buffer import TeamReplayBuffer
from sb3_uwsn.d3qn_per.vec_envs import is_rescaled_by_gymnasium
from sb3_uwsn.errors import InputError
from sb3_uwsn.subsets import AVAILABLE, Rows

_WITHOUT_LAYOUT = 'build the model with policy_kwargs={"reads_layout": False}'


class UnsupportedSpaceError(InputError, AssertionError):
    """SB3's algorithms raise an ``AssertionError`` here, and code that tries several of them catches that."""


def check_action_space(space: spaces.Space) -> None:
    """Refuse what not even the replay buffer could hold. The policy, which is built later, refuses the rest."""
    if not mask_width(space):
        raise UnsupportedSpaceError(f"D3QNPER needs Discrete or MultiDiscrete actions, not {space}.")


def uses_priorities(prioritized: bool | None, buffer_class: type | None) -> bool:
    """The ``prioritized`` switch. If unset it follows the buffer's class, and if set it must agree with it."""
    if buffer_class is None:
        return prioritized is None or bool(prioritized)
    has_priorities = issubclass(buffer_class, PrioritizedReplayBuffer)
    if prioritized is not None and prioritized != has_priorities:
        raise InputError(
            f"{prioritized=} contradicts replay_buffer_class={buffer_class.__name__}, which "
            f"{'has' if has_priorities else 'has no'} priorities. Leave one of them unset."
        )
    return has_priorities


def team_buffer_class(given: type | None) -> type:
    """The class of a team's replay buffer."""
    if given is not None and not issubclass(given, TeamReplayBuffer):
        raise InputError(f"A team learns from single agents, so {given.__name__} must derive from TeamReplayBuffer.")
    return given or TeamReplayBuffer


def check_training(model: Any) -> None:
    """Check a model against its environment."""
    if model.policy.observed_mask is not None and (cause := what_garbles_observations(model)):
        raise InputError(f"The valid actions are read from the observation, which {cause}, or {_WITHOUT_LAYOUT}.")
    frequency, unit = model.train_freq
    per_update = frequency * model.n_envs
    copies_between_updates = max(model.target_update_interval // model.n_envs, 1) <= frequency
    one_update_at_a_time = model.gradient_steps == 1 and unit == TrainFrequencyUnit.STEP
    if model.n_envs > 1 and model.tau == 1 and one_update_at_a_time and copies_between_updates:
        warnings.warn(
            f"target_update_interval={model.target_update_interval} counts transitions, and with {model.n_envs} "
            f"environments each gradient step follows {per_update} of them, so the target network will always equal "
            f"the online one. Raise it to several times {per_update}, raise gradient_steps, or lower tau.",
            stacklevel=1,
        )


def what_garbles_observations(model: Any) -> str | None:
    """The wrapper of a model's environment that changes the observations, and the remedy. None if there is none."""
    normalizer = model.get_vec_normalize_env()
    if normalizer is not None and normalizer.norm_obs:
        return "VecNormalize would rescale. Use VecNormalize(env, norm_obs=False)"
    if is_vecenv_wrapped(model.env, VecFrameStack):
        return "VecFrameStack would shift. Remove it"
    if is_rescaled_by_gymnasium(model.env):
        return "NormalizeObservation or RescaleObservation would rescale. Remove it"
    return None


def says_more_than_observations(masks: np.ndarray, observations: Any, policy: Any) -> bool:
    """Whether masks forbid an action that the policy would take for valid. A garbled observation is refused."""
    if policy.observed_mask is None:
        return True
    observed = policy.observed_mask(th.as_tensor(observations, device=policy.device)).numpy(force=True)
    if np.array_equal(observed, masks):
        return False
    layout = getattr(policy.action_space, "layout", None)
    marks = layout.split(observations)[0][..., AVAILABLE] if isinstance(layout, Rows) and layout.marks_available else 0
    if not np.isin(marks, (0, 1)).all():
        raise InputError(
            "The valid actions are read from the observation, but a wrapper has changed the columns that hold them. "
            f"Remove it, or {_WITHOUT_LAYOUT}."
        )
    return bool((observed & ~masks).any())


def check_stores_masks(buffer: Any) -> None:
    """Check the replay buffer of an environment that has masks."""
    if not isinstance(buffer, UniformReplayBuffer):
        raise InputError(
            f"The environment has action masks, which {type(buffer).__name__} cannot store, so the "
            "target would use invalid actions. Derive the buffer from PrioritizedReplayBuffer or UniformReplayBuffer."
        )


def check_fits(loaded: Any, model: Any, buffer_class: type) -> None:
    """Check a loaded replay buffer against a model, and the class of buffer that it uses."""
    for name in ("n_envs", "observation_space", "action_space"):
        if getattr(loaded, name) != getattr(model, name):
            raise InputError(
                f"The saved replay buffer has {name} {getattr(loaded, name)}, but this model has "
                f"{getattr(model, name)}."
            )
    if issubclass(buffer_class, UniformReplayBuffer) and type(loaded) is not buffer_class:
        raise InputError(
            f"The saved replay buffer is a {type(loaded).__name__}, but this model uses a {buffer_class.__name__}. "
            "Build the model with that replay_buffer_class."
        )
