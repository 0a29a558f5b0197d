"""Each scheduler against the baseline on equal terms: at the same energy, or else at the same error."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from sb3_uwsn.evaluation.diagnosis import is_capped, track_fault
from sb3_uwsn.evaluation.frontier import Match, find_bracket
from sb3_uwsn.evaluation.measurements import Measurements, is_open_ended
from sb3_uwsn.evaluation.statistics import METRICS, by_scheduler, estimate
from sb3_uwsn.evaluation.tally import Run
from sb3_uwsn.scenario.settings import Scenario

ERROR_AT_EQUAL_ENERGY = Match("rmse", at="energy")
ENERGY_AT_EQUAL_ERROR = Match("energy", at="rmse")
LIFE_AT_EQUAL_ERROR = Match("life", at="rmse")

SAME_ENERGY = 0.002
"""Runs whose energies differ by a smaller share are compared as they are. With a modem of fixed power, most do."""

_PERCENTS = ["percent", "percent_low", "percent_high"]


class Way(NamedTuple):
    """One way to put two schedulers on equal terms: one is ``retuned`` until it matches the one that is ``kept``."""

    kept: str
    retuned: str
    match: Match


def matches(scenario: Scenario, *runs: Run) -> list[Match]:
    """What these runs can be compared on, the best first."""
    if is_open_ended(scenario) and not any(map(is_capped, runs)):
        return [LIFE_AT_EQUAL_ERROR, ERROR_AT_EQUAL_ENERGY]
    return [ERROR_AT_EQUAL_ENERGY, ENERGY_AT_EQUAL_ERROR]


def ways(scenario: Scenario, runs: dict[str, Run], name: str, baseline: str) -> Iterator[Way]:
    """The ways to put a scheduler on equal terms with the baseline, the best first."""
    for match in matches(scenario, runs[name], runs[baseline]):
        yield Way(name, baseline, match)
        yield Way(baseline, name, match)


def is_already_equal(scenario: Scenario, runs: dict[str, Run], way: Way) -> bool:
    """Whether the two spend the same as they are set, so that neither needs retuning."""
    energies = [estimate("energy", runs[name], scenario) for name in (way.kept, way.retuned)]
    return way.match.at == "energy" and math.isclose(*energies, rel_tol=SAME_ENERGY)


def why_incomparable(results: Measurements, name: str) -> str | None:
    """Why no retuning would make a scheduler's difference from the baseline mean anything."""
    if name in results.references:
        return "it ignores the cluster size, so it is a reference and no rival"
    for each in (name, results.baseline):
        if track_fault(results.scenario, results.runs[each]):
            return "the track is broken" if each == name else "the baseline's track is broken"
    return None


def equal_terms(results: Measurements) -> pd.DataFrame:
    """See :attr:`Results.equal_terms`."""
    empty = dict.fromkeys(["metric", "at", "retuned", "withheld"], "") | dict.fromkeys(_PERCENTS, math.nan)
    rows = {name: empty | _row(results, name) for name in results.runs if name != results.baseline}
    return by_scheduler(rows).reindex(columns=["metric", "at", *_PERCENTS, "retuned", "withheld"])


def _row(results: Measurements, name: str) -> dict[str, Any]:
    if reason := why_incomparable(results, name):
        return {"withheld": reason}
    reasons = []
    for way in ways(results.scenario, results.runs, name, results.baseline):
        if is_already_equal(results.scenario, results.runs, way):
            return way.match._asdict() | results.difference(name).loc[way.match.metric, _PERCENTS].to_dict()
        if len(results.points(way.retuned)) < 2:
            continue
        if reason := why_withheld(results, way):
            reasons.append(reason)
            continue
        percents = results.matched(way.kept, way.retuned, *way.match)[_PERCENTS].to_numpy()
        if way.retuned == name:  # that is the baseline against the scheduler, so turn it round
            value, high, low = 100 * (1 / (1 + percents / 100) - 1)
            percents = [value, low, high]
        return way.match._asdict() | dict(zip(_PERCENTS, percents, strict=True)) | {"retuned": way.retuned}
    return {"withheld": reasons[0] if reasons else "neither it nor the baseline was run at another trade-off"}


def why_withheld(results: Measurements, way: Way) -> str | None:
    """Why a way gives no figure, or None if it gives one."""
    if reason := results.why_unmatched(way.kept, way.retuned, way.match):
        return f"{way.retuned} was not brought to the same {METRICS[way.match.at].noun} as {way.kept} ({reason})"
    points = results.points(way.retuned)
    bracket = find_bracket(results.scenario, points, results.runs[way.kept], way.match)
    if bracket and way.match.metric == "life" and any(map(is_capped, points[bracket.first : bracket.first + 2])):
        return f"at that RMSE the lives of {way.retuned} hit the cap of n_passes"
    return None
