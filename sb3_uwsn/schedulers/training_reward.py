"""What a model was trained with and needs again: the reward, whose prices it observes, and a user's observation."""

from typing import Any

from sb3_uwsn.envs.user_observation import ObservationFunction, function_name
from sb3_uwsn.errors import InputError
from sb3_uwsn.scenario.groups import Reward
from sb3_uwsn.schedulers.base import find_cores
from sb3_uwsn.subsets import ItemLayout, Subsets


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


def training_observation(model: Any, offered: ObservationFunction | None) -> ObservationFunction | None:
    """The offered function if the model was trained on it, or None if it was trained on a built-in observation.

    A model that was trained on a function is refused without one, and with one of another name.
    """
    space = getattr(model, "action_space", None)
    if not isinstance(space, Subsets):  # it does not say, so it gets what is offered
        return offered
    if space.layout is not None and not (isinstance(space.layout, ItemLayout) and space.layout.n_added):
        return None
    notes = [getattr(holder, "metadata", None) or {} for holder in (space, model)]
    name = next((note["observation_fn"] for note in notes if "observation_fn" in note), None)
    if offered is None:
        raise InputError(
            f"the model was trained on an observation of your own{f' ({name})' if name else ''}, which no model "
            "file holds: give that function as observation_fn=, or to a command as --observation"
        )
    names = {name, function_name(offered)} - {None, "<lambda>"}
    if len(names) > 1:
        raise InputError(
            f"the model was trained with the observation_fn {name}, and not {function_name(offered)}. If that is the "
            "same function, give it its former name"
        )
    return offered
