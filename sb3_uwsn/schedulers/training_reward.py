"""The reward that a model was trained with. Its prices are part of the observation, so the model needs them again."""

from typing import Any

from sb3_uwsn.errors import InputError
from sb3_uwsn.scenario.groups import Reward
from sb3_uwsn.schedulers.base import find_cores


def recorded_reward(metadata: Any) -> Reward | None:
    """The reward in the metadata that an environment of this package gives a model, if it is such metadata."""
    match metadata:
        case {"scenario": {"reward": dict(settings)}}:
            try:
                return Reward(**settings)
            except ValueError as error:
                raise InputError(f"the reward in the model's metadata is damaged: {error}") from None
    return None


def training_reward(model: Any) -> Reward | None:
    """The reward of a model or a policy in memory: by its metadata, or else by its action space's, or its env's."""
    for holder in (model, getattr(model, "action_space", None)):
        if reward := recorded_reward(getattr(holder, "metadata", None)):
            return reward
    cores = find_cores(getattr(model, "env", None))
    return cores[0].scenario.reward if cores else None
