"""The metrics, and the paired bootstrap behind every interval.

A metric is held as *draws*: an array whose first entry is the estimate, and whose others are its value in each
resample. All schedulers share the resamples, so arithmetic on draws is paired.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from sb3_uwsn.evaluation.tally import Run
from sb3_uwsn.scenario.settings import Scenario

N_RESAMPLES = 2000
MAX_GROUPS = 500
"""Beyond this, episodes are resampled in that many groups, which gives the same interval."""

DAY = 86_400.0
_Z = float(ndtri(0.975))


class Interval(NamedTuple):
    """A figure and the ends of its 95% interval, which are NaN where there is none."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Metric:
    """How a metric is shown."""

    title: str
    unit: str = ""
    more_is_better: bool = False

    @property
    def noun(self) -> str:
        """The title within a sentence."""
        return self.title if self.title.isupper() else self.title.lower()

    @property
    def label(self) -> str:
        """The title with its unit."""
        return f"{self.title} ({self.unit})" if self.unit else self.title


METRICS = {
    "rmse": Metric("RMSE", "m"),
    "energy": Metric("Energy", "J per pass"),
    "lost": Metric("Lost tracks"),
    "over_limit": Metric("Steps over the limit"),
    "nees": Metric("NEES"),
    "decision_time": Metric("Decision time", "s"),
    "return": Metric("Return", more_is_better=True),
    "cost": Metric("Cost"),
    "members": Metric("Members"),
    "mock_distance": Metric("Mock distance"),
    "bound": Metric("Cramér-Rao bound", "m"),
    "life": Metric("Life", "passes", more_is_better=True),
    "life_days": Metric("Life", "days", more_is_better=True),
    "tracking_life": Metric("Until a lost track", "passes", more_is_better=True),
}
LIFE_METRICS = ("life", "life_days", "tracking_life")
"""These apply to episodes of several passes."""


def ratio_terms(metric: str, passes: np.ndarray, scenario: Scenario) -> tuple[np.ndarray, np.ndarray]:
    """A metric's numerator and denominator in each pass. The metric is the ratio of their sums, or its root."""
    steps = passes["steps"]
    first = passes["number"] == 0
    length = steps / scenario.n_steps
    match metric:
        case "rmse":
            return passes["squared_error"], steps
        case "energy":
            return passes["energy"], length
        case "lost":
            return passes["lost"], passes["complete"]
        case "mock_distance":
            return passes["mock_distance"], passes["reported"]
        case "return":
            return passes["reward"], first
        case "life":
            return length, first
        case "life_days":
            return (steps * scenario.step_time + ~first * scenario.pass_gap) / DAY, first
        case "tracking_life":
            losses = np.cumsum(passes["lost"])
            before = (losses - passes["lost"])[first][passes["episode"]]
            return length * (losses == before), first
    return passes[metric], steps


