"""Tune the defaults of the ``health``, ``battery`` and ``threshold`` rules, and print them for ``schedulers/``.

Run with ``python benchmarks/tune_rules.py``. Each rule is tuned where the learner is set against it. The price of the
first two stays greedy's, since that is the trade-off which a comparison sweeps. All settings face the same episodes,
which no result and no training uses.
"""

import argparse
import math

import numpy as np
import pandas as pd
from scipy.stats import qmc

from sb3_uwsn import compare
from sb3_uwsn.envs.scale import measure_scale
from sb3_uwsn.scenario.presets import resolve

SEED = 7001
"""Chooses the settings to try, and the episodes of the first round. Each later round takes the next seed."""

N_SETTINGS = 16
N_ROUNDS = 3
"""After each round the better half goes on, to twice the episodes (successive halving)."""


def tune(rule, scenarios, bounds, loss, n_episodes):
    """The best of quasi-random settings, with each argument spread evenly on a log scale between its bounds.

    Each scenario's losses count in proportion to their mean.
    """
    low, high = np.log(list(bounds.values())).T
    points = np.exp(qmc.scale(qmc.Sobol(len(bounds), seed=SEED).random(N_SETTINGS), low, high))
    settings = [{name: float(f"{value:.2g}") for name, value in zip(bounds, point, strict=True)} for point in points]
    named = {f"{rule}:" + ",".join(f"{name}={value}" for name, value in each.items()): each for each in settings}
    names = list(named)
    for round_index in range(N_ROUNDS):
        losses = 0
        for scenario in scenarios:
            own = loss(names, scenario, n_episodes * 2**round_index, SEED + round_index)
            losses += own / own.abs().mean()
        losses = losses.sort_values()
        names = list(losses.index[: math.ceil(len(names) / 2)])
    print(losses.to_string(), end="\n\n", flush=True)
    return named[names[0]]


def cost(names, scenario, n_episodes, seed):
    """The true error plus priced energy. The reward's own spread cannot show that the filter has been misled."""
    summary = compare(names, scenario, n_episodes, seed, baseline=None, equal_terms=False).summary
    scale = measure_scale(scenario)
    step_energy = summary["energy"] / scenario.n_steps
    return summary["rmse"] / scale.spread + scale.price * scenario.reward.energy_weight * step_energy / scale.energy


def lost_life(names, scenario, n_episodes, seed):
    """The shipped policy's life over each rule's, at equal RMSE.

    The return would be a poor guide. It favours steep exponents, which give up so much accuracy that the rule is
    hardly better than DP at the same error, and would be a weak rival.
    """
    ratios = {}
    for name in names:
        row = compare(["pretrained"], scenario, n_episodes, seed, baseline=name).equal_terms.loc["pretrained"]
        ratios[name] = 1 + row["percent"] / 100 if row["metric"] == "life" else math.nan
    return pd.Series(ratios)


def within_five_metres(state, outcome):
    return float(outcome.covariance.trace() < 25) - outcome.energy


def lost_return(names, scenario, n_episodes, seed):
    """Minus the return of the reward that pays for a spread under 5 m."""
    rules = {name: f"{name},limit=5" for name in names}
    results = compare(rules, scenario, n_episodes, seed, reward_fn=within_five_metres, baseline=None, equal_terms=False)
    return -results.summary["return"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", type=float, default=1.0, help="multiplies the number of episodes")
    parser.add_argument("--threshold-only", action="store_true", help="tune only that rule")
    arguments = parser.parse_args()

    def episodes(n):
        return max(round(n * arguments.effort), 2)

    bounds = {"margin": (0.01, 0.15), "price": (0.01, 1)}
    threshold = tune("threshold", [resolve(cluster_size=(0, 3))], bounds, lost_return, episodes(200))
    print(f"MARGIN = {threshold['margin']}\nFALLBACK_PRICE = {threshold['price']}", end="\n\n")
    if arguments.threshold_only:
        return

    faulty = resolve("UWSNFaulty-v0")
    # Outliers make health a poor guide for the plain tracker, and its one default must serve with and without them.
    plain = [faulty.replace(tracker="plain"), faulty.replace(tracker="plain", faults={"outlier_rate": 0})]
    calibrating = tune("health", [faulty], {"distrust": (0.01, 1), "bonus": (0.02, 2)}, cost, episodes(100))
    uncalibrated = tune("health", plain, {"distrust": (0.2, 8)}, cost, episodes(50))
    battery = tune("battery", [resolve("UWSNLifetime-v0")], {"exponent": (2, 20)}, lost_life, episodes(30))

    print(f"BATTERY_EXPONENT = {battery['exponent']}")
    print(f'DISTRUST = {{"plain": {uncalibrated["distrust"]}, "calibrating": {calibrating["distrust"]}}}')
    print(f"BONUS_SHARE = {calibrating['bonus'] / faulty.reward.calibration_weight:.2g}")


if __name__ == "__main__":
    main()
