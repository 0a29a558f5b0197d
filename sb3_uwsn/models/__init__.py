"""The four parts that a user can replace: motion, sensor, propagation and energy.

A part is a ``NamedTuple`` of parameters with plain methods, which are compiled into the step. The world and the network
each hold a set.
"""

from sb3_uwsn.models.energy import AcousticModem
from sb3_uwsn.models.motion import CoordinatedTurn
from sb3_uwsn.models.propagation import LossTable, Spreading, Transition
from sb3_uwsn.models.sensor import Hydrophone
from sb3_uwsn.physics.geometry import Line
from sb3_uwsn.physics.motion import Target, accelerate, steer

__all__ = [
    "AcousticModem",
    "CoordinatedTurn",
    "Hydrophone",
    "Line",
    "LossTable",
    "Spreading",
    "Target",
    "Transition",
    "accelerate",
    "steer",
]
