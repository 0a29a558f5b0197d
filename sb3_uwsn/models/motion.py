"""How a target moves."""

import math
from typing import NamedTuple

from sb3_uwsn.physics.motion import Noise, Target, accelerate, steer


class CoordinatedTurn(NamedTuple):
    """Constant speed under white acceleration, with a turn rate that wanders about zero."""

    process_noise: float = 0.25
    """Spectral density of the horizontal acceleration, m²/s³."""
    dive_noise: float = 0.01
    """That of the vertical acceleration."""
    turn_variance: float = 0.0
    """Of the turn rate, rad²/s². At zero the target keeps its course."""
    turn_time: float = 15.0
    """The turn rate's correlation time, s."""

    def move(self, target: Target, time: float, dt: float, noise: Noise) -> Target:
        """The target ``dt`` later. The world calls this with random draws, and the filter works out what they can do.

        :param time: Since the pass began, s.
        :param noise: Seven independent standard normal draws.
        """
        moved = accelerate(steer(target, target.turn_rate, dt), dt, noise, self.process_noise, self.dive_noise)
        turn_rate = 0.0
        if self.turn_variance > 0:  # an Ornstein-Uhlenbeck step
            kept = math.exp(-dt / self.turn_time)
            turn_rate = kept * target.turn_rate + math.sqrt(self.turn_variance * (1 - kept * kept)) * noise[6]
        return Target(moved.east, moved.north, moved.depth, moved.vx, moved.vy, moved.vz, turn_rate)
