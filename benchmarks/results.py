"""The figures of docs/results.md, as Markdown. Usage: results.py [SECTION ...] [--data FOLDER]

The rules were tuned, and the shipped policies chosen, with ``compare`` seeds from 7001. Nothing was tuned on SEED.
"""

import timing  # noqa: F401, I001 (it must come before NumPy)

import argparse
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

from sb3_uwsn import D3QNPER, Scenario, Scheduler, compare, make_scheduler
from sb3_uwsn.cli.pretrain import train_shipped
from sb3_uwsn.evaluation.modems import CHEAPEST, IDEALISED, REAL, with_modem
from sb3_uwsn.scenario.presets import resolve
from sb3_uwsn.sweeps.results import mean_interval

SEED = 2027
STEPS = 50_000
TRACK = "UWSNTrack-v0"
LIFETIME = "UWSNLifetime-v0"
FAULTY = "UWSNFaulty-v0"


def interval(row, column, form, unit=""):
    low, high = row[f"{column}_low"], row[f"{column}_high"]
    return f"{row[column]:{form}}{unit} ({low:{form}} to {high:{form}})"


def change(row, column="percent", digits=2):
    return interval(row, column, f"+.{digits}f", "%")


def table(header, rows):
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def on_equal_terms(results, name, digits=2):
    """The difference from the baseline in life at equal RMSE or, where lives are fixed, in RMSE at equal energy."""
    if name == results.baseline:
        return ""
    row = results.equal_terms.loc[name]
    if row["withheld"] or row["metric"] != ("life" if results.open_ended else "rmse"):
        return "no match"
    return change(row, digits=digits)


def as_set(results, name, metric, digits=1):
    """The difference from the baseline, with neither of the two retuned."""
    return "" if name == results.baseline else change(results.table.loc[name], f"{metric}_percent", digits)


def against_both(schedulers, rule, scenario, n_episodes, seed=SEED):
    """Two comparisons on the same episodes: with DP as the baseline, and with the task's best rule."""
    everyone = schedulers | {rule: rule, "dp": schedulers.get("dp", "dp")}
    return [compare(everyone, scenario, n_episodes, seed, baseline=baseline) for baseline in ("dp", rule)]


def standings(dp, rule):
    """The table of the two comparisons of ``against_both``, where all episodes are equally long."""
    header = ["Scheduler", "RMSE at equal energy, against `dp`", f"against `{rule.baseline}`"]
    rows = []
    for name, row in dp.summary.iterrows():
        equal = [on_equal_terms(results, name) for results in (dp, rule)]
        rows.append([name, *equal, f"{row.rmse:.4g}", f"{row.energy:.4g}", f"{row.nees:.2f}"])
    table([*header, "RMSE, m", "Energy, J", "NEES"], rows)
    print(f"\nmost tracks lost: {dp.summary['lost'].max():.2%}")


def train(env_id, seed=0, **settings):
    return train_shipped(env_id, STEPS, seed, **settings)


def headline(_):
    """Five seeds of the one-line call."""
    models = {}
    for seed in range(5):
        start = time.process_time()
        models[f"d3qn, seed {seed}"] = D3QNPER("MlpPolicy", TRACK, seed=seed).learn(STEPS)
        print(f"seed {seed}: {time.process_time() - start:.1f} s", flush=True)
    dp, greedy = against_both(models, "greedy", TRACK, 4000)
    standings(dp, greedy)
    print()
    for name in models:
        print(f"{name}, as set against dp: energy {as_set(dp, name, 'energy')}, RMSE {as_set(dp, name, 'rmse')}")
        print(f"{name}, cost against greedy: {as_set(greedy, name, 'cost', 2)}")
    thrifty = compare(["dp:weight=0.4"], TRACK, 4000, SEED, equal_terms=False)
    print("dp:weight=0.4:", *(f"{metric} {as_set(thrifty, 'dp:weight=0.4', metric)}" for metric in ("energy", "rmse")))


def field(_):
    """The other schedulers, on the headline's episodes."""
    names = ["pretrained", "rollout", "convex", "ga", "nearest", "random"]
    standings(*against_both({name: name for name in names}, "greedy", TRACK, 4000))


def ten_updates(_):
    """The network before it has learnt much."""
    models = {}
    for seed in range(3):
        model = D3QNPER("MlpPolicy", TRACK, seed=seed)
        model.learn(model.learning_starts + 10 * model.train_freq.frequency * model.n_envs)
        models[f"{model._n_updates} updates, seed {seed}"] = model
    results = compare(models | {"pretrained": "pretrained", "greedy": "greedy"}, TRACK, 4000, SEED, equal_terms=False)
    table(["Scheduler", "Cost against `dp`"], [[name, as_set(results, name, "cost", 2)] for name in results.runs])


