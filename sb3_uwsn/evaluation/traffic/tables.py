"""Traffic's figures with their intervals, as the schedulers were set and at equal energy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation.statistics import Bootstrap, along_curve, by_scheduler, ratio, with_interval
from sb3_uwsn.evaluation.traffic.runs import EPISODE, PARTS, TrafficRun
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.traffic.memory import LEDGER

METRICS = ("gospa", *PARTS, "tracked", "false_tracks", "switches", "energy", "woken", "return")
COMPARED = ("gospa", "energy")

Draws = dict[str, np.ndarray]
"""Each metric's estimate, followed by its value in each resample."""


@dataclass(frozen=True, eq=False, repr=False)
class TrafficTables:
    """The tables of a comparison. Columns that end in ``_low`` and ``_high`` bound 95% intervals.

    | Column | Meaning |
    |---|---|
    | ``gospa`` | Its mean over the steps, m: the sum of ``position``, ``missed`` and ``false`` |
    | ``tracked`` | The share of the targets' steps in the field in which they had a track within the cut-off |
    | ``false_tracks`` | The share of the tracks that had a target in fewer than half of their steps |
    | ``switches`` | How often a target's track changed its identity, for each target |
    | ``energy`` | Of all nodes in a step, J. Each of ``LEDGER``'s accounts has a column too. |
    | ``woken`` | Nodes in a step |
    | ``return`` | Of an episode |
    """

    scenario: Scenario
    seeds: Sequence[int]
    baseline: str
    runs: dict[str, dict[float, TrafficRun]]
    """Each scheduler's runs, by the factor on its trade-off. That of 1 is the scheduler as it was set."""
    edges: np.ndarray
    """The field's outline."""

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each scheduler, as it was set."""
        return by_scheduler({name: self._row(draws[1.0]) for name, draws in self._draws.items()})

    @cached_property
    def table(self) -> pd.DataFrame:
        """:attr:`summary`, with the paired differences of GOSPA and energy from the baseline's, in ``_percent``."""
        rows: dict[str, dict[str, float]] = {name: {} for name in self.runs}
        for name, row in rows.items():
            for metric in COMPARED:
                own, base = (self._draws[each][1.0][metric] for each in (name, self.baseline))
                row |= self._bootstrap.change(own, base, f"{metric}_")
        return self.summary.join(by_scheduler(rows))

    @cached_property
    def equal_terms(self) -> pd.DataFrame:
        """A row for each scheduler but the baseline: how far its GOSPA is from that of the baseline at the same energy,
        in ``percent``. Where the baseline's runs do not reach that energy, it is NaN."""
        curve = [draws for _, draws in sorted(self._draws[self.baseline].items())]
        energies, errors = (np.log(np.maximum([draws[key] for draws in curve], 1e-300)) for key in ("energy", "gospa"))
        rows = {}
        for name, runs in self._draws.items():
            own = runs[1.0]
            energy = np.log(np.maximum(own["energy"], 1e-300))
            matched = np.full_like(energy, np.nan)
            if energies[:, 0].min() <= energy[0] <= energies[:, 0].max():
                matched = np.exp(errors[0] if len(curve) == 1 else along_curve(energies, errors, energy, False))
            rows[name] = {"energy": own["energy"][0], "gospa": own["gospa"][0], "baseline_gospa": matched[0]}
            rows[name] |= self._bootstrap.change(own["gospa"], matched)
        return by_scheduler(rows).drop(self.baseline)

    @cached_property
    def frontier(self) -> pd.DataFrame:
        """A row for each scheduler and each factor on its trade-off that was run."""
        rows = {(name, factor): self._row(own[factor]) for name, own in self._draws.items() for factor in sorted(own)}
        return pd.DataFrame.from_dict(rows, "index").rename_axis(["scheduler", "factor"])

    def difference(self, name: str, other: str | None = None) -> pd.DataFrame:
        """A row for each metric: how far one scheduler is from another, by default the baseline, in paired episodes."""
        other = self.baseline if other is None else other
        if unknown := {name, other} - set(self.runs):
            raise InputError(f"there is no scheduler {unknown.pop()!r}: the names are {', '.join(self.runs)}")
        own, base = (self._draws[each][1.0] for each in (name, other))
        return pd.DataFrame({metric: self._bootstrap.change(own[metric], base[metric]) for metric in METRICS}).T

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row for each scheduler and episode, as it was set."""
        tables = {}
        for name, runs in self.runs.items():
            metrics = self._metrics({key: runs[1.0].episodes[key] for key in EPISODE.names or ()})
            tables[name] = pd.DataFrame({"seed": self.seeds} | {metric: metrics[metric] for metric in METRICS})
        return pd.concat(tables, names=["scheduler", "episode"])

    @property
    def targets_at_once(self) -> float:
        """In the field, on average."""
        return float(self.runs[self.baseline][1.0].episodes["target_steps"].mean()) / self.scenario.n_steps

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self.scenario, len(self.seeds), np.array([-1]))

    @cached_property
    def _draws(self) -> dict[str, dict[float, Draws]]:
        def draws(run: TrafficRun) -> Draws:
            means = self._bootstrap.means(run.episodes.view(float).reshape(len(self.seeds), -1))
            return self._metrics(dict(zip(EPISODE.names or (), means.T, strict=True)))

        return {name: {factor: draws(run) for factor, run in runs.items()} for name, runs in self.runs.items()}

    def _metrics(self, sums: Draws) -> Draws:
        """From an episode's sums, or from their means."""
        by_step = {key: sums[key] / self.scenario.n_steps for key in (*PARTS, "energy", "woken", *LEDGER)}
        return by_step | {
            "gospa": by_step["position"] + by_step["missed"] + by_step["false"],
            "tracked": 1 - ratio("", sums["missed"] / (self.scenario.cutoff / 2), sums["target_steps"]),
            "false_tracks": ratio("", sums["false_tracks"], sums["tracks"]),
            "switches": ratio("", sums["switches"], sums["targets"]),
            "return": sums["return"],
        }

    def _row(self, draws: Draws) -> dict[str, Any]:
        row: dict[str, Any] = {}
        for metric in (*METRICS, *LEDGER):
            row |= with_interval(metric, self._bootstrap.interval(draws[metric]))
            if metric != "return":
                row[f"{metric}_low"] = np.maximum(row[f"{metric}_low"], 0.0)
        return row | {f"{share}_high": np.minimum(row[f"{share}_high"], 1.0) for share in ("tracked", "false_tracks")}
