"""The network's cycle as kernels that Python can call one at a time, on a batch of one."""

import numpy as np

from sb3_uwsn.jit import kernel
from sb3_uwsn.network import cycle, update
from sb3_uwsn.network.memory import Networks, one


@kernel
def deploy(networks: Networks) -> None:
    cycle.deploy(one(networks, 0))


@kernel
def begin_pass(networks: Networks) -> None:
    cycle.begin_pass(one(networks, 0))


@kernel
def cue(networks: Networks, position: tuple[float, float, float], velocity: tuple[float, float]) -> None:
    cycle.cue(one(networks, 0), position, velocity)


@kernel
def sense(networks: Networks, heard: np.ndarray) -> None:
    cycle.sense(one(networks, 0), heard)


@kernel
def wake_members(networks: Networks, chosen: np.ndarray) -> None:
    cycle.wake_members(one(networks, 0), chosen)


@kernel
def fuse(networks: Networks) -> float:
    return update.fuse(one(networks, 0))


@kernel
def wait(networks: Networks, duration: float) -> None:
    cycle.wait(one(networks, 0), duration)
