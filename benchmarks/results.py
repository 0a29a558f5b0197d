"""The figures of docs/results.md, as Markdown. Usage: results.py [SECTION ...] [--data FOLDER]

Rules and price factors were tuned with ``compare(seed=1)`` or on seeds near 10**9. Nothing was tuned on SEED.
"""

import timing  # noqa: F401, I001 (it must come before NumPy)

import argparse
import resource
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

from sb3_uwsn import D3QNPER, Scenario, Scheduler, compare, make_scheduler
from sb3_uwsn.scenario.presets import resolve

SEED = 2027
TRACK, LIFETIME, FAULTY = "UWSNTrack-v0", "UWSNLifetime-v0", "UWSNFaulty-v0"
IMAGES = Path(__file__).parent.parent / "docs" / "images"


def interval(row, column, form, unit=""):
    low, high = row[f"{column}_low"], row[f"{column}_high"]
    return f"{row[column]:{form}}{unit} ({low:{form}} to {high:{form}})"


def change(row, column):
    return interval(row, column, "+.2f", "%")


def table(header, rows):
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def against_dp(results):
    header = ["Scheduler", "RMSE, m", "against DP", "Energy, J", "against DP", "Cost", "Lost", "NEES"]
    rows = [
        [
            name,
            f"{row.rmse:.4g}",
            "" if name == "dp" else change(row, "rmse_percent"),
            f"{row.energy:.4g}",
            "" if name == "dp" else change(row, "energy_percent"),
            f"{row.cost:.4f}",
            f"{row.lost:.2%}",
            f"{row.nees:.2f}",
        ]
        for name, row in results.table.iterrows()
    ]
    table(header, rows)


def train(env, steps=50_000, seed=0):
    start = time.process_time()
    model = D3QNPER("MlpPolicy", env, seed=seed).learn(steps)
    print(f"trained {steps:,} steps with seed {seed} in {time.process_time() - start:.0f} s", flush=True)
    return model


def headline(_):
    """Five seeds of the one-line call."""
    models = {f"d3qn, seed {seed}": train(TRACK, seed=seed) for seed in range(5)}
    against_dp(compare(models | {"greedy": "greedy"}, TRACK, n_episodes=1000, seed=SEED))


def field(_):
    """Every scheduler on 10,000 episodes."""
    names = ["pretrained", "pretrained:price_factor=0.62", "greedy", "rollout", "convex", "dp", "ga", "nearest"]
    results = compare([*names, "random", "dp:weight=0", "all"], TRACK, 10_000, SEED + 1, sweep=["greedy"])
    against_dp(results)
    for name, other, metric in ((names[1], "ga", "rmse"), (names[1], "ga", "energy"), (names[0], "rollout", "cost")):
        print(f"{name} against {other}, {metric}:", change(results.difference(name, other).loc[metric], "percent"))
    print("dp's RMSE against greedy's at the same energy:", change(results.matched("dp", "greedy"), "percent"))
    print("us a decision, batched:", (results.summary.decision_time * 1e6).round(1).to_dict())


def real_scenarios(data):
    yield "solent", resolve(scenario="solent", tracks={"path": data / "ais_solent.csv"})
    yield "dasar", resolve(scenario="dasar", layout={"path": data / "layout_dasar.tsv"})


def real(data):
    """Real tracks and a real array."""
    for name, scenario in real_scenarios(data):
        print(f"\n{name}")
        model = train(gym.make(TRACK, scenario=scenario))
        results = compare({"d3qn": model, "greedy": "greedy", "random": "random"}, scenario, 1000, SEED)
        against_dp(results)
        if scenario.tracks:
            print("vessels held out:", results.episodes.vessel.nunique())


def transfer(data):
    """The shipped tracking policy, with no retraining."""
    cases = {f"{k} of {n}": Scenario(n_candidates=n, cluster_size=k) for k, n in ((2, 6), (4, 15), (4, 30))}
    cases |= {"3-D": Scenario(dimensions=3), "0 to 5 of 10": Scenario(cluster_size=(0, 5))}
    cases |= {"8 of 100": Scenario(n_nodes=400, n_candidates=100, cluster_size=8)}
    cases |= dict(real_scenarios(data)) if data else {}
    rows = []
    for name, scenario in cases.items():
        row = compare(["greedy", "pretrained"], scenario, 500, SEED, baseline="greedy").table.loc["pretrained"]
        rows.append([name, *(change(row, f"{metric}_percent") for metric in ("cost", "rmse", "energy"))])
    table(["Scenario", "Cost", "RMSE", "Energy"], rows)


def many_actions(_):
    """Training at 4 of 30. Run it alone, so that the peak memory is its own."""
    env = gym.make(TRACK, n_candidates=30, cluster_size=4)
    model = train(env)
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")
    against_dp(compare({"d3qn": model, "greedy": "greedy"}, env, 500, SEED))


