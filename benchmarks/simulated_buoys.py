"""Logs of drifting buoys whose truth is known. It uses none of the package's own models."""

from typing import NamedTuple

import numpy as np
import pandas as pd

DRIFT = 0.15
"""m/s."""


class Errors(NamedTuple):
    """In degrees and seconds. A sensor strays from its logged position by metres."""

    scatter: float = 5.0
    persistent: float = 4.0
    time: float = 60.0
    bias: float = 5.0
    outliers: float = 0.1
    stray: float = 0.0


USUAL = Errors()


class Trial(NamedTuple):
    log: pd.DataFrame
    times: np.ndarray
    path: np.ndarray
    biases: np.ndarray

    def truth_at(self, times):
        return np.column_stack([np.interp(times, self.times, axis) for axis in self.path.T])


def wander(generator, times, sd, correlation_time, width):
    """Ornstein-Uhlenbeck processes (times, width)."""
    values = sd * generator.normal(size=(len(times), width))
    for k, kept in enumerate(np.exp(-np.diff(times) / correlation_time), 1):
        values[k] = kept * values[k - 1] + np.sqrt(1 - kept**2) * values[k]
    return values


def call_times(generator, n_bursts, n_calls, silence):
    gaps = generator.uniform(2.5, 3.5, (n_bursts, n_calls))
    gaps[:, 0] = generator.uniform(0.1, 1.9, n_bursts) * silence + 3
    return np.cumsum(gaps) - gaps[0, 0]


def swim(generator, times, radius):
    """A whale at about 1.5 m/s, whose course turns slowly and who stays near the buoys."""
    clock = np.arange(0, times[-1] + 10, 10.0)
    pushes = wander(generator, clock, 1.3, 600, 2)
    place = generator.normal(0, radius / 2, 2)
    path = np.empty((len(clock), 2))
    for k, push in enumerate(pushes):
        path[k] = place
        place = place + 10 * (push - place / radius)
    return np.column_stack([np.interp(times, clock, axis) for axis in path.T])


def hop(generator, times, radius):
    """A boat that lies still while it plays, and steams to another station in each silence of over five minutes."""
    gaps = np.diff(times, prepend=0)
    place = generator.uniform(-radius, radius, 2)
    path = np.empty((len(times), 2))
    for k, gap in enumerate(gaps):
        if gap > 300:
            way = generator.uniform(-1.5 * radius, 1.5 * radius, 2) - place
            place = place + way * min(1, 5 * gap / np.hypot(*way))
        path[k] = place
    return path


def simulate(
    seed, errors=USUAL, n_buoys=4, n_bursts=20, n_calls=15, silence=300, radius=1300, move=swim, deaf=0.0, reach=np.inf
):
    """Buoys on a ring of ``radius`` m hear nine calls in ten, each after the sound's travel.

    Each is deaf to a whole burst with the probability ``deaf``, and misses more calls the nearer they are to
    ``reach`` m away, down to one in ten.
    """
    generator = np.random.default_rng(seed)
    times = call_times(generator, n_bursts, n_calls, silence)
    heading = generator.uniform(0, 2 * np.pi)
    current = times[:, None] * DRIFT * np.array([np.sin(heading), np.cos(heading)])
    path = move(generator, times, radius) + current
    angles = 2 * np.pi * (np.arange(n_buoys) + generator.uniform(-0.2, 0.2, n_buoys)) / n_buoys
    spreading = wander(generator, times, radius / 10, 20_000, 2 * n_buoys).reshape(-1, n_buoys, 2)
    buoys = radius * np.column_stack([np.sin(angles), np.cos(angles)]) + current[:, None] + spreading
    strays = wander(np.random.default_rng([seed, 1]), times, errors.stray, 600, 2 * n_buoys).reshape(buoys.shape)
    east, north = np.moveaxis(path[:, None] - buoys - strays, 2, 0)

    biases = generator.normal(0, errors.bias, n_buoys)
    bearings = np.degrees(np.arctan2(east, north)) + biases
    bearings += wander(generator, times, errors.persistent, errors.time, n_buoys)
    bearings += generator.normal(0, errors.scatter, east.shape) * generator.uniform(0.7, 1.3, n_buoys)
    is_wild = generator.random(east.shape) < errors.outliers
    bearings += is_wild * generator.choice([-1, 1], east.shape) * generator.uniform(20, 120, east.shape)
    columns = {
        "time": (times[:, None] + np.hypot(east, north) / 1500).round(3),
        "buoy": np.broadcast_to([f"B{number}" for number in range(n_buoys)], east.shape),
        "bearing": bearings % 360,
        "x": buoys[..., 0],
        "y": buoys[..., 1],
    }
    log = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    is_heard = generator.random(len(log)) < np.clip(1.3 - 1.2 * np.hypot(east, north).ravel() / reach, 0.1, 0.9)
    is_heard &= (generator.random((n_bursts, n_buoys)) >= deaf).repeat(n_calls, axis=0).ravel()
    return Trial(log[is_heard].sort_values("time"), times, path, biases)
