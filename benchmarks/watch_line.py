"""A watch so small that its optimum is known exactly: three nodes in a line, which cannot hear each other.

A target runs along the line at one speed, and each node hears it for ``CELL`` steps. The level is free of noise, so it
tells a node how far through those steps the target is. A track lives for one step and the radius is wide, so a step is
held just if a node has reported in the one before. No sleep is as long as a cell, so no target goes unnoticed.

Each node then faces a semi-Markov decision process. Its state is the time since the last target reached its cell. The
linear program of their average-cost Bellman equations, with the promise as one more row, gives the optimum over all
policies, with any memory and any randomness.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linprog

from sb3_uwsn.scenario.presets import WATCH_ID, resolve

N_NODES = 3
CELL = 8
STRIDE = 40.0  # m in a step
STEP_TIME = 4.0
SOONEST = 33  # steps from one target to the next: 24 in the field, 4 on either side, and 1 of quiet
QUIET_TIME = 200.0
SLEEPS = (0, 1, 2, 3, 5, 7)
SHARE = 0.8

# J under the evologics preset, from the figures of docs/watch.md
LISTEN = (0.8 + 0.01 + 0.0001) * STEP_TIME
WAKE = LISTEN / STEP_TIME
SLEEP = (0.0025 + 0.0001) * STEP_TIME
REPORT = 35 * 512 / 13_900 + 0.001


def line_scenario(folder, **changes):
    """The watch itself, with its tracks file in a folder."""
    steps = np.arange(-2, 36)
    track = {"time (s)": STEP_TIME * steps, "x": STRIDE * steps - 630, "y": 10.0}
    pd.DataFrame(track).to_csv(folder / "line.csv", index=False)
    return resolve(
        WATCH_ID,
        layout=[(-320, 0, 20), (0, 0, 60), (320, 0, 20)],  # the depths put neighbours just out of the modem's range
        tracks=folder / "line.csv",
        vessels="all",
        modem={"preset": "evologics", "range": 321},
        sensor={"range": CELL * STRIDE / 2, "level_noise_db": 0},
        target={"source_level_db": 140, "speed": 10},
        filter={"restart": False},
        watch={"sleeps": SLEEPS, "quiet_time": QUIET_TIME, "track_life": 1},
        hold_radius=2000,
        hold_share=SHARE,
        **changes,
    )


class Optimum(NamedTuple):
    power: float  # W
    policy: np.ndarray  # (node, state, choice) probabilities


def successors(state, sleep):
    """The chance of each next state. One below ``CELL`` hears a target, and the last stands for all later times."""
    arrives = 1 - math.exp(-STEP_TIME / QUIET_TIME)
    later = state + sleep + 1
    chances = np.zeros(SOONEST)
    n_chances = max(later - SOONEST + 1, 0)
    for wait in range(n_chances):
        chances[n_chances - 1 - wait] = arrives * (1 - arrives) ** wait
    chances[min(later, SOONEST - 1)] += (1 - arrives) ** n_chances
    return chances


def optimum():
    """The unknowns are how often, in each step, each node makes each choice in each state."""
    cases = list(product(range(N_NODES), range(SOONEST), SLEEPS, (0, 1)))
    flows = np.zeros((N_NODES, SOONEST + 1, len(cases)))  # balance of each state, and then of time
    costs, holds, bounds = [], [], []
    for column, (node, state, sleep, reports) in enumerate(cases):
        flows[node, :-1, column] = successors(state, sleep) - np.eye(SOONEST)[state]
        flows[node, -1, column] = sleep + 1
        costs.append(sleep * SLEEP + (sleep > 0) * WAKE + LISTEN + reports * REPORT)
        holds.append(reports and node * CELL + state < N_NODES * CELL - 1)  # the last report comes too late
        bounds.append((0, 0 if reports and state >= CELL else None))
    present = N_NODES * CELL / (SOONEST + 1 / math.expm1(STEP_TIME / QUIET_TIME))
    totals = np.tile(np.eye(SOONEST + 1)[-1], N_NODES)
    found = linprog(costs, -np.array([holds], float), [-SHARE * present], flows.reshape(-1, len(cases)), totals, bounds)
    rates = found.x.reshape(N_NODES, SOONEST, -1) + 1e-15 * np.eye(2 * len(SLEEPS))[0]
    return Optimum(found.fun / STEP_TIME, rates / rates.sum(2, keepdims=True))
