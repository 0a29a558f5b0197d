"""Going on with the training of a ``D3QNPER`` from its JSON description and its weights, so that no pickle runs."""

import json
import re
from typing import Any

from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from sb3_uwsn.d3qn_per import D3QNPER
from sb3_uwsn.d3qn_per.storage import load_policy, read_description
from sb3_uwsn.envs.recommended import LinearDecay
from sb3_uwsn.errors import InputError
from sb3_uwsn.integrations.zoo_trust import untrusted

_SCHEDULE = re.compile(r"(?P<kind>LinearDecay|SimpleLinearSchedule|ConstantSchedule)\((\w+=)?(?P<start>[\d.e+-]+)\)")
_SB3_LINEAR = re.compile(r"LinearSchedule\(start=([\d.e+-]+), end=([\d.e+-]+), end_fraction=([\d.e+-]+)\)")
_OUR_BUFFER = re.compile(r"<class 'sb3_uwsn\.[\w.]+'>")


def resume(file: str, env: VecEnv, changes: dict[str, Any]) -> D3QNPER:
    """The model in a file, with its weights and its optimiser's state.

    :param changes: Arguments of ``D3QNPER`` that replace the stored ones.
    """
    description = read_description(file)
    if "custom_part" in description:
        raise untrusted(f"{file} has the custom {description['custom_part']}, which needs pickled code")
    if "hyperparameters" not in description:
        raise InputError(f"{file} holds only a policy, so its training cannot go on")
    stored = {name: value for name, value in description["hyperparameters"].items() if name not in changes}
    policy = load_policy(file)
    classes = {"activation_fn": policy.activation_fn, "features_extractor_class": policy.features_extractor_class}
    stored["policy_kwargs"] = {name: value for name, value in stored["policy_kwargs"].items() if name not in classes}
    if _OUR_BUFFER.fullmatch(str(stored.get("replay_buffer_class"))):
        del stored["replay_buffer_class"]  # the model chooses it again
    for name, value in stored.items():
        stored[name] = _restored(value, f"{file}: {name}")
    stored["policy_kwargs"] |= classes

    model = D3QNPER(type(policy), env, **stored, **changes)
    _, states, _ = load_from_zip_file(file, load_data=False, device=model.device)
    try:
        model.set_parameters(states)
    except RuntimeError:
        raise InputError(f"the weights in {file} do not fit this environment's observations and actions") from None
    return model


def _restored(value: Any, place: str) -> Any:
    """A hyperparameter from the description, which holds only the ``str`` of what JSON cannot hold."""
    if isinstance(value, str) and (schedule := _SCHEDULE.fullmatch(value)):
        start = float(schedule["start"])
        return start if schedule["kind"] == "ConstantSchedule" else LinearDecay(start)
    if isinstance(value, str) and (schedule := _SB3_LINEAR.fullmatch(value)):
        return LinearSchedule(*map(float, schedule.groups()))
    if re.search("[<(]", json.dumps(value)):
        raise untrusted(f"{place} is a Python object, {value!s:.80}, which needs pickled code")
    return tuple(value) if isinstance(value, list) else value