def lives(results):
    rows = [
        [
            name,
            f"{row.life:.1f}",
            interval(row, "life_ratio", ".2f"),
            change(results.table.loc[name], "rmse_percent"),
            change(row, "rmse_shared_percent"),
            f"{results.summary.members[name]:.2f}",
        ]
        for name, row in results.lifetime().iterrows()
    ]
    table(["Scheduler", "Life, passes", "times DP's", "RMSE, whole life", "RMSE, same passes", "Members"], rows)


def lifetime(_):
    """Life to the first death with three nodes, and to the loss of coverage."""
    factors = ["pretrained:price_factor=0.6", "pretrained", "pretrained:price_factor=1.5"]
    sweep = {"battery": [0.012, 0.017, 0.023, 0.03, 0.04, 0.055], "dp": [0.25, 0.3, 0.35, 0.4, 0.5]}
    results = compare([*factors, "battery", "greedy", "dp"], LIFETIME, 200, SEED, sweep=sweep)
    lives(results)
    for name in factors:
        for along in sweep:
            if results.reaches(name, along, at="rmse"):
                matched = results.matched(name, along, metric="life", at="rmse")
                print(f"{name}: life against {along} at the same RMSE", change(matched, "percent"))
    print(f"idling is {idle_share(results):.1%} of DP's energy")
    results = compare(["pretrained", "battery"], LIFETIME, 40, SEED, ends_at="coverage")
    rows = [
        [n, *(interval(row, c, ".0f") for c in ("tracking_life", "life"))] for n, row in results.lifetime().iterrows()
    ]
    table(["Scheduler", "Passes to the first lost track", "to the loss of coverage"], rows)


class DPWithThree(Scheduler):
    def __init__(self, env):
        super().__init__(env)
        self.choose = make_scheduler("dp", LIFETIME).choose


def free_number(_):
    """Life with 0 to 5 nodes a step. The baseline is DP with three, as a rule of the same scenario."""
    env = gym.make(LIFETIME, cluster_size=(0, 5))
    schedulers = {"d3qn": train(env), "battery": "battery", "dp": DPWithThree(env)}
    lives(compare(schedulers, env, 100, SEED))


def idle_share(results):
    scenario = results.scenario
    seconds = scenario.n_steps * scenario.step_time + scenario.pass_gap
    return scenario.battery.idle_power * scenario.n_nodes * seconds / results.summary.energy["dp"]


def idling(_):
    """Plot how the gain in life shrinks as idling takes more."""
    powers = [3e-5, 1e-4, 3e-4, 1e-3, 2e-3, 5e-3, 0.0125]
    runs = [compare(["pretrained", "battery"], LIFETIME, 60, SEED, battery={"idle_power": power}) for power in powers]
    shares = [100 * idle_share(results) for results in runs]
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, style in (("pretrained", "o-"), ("battery", "s--")):
        columns = ["life_ratio", "life_ratio_low", "life_ratio_high"]
        ratio, low, high = np.array([results.lifetime().loc[name, columns] for results in runs], float).T
        axes.errorbar(shares, ratio, [ratio - low, high - ratio], fmt=style, capsize=3, label=name)
    axes.axhline(1, color="grey", linewidth=0.8)
    axes.set(xlabel="Idling, % of DP's energy", ylabel="Life, times DP's")
    axes.legend(frameon=False)
    IMAGES.mkdir(exist_ok=True)
    figure.savefig(IMAGES / "idling.png", dpi=130)


def faults(_):
    """What is owed to the scheduler, and what to the filter."""
    sweep = {"health": [0.02, 0.04, 0.06, 0.09, 0.135, 0.2], "dp": [0.2, 0.3, 0.4, 0.5, 0.8]}
    learners = {"plain": train(gym.make(FAULTY, tracker="plain")), "calibrating": "pretrained"}
    cells = {"dp": [], "health": [], "learned": []}
    for tracker, learner in learners.items():
        results = compare(
            {"dp": "dp", "health": "health", "learned": learner}, FAULTY, 300, SEED, tracker=tracker, sweep=sweep
        )
        for name, row in results.summary.iterrows():
            cells[name].append(f"{interval(row, 'rmse', '.2f')}; {row.energy:.2f} J; NEES {row.nees:.1f}")
        for name, along in (("learned", "health"), ("learned", "dp"), ("health", "dp")):
            if results.reaches(name, along):
                matched = change(results.matched(name, along), "percent")
                print(f"{tracker}: {name}'s RMSE against {along}'s at the same energy: {matched}")
    table(["RMSE, m; energy a pass", *learners], [[name, *row] for name, row in cells.items()])


SECTIONS = (headline, field, real, transfer, many_actions, lifetime, free_number, idling, faults)

if __name__ == "__main__":
    by_name = {section.__name__: section for section in SECTIONS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(by_name))
    parser.add_argument("--data", type=Path, help="the folder of ais_solent.csv and layout_dasar.tsv")
    arguments = parser.parse_args()
    for name in arguments.sections or [name for name in by_name if arguments.data or name != "real"]:
        print(f"\n## {name}: {by_name[name].__doc__}", flush=True)
        by_name[name](arguments.data)
