"""``awake``, ``duty`` and ``sentry``. They differ in who sleeps, and share one rule for when to report."""

from typing import Any, ClassVar

import numpy as np

from sb3_uwsn.errors import InputError
from sb3_uwsn.schedulers.base import EnvLike
from sb3_uwsn.schedulers.watch.base import Values, WatchScheduler, chance
from sb3_uwsn.schedulers.watch.tuning import Parameter, tuned_values
from sb3_uwsn.watch.inputs import FRESH_HALF_LIFE, LIMIT, PACKET_HALF_LIFE, STEPS_UNIT

SPREAD_PER_THRIFT = 0.25
"""The spread at which a node reports grows with this power of the thrift, and below a thrift of 1 so does the circle
in which a sentry listens, inversely. Quiet sleeps grow in proportion to the thrift."""


def _steps_ago(values: np.ndarray, half_life: float) -> np.ndarray:
    return np.rint(half_life / values - half_life)


def _is_leaving(nodes: np.ndarray) -> np.ndarray:
    return (nodes["outside"] > 0) & (nodes["outside_soon"] > nodes["outside"])


class Awake(WatchScheduler):
    """Every node listens all the time, and reports when the track needs it.

    :param budget: How many steps to simulate in tuning it to the scenario's promise. Each scenario is tuned once in a
        process. The shipped values serve instead where they fit the scenario and had a larger budget.
    :param values: Values of its ``parameters``. If any is given nothing is tuned, and the others have their usual ones.
    """

    trade_off = "thrift"
    name = "awake"
    parameters: ClassVar[dict[str, Parameter]] = {
        "limit": Parameter(-LIMIT, -0.9, 0.5, "A node reports only if its track's `spread` is above this."),
        "least_gain": Parameter(0.0, 0.1, 0.8, "Its bearing must have this `gain`."),
        "reach": Parameter(-1.0, 0.4, 1.5, "A track outside the field must have an `outside_soon` below this."),
        "vague": Parameter(-LIMIT, 1.5, LIMIT, "Above this `spread`, it reports wherever the track is."),
        "patience": Parameter(-1.0, 0.3, 4.0, "A node that has had no packet since it woke first listens this long."),
    }

    def __init__(self, env: EnvLike, thrift: float = 1.0, budget: int | None = None, **values: float) -> None:
        super().__init__(env, thrift)
        for name, value in values.items():
            if name not in self.parameters:
                raise InputError(f"{self.name} has no option {name!r}: its own are {', '.join(self.parameters)}")
            if not (isinstance(value, int | float) and np.isfinite(value)):
                raise InputError(f"{name} should be a number, got {value!r}")
        self.values |= {name: parameter.usual for name, parameter in self.parameters.items()} | values
        if not values:
            self.values |= tuned_values(self, budget)
            self.values["thrift"] *= thrift

    def choose(self, nodes: np.ndarray, values: Values) -> tuple[Any, Any]:
        return self.sleep(nodes, values), self.reports(nodes, values)

    def sleep(self, nodes: np.ndarray, values: Values) -> Any:
        """Each node's, in steps."""
        return 0

    def is_too_broad(self, nodes: np.ndarray, values: Values) -> np.ndarray:
        """Whether a node's track needs a bearing."""
        return nodes["spread"] > values["limit"] + SPREAD_PER_THRIFT * np.log(values["thrift"])

    def reports(self, nodes: np.ndarray, values: Values) -> np.ndarray:
        """Whether the track needs each node's bearing, as far as that node can tell."""
        caution = np.minimum(values["thrift"], 1.0)  # with no thrift at all, every bearing is offered
        is_coming = (nodes["outside_soon"] < values["reach"]) & ~_is_leaving(nodes)
        matters = (nodes["outside"] < 0) | is_coming | (nodes["spread"] > values["vague"] + np.log(caution))
        is_needed = self.is_too_broad(nodes, values) & (nodes["gain"] > values["least_gain"] * caution) & matters

        # Until it has had a packet, a node cannot tell whether others are holding the target already.
        awake_for = _steps_ago(nodes["fresh"], FRESH_HALF_LIFE)
        has_news = _steps_ago(nodes["packet"], PACKET_HALF_LIFE) <= awake_for
        has_waited = awake_for + chance(nodes, 2) >= values["patience"] * caution
        return (is_needed | (nodes["knows"] == 0)) & (has_news | has_waited)


_EAGER = Awake.parameters | {
    name: Awake.parameters[name]._replace(usual=usual)
    for name, usual in {"limit": -1.6, "least_gain": 0.06, "reach": 0.2, "vague": 0.4, "patience": -0.2}.items()
}
"""Where few nodes listen, a report also tells those who have just woken, so a search starts from more of them."""


