"""Opening saved models and RL Zoo's run folders. Only other algorithms' models need pickle."""

import json
import pickle
import zipfile
import zlib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.utils import ConstantSchedule

from sb3_uwsn.d3qn_per.normalization import Normalization, read_statistics
from sb3_uwsn.d3qn_per.storage import DESCRIPTION_FILE, load_policy, read_description
from sb3_uwsn.errors import InputError
from sb3_uwsn.scenario.yaml_files import MAX_BYTES, BoundedLoader, read_yaml

_OURS = "sb3_uwsn.d3qn_per"
_NEEDED = ("policy_class", "policy_kwargs", "observation_space", "action_space")
_WRAPPERS = ("env_wrapper", "vec_env_wrapper", "frame_stack")
"""The zoo's settings that change what a model sees or does."""


def open_model(path: Path, trust: bool = False, wrappers: Collection[str] = ()) -> tuple[Any, Normalization | None]:
    """The policy in a model file or a run folder, and the normalisation that it was trained under.

    The policy's ``metadata`` holds the scenario that it was trained in, if the file or its run folder says.

    :param wrappers: The names of the wrappers that it will act through. A zoo run that needs others is refused.
    """
    file = _model_file(path)
    zoo_runs = {folder: _zoo_config(folder, wrappers) for folder in _zoo_folders(file.parent)}
    try:
        with zipfile.ZipFile(file) as archive:
            names = archive.namelist()
            data: Any = json.loads(archive.read("data")) if "data" in names else None
        description = read_description(file) if DESCRIPTION_FILE in names else {}
        if description:
            needs_pickle = data is not None and "custom_part" in description
        else:  # one of ours that has lost its description is damaged
            needs_pickle = "per_alpha" not in data and not data["policy_class"]["__module__"].startswith(_OURS)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, AttributeError):
        raise InputError(f"{file} is damaged, or is not a model saved by Stable-Baselines3") from None
    # What the file says of itself only chooses the loader. The one that unpickles always asks for trust.
    policy: Any = _unpickle_policy(file, data, trust) if needs_pickle else load_policy(file)
    policy.metadata = description.get("metadata") or _zoo_metadata(zoo_runs)
    normalization = _normalization(zoo_runs) or read_statistics(description.get("normalization"))
    if normalization and normalization.mean.shape != policy.observation_space.shape:
        raise InputError(f"the VecNormalize statistics in {file.parent} are not those of {file.name}")
    return policy, normalization


def _model_file(path: Path) -> Path:
    """A folder stands for its final model, as in the zoo's ``enjoy``, or for the best one if training was cut short."""
    final = [folder.with_name(f"{folder.name}.zip") for folder in _zoo_folders(path)]
    for file in (path, *final, path / "model.zip", path / "best_model.zip", Path(f"{path}.zip")):
        if file.is_file():
            return file
    if path.is_dir():
        raise InputError(f"{path} holds no model: give one run's folder, such as logs/d3qn_per/UWSNTrack-v0_1")
    raise InputError(f"no such model file or folder: {path}")


def _zoo_folders(run: Path) -> list[Path]:
    """The zoo keeps a run's settings in a folder that is named after the environment."""
    return sorted(config.parent for config in run.glob("*-v[0-9]*/config.yml"))


def _zoo_config(folder: Path, wrappers: Collection[str]) -> dict[str, Any]:
    """A zoo run's hyperparameters, as text. A run that was trained through other wrappers than these is refused."""
    file = folder / "config.yml"
    try:
        if file.stat().st_size > MAX_BYTES:
            raise yaml.YAMLError
        root = yaml.compose(file.read_bytes(), BoundedLoader)  # within a scenario file's limits
        listed = yaml.constructor.BaseConstructor().construct_document(root)  # nothing but text, lists and dicts
        config = dict(listed[0] if isinstance(listed, list) else listed)  # the zoo writes an OrderedDict
    except (yaml.YAMLError, RecursionError, LookupError, TypeError, ValueError, AttributeError):
        raise InputError(f"{file} is damaged") from None
    for setting in (name for name in _WRAPPERS if _is_on(config, name)):
        needed = ["VecFrameStack"] if setting == "frame_stack" else _class_names(config[setting])
        if missing := [name for name in needed if name not in wrappers]:
            raise InputError(
                f"{folder.parent} was trained with {setting}, so without {missing[0]} the model would not act as it "
                "was trained to. Give compare() an env with the same Gymnasium wrappers, or run `sb3-uwsn enjoy`"
            )
    return config


def _class_names(entry: Any) -> list[str]:
    """The zoo gives a wrapper as an import path, or as a dict from that to its arguments; and several in a list."""
    if isinstance(entry, list | dict):
        return [name for part in entry for name in _class_names(part)]
    return [entry.rpartition(".")[2]]


def _is_on(config: dict[str, Any], name: str) -> bool:
    value = config.get(name)
    return bool(value) and not (isinstance(value, str) and value.lower() in ("null", "false"))


def _zoo_metadata(zoo_runs: Iterable[Path]) -> dict[str, Any] | None:
    """The scenario that a zoo run keeps beside its model, for algorithms whose files do not hold it."""
    for folder in zoo_runs:
        if (file := folder / "scenario.yaml").is_file():
            return {"env_id": folder.name, "scenario": read_yaml(file)}
    return None


def _unpickle_policy(file: Path, data: dict[str, Any], trust: bool) -> Any:
    if not trust:
        raise InputError(
            f"{file} is not a plain D3QNPER model, so only SB3's loader can open it, which runs pickled code. "
            "If you trust the file, add --trust, or trust=True in Python"
        )
    try:
        unused = dict.fromkeys(set(data) - set(_NEEDED))
        stored: Any = load_from_zip_file(file, custom_objects=unused, device="cpu")
        kind, options, observations, actions = (stored[0][key] for key in _NEEDED)
        policy = kind(observations, actions, ConstantSchedule(0.0), **options)
        policy.load_state_dict(stored[1]["policy"])
    except Exception as error:  # unpickling can raise anything
        reason = " ".join(str(error).split())
        raise InputError(f"SB3 cannot open {file}: {type(error).__name__}: {reason:.200}") from error
    return policy


class _Inert:
    """Stands for every class and function that a pickle names, and only keeps what it is given."""

    arguments: tuple[Any, ...] = ()
    state: Any = ()

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def floats(self) -> np.ndarray:
        """The values, if this stands for a flat array of float64."""
        return np.frombuffer(
            [part for part in (*self.arguments, *self.state) if isinstance(part, bytes | bytearray)][-1]
        )


class _InertReader(pickle.Unpickler):
    """Reads the data in a pickle without importing or calling anything that it names."""

    def find_class(self, module: str, name: str) -> type:
        return _Inert


def _normalization(zoo_runs: dict[Path, dict[str, Any]]) -> Normalization | None:
    for folder, config in zoo_runs.items():
        if not _is_on(config, "normalize"):
            continue
        file = folder / "vecnormalize.pkl"
        try:
            with file.open("rb") as opened:
                settings = _InertReader(opened).load().state
            if settings["norm_obs"]:
                moments = settings["obs_rms"].state
                deviation = np.sqrt(moments["var"].floats() + settings["epsilon"])
                return Normalization(moments["mean"].floats(), deviation, float(settings["clip_obs"]))
        except FileNotFoundError:
            raise InputError(f"{folder.parent} was trained with VecNormalize, but {file} is missing") from None
        except (pickle.UnpicklingError, EOFError, LookupError, AttributeError, TypeError, ValueError):
            raise InputError(f"{file} is damaged") from None
    return None
