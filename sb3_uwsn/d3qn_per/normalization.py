"""The statistics of a ``VecNormalize``, which a policy that was trained under one cannot do without."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecNormalize

from sb3_uwsn.errors import InputError


@dataclass(frozen=True)
class Normalization:
    """What a ``VecNormalize`` does to observations: ``clip((x - mean) / deviation, -limit, limit)``."""

    mean: np.ndarray
    deviation: np.ndarray
    limit: float

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        return ((observations - self.mean) / self.deviation).clip(-self.limit, self.limit).astype(np.float32)


def describe_statistics(env: VecNormalize | None) -> dict[str, Any] | None:
    """The statistics as JSON, or None if observations are left raw. Of Dict observations only the keys are noted."""
    if env is None or not env.norm_obs:
        return None
    if isinstance(env.obs_rms, dict):
        return {"keys": list(env.obs_rms)}
    deviation = np.sqrt(env.obs_rms.var + env.epsilon)
    return {"mean": env.obs_rms.mean.tolist(), "deviation": deviation.tolist(), "limit": float(env.clip_obs)}


def read_statistics(described: dict[str, Any] | None) -> Normalization | None:
    """The normalisation that :func:`describe_statistics` described."""
    match described:
        case None:
            return None
        case {"mean": list(mean), "deviation": list(deviation), "limit": float(limit)}:
            return Normalization(np.array(mean), np.array(deviation), limit)
    raise InputError("the model was trained under VecNormalize, but does not hold statistics that can be applied")
