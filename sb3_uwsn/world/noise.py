"""Random numbers that are a function of what they are for.

A draw depends on the episode's key, a stream and a counter, and on no earlier draw. So a seed fixes every node's noise
at every step whatever a scheduler does, and comparisons are paired.
"""

import math

import numpy as np

from sb3_uwsn.jit import inner

LAYOUT, FAULTS, PASS, MOTION, LEVELS, DRIFT, BEARINGS, CURRENT, PERSISTENCE, TRAFFIC, LINKS, DICE = range(12)
CLUTTER = 12
"""The streams."""

Key = np.uint64


@inner
def split(key: Key, counter: int) -> Key:
    """Output ``counter`` of the SplitMix64 generator that is seeded with ``key``."""
    z = key + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inner
def uniform(key: Key, counter: int) -> float:
    """Uniform in (0, 1)."""
    return (float(np.int64(split(key, counter) >> np.uint64(12))) + 0.5) * 2.0**-52


@inner
def between(key: Key, counter: int, low: float, high: float) -> float:
    """Uniform between two values."""
    return low + (high - low) * uniform(key, counter)


@inner
def normal(key: Key, counter: int) -> float:
    """Standard normal, by Leva's ratio of uniforms, which needs a logarithm once in a hundred draws."""
    own = split(key, counter)
    attempt = 0
    while True:
        u = uniform(own, attempt)
        v = 1.7156 * (uniform(own, attempt + 1) - 0.5)
        x, y = u - 0.449871, abs(v) + 0.386595
        q = x * x + y * (0.196 * y - 0.25472 * x)
        if q < 0.27597 or (q < 0.27846 and v * v < -4 * u * u * math.log(u)):
            return v / u
        attempt += 2


@inner
def poisson(key: Key, counter: int, mean: float) -> int:
    """How many events with exponential gaps fall within ``mean``."""
    own = split(key, counter)
    count = 0
    elapsed = -math.log(uniform(own, 0))
    while elapsed < mean:
        count += 1
        elapsed -= math.log(uniform(own, count))
    return count
