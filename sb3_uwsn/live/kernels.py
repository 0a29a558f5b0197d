"""The network's cycle as kernels that Python can call one at a time, on a batch of one."""

import math

import numpy as np

from sb3_uwsn.jit import kernel
from sb3_uwsn.models.slots import propagation
from sb3_uwsn.network import cycle
from sb3_uwsn.network.memory import Networks, one
from sb3_uwsn.physics.geometry import AT_ONCE, line_of_sight
from sb3_uwsn.physics.motion import Target
from sb3_uwsn.tracking.initiator import open_from_cue


@kernel
def deploy(networks: Networks) -> None:
    cycle.deploy(one(networks, 0))


@kernel
def begin_pass(networks: Networks) -> None:
    cycle.begin_pass(one(networks, 0))


@kernel
def cue(networks: Networks, position: tuple[float, float, float], velocity: tuple[float, float]) -> None:
    open_from_cue(one(networks, 0), position, velocity)


@kernel
def sense(networks: Networks, heard: np.ndarray) -> None:
    cycle.sense(one(networks, 0), heard)


@kernel
def wake_members(networks: Networks, chosen: np.ndarray) -> None:
    cycle.wake_members(one(networks, 0), chosen)


@kernel
def fuse(networks: Networks) -> float:
    return cycle.fuse(one(networks, 0))


@kernel
def losses(models: np.ndarray, positions: np.ndarray, east: float, north: float, variance: float) -> np.ndarray:
    """The loss in dB to each position from a source near a point, at the root of the mean square range."""
    model = models[0]
    result = np.empty(len(positions))
    for i in range(len(positions)):
        node_east, node_north, node_depth = positions[i]
        flat = math.sqrt((east - node_east) ** 2 + (north - node_north) ** 2 + variance)
        source = Target(0.0, flat, model.target_depth, 0.0, 0.0, 0.0, 0.0)
        result[i] = propagation(model).loss(line_of_sight(source, 0.0, 0.0, node_depth, AT_ONCE))
    return result


@kernel
def wait(networks: Networks, duration: float) -> None:
    cycle.wait(one(networks, 0), duration)
