"""The settings that follow from a log, so that a user who wants only positions has nothing to set."""

import math
from typing import Any, get_args

import numpy as np
from scipy.spatial import KDTree

from sb3_uwsn.scenario.bearings import BearingLog
from sb3_uwsn.scenario.idle import flattened
from sb3_uwsn.scenario.layouts import Layout
from sb3_uwsn.scenario.presets import EXAMPLES
from sb3_uwsn.scenario.settings import FromLog, Scenario, merge

RANGE_IN_SPANS = 4.0
"""Beyond this many times the distance between the nodes that hear it, bearings hardly tell a target's range."""

USUAL_CANDIDATES = 10
LONGEST = 2e6
"""The most that a range may be, m."""

AMPLE_BATTERY = 1e12
"""J. A node that has logged a bearing was alive."""

_SET_BY = {"ranges": ("sensor.range", "modem.range"), "step": ("step_time",)}
_NOISE_KEYS = ("sensor.bearing_floor_deg", "sensor.bearing_noise_deg", "faults.persistent_deg")
_NOT_LENT = ("from_log", "layout", "n_nodes", "field_size", "tracker", "sea", "n_candidates", "cluster_size")


def settled(scenario: Scenario, layout: Layout) -> Scenario:
    """The scenario with a list in place of ``from_log: auto``.

    The default scenario is for nodes some 100 m apart. Where its ranges miss the array, the settings that are still at
    their defaults become those of the example ``sonobuoys``.
    """
    if scenario.from_log != "auto":
        return scenario
    defaults = dict(flattened(Scenario().model_dump(mode="json")))
    chosen = {key for key, value in flattened(scenario.model_dump(mode="json")) if defaults.get(key) != value}
    states_noise = chosen & set(_NOISE_KEYS) or scenario.believed().models.sensor is not None
    parts = [] if states_noise else ["noise"]
    if chosen & set(_SET_BY["ranges"]) or node_spacing(layout) <= scenario.modem.range:
        return scenario.replace(from_log=parts)
    lent: dict[str, Any] = {}
    for key, value in flattened(Scenario.from_yaml(EXAMPLES / "sonobuoys.yaml").given()):
        group, _, name = key.partition(".")
        if key not in chosen and group not in _NOT_LENT and not (states_noise and key in _NOISE_KEYS):
            lent = merge(lent, {group: {name: value} if name else value})
    parts += ["ranges"] + ["step"] * ("step_time" not in chosen)
    step_time = max(lent.pop("step_time", scenario.step_time), scenario.step_time)
    return scenario.replace(**lent, step_time=step_time, from_log=parts)


def yielding_to(scenario: Scenario, changes: dict[str, Any]) -> Scenario:
    """The scenario without those parts of ``from_log`` that would undo the user's changes."""
    keys = {key for key, _ in flattened(changes)}
    if scenario.from_log == "auto" or "from_log" in keys:
        return scenario
    kept = [part for part in get_args(FromLog) if part in scenario.from_log and not keys & set(_SET_BY.get(part, ()))]
    return scenario if set(kept) == set(scenario.from_log) else scenario.replace(from_log=kept)


def node_spacing(layout: Layout) -> float:
    """The usual distance from a node to its nearest neighbour, m."""
    flat = np.unique(layout.positions[:, :2], axis=0)
    return float(np.median(KDTree(flat).query(flat, k=2)[0][:, 1]))


def hearing_span(log: BearingLog, layout: Layout) -> float:
    """How far apart the nodes that hear one sound may lie, m: nearly the most between two that report in turn."""
    rows, nodes = np.nonzero(log.reported)
    places = layout.positions[nodes, :2] if log.positions is None else log.positions[rows, nodes]
    distances = np.hypot(*np.diff(places, axis=0).T)[np.diff(nodes) != 0]
    return max(float(np.percentile(distances, 90)) if len(distances) else 0.0, node_spacing(layout))


def with_ranges(scenario: Scenario, log: BearingLog, layout: Layout, span: float) -> Scenario:
    """Ranges, thresholds and batteries under which every bearing of the log takes part."""
    places = (
        np.broadcast_to(layout.positions[:, :2], (*log.bearings.shape, 2)) if log.positions is None else log.positions
    )
    heard = log.reported[..., None]
    sides = places.max(1, initial=-np.inf, where=heard) - places.min(1, initial=np.inf, where=heard)
    widest = np.hypot(*np.maximum(sides, 0).T).max() + np.ptp(layout.positions[:, 2])
    return scenario.replace(
        n_candidates=max(scenario.n_candidates, min(int(log.reported.sum(1).max()), USUAL_CANDIDATES)),
        sensor={"range": _rounded_up(RANGE_IN_SPANS * span), "member_snr_db": -100, "head_snr_db": -100},
        modem={"range": _rounded_up(max(widest, span))},
        battery={"capacity": AMPLE_BATTERY} if scenario.battery.capacity == Scenario().battery.capacity else {},
    )


def with_step(scenario: Scenario, log: BearingLog) -> Scenario:
    """The usual time between the log's steps, and a modem that is fast enough for it."""
    intervals = np.diff(np.asarray(log.times))[~log.begins_target[1:]]
    if not len(intervals):
        return scenario
    step_time = float(f"{np.clip(np.median(intervals), 1e-3, 86_400):.3g}")
    needed = math.ceil(scenario.modem.bit_rate * scenario.modem.airtime(scenario.sizes[1]) / step_time) + 1
    return scenario.replace(step_time=step_time, modem={"bit_rate": max(scenario.modem.bit_rate, needed)})


def _rounded_up(metres: float) -> float:
    """To two digits."""
    unit = 10 ** math.floor(math.log10(max(metres, 10.0)) - 1)
    return min(float((metres // unit + 1) * unit), LONGEST)
