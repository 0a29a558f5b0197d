"""Some steps of traffic as tables, from which pictures and scores are made."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sb3_uwsn.envs.traffic.stepping import Step

SEEN = np.dtype([("step", np.int64), ("identity", np.int64), ("position", float, 2)])
HEARD = np.dtype([("step", np.int64), ("node", np.int64), ("azimuth", float)])


class Film(NamedTuple):
    """One copy's steps."""

    targets: np.ndarray  # SEEN
    tracks: np.ndarray  # SEEN
    bearings: np.ndarray  # HEARD; each woken node has one more, with an azimuth of NaN


def frame(step: Step, index: int, number: int) -> Film:
    """One copy's part of a step, which has this number."""
    outcome = step.outcomes[index]
    seen = [
        np.array([(number, *point) for point in points[index, :count].tolist()], SEEN)
        for points, count in ((step.targets, outcome["n_targets"]), (step.tracks, outcome["n_tracks"]))
    ]
    members = zip(step.members[index, : outcome["n_members"]].tolist(), step.reports["azimuth"][index], strict=False)
    heard = [
        (number, node, each) for (node, count), azimuths in members for each in (np.nan, *azimuths[: max(count, 0)])
    ]
    return Film(seen[0], seen[1], np.array(heard, HEARD))


def joined(frames: Sequence[Film]) -> Film:
    """One film of several."""
    return Film(*map(np.concatenate, zip(NO_FILM, *frames, strict=True)))


NO_FILM = Film(np.zeros(0, SEEN), np.zeros(0, SEEN), np.zeros(0, HEARD))
