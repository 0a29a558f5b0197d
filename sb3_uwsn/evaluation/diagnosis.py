"""Whether a run can be judged: what is wrong with its track or its lives, the cause, and the cure."""

import math
from typing import NamedTuple

from scipy.special import chdtri

from sb3_uwsn.evaluation.statistics import DAY, estimate
from sb3_uwsn.evaluation.tally import Run
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import Site

LOST_SHARE_OF_RANGE = 0.25

MOST_LOST = 0.2
"""With a larger share of tracks lost, the RMSE measures how far they stray, and not how well they are scheduled."""

MOST_NEES = 2.0
LEAST_NEES = 0.25
"""Times the number of dimensions. Real vessels, which follow no model exactly, give about 1.15."""

MOST_OUTLIVED = 0.05
"""With a larger share of networks alive after the last pass, their mean life says more of the cap than of them."""


class Fault(NamedTuple):
    """Why a run's track supports no verdict."""

    symptom: str
    advice: str  # the cause and the cure, as sentences


def lost_distance(scenario: Scenario, site: Site) -> float:
    """The error in m past which a track is lost: a quarter of the distance at which a node hears the target.

    An estimate that far off points at other nodes than those that hear, however densely they lie. A sensing range
    beyond all distances that occur, across the field and along a pass, counts as the longest of them.
    """
    longest = math.hypot(*site.size) + _longest_pass(scenario)
    return LOST_SHARE_OF_RANGE * min(scenario.sensor.range, longest)


def track_fault(scenario: Scenario, run: Run, tracker_name: str | None = None) -> Fault | None:
    """What is broken in a run's track, if anything is.

    :param tracker_name: That of the user's tracker, for which advice about our filter would be wrong.
    """
    check_tracker = tracker_name and (
        f"Check that {tracker_name} allows for this scenario's motion and faults: "
        "compare with tracker=calibrating, which shows what our filter makes of them."
    )
    woken = estimate("members", run, scenario)
    lost = estimate("lost", run, scenario)
    nees = estimate("nees", run, scenario)
    is_unheard = woken < min(scenario.sizes[0] / 2, 1)
    symptoms = [f"the nodes seldom heard the target: {woken:.2f} woke in a step on average"] if is_unheard else []
    if lost > MOST_LOST:
        symptoms.append(f"{lost:.0%} of the tracks were lost")
    if symptoms:
        advice = _why_unheard(scenario, run) if is_unheard else check_tracker or _why_lost(scenario, run)
        return Fault(", and ".join(symptoms), advice)
    if not nees <= _highest_nees(scenario, run):
        symptom = f"the filter is inconsistent, with a NEES of {nees:,.1f} where {scenario.dimensions} is honest"
        return Fault(symptom, check_tracker or _why_overconfident(scenario))
    return None


def is_underconfident(scenario: Scenario, run: Run) -> bool:
    """Whether the filter's spread is far wider than its error. The RMSE can then be compared, but not the cost."""
    return estimate("nees", run, scenario) < LEAST_NEES * scenario.dimensions


def is_capped(run: Run) -> bool:
    """Whether too many networks outlived their passes for the mean life to be compared."""
    return run.outlived > MOST_OUTLIVED


def _highest_nees(scenario: Scenario, run: Run) -> float:
    """A few passes may reach a high NEES by chance. At worst each is one chi-squared draw, so allow their 99.9%."""
    n_passes = len(run.passes)
    by_chance = chdtri(n_passes * scenario.dimensions, 0.001) / n_passes
    return max(MOST_NEES * scenario.dimensions, by_chance)


def _longest_pass(scenario: Scenario) -> float:
    return max(scenario.target.speed) * scenario.n_steps * scenario.step_time


def _why_lost(scenario: Scenario, run: Run) -> str:
    faults = scenario.faults
    reported = run.passes["reported"].sum() / run.passes["steps"].sum()
    if reported < 0.9:  # the track often coasts
        if faults.miss_rate + faults.packet_loss > (1 - reported) / 2:
            return "Few bearings reach the head: lower faults.miss_rate and faults.packet_loss, or raise cluster_size."
        if scenario.sizes[0] == 0 and not _leaves_field(scenario):
            return "Too few nodes wake: lower the price of energy, raise the least cluster_size, or check sensor.range."
        return _why_unheard(scenario, run)
    if _leaves_field(scenario):
        return _why_unheard(scenario, run)
    return _unmodelled_faults(scenario) or (
        "The bearings are too few or too poor to hold a track: raise cluster_size, lower step_time, "
        "or check sensor.bearing_floor_deg and the layout."
    )


def _leaves_field(scenario: Scenario) -> bool:
    """Whether simulated passes are longer than a generated field. Real ones are cut to lie inside it."""
    is_generated = isinstance(scenario.layout, str)
    return scenario.tracks is None and is_generated and _longest_pass(scenario) > max(scenario.field_size)


def _why_unheard(scenario: Scenario, run: Run) -> str:
    if _leaves_field(scenario):
        return (
            f"A pass carries the target up to {_longest_pass(scenario):,.0f} m, which takes it out of the field: "
            "lower n_steps or step_time, or widen field_size and add nodes."
        )
    idled = scenario.battery.idle_power * estimate("life_days", run, scenario) * DAY
    if scenario.ends_at != "first_death" and run.most_spent.mean() + idled > 0.9 * scenario.battery.capacity:
        return "Batteries ran out, and their nodes fell silent: raise battery.capacity, or lower n_passes."
    advice = (
        "The target is often out of hearing: check sensor.range and target.source_level_db against the nodes' "
        "spacing, and that a pass (n_steps times step_time) stays among the nodes."
    )
    return advice + (" Nodes also fail: check faults.failure_rate." if scenario.faults.failure_rate > 0 else "")


def _unmodelled_faults(scenario: Scenario) -> str | None:
    faults = scenario.faults
    if scenario.tracker == "plain" and (faults.biased_share > 0 or faults.outlier_rate > 0):
        return "The plain tracker allows for neither biased compasses nor outliers: set tracker=calibrating."
    if scenario.tracker == "plain" and faults.persistent_deg > 0:
        return "The plain tracker takes each bearing's error for a new one: set tracker=calibrating."
    if faults.drift_radius > LOST_SHARE_OF_RANGE * scenario.sensor.range / 2:
        return "Bearings say little from nodes that may be so far from their charted places: lower faults.drift_radius."
    return None


def _why_overconfident(scenario: Scenario) -> str:
    if scenario.assumed.values:
        return "The network's beliefs differ from the world: see the setting assumed."
    if advice := _unmodelled_faults(scenario):
        return advice
    if scenario.tracks is not None:
        return "The real tracks manoeuvre more than the filter expects: raise target.process_noise."
    if scenario.faults.biased_share > 0 or scenario.faults.outlier_rate > 0:
        return "The faults are worse than the tracker expects: raise filter.compass_sd_deg, or raise cluster_size."
    return (
        "The bearings are too few or too poor for the filter: raise cluster_size, lower step_time, "
        "or check sensor.bearing_floor_deg and filter.cue_position_sd."
    )
