"""The JSON description in saved files, and loading a policy from it without running pickled code."""

import io
import json
import pickle
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.save_util import is_json_serializable, open_path
from stable_baselines3.common.utils import ConstantSchedule, get_device

from sb3_uwsn.d3qn_per.policies import ACTIVATIONS, EXTRACTORS, CnnPolicy, D3QNPolicy, MultiInputPolicy
from sb3_uwsn.errors import InputError
from sb3_uwsn.files import atomic_write
from sb3_uwsn.subsets import MemberListSpace, Subsets, SubsetSpace
from sb3_uwsn.subsets.spaces import LAYOUTS
from sb3_uwsn.teams import TeamSpace

FORMAT_VERSION = 3
DESCRIPTION_FILE = "d3qn_per.json"
WEIGHTS_FILE = "policy.pth"  # SB3's name
_ONLINE = "q_net."
_SIGNS_OF_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, pickle.UnpicklingError, EOFError, OSError),
    *(LookupError, ValueError, TypeError, AttributeError, RuntimeError),
)

PathOrFile = str | Path | io.BufferedIOBase


def _bounds_to_json(bounds: np.ndarray) -> Any:
    """One value if all are equal. They are text, because JSON has no infinity."""
    values = bounds.flat[0] if (bounds == bounds.flat[0]).all() else bounds
    return np.asarray(values, np.uint8 if bounds.dtype == bool else None).astype(str).tolist()


def _space_to_json(space: spaces.Space) -> dict[str, Any]:
    match space:
        case SubsetSpace():
            return {"type": "Subset", "subset": space.to_json()}
        case MemberListSpace():
            return {"type": "MemberList", "subset": space.to_json()}
        case TeamSpace():
            return {"type": "Team", "team": space.to_json()}
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Dict():
            return {"type": "Dict", "spaces": [[key, _space_to_json(part)] for key, part in space.items()]}
        case spaces.Box():
            low, high = _bounds_to_json(space.low), _bounds_to_json(space.high)
            return {"type": "Box", "shape": space.shape, "dtype": str(space.dtype), "low": low, "high": high}
    raise InputError(f"SB3 does not support the space {space}.")


