"""Sound in the sea: absorption, ambient noise and transmission loss."""

import math

from sb3_uwsn.jit import inner

NEPERS_PER_DB = math.log(10) / 10
"""``exp(NEPERS_PER_DB * level)`` is the power ratio of a level in dB."""

CLUTTER_EXCESS = 3.0
"""A false alarm's level exceeds the threshold by an exponential amount, with this mean in dB."""


def thorp_absorption(frequency: float) -> float:
    """Absorption in dB/m at a frequency in Hz."""
    f2 = (frequency / 1000) ** 2
    return (0.11 * f2 / (1 + f2) + 44 * f2 / (4100 + f2) + 2.75e-4 * f2 + 0.003) / 1000


def ambient_noise(frequency: float, shipping: float, wind: float) -> float:
    """Turbulence, shipping, wind and thermal noise together, in dB re 1 µPa²/Hz."""
    f = frequency / 1000
    log = math.log10
    levels = (
        17 - 30 * log(f),
        40 + 20 * (shipping - 0.5) + 26 * log(f) - 60 * log(f + 0.03),
        50 + 7.5 * math.sqrt(wind) + 20 * log(f) - 40 * log(f + 0.4),
        -15 + 20 * log(f),
    )
    return 10 * log(sum(10 ** (level / 10) for level in levels))


@inner
def transmission_loss(distance: float, spreading: float, absorption: float) -> float:
    """The loss in dB over a distance in m, from the reference distance of 1 m."""
    return spreading / NEPERS_PER_DB * math.log(max(distance, 1.0)) + absorption * distance
