"""Tracks against the truth: GOSPA (Rahmathullah, García-Fernández and Svensson, 2017), and identities.

GOSPA has the order 1 and alpha 2 here. It is then the sum of the distances of the best pairs, plus half the cut-off for
each target that is missed and for each track that is false.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sb3_uwsn.errors import InputError


class Gospa(NamedTuple):
    """The metric and its three parts, m."""

    total: float
    position: float
    missed: float
    false: float


class Pairs(NamedTuple):
    """Targets and their tracks. Each field is (n_pairs,)."""

    moments: np.ndarray
    targets: np.ndarray  # places in that moment's list
    tracks: np.ndarray
    distances: np.ndarray


def best_pairs(targets: np.ndarray, tracks: np.ndarray, cutoff: float) -> Pairs:
    """The assignment of least cost at each moment, without its pairs that are a cut-off apart.

    :param targets: (moments, m, 2), padded with NaN.
    :param tracks: (moments, n, 2), likewise.
    """
    from scipy.optimize import linear_sum_assignment  # it is slow to import

    distances = np.fmin(np.linalg.norm(targets[:, :, None] - tracks[:, None], axis=3), cutoff)
    rows, columns = np.array([linear_sum_assignment(matrix) for matrix in distances]).transpose(1, 0, 2)
    moments = np.broadcast_to(np.arange(len(distances))[:, None], rows.shape)
    apart = distances[moments, rows, columns]
    return Pairs(*(values[apart < cutoff] for values in (moments, rows, columns, apart)))


def gospa(true_positions: ArrayLike, track_positions: ArrayLike, cutoff: float = 100.0) -> Gospa:
    """The GOSPA of one step, from the two entries of ``info``.

    :param true_positions: (m, 2). Rows of NaN are padding.
    :param track_positions: (n, 2), likewise.
    :param cutoff: The scenario's ``cutoff``, m.
    """
    given = [np.asarray(points, float) for points in (true_positions, track_positions)]
    if any(points.size and points.shape[1:] != (2,) for points in given) or not cutoff > 0:
        raise InputError("gospa takes two arrays of shape (n, 2), and a cutoff above zero")
    targets, tracks = (points.reshape(-1, 2)[~np.isnan(points.reshape(-1, 2)).any(1)] for points in given)
    distances = best_pairs(targets[None], tracks[None], cutoff).distances
    position = float(distances.sum())
    missed, false = (cutoff / 2 * (len(points) - len(distances)) for points in (targets, tracks))
    return Gospa(position + missed + false, position, missed, false)


def count_switches(episodes: np.ndarray, targets: np.ndarray, tracks: np.ndarray, n_episodes: int) -> np.ndarray:
    """(n_episodes,) how often a target's track is another than its last one, from pairs' identities in time's order."""
    order = np.lexsort((targets, episodes))
    episodes, targets, tracks = episodes[order], targets[order], tracks[order]
    is_switch = (np.diff(episodes) == 0) & (np.diff(targets) == 0) & (np.diff(tracks) != 0)
    return np.bincount(episodes[1:][is_switch], minlength=n_episodes)