def modems(_):
    """The real modems beside the default, with a model trained for each."""
    rows = []
    for modem in (IDEALISED, *REAL):
        scenario = with_modem(resolve(TRACK), modem)
        model = train(TRACK, scenario=scenario)
        dp, greedy = against_both({"d3qn": model}, "greedy", scenario, 2000)
        cheapest = compare([CHEAPEST], scenario, 2000, SEED, equal_terms=False).table.loc[CHEAPEST]
        equal = [on_equal_terms(results, "d3qn") for results in (dp, greedy)]
        energies = [as_set(dp, "d3qn", "energy", 2), f"{dp.summary.energy['dp']:.3g}"]
        rows.append([modem, *equal, *energies, f"{cheapest.energy_percent:+.2f}%"])
    header = ["Modem", "RMSE at equal energy, against `dp`", "against `greedy`", "Energy as set, against `dp`"]
    table([*header, "DP's energy, J", "Cheapest nodes, against `dp`"], rows)


def level_reports(_):
    """What it would cost if the nodes that hear sent the head their levels, in packets as short as a command."""
    default = resolve(TRACK)
    modem = default.modem
    # A candidate's cost holds one command and one report over its link to the head. Both cost the same for each bit.
    off_air = default.sensor.power * default.step_time + default.battery.fusion_energy
    share_of_bits = modem.command_bits / (modem.command_bits + modem.report_bits)

    env = gym.make(TRACK, n_candidates=default.n_nodes)  # so that every node above the threshold is listed
    greedy = make_scheduler("greedy", env)
    counted = compare(["dp"], TRACK, 200, SEED)
    spent = []  # (steps, places) in J
    for seed in counted.seeds:
        observation, _ = env.reset(seed=seed)
        for _ in range(default.n_steps):
            costs = env.unwrapped.state.costs
            spent.append(np.pad((costs - off_air) * share_of_bits, (0, default.n_nodes - len(costs))))
            observation = env.step(greedy.predict(observation)[0])[0]

    by_pass = np.reshape(spent, (len(counted.seeds), default.n_steps, -1)).sum(1)
    energy = counted.summary.energy["dp"]
    print(f"DP's counted energy is {energy:.1f} J a pass")
    for who, n_places in (("all who hear", default.n_nodes), ("the candidates alone", default.n_candidates)):
        mean, low, high = mean_interval(by_pass[:, :n_places].sum(1))
        print(f"{who}: {mean:.1f} J a pass ({low:.1f} to {high:.1f}), {mean / energy:.1f} times that")


def real_scenarios(data):
    yield "solent", resolve(scenario="solent", tracks={"path": data / "ais_solent.csv"})
    yield "dasar", resolve(scenario="dasar", layout={"path": data / "layout_dasar.tsv"})


def real(data):
    """Real tracks and a real array."""
    for name, scenario in real_scenarios(data):
        print(f"\n{name}")
        dp, greedy = against_both({"d3qn": train(TRACK, scenario=scenario)}, "greedy", scenario, 1000)
        standings(dp, greedy)
        if scenario.tracks:
            print("vessels held out:", dp.n_vessels)


def transfer(data):
    """The shipped tracking policy, with no retraining."""
    cases = {f"{k} of {n}": Scenario(n_candidates=n, cluster_size=k) for k, n in ((2, 6), (4, 15), (4, 30))}
    cases |= {"3-D": Scenario(dimensions=3), "0 to 5 of 10": Scenario(cluster_size=(0, 5))}
    cases |= {"8 of 100": Scenario(n_nodes=400, n_candidates=100, cluster_size=8)}
    cases |= dict(real_scenarios(data)) if data else {}
    rows = []
    for name, scenario in cases.items():
        results = compare(["greedy", "pretrained"], scenario, 500, SEED, baseline="greedy")
        rows.append([name, on_equal_terms(results, "pretrained"), as_set(results, "pretrained", "cost", 2)])
    table(["Scenario", "RMSE at equal energy", "Cost"], rows)


def lives(dp, rule):
    """The table of the two comparisons of ``against_both``, where the batteries end an episode."""
    header = ["Scheduler", "Life at equal RMSE, against `dp`", f"against `{rule.baseline}`"]
    rows = []
    for name, row in dp.lifetime().iterrows():
        equal = [on_equal_terms(results, name, 1) for results in (dp, rule)]
        ratio = "" if name == "dp" else interval(row, "life_ratio", ".2f")
        rows.append([name, *equal, ratio, as_set(dp, name, "rmse")])
    table([*header, "Life as set, times DP's", "RMSE as set"], rows)
    print(f"\nDP lives for {dp.summary.life['dp']:.1f} passes")


