"""Refusals, each with its reason, of settings under which training would go wrong in silence."""

from typing import Any

from stable_baselines3.common.type_aliases import TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecFrameStack, is_vecenv_wrapped

from sb3_uwsn.d3qn_per.buffers import PrioritizedReplayBuffer, UniformReplayBuffer
from sb3_uwsn.errors import InputError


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


def check_training(model: Any, reads_masks: bool) -> None:
    """Check a model against its environment."""
    if model.action_space.start != 0:
        raise InputError(f"Actions must start at 0, not at {model.action_space.start}. Shift them with a wrapper.")
    normalizer = model.get_vec_normalize_env()
    if model.policy.observed_mask is not None and normalizer is not None and normalizer.norm_obs:
        raise InputError(
            "The valid actions are read from the observation, which VecNormalize would rescale. "
            "Use VecNormalize(env, norm_obs=False)."
        )
    if model.policy.observed_mask is not None and is_vecenv_wrapped(model.env, VecFrameStack):
        raise InputError("The valid actions are read from the observation, which VecFrameStack would shift. Remove it.")
    if reads_masks and not isinstance(model.replay_buffer, UniformReplayBuffer):
        raise InputError(
            f"The environment has action masks, which {type(model.replay_buffer).__name__} cannot store, so the "
            "target would use invalid actions. Derive the buffer from PrioritizedReplayBuffer or UniformReplayBuffer."
        )
    frequency, unit = model.train_freq
    per_update = frequency * model.n_envs
    copies_between_updates = max(model.target_update_interval // model.n_envs, 1) <= frequency
    one_update_at_a_time = model.gradient_steps == 1 and unit == TrainFrequencyUnit.STEP
    if model.n_envs > 1 and model.tau == 1 and one_update_at_a_time and copies_between_updates:
        raise InputError(
            f"target_update_interval={model.target_update_interval} counts transitions, and with {model.n_envs} "
            f"environments each gradient step follows {per_update} of them, so the target network would always equal "
            f"the online one. Raise it to several times {per_update}, raise gradient_steps, or lower tau."
        )


def check_same_kind(loaded: Any, current: Any) -> None:
    """Check a loaded replay buffer against the one that the model made for itself."""
    for name in ("n_envs", "observation_space", "action_space"):
        if getattr(loaded, name) != getattr(current, name):
            raise InputError(
                f"The saved replay buffer has {name} {getattr(loaded, name)}, but this model has "
                f"{getattr(current, name)}."
            )
    if isinstance(current, UniformReplayBuffer) and type(loaded) is not type(current):
        raise InputError(
            f"The saved replay buffer is a {type(loaded).__name__}, but this model uses a {type(current).__name__}. "
            "Build the model with that replay_buffer_class."
        )
