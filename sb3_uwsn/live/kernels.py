"""The network's cycle as kernels that Python can call one at a time, on a batch of one."""

import math

import numpy as np

from sb3_uwsn.jit import inner, kernel
from sb3_uwsn.models.slots import propagation
from sb3_uwsn.network import cycle
from sb3_uwsn.network.memory import Networks, one
from sb3_uwsn.physics.geometry import AT_ONCE, line_of_sight
from sb3_uwsn.physics.motion import Target, X, Y
from sb3_uwsn.tracking.initiator import open_from_cue
from sb3_uwsn.tracking.state import position_variance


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


@inner
def write_nominal_levels(net: Networks, source_level: float, heard: np.ndarray) -> None:
    """Give ``HEARD`` records the levels of a source at the track, or else among their nodes.

    Each range is the root of its mean square. Levels are raised where need be to let the nodes take part.
    """
    model = net.model
    east, north = net.mean[X], net.mean[Y]
    variance = position_variance(net)
    if not (net.status.tracking and variance < model.sensing_range**2):
        east = north = 0.0
        for i in range(len(heard)):
            east += net.nodes[heard[i].node].east / len(heard)
            north += net.nodes[heard[i].node].north / len(heard)
        variance = model.sensing_range**2 / 2
    for i in range(len(heard)):
        node = net.nodes[heard[i].node]
        flat = math.sqrt((east - node.east) ** 2 + (north - node.north) ** 2 + variance)
        source = Target(0.0, flat, model.target_depth, 0.0, 0.0, 0.0, 0.0)
        loss = propagation(model).loss(line_of_sight(source, 0.0, 0.0, node.depth, AT_ONCE))
        least = max(model.member_level, model.head_level) + 1 / (1 + loss)  # which keeps the nearest loudest
        heard[i].level = max(source_level - loss, least)


@kernel
def nominal_levels(networks: Networks, source_level: float, heard: np.ndarray) -> None:
    write_nominal_levels(one(networks, 0), source_level, heard)


@kernel
def wait(networks: Networks, duration: float) -> None:
    cycle.wait(one(networks, 0), duration)