def _space_from_json(stored: dict[str, Any]) -> spaces.Space:
    match stored["type"]:
        case "Subset":
            return SubsetSpace.from_json(stored["subset"])
        case "MemberList":
            return MemberListSpace.from_json(stored["subset"])
        case "Team":
            return TeamSpace(**stored["team"])
        case "Discrete":
            return spaces.Discrete(stored["n"], start=stored["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(stored["nvec"], start=stored["start"])
        case "MultiBinary":
            return spaces.MultiBinary(stored["n"])
        case "Dict":
            return spaces.Dict([(key, _space_from_json(part)) for key, part in stored["spaces"]])
        case "Box":
            dtype = stored["dtype"]
            parsed = np.uint8 if dtype == "bool" else dtype
            low, high = (
                np.full(stored["shape"], np.array(stored[end]).astype(parsed), dtype) for end in ("low", "high")
            )
            return spaces.Box(low, high, dtype=dtype)
    raise InputError(f"unknown space {stored['type']!r}")


def _custom_part(policy: D3QNPolicy) -> str | None:
    """The part of a policy that only its own code can rebuild, if there is one."""
    if type(policy) not in (D3QNPolicy, CnnPolicy, MultiInputPolicy):
        return f"policy class {type(policy).__name__}"
    if policy.features_extractor_class not in EXTRACTORS or not is_json_serializable(policy.features_extractor_kwargs):
        return f"features extractor {policy.features_extractor_class.__name__}"
    layout = policy.action_space.layout if isinstance(policy.action_space, Subsets) else None
    if layout is not None and type(layout) not in LAYOUTS.values():
        return f"layout {type(layout).__name__}"
    if policy.activation_fn not in ACTIVATIONS:
        return f"activation {getattr(policy.activation_fn, '__name__', 'function')}"
    return None


def describe(policy: D3QNPolicy, **details: Any) -> dict[str, Any]:
    """What :func:`load_policy` needs besides the weights, and further JSON-able details."""
    description = {
        "format_version": FORMAT_VERSION,
        "observation_space": _space_to_json(policy.observation_space),
        "action_space": _space_to_json(policy.action_space),
        **details,
    }
    if policy.normalization is not None:
        description["normalization"] = policy.normalization
    if custom := _custom_part(policy):
        return {**description, "policy": None, "custom_part": custom}
    arguments = {
        "net_arch": [int(width) for width in policy.net_arch],
        "activation_fn": policy.activation_fn.__name__,
        "features_extractor_class": policy.features_extractor_class.__name__,
        "features_extractor_kwargs": policy.features_extractor_kwargs,
        "normalize_images": bool(policy.normalize_images),
        "dueling": bool(policy.dueling),
        "shared_weights": bool(policy.shared_weights),
    }
    if policy.shared_weights:
        arguments |= policy.set_options
    if policy.temperature:
        arguments["temperature"] = policy.temperature
    if policy.layer_norm:
        arguments["layer_norm"] = True
    if not policy.reads_layout:
        arguments["reads_layout"] = False
    return {**description, "policy": arguments}


@contextmanager
def open_for_saving(path: PathOrFile, suffix: str) -> Iterator[io.BufferedIOBase]:
    """An open file as it is, or an atomic write. As in SB3, a path without a suffix gets one."""
    if isinstance(path, str | Path):
        with atomic_write(path if Path(path).suffix else f"{path}.{suffix}") as file:
            yield file
    else:
        yield path


def write_archive(path: PathOrFile, archive: io.BytesIO, description: dict[str, Any]) -> None:
    """Add the description to a zip archive in memory, and write it out."""
    with zipfile.ZipFile(archive, "a") as contents:
        contents.writestr(DESCRIPTION_FILE, json.dumps(description, indent=2), zipfile.ZIP_DEFLATED)
    with open_for_saving(path, "zip") as file:
        file.write(archive.getbuffer())


def save_policy(policy: D3QNPolicy, path: PathOrFile, metadata: dict[str, Any] | None = None) -> None:
    """Write a small file for :func:`load_policy`: the description and the online network's weights.

    :param policy: The policy of a model, or one from :func:`load_policy`
    :param path: A path, which gets ``.zip`` if it has no suffix, or an open file
    :param metadata: A JSON-able dict to keep in the description, such as ``model.metadata``
    """
    if custom := _custom_part(policy):
        raise InputError(f"A policy with the custom {custom} cannot be described. Use D3QNPER.save.")
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as contents, contents.open(WEIGHTS_FILE, "w", force_zip64=True) as file:
        th.save(policy.q_net.state_dict(prefix=_ONLINE), file)
    write_archive(path, archive, describe(policy, metadata=metadata))


def archive_path(path: PathOrFile) -> PathOrFile:
    """``save("run")`` writes run.zip, which is then meant even if there is a folder named run."""
    return f"{path}.zip" if isinstance(path, str | Path) and Path(path).is_dir() else path


@contextmanager
def _open_archive(path: PathOrFile) -> Iterator[zipfile.ZipFile]:
    """A saved archive. Whatever shows that it is damaged, also within the block, becomes an ``InputError``."""
    try:
        file = open_path(archive_path(path), "r", suffix="zip")
    except FileNotFoundError:  # SB3's message names the path with another .zip added
        raise FileNotFoundError(f"No such model file: {path}") from None
    try:
        with zipfile.ZipFile(file) as contents:
            yield contents
    except _SIGNS_OF_DAMAGE as error:
        raise InputError(f"{path} is damaged, or was not saved by D3QNPER.") from error
    finally:
        if file is not path:
            file.close()


@contextmanager
def _open_member(path: PathOrFile, name: str) -> Iterator[io.BytesIO]:
    with _open_archive(path) as contents:
        yield io.BytesIO(contents.read(name))


def is_from_stock_dqn(path: PathOrFile) -> bool:
    """Whether SB3's own ``DQN`` saved a file: it has no description, and Q-networks. No pickled code runs."""
    with _open_archive(path) as contents:
        if DESCRIPTION_FILE in contents.namelist():
            return False
        weights = th.load(io.BytesIO(contents.read(WEIGHTS_FILE)), map_location="cpu", weights_only=True)
        return any(name.startswith(_ONLINE) for name in weights)


def read_description(path: PathOrFile) -> dict[str, Any]:
    """The description in a file from ``D3QNPER.save`` or :func:`save_policy`. No pickled code runs."""
    with _open_member(path, DESCRIPTION_FILE) as file:
        description = json.load(file)
        is_newer = description["format_version"] > FORMAT_VERSION
    if is_newer:
        raise InputError(
            f"{path} has format version {description['format_version']}, and this version of sb3_uwsn reads up to "
            f"{FORMAT_VERSION}. Upgrade sb3_uwsn."
        )
    return description


def load_policy(
    path: PathOrFile,
    observation_space: spaces.Space | None = None,
    action_space: spaces.Space | None = None,
    device: th.device | str = "cpu",
) -> D3QNPolicy:
    """Rebuild a saved policy from its description and weights. No pickled code runs.

    :param path: A file from ``D3QNPER.save`` or :func:`save_policy`
    :param observation_space: Replaces the stored space
    :param action_space: Replaces the stored space. Shared weights fit subset spaces of any size.
    :param device: Where the policy runs
    """
    description = read_description(path)
    if "custom_part" in description:
        raise InputError(
            f"{path} has the custom {description['custom_part']}, which needs pickled code. If you trust the file, "
            "use D3QNPER.load."
        )
    with _open_member(path, WEIGHTS_FILE) as file:
        stored = th.load(file, map_location="cpu", weights_only=True)
        weights = {name.removeprefix(_ONLINE): value for name, value in stored.items() if name.startswith(_ONLINE)}
        arguments = dict(description["policy"])
        for name, known in (("activation_fn", ACTIVATIONS), ("features_extractor_class", EXTRACTORS)):
            arguments[name] = {part.__name__: part for part in known}[arguments[name]]
        if observation_space is None:
            observation_space = _space_from_json(description["observation_space"])
        if action_space is None:
            action_space = _space_from_json(description["action_space"])
    try:
        with th.random.fork_rng(devices=[]):  # the initial weights must not disturb the caller's random numbers
            policy = D3QNPolicy(observation_space, action_space, ConstantSchedule(0.0), **arguments)
        policy.q_net.load_state_dict(weights)
        policy.q_net_target.load_state_dict(weights)
    except (RuntimeError, AssertionError, AttributeError, TypeError) as error:
        raise InputError(
            f"The weights in {path} do not fit observations of shape {observation_space.shape} and the action space "
            f"{action_space}."
        ) from error
    policy.metadata = description.get("metadata")  # type: ignore[assignment]
    policy.normalization = description.get("normalization")
    return policy.to(get_device(device)).eval()