def lifetime(_):
    """Life to the first death, with three nodes a step."""
    steeper = train(LIFETIME, reward={"battery_exponent": 10})  # the best of 5.5, 10 and 17 on the tuning episodes
    steepest = "battery:exponent=17"  # the exponent of the highest return on those episodes
    schedulers = {"pretrained": "pretrained", "d3qn, exponent 10": steeper, steepest: steepest}
    dp, battery = against_both(schedulers, "battery", LIFETIME, 200)
    lives(dp, battery)
    for name in ("pretrained", "d3qn, exponent 10"):
        print(f"{name}, return against {steepest}:", change(dp.difference(name, steepest).loc["return"], digits=1))
    print(f"idling is {idle_share(dp):.1%} of DP's energy")


class DPWithThree(Scheduler):
    def __init__(self, env):
        super().__init__(env)
        self.choose = make_scheduler("dp", LIFETIME).choose


def free_number(_):
    """Life with 0 to 5 nodes a step. DP still wakes three, so the others are retuned to its RMSE."""
    scenario = resolve(LIFETIME, cluster_size=(0, 5))
    schedulers = {"d3qn": train(LIFETIME, scenario=scenario), "dp": DPWithThree(scenario)}
    lives(*against_both(schedulers, "battery", scenario, 100))


def idle_share(results):
    scenario = results.scenario
    seconds = scenario.n_steps * scenario.step_time + scenario.pass_gap
    return scenario.battery.idle_power * scenario.n_nodes * seconds / results.summary.energy["dp"]


def idling(_):
    """The shipped policy's gain in life where idling takes more. The last power is a modem that always listens."""
    rows = []
    for power in (1e-3, 4e-3, 0.0125):
        results = compare(["pretrained"], LIFETIME, 200, SEED, battery={"idle_power": power})
        ratio = interval(results.lifetime().loc["pretrained"], "life_ratio", ".2f")
        rows.append(
            [f"{1000 * power:g}", f"{idle_share(results):.0%}", on_equal_terms(results, "pretrained", 1), ratio]
        )
    table(["Idle power, mW", "Share of DP's energy", "Life at equal RMSE", "Life as set, times DP's"], rows)


def faults(_):
    """What is owed to the scheduler, and what to the filter."""
    schedulers = {"pretrained": "pretrained", "health:bonus=0": "health:bonus=0"}
    standings(*against_both(schedulers, "health", FAULTY, 500))
    plain = compare(["dp", "health"], FAULTY, 500, SEED, equal_terms=False, tracker="plain")
    for name, row in plain.summary.iterrows():
        print(f"{name}, plain tracker: {interval(row, 'rmse', '.1f', ' m')}, {row.energy:.2f} J, NEES {row.nees:.0f}")


MISMATCHES = {
    ("target", "process_noise"): (0.016, 4),
    ("sea", "spreading"): (1.2, 1.8),
    ("sensor", "bearing_floor_deg"): (0.7, 6),
}
"""The world's values, on either side of the default that the network goes on assuming."""


def at_equal_energy(results, name, along):
    """As ``on_equal_terms``, but along a sweep, which gives a figure for an inconsistent filter too."""
    return change(results.matched(name, along)) if results.reaches(name, along) else "no match"


def mismatch(_):
    """A world that differs from what the network assumes, with a model trained in that world."""
    default = resolve(TRACK).model_dump()
    pairs = (("d3qn", "dp"), ("d3qn", "greedy"), ("greedy", "dp"))
    rows = []
    for (group, setting), values in MISMATCHES.items():
        believed = default[group][setting]
        for value in values:
            scenario = resolve(TRACK, assumed={group: {setting: believed}}, **{group: {setting: value}})
            schedulers = {"d3qn": train(TRACK, scenario=scenario), "greedy": "greedy", "dp": "dp"}
            results = compare(schedulers, scenario, 1000, SEED, sweep=["dp", "greedy"])
            summary = results.summary
            equal = [at_equal_energy(results, name, along) for name, along in pairs]
            nees = ", ".join(f"{each:.2f}" for each in summary["nees"])
            rows.append([f"`{group}.{setting}`", believed, value, *equal, f"{summary.rmse['dp']:.2f}", nees])
            print(f"{setting} {value}: most tracks lost {summary['lost'].max():.2%}", flush=True)
    header = ["Setting", "Assumed", "True", *(f"`{name}` against `{along}`" for name, along in pairs)]
    table([*header, "DP's RMSE, m", "NEES of `d3qn`, `greedy`, `dp`"], rows)


SECTIONS = (
    headline,
    field,
    ten_updates,
    modems,
    level_reports,
    real,
    transfer,
    lifetime,
    free_number,
    idling,
    faults,
    mismatch,
)

if __name__ == "__main__":
    by_name = {section.__name__: section for section in SECTIONS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(by_name))
    parser.add_argument("--data", type=Path, help="the folder of ais_solent.csv and layout_dasar.tsv")
    arguments = parser.parse_args()
    for name in arguments.sections or [name for name in by_name if arguments.data or name != "real"]:
        print(f"\n## {name}: {by_name[name].__doc__}", flush=True)
        by_name[name](arguments.data)
