"""A scheduler's frontier: its runs at several values of its trade-off, and the search for one that matches another's.

A straight line between distant points can lie far from a curved frontier, so a match counts only next to a point that
was run.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation.statistics import estimate
from sb3_uwsn.evaluation.tally import Run
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers.adapters import remake
from sb3_uwsn.schedulers.base import Scheduler

SWEEP_FACTORS = (1 / 16, 1 / 4, 1 / 2, 1, 2, 4, 8, 16)
"""A sweep multiplies the scheduler's own trade-off by these, or its odds if it is a ``weight`` from 0 to 1."""

MOST_GAP = 0.05
"""A match counts if a point that was run lies within this share of it, in both metrics."""

MOST_RUNS = 16
"""A search ends after this many runs, if it has not reached :func:`sought_gap`."""

REACH = 8.0
"""A search goes up to ``exp(REACH)`` times the scheduler's own trade-off, and as far down."""


class Match(NamedTuple):
    """What to compare, and what to hold equal."""

    metric: str
    at: str


class Bracket(NamedTuple):
    """The two neighbouring points of a frontier between which a match lies."""

    first: int  # the index of one; the other follows it
    share: float  # of the way from the first to the other
    gap: float  # from the match to the nearer point, as a share of the match, in the metric where that is larger


def find_bracket(scenario: Scenario, points: Sequence[Run], target: Run, match: Match) -> Bracket | None:
    """Where the line through the points is equal to the target in ``match.at``; the widest such place, or None."""
    xs = [estimate(match.at, point, scenario) for point in points]
    ys = [estimate(match.metric, point, scenario) for point in points]
    x = estimate(match.at, target, scenario)
    found = []
    for i in range(len(points) - 1):
        if min(xs[i], xs[i + 1]) <= x <= max(xs[i], xs[i + 1]):
            run = xs[i + 1] - xs[i]
            rise = ys[i + 1] - ys[i]
            share = (x - xs[i]) / run if run else 0.0
            length = max(_relative(run, x), _relative(rise, ys[i] + share * rise))
            found.append(Bracket(i, share, min(share, 1 - share) * length))
    return max(found, key=lambda bracket: bracket.gap, default=None)


def sought_gap(target: Run) -> float:
    """How close a search comes. It shrinks as the intervals do, so that the straight line's error stays within them."""
    return float(np.clip(0.25 / math.sqrt(target.n_episodes), 0.005, 0.025))


def _relative(change: float, value: float) -> float:
    return abs(change) / max(abs(value), 1e-12)


class Frontier:
    """The runs of one scheduler by the value of its trade-off. Each value is run once.

    :param name: The scheduler's, to show.
    :param play: Runs a scheduler through the comparison's episodes, under a label.
    """

    def __init__(self, name: str, scheduler: Scheduler, play: Callable[[str, Scheduler], Run]) -> None:
        if scheduler.trade_off is None:
            raise InputError(f"cannot sweep {name!r}: it has no trade-off between accuracy and energy")
        self._name = name
        self._scheduler = scheduler
        self._argument = scheduler.trade_off
        self._play = play
        self.own = float(getattr(scheduler, self._argument))
        self.runs: dict[float, Run] = {}
        # A weight lies between 0 and 1, and more of it buys accuracy. Any other trade-off is a price of energy.
        self._is_weight = self._argument == "weight"
        if self._is_weight:
            self._centre = float(logit(self.own)) if 0 < self.own < 1 else 0.0
        else:
            self._centre = math.log(self.own if self.own > 0 else 0.1)

    def checked_values(self, given: Sequence[float] | None) -> list[float]:
        """The values of a sweep in rising order: those given, or else its own and those of ``SWEEP_FACTORS``."""
        if given is None:
            around = (self._value(math.log(factor)) for factor in SWEEP_FACTORS)
            given = [self.own, *(float(f"{value:.3g}") for value in around if not math.isclose(value, self.own))]
        listed = list(given) if isinstance(given, Iterable) else []
        if not listed or not all(isinstance(value, Real) for value in listed):
            raise InputError(f"sweep {self._name!r} over a list of numbers, as [0.1, 0.5]; got {given!r:.60}")
        values = sorted(map(float, listed))
        for value in values:
            self._variant(value)  # a bad value is refused before anything runs
        return values

    def run(self, value: float) -> Run:
        """The run at one value."""
        if value not in self.runs:
            self.runs[value] = self._play(f"{self._name} at {value:.3g}", self._variant(value))
        return self.runs[value]

    def approach(self, target: Run, match: Match, extend: bool) -> bool:
        """Run further values until one lies next to the match with ``target``, and say whether one does.

        :param extend: Whether to look beyond the values that have been run, as well as between them.
        """
        for n_runs in range(MOST_RUNS + 1):
            values = sorted(self.runs)
            bracket = find_bracket(self._scheduler.scenario, [self.runs[value] for value in values], target, match)
            if n_runs == MOST_RUNS or (bracket.gap <= sought_gap(target) if bracket else not extend):
                break
            if bracket:
                low, high = map(self._place, values[bracket.first : bracket.first + 2])
                # False position, kept off the ends so that the bracket shrinks on a curved frontier too.
                place = low + float(np.clip(bracket.share, 0.3, 0.7)) * (high - low)
            else:
                place = self._beyond(values, target, match.at)
            value = self._value(place)
            if value in self.runs or not self._takes(value):
                break
            self.run(value)
        return bracket is not None and bracket.gap <= MOST_GAP

    def _variant(self, value: float) -> Scheduler:
        return remake(self._scheduler, self._scheduler.scenario, **{self._argument: value})

    def _takes(self, value: float) -> bool:
        """Whether it can be made with a value. Nobody asked for a search's values, so a refusal only ends it."""
        try:
            self._variant(value)
        except InputError:
            return False
        return True

    def _beyond(self, values: list[float], target: Run, at: str) -> float:
        """The next place to try, past the end of the frontier that leads towards the target."""
        scenario = self._scheduler.scenario
        first = estimate(at, self.runs[values[0]], scenario)
        last = estimate(at, self.runs[values[-1]], scenario)
        wanted = estimate(at, target, scenario)
        rises = last > first if last != first else self._is_weight == (at == "energy")
        upwards = rises == (wanted > last)
        place = self._place(values[-1] if upwards else values[0])
        missing = _relative(wanted - (last if upwards else first), wanted)
        # Near the usual balance, energy moves by about a tenth when the trade-off changes by a factor of e. Strides
        # then grow fast, so that a target out of reach costs three runs at most.
        stride = max(min(16 * missing, 1.5), 0.7, 4 * abs(place))
        return float(np.clip(place + stride if upwards else place - stride, -REACH, REACH))

    def _place(self, value: float) -> float:
        """The logarithm of the factor by which a value, or its odds, differs from the scheduler's own."""
        logarithm = logit(value) if self._is_weight else math.log(value) if value > 0 else -math.inf
        return float(np.clip(logarithm - self._centre, -REACH, REACH))

    def _value(self, place: float) -> float:
        return float(expit(self._centre + place)) if self._is_weight else math.exp(self._centre + place)