class Duty(Awake):
    """Each node listens and sleeps by its own clock, whatever it hears. It takes the arguments of :class:`Awake`."""

    name = "duty"
    parameters = _EAGER | {
        "listen": Parameter(0.0, 1.0, 12.0, "The steps for which a node listens."),
        "sleep": Parameter(0.5, 3.0, 30.0, "The steps for which it then sleeps."),
        "jitter": Parameter(0.0, 0.3, 1.0, "Sleeps vary by up to this share, which keeps the nodes out of step."),
    }

    def sleep(self, nodes: np.ndarray, values: Values) -> Any:
        is_over = _steps_ago(nodes["fresh"], FRESH_HALF_LIFE) + 1 + chance(nodes, 2) >= values["listen"]
        return is_over * values["sleep"] * values["thrift"] * (1 + values["jitter"] * nodes["dice"])


class Sentry(Awake):
    """A node that knows of no target sleeps long, and the longer the deeper it lies in the field. One that has a track
    sleeps until the target is near. It takes the arguments of :class:`Awake`."""

    name = "sentry"
    parameters = _EAGER | {
        "quiet": Parameter(1.0, 11.0, 40.0, "The steps that a node at the edge sleeps when all is quiet."),
        "inner": Parameter(-1.0, 0.7, 4.0, "Their log grows by this for each sensing range `inside`."),
        "near": Parameter(0.1, 0.85, 1.5, "A track is near within this `distance`."),
        "doubt": Parameter(0.0, 0.6, 4.0, "That distance grows by this many spreads."),
        "behind": Parameter(0.1, 0.7, 1.5, "Once the track has passed, that distance has this factor."),
        "nap": Parameter(-1.0, 0.4, 4.0, "The sleep of a near node while the track is good."),
        "lead": Parameter(0.1, 0.8, 1.5, "The share of the time until the track is near that a node sleeps."),
        "aside": Parameter(0.2, 3.5, 6.0, "The quiet sleep's factor for a track that will not come near."),
        "passed": Parameter(0.2, 3.5, 6.0, "The same, for one that has passed or is leaving."),
        "stale": Parameter(-LIMIT, 0.0, LIMIT, "Above this `spread`, a track counts as none."),
        "linger": Parameter(-1.0, 3.5, 6.0, "The steps that a node listens on for a packet after it has heard sound."),
    }

    def sleep(self, nodes: np.ndarray, values: Values) -> Any:
        quiet = values["quiet"] * values["thrift"] * np.exp(values["inner"] * nodes["inside"])
        quiet = quiet * (1 + nodes["dice"] / 4)  # which keeps the nodes out of step
        is_alert = _steps_ago(nodes["heard"], PACKET_HALF_LIFE) + chance(nodes, 2) < values["linger"]
        without_track = np.where(is_alert, 0.0, quiet)

        distance = nodes["distance"]
        closest = nodes["closest"]
        until_closest = nodes["until_closest"] * STEPS_UNIT
        spread = np.exp(nodes["spread"]) * self.scenario.hold_radius / self.scenario.sensor.range
        near = (values["near"] + values["doubt"] * spread) * np.where(until_closest < 0, values["behind"], 1.0)
        near = near / np.minimum(values["thrift"], 1.0) ** SPREAD_PER_THRIFT
        # Along the course, the share of the way to the closest approach that lies within the near circle
        within = np.sqrt(np.maximum(near**2 - closest**2, 0) / np.maximum(distance**2 - closest**2, 1e-9))
        cases = {
            "leaving": (_is_leaving(nodes), values["passed"] * quiet),
            "near": (distance < near, np.where(self.is_too_broad(nodes, values), 0.0, values["nap"])),
            "passed": (until_closest <= 0, values["passed"] * quiet),
            "coming": (closest < near, values["lead"] * until_closest * (1 - within)),
        }
        conditions, sleeps = zip(*cases.values(), strict=True)
        with_track = np.select(conditions, sleeps, default=values["aside"] * quiet)
        return np.where((nodes["knows"] > 0) & (nodes["spread"] < values["stale"]), with_track, without_track)


class RandomChoices(WatchScheduler):
    """Each valid choice is as likely as any other."""

    def choose(self, nodes: np.ndarray, values: Values) -> tuple[Any, Any]:
        return self.sleeps[(chance(nodes, 0) * len(self.sleeps)).astype(int)], chance(nodes, 2) < 0.5
