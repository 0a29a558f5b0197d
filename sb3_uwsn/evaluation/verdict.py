"""Who did best, in plain sentences. A difference whose interval holds zero is never called a win."""

from typing import TYPE_CHECKING

import pandas as pd

from sb3_uwsn.evaluation.export import cell
from sb3_uwsn.evaluation.statistics import METRICS

if TYPE_CHECKING:
    from sb3_uwsn.evaluation.results import Results

_BEST = {
    "life": "Longest life",
    "rmse": "Lowest error",
    "energy": "Least energy",
    "cost": "Best balance of the two, as the reward weighs them",
}
_CHANGES = {
    "life": ("life", "shorter", "longer"),
    "rmse": ("RMSE", "lower", "higher"),
    "energy": ("energy", "lower", "higher"),
}


def verdict(results: "Results") -> list[str]:
    """The first scheduler against the baseline, and then the best on each count."""
    metrics = ["life", "rmse", "energy"] if results.open_ended else ["rmse", "energy"]
    if results.scenario.sizes[0] > 0 and (woken := results.summary["members"].max()) < 1:
        return [
            f"The nodes seldom heard the target: {woken:.2f} woke in a step on average, so there was little to choose. "
            "Check sensor.range and target.source_level_db against the nodes' spacing."
        ]
    others = [name for name in results.runs if name != results.baseline]
    if not others:
        return [f"Only {results.baseline} was run, so there is nothing to compare."]
    differences = results.difference(others[0])
    changes = [_change(differences.loc[metric], *_CHANGES[metric]) for metric in metrics]
    sentences = [f"{others[0]} against {results.baseline}: {'; '.join(changes)}."]

    # Waking more nodes than the scenario allows is a reference, and no rival.
    rivals = results.summary[results.summary["members"] <= results.scenario.sizes[1] + 1e-9]
    if len(rivals) > 1:
        sentences += [
            _best(results, rivals, metric) for metric in (metrics if results.open_ended else [*metrics, "cost"])
        ]
    return sentences


def _is_clear(row: pd.Series) -> bool:
    return bool(row["diff_low"] > 0 or row["diff_high"] < 0)


def _change(row: pd.Series, noun: str, down: str, up: str) -> str:
    value, interval = cell(row, "percent")
    if not _is_clear(row):
        return f"no clear difference in {noun} ({value}%{interval and f', interval {interval}'})"
    return f"{noun} {value.lstrip('+-')}% {down if row['diff'] < 0 else up} (interval {interval or 'n/a'})"


def _best(results: "Results", rivals: pd.DataFrame, metric: str) -> str:
    first, *rest = rivals[metric].sort_values(ascending=not METRICS[metric].more_is_better, kind="stable").index
    close = [name for name in rest if not _is_clear(results.difference(name, first).loc[metric])]
    return f"{_BEST[metric]}: {first}, " + (f"but not clearly ahead of {', '.join(close)}." if close else "clearly.")
