"""The figures of docs/traffic.md, as Markdown. Usage: traffic.py SECTION [--data FOLDER] [--models FOLDER]

``tune`` prints greedy's defaults. Trained models are kept in the models' folder. ``traffic_peer.py`` has the tracker
against Stone Soup's.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from results import SEED, table
from scipy.optimize import minimize
from watch import kept

from sb3_uwsn import compare, make_scheduler
from sb3_uwsn.cli.pretrain import TRAFFIC_STEPS, train_as_recommended
from sb3_uwsn.evaluation.traffic.wording import details_grid, main_grid, method
from sb3_uwsn.scenario.presets import TRAFFIC_ID, resolve

TUNING_SEED = 7001


def show(results):
    main, details = main_grid(results), details_grid(results)
    rows = [
        [name, *(f"{value} ({interval})" if interval else value for value, interval in cells + details.rows[name])]
        for name, cells in main.rows.items()
    ]
    table(["Scheduler", *main.columns, *details.columns], rows)
    print(method(results), flush=True)


def tuned(scenario, start):
    """Greedy's three options of the highest return, from 400,000 steps: twice those of the learner."""

    def loss(logs):
        greedy = make_scheduler("greedy", scenario, **dict(zip(start, np.exp(logs), strict=True)))
        return -compare({"greedy": greedy}, scenario, 50, TUNING_SEED).summary["return"].iloc[0]

    first = np.log(list(start.values()))
    options = {"maxfev": 40, "initial_simplex": first + 0.5 * np.vstack([np.zeros(3), np.eye(3)])}
    best = minimize(loss, first, method="Nelder-Mead", options=options)
    return {name: float(f"{value:.2g}") for name, value in zip(start, np.exp(best.x), strict=True)}


def tune(_):
    """Greedy's defaults."""
    print(tuned(resolve(TRAFFIC_ID), {"price": 0.003, "search": 0.4, "confirm": 0.5}))


def default(_):
    """The shipped schedulers."""
    show(compare(["pretrained", "greedy", "nearest", "random", "all"], TRAFFIC_ID, 200, SEED))


def seeds(arguments):
    """The learner from further seeds."""
    models = {}
    for seed in (1000, 2000):
        train = partial(train_as_recommended, TRAFFIC_ID, TRAFFIC_STEPS, seed)
        models[f"seed {seed}"] = kept(arguments.models / f"traffic_{seed}.zip", train)
    show(compare(models, TRAFFIC_ID, 200, SEED))


def searches(_):
    """Greedy's search against the exact optimum, where it can be had, and against the genetic one."""
    small = {"n_nodes": 16, "field_size": 700, "cluster_size": (0, 5), "traffic": {"n_targets": 2}}
    show(compare(["pretrained", "greedy", "dp", "ga"], TRAFFIC_ID, 60, SEED, **small))
    show(compare(["ga"], TRAFFIC_ID, 4, SEED))


def faults(_):
    """Biased compasses under each tracker."""
    for tracker, share in (("plain", 0.0), ("plain", 0.2), ("calibrating", 0.2)):
        print(f"\n{tracker} tracker, {share:.0%} biased")
        show(compare(["greedy"], TRAFFIC_ID, 30, SEED, n_steps=500, tracker=tracker, faults={"biased_share": share}))


def solent(arguments):
    """Training and tuning on the scene's earlier half, and the figures from its later one."""
    scenario = resolve(TRAFFIC_ID, "solent", tracks={"path": arguments.data / "ais_solent.csv"})
    train = partial(train_as_recommended, TRAFFIC_ID, TRAFFIC_STEPS, 0, scenario=scenario)
    shipped = make_scheduler("greedy", TRAFFIC_ID)
    start = {name: getattr(shipped, name) for name in ("price", "search", "confirm")}
    options = ",".join(f"{name}={value}" for name, value in tuned(scenario.replace(vessels="train"), start).items())
    schedulers = {"d3qn": kept(arguments.models / "traffic_solent.zip", train), "tuned": f"greedy:{options}"}
    print(options)
    results = compare(schedulers | {name: name for name in ("pretrained", "greedy", "all")}, scenario, 100, SEED)
    show(results)
    for name in results.runs:
        against = results.difference(name, "all").loc[["gospa", "energy"], ["percent", "percent_low", "percent_high"]]
        print(name, "over all:", (1 + against / 100).round(3).to_numpy().tolist())


if __name__ == "__main__":
    sections = {section.__name__: section for section in (tune, default, seeds, searches, faults, solent)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=sections)
    parser.add_argument("--data", type=Path, help="the folder of ais_solent.csv")
    parser.add_argument("--models", type=Path, default=Path("runs/traffic"))
    arguments = parser.parse_args()
    arguments.models.mkdir(parents=True, exist_ok=True)
    sections[arguments.section](arguments)
