"""The comparison again under real modems, where the scenario's is the idealised one."""

import math
from collections.abc import Callable
from typing import Any

from sb3_uwsn.envs.scale import measure_scale
from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation.diagnosis import is_capped, track_fault
from sb3_uwsn.evaluation.measurements import Measurements, is_open_ended
from sb3_uwsn.evaluation.statistics import estimate, with_interval
from sb3_uwsn.scenario.groups import MODEMS, Modem
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import load_site

IDEALISED = "controlled"
REAL = [name for name in MODEMS if name != IDEALISED]

CHEAPEST = "greedy:price=10000"
"""At this price accuracy counts for nothing, so it wakes the cheapest subset in every step."""

STEPS_PER_RUN = 6000
LEAST_EPISODES = 10
"""Each run under a modem takes the comparison's first episodes: enough for that many steps, and at least this many."""

_POWERS = {"power_control", "transmit_power", "receive_power"}

Measure = Callable[[Scenario, int], tuple[Measurements, str]]
"""Compares on a scenario's first episodes, and says which of the schedulers is ``CHEAPEST``."""


def is_idealised(modem: Modem) -> bool:
    """Whether a sender's power follows the distance exactly, and the powers are not those of a real modem that can."""
    presets = (Modem(**MODEMS[name]).model_dump(include=_POWERS) for name in REAL)
    return modem.power_control and modem.model_dump(include=_POWERS) not in presets


def with_modem(scenario: Scenario, name: str) -> Scenario:
    """The scenario with a preset's powers and link. If its packets need longer steps, a pass has fewer of them.

    Where batteries end an episode, they are scaled with a pass's energy, so that lives stay about as long.
    """
    modem = Modem(**(scenario.modem.model_dump(exclude=_POWERS) | MODEMS[name]))
    if modem.range < (spacing := load_site(scenario).spacing):
        raise InputError(f"its range of {modem.range:,.0f} m is less than the nodes' spacing of {spacing:,.0f} m")
    stretch = math.ceil(modem.airtime(scenario.sizes[1]) / scenario.step_time)
    changed = scenario.replace(
        modem=modem.model_dump(), step_time=scenario.step_time * stretch, n_steps=math.ceil(scenario.n_steps / stretch)
    )
    if not is_open_ended(scenario):
        return changed
    capacity = scenario.battery.capacity * _energy_per_pass(changed) / _energy_per_pass(scenario)
    return changed.replace(battery={"capacity": capacity})


def _energy_per_pass(scenario: Scenario) -> float:
    return measure_scale(scenario).step_energy * scenario.n_steps


def measure_modems(results: Measurements, measure: Measure) -> list[dict[str, Any]]:
    """The rows of :attr:`Results.modems`."""
    steps_per_episode = results.runs[results.baseline].passes["steps"].sum() / len(results.seeds)
    n_episodes = min(max(round(STEPS_PER_RUN / steps_per_episode), LEAST_EPISODES), len(results.seeds))
    rows = []
    for modem in (IDEALISED, *REAL):
        try:
            scenario = results.scenario if modem == IDEALISED else with_modem(results.scenario, modem)
            rows += _rows(modem, *measure(scenario, n_episodes))
        except InputError as error:  # the modem does not span the array, say
            rows.append({"modem": modem, "scheduler": "", "withheld": str(error)})
    return rows


def _rows(modem: str, measured: Measurements, cheapest: str) -> list[dict[str, Any]]:
    scenario = measured.scenario
    energies = {name: estimate("energy", run, scenario) for name, run in measured.runs.items()}
    usual = energies[measured.baseline]
    common = {
        "modem": modem,
        "episodes": len(measured.seeds),
        "step_time": scenario.step_time,
        "capacity": scenario.battery.capacity,
        "baseline_energy": usual,
        "avoidable": 1 - min(energies.values()) / usual if usual else math.nan,
    }
    names = [name for name in measured.runs if name not in (measured.baseline, cheapest)]
    return [common | {"scheduler": name} | _changes(measured, name) for name in names or [measured.baseline]]


def _changes(measured: Measurements, name: str) -> dict[str, Any]:
    runs = [measured.runs[name], measured.runs[measured.baseline]]
    for run in runs:
        if fault := track_fault(measured.scenario, run):
            return {"withheld": fault.symptom}
    metrics = ["rmse", "energy"]
    if measured.open_ended and not any(map(is_capped, runs)):
        metrics = ["life", *metrics]
    changes = (with_interval(f"{metric}_percent", measured.percent_change(name, metric)) for metric in metrics)
    return {column: value for columns in changes for column, value in columns.items()} | {"withheld": ""}
