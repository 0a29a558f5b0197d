"""Measuring a scenario's own units of accuracy and energy, so that nothing needs retuning from one to the next."""

import hashlib
import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from sb3_uwsn.envs.simulator import Simulator
from sb3_uwsn.envs.task import Scale
from sb3_uwsn.files import atomic_write
from sb3_uwsn.jit import cache_root, source_digest
from sb3_uwsn.planning.objective import Objective, good_subsets
from sb3_uwsn.planning.problem import Problem
from sb3_uwsn.scenario.groups import Battery
from sb3_uwsn.scenario.physics import part_stamps
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import file_stamps

FIRST_SEED = 2**62
"""The pilot passes have seeds of their own."""

N_PASSES = 128
MAX_STEPS = 60
MAX_NODES_IN_ALL = 300_000
MAX_MEMBERS = 12
"""These bound the work of the pilots."""

PRICES = 0.01 * 2.0 ** np.arange(7)
"""At which greedy's frontier is traced."""

ENERGY_SAVING = 0.05
SPREAD_ALLOWANCE = 0.01
"""The reward's balance is where a greedy scheduler spends this much less than DP, or sooner has this much more
spread."""


def measure_scale(scenario: Scenario) -> Scale:
    """The scenario's units, from fixed pilot passes. Only what the network knows is used, never the true error.

    The pilots are single passes over a healthy network with full batteries and the plain tracker, so that scenarios
    which differ only in those respects share their units. They replay training vessels alone.
    """
    kept = scenario.model_dump(
        exclude={"n_passes", "pass_gap", "ends_at", "tracker", "observation", "faults", "reward"}
    )
    kept["assumed"].pop("faults", None)
    kept["battery"] |= {"capacity": 1e12, "member_reserve": 0.0, "head_reserve": Battery().head_reserve}
    kept["n_steps"] = min(scenario.n_steps, MAX_STEPS) if scenario.tracks is None else scenario.n_steps
    kept["cluster_size"] = min((sum(scenario.sizes) + 1) // 2, MAX_MEMBERS)
    kept["vessels"] = "all" if scenario.vessels == "all" else "train"
    return _remembered(Scenario(**kept), (*file_stamps(scenario), *part_stamps(scenario)))


@lru_cache(maxsize=64)
def _remembered(pilot: Scenario, stamps: tuple[object, ...]) -> Scale:
    """Where our own source and the settings decide the units, they are kept beside the compiled code."""
    if stamps or not isinstance(pilot.layout, str):  # the user's files, code or array
        return _measure(pilot)
    name = hashlib.sha256(pilot.model_dump_json().encode()).hexdigest()
    file = cache_root() / source_digest(Path(__file__)) / f"{name}.json"
    with suppress(OSError, ValueError, TypeError):  # missing or damaged
        values, checksum = json.loads(file.read_bytes())
        if checksum == zlib.crc32(repr(values).encode()):
            return Scale(*values)
    scale = _measure(pilot)
    values = list(astuple(scale))
    with suppress(OSError), atomic_write(file) as stored:
        stored.write(json.dumps([values, zlib.crc32(repr(values).encode())]).encode())
    return scale


def _measure(pilot: Scenario) -> Scale:
    dearest = pilot.sensor.power * pilot.step_time + pilot.battery.fusion_energy
    dearest += (pilot.modem.transmit_power + pilot.modem.receive_power) * pilot.modem.airtime(1)
    rough = Scale(spread=pilot.sensor.range / 100, energy=max(dearest, 1e-12))
    simulator = Simulator(pilot, rough, min(N_PASSES, max(MAX_NODES_IN_ALL // pilot.n_nodes, 4)), n_threads=1)

    dp = _pilot_outcomes(simulator, simulator.observer.paper_objective)
    spread = dp["spread"].mean()
    energy = max(dp["member_energy"].mean(), 1e-6 * rough.energy)
    frontier = []
    for price in PRICES * (spread / rough.spread) * (rough.energy / energy):
        greedy = _pilot_outcomes(simulator, partial(simulator.observer.spread_objective, price=price))
        frontier.append((greedy["spread"].mean() / spread, greedy["member_energy"].mean() / energy))
    greedy_price, price = _balance(*np.array(frontier).T)
    reported = dp["mock_distance"].sum() / max(np.count_nonzero(dp["n_reports"]), 1)
    values = (spread, energy, price, greedy_price, reported or 1.0, dp["energy"].mean() or 1.0)
    return Scale(*(float(f"{value:.3g}") for value in values))  # rounded, to be the same on every platform


def _pilot_outcomes(simulator: Simulator, objective: Callable[[Problem], Objective]) -> np.ndarray:
    """The outcomes (steps, passes) of minimising an objective in each step of the pilot passes."""
    simulator.seed(FIRST_SEED + np.arange(simulator.n_copies))
    simulator.reset()
    outcomes = []
    for _ in range(min(simulator.scenario.n_steps, MAX_STEPS)):
        problem = simulator.observer.pose(simulator.networks)
        outcomes.append(simulator.step(good_subsets(objective(problem), *simulator.scenario.sizes)).outcomes)
    return np.stack(outcomes)


def _balance(spreads: np.ndarray, energies: np.ndarray) -> tuple[float, float]:
    """The greedy price at the chosen balance, and the slope there of the frontier that the prices trace."""
    progress = np.maximum((1 - energies) / ENERGY_SAVING, (spreads - 1) / SPREAD_ALLOWANCE)
    places = np.arange(len(PRICES))
    place = np.interp(1.0, np.maximum.accumulate(progress), places)
    greedy_price = np.exp(np.interp(place, places, np.log(PRICES)))
    lost, saved = (np.diff(np.interp([place - 1, place + 1], places, curve))[0] for curve in (spreads, -energies))
    return greedy_price, np.clip(lost / max(saved, 1e-9), greedy_price, 4 * greedy_price)
