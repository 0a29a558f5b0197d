"""What a woken node measures, and how well."""

import math
from typing import NamedTuple

from sb3_uwsn.physics.acoustics import NEPERS_PER_DB
from sb3_uwsn.physics.geometry import Line


class Hydrophone(NamedTuple):
    """A directional hydrophone, whose error is ``floor² + noise² / SNR`` in each direction across the line."""

    floor_variance: float = math.radians(2) ** 2
    """The error of a loud target, rad²."""
    noise_variance: float = math.radians(10) ** 2
    """The further error at 0 dB SNR, rad²."""

    def bearing_variance(self, line: Line, snr: float) -> float:
        """The variance of the direction in rad², at an SNR in dB. Infinity means that no bearing is taken."""
        noise_to_signal = math.exp(NEPERS_PER_DB * min(-snr, 100.0))
        return min(self.floor_variance + self.noise_variance * noise_to_signal, 1.0)

    def reading(self, line: Line) -> float:
        """The true value of one further measurement, such as the range. This sensor has none."""
        return math.nan

    def reading_variance(self, line: Line, snr: float) -> float:
        """The variance of that measurement. Infinity means that it is not taken."""
        return math.inf
