from typing import NamedTuple

import numpy as np
import pytest

from sb3_uwsn.jit import kernel
from sb3_uwsn.schedulers.adapters import as_scheduler
from sb3_uwsn.tracking.state import HEARD
from sb3_uwsn.world import hearing, target, truth


@kernel
def overhear(worlds, heard):
    """The levels and the cue that the world has just given to its network."""
    world = truth.one(worlds, 0)
    return hearing.listen(world, heard), target.noisy_cue(world)


class Measured(NamedTuple):
    time: float
    begins_pass: bool
    cue: tuple
    levels: dict
    bearings: dict
    elevations: dict
    info: dict


@pytest.fixture(scope="session")
def record_episode():
    """Play an episode, and return the nodes' positions and each step's measurements."""

    def record(env, scheduler, seed):
        env, steps, done = env.unwrapped, [], False
        env.reset(seed=seed)
        rule, worlds = as_scheduler(scheduler, env), env.core.simulator.worlds
        positions, heard = env.state.node_positions, np.empty(env.scenario.n_nodes, HEARD)
        while not done:
            n_heard, cue = overhear(worlds, heard)
            before = float(worlds.truth["time"][0]), env.state.step == 0, cue, dict(heard[:n_heard].tolist())
            *_, terminated, truncated, info = env.step(env.action_space.encode_rows(rule.decide(env.state.arrays))[0])
            members = env.core.last_step.members[0, : len(info["members"])]
            reports = (dict(members[["node", angle]].tolist()) for angle in ("azimuth", "elevation"))
            steps.append(Measured(*before, *reports, info))
            done = terminated or truncated
        return positions, steps

    return record


@pytest.fixture(scope="session")
def grid():
    """Nine nodes, 150 m apart."""
    return np.array([(east, north, 20.0) for north in (-150, 0, 150) for east in (-150, 0, 150)], float)


@pytest.fixture(scope="session")
def bearings_to():
    return lambda place, positions: np.arctan2(*(np.asarray(place) - positions[:, :2]).T)