def ratio(metric: str, numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """A metric from the sums of its terms. It is NaN where nothing was counted."""
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = numerator / denominator
    return np.sqrt(mean) if metric in ("rmse", "bound") else mean


def estimate(metric: str, run: Run, scenario: Scenario) -> float:
    """A metric of one run, without an interval."""
    numerator, denominator = ratio_terms(metric, run.passes, scenario)
    return float(ratio(metric, numerator.sum(), denominator.sum()))


def with_interval(column: str, interval: Interval) -> dict[str, float]:
    """The three columns of a figure: itself, ``_low`` and ``_high``."""
    return {column: interval.estimate, f"{column}_low": interval.low, f"{column}_high": interval.high}


def by_scheduler(rows: dict[str, dict[str, Any]]) -> pd.DataFrame:
    """A table with a row for each name."""
    return pd.DataFrame.from_dict(rows, "index").rename_axis("scheduler")


def percent(draws: np.ndarray, base: np.ndarray) -> np.ndarray:
    """How far ``draws`` lie above ``base``, in percent of its size. It is NaN where that is zero."""
    return 100 * (draws - base) / np.where(base == 0, np.nan, np.abs(base))


class Bootstrap:
    """One set of resamples.

    Simulated episodes are independent, and are resampled. Passes of one real vessel are not, so vessels are resampled
    instead. An episode of several passes holds several vessels, and then both are resampled at once.

    :param n_episodes: How many episodes there are.
    :param vessels: The distinct vessels in them, in rising order.
    """

    def __init__(self, scenario: Scenario, n_episodes: int, vessels: np.ndarray) -> None:
        self.scenario = scenario
        self._vessels = vessels
        self.by_vessel = len(vessels) > 1
        by_episode = scenario.n_passes > 1 or scenario.task == "watch" or not self.by_vessel
        n_groups = min(n_episodes, MAX_GROUPS) if by_episode else 1
        generator = np.random.default_rng(0)
        self._episode_weights = _weights(n_groups, generator)
        self._vessel_weights = _weights(len(vessels), generator)
        self._normals = np.append(0.0, generator.standard_normal(N_RESAMPLES))
        n_units = min(n for n, used in ((n_groups, by_episode), (len(vessels), self.by_vessel)) if used)
        # With few units the bootstrap's spread is too small, and is itself uncertain: widen it to Student's.
        self._widening = stdtrit(n_units - 1, 0.975) / _Z * np.sqrt(n_units / (n_units - 1)) if n_units > 1 else np.nan

    def draws(self, metric: str, run: Run, kept: np.ndarray | None = None) -> np.ndarray:
        """A metric of one run, over the passes that are ``kept``."""
        if metric == "decision_time":
            n_calls, mean, variance = run.timing
            return mean * np.exp(self._normals * np.sqrt(variance / n_calls) / mean)
        passes = run.passes if kept is None else run.passes[kept]
        whole_episodes = self.scenario.n_passes > 1 and metric in ("return", *LIFE_METRICS)
        terms = ratio_terms(metric, passes, self.scenario)
        return ratio(metric, *(self.sums(values, passes, whole_episodes) for values in terms))

    def interval(self, draws: np.ndarray) -> Interval:
        """The estimate and its 95% interval."""
        value = float(draws[0])
        resampled = draws[1:][np.isfinite(draws[1:])]
        if len(resampled) < 0.975 * N_RESAMPLES:
            return Interval(value, np.nan, np.nan)
        low, high = value + self._widening * (np.quantile(resampled, [0.025, 0.975]) - value)
        return Interval(value, float(np.minimum(low, value)), float(np.maximum(high, value)))

    def change(self, draws: np.ndarray, base: np.ndarray, prefix: str = "") -> dict[str, float]:
        """The paired difference from ``base`` as columns: ``diff`` and ``percent``, each with its interval."""
        columns = with_interval(f"{prefix}diff", self.interval(draws - base))
        return columns | with_interval(f"{prefix}percent", self.interval(percent(draws, base)))

    def summary(self, metric: str, run: Run) -> Interval:
        """A metric's estimate and interval, within the values that it can take."""
        value, low, high = self.interval(self.draws(metric, run))
        if metric == "lost" and (n := int(run.passes["complete"].sum())):
            # A rare event may be missing from every resample, so the interval is at least Wilson's.
            centre = (n * value + _Z**2 / 2) / (n + _Z**2)
            reach = _Z * np.sqrt(n * value * (1 - value) + _Z**2 / 4) / (n + _Z**2)
            low = np.fmin(low, min(centre - reach, value))
            high = min(np.fmax(high, centre + reach), 1.0)
        return Interval(value, float(low if metric == "return" else np.maximum(low, 0.0)), float(high))

    def means(self, values: np.ndarray) -> np.ndarray:
        """The draws (draws, k) of the mean over episodes of values (episodes, k)."""
        groups = np.arange(len(values)) % self._episode_weights.shape[1]
        sums = np.zeros((self._episode_weights.shape[1], values.shape[1]))
        np.add.at(sums, groups, values)
        return self._episode_weights @ sums / (self._episode_weights @ np.bincount(groups))[:, None]

    def sums(self, values: np.ndarray, passes: np.ndarray, whole_episodes: bool = False) -> np.ndarray:
        """The draws of a sum over passes. Passes are first summed by group of episodes and by vessel."""
        n_groups = self._episode_weights.shape[1]
        n_vessels = len(self._vessels)
        cells = passes["episode"] % n_groups * n_vessels + np.searchsorted(self._vessels, passes["vessel"])
        by_vessel = self._episode_weights @ np.bincount(cells, values, n_groups * n_vessels).reshape(n_groups, -1)
        return by_vessel.sum(1) if whole_episodes else (by_vessel * self._vessel_weights).sum(1)


def _weights(n: int, generator: np.random.Generator) -> np.ndarray:
    """How often each of ``n`` units is in the sample, and then in each resample."""
    picks = generator.integers(n, size=(N_RESAMPLES, n)) + n * np.arange(N_RESAMPLES)[:, None]
    return np.vstack([np.ones(n), np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)])


def along_curve(xs: np.ndarray, ys: np.ndarray, x: np.ndarray, more_is_better: bool) -> np.ndarray:
    """The value at ``x`` (draws,) of the line through the points (n_points, draws), in each draw.

    Where the line passes ``x`` more than once, its best value counts. Where it falls short, the nearest segment is
    extended.
    """
    left = xs[:-1]
    right = xs[1:]
    sign = -1 if more_is_better else 1
    with np.errstate(divide="ignore", invalid="ignore"):
        values = ys[:-1] + np.where(left == right, 0.0, (x - left) / (right - left)) * np.diff(ys, axis=0)
    gaps = np.maximum(np.maximum(np.minimum(left, right) - x, x - np.maximum(left, right)), 0.0)
    return sign * np.where(gaps == gaps.min(0), sign * values, np.inf).min(0)
