"""The figures of docs/watch.md, as Markdown. Usage: watch.py SECTION [MODEM ...] [--data FOLDER] [--models FOLDER]

``tune`` writes the shipped values, after ``sb3-uwsn pretrain``. Trained models are kept in the models' folder.
"""

import timing  # noqa: F401, I001 (it must come before NumPy)

import argparse
import json
import time
from pathlib import Path

from results import SEED, table
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize
from watch_line import line_scenario, optimum

from sb3_uwsn import compare, make_batched_env
from sb3_uwsn.cli.pretrain import train_as_recommended
from sb3_uwsn.d3qn_per import load_policy
from sb3_uwsn.envs.recommended import LinearDecay
from sb3_uwsn.envs.watch.each_node import EachNode
from sb3_uwsn.evaluation.export import cell
from sb3_uwsn.scenario.presets import WATCH_ID, resolve
from sb3_uwsn.schedulers.watch import rules, tuning
from sb3_uwsn.schedulers.watch.learned import REAL_MODEMS, LearnedWatch, shipped_watch_policy

RULES = {"sentry": rules.Sentry, "duty": rules.Duty, "awake": rules.Awake}
PPO_STEPS = 55_000_000  # of single nodes


def timed(what, work):
    start = time.process_time()
    result = work()
    print(f"{what}: {time.process_time() - start:.0f} s", flush=True)
    return result


def kept(file, train):
    """The file of a model, which is trained if there is none."""
    if not file.exists():
        timed(f"training {file.stem}", train).save(file)
    return file


def show(results, rival):
    """Each scheduler at the promised share, and the share that it held as it was set."""

    def text(row, column):
        value, interval = cell(row, column)
        return f"{value} ({interval})"

    rows = []
    for name, row in results.equal_terms.iterrows():
        against = results.difference(name, rival, at_promise=True).loc["power"]
        figures = [text(row, "power"), text(row, "power_percent"), text(against, "percent"), text(row, "days")]
        more = [cell(row, column).value for column in ("average_days", "delay", "held")]
        rows.append([name, *figures, *more, text(results.summary.loc[name], "held")])
    header = ["Scheduler", "Power, W", f"against {results.baseline}, %", f"against {rival}, %", "Busiest node, days"]
    table([*header, "Average node, days", "Delay, s", "Held, %", "Held as set, %"], rows)
    print(f"{results.n_targets:,} targets, {results.n_vessels} vessels", flush=True)


def tune(arguments):
    """The shipped values. Each rule simulates more steps than the learner was trained on."""
    for modem in arguments.modems:
        scenario = resolve(WATCH_ID, modem=modem)
        for name in arguments.schedulers:
            if name == "pretrained":
                scheduler, budget = (
                    LearnedWatch(scenario, load_policy(shipped_watch_policy(scenario)).q_net),
                    tuning.SHIPPED_BUDGET // 6,
                )
            else:
                scheduler, budget = RULES[name](scenario, patience=0), tuning.SHIPPED_BUDGET
            values = timed(
                f"{modem}, {name}", lambda scheduler=scheduler, budget=budget: tuning.tune(scheduler, budget)
            )
            shipped = json.loads(tuning.SHIPPED.read_text())
            shipped.setdefault(modem, {})[name] = {key: round(value, 3) for key, value in values.items()}
            tuning.SHIPPED.write_text(json.dumps(shipped, indent=2, sort_keys=True) + "\n")


def modems(arguments):
    """The shipped schedulers under each real modem."""
    for modem in arguments.modems:
        results = compare(["pretrained", *RULES], WATCH_ID, 100, SEED, modem=modem)
        print(f"\n{modem}")
        show(results, "sentry")
        print(f"{results.difference('pretrained', 'duty', at_promise=True).loc['power', 'percent']:+.1f}% against duty")


def ppo(arguments):
    """MaskablePPO with one policy for all nodes, and the learner's rewards and price."""

    def train():
        rollouts = {"n_steps": 64, "batch_size": 6400, "n_epochs": 2, "gamma": 0.96, "gae_lambda": 0.9}
        nodes = EachNode(make_batched_env(WATCH_ID, 8))
        nodes.price = 3.0  # near where it settles, as it moves only once in 10,000 steps of the whole network
        env = VecNormalize(nodes, norm_obs=False, clip_reward=100, gamma=0.96)
        model = MaskablePPO("MlpPolicy", env, learning_rate=LinearDecay(3e-3), ent_coef=0.01, seed=0, **rollouts)
        return model.learn(PPO_STEPS)

    model = kept(arguments.models / "ppo.zip", train)
    show(compare({"ppo": model, "sentry": "sentry", "awake": "awake"}, WATCH_ID, 100, SEED, trust=True), "sentry")


def solent(arguments):
    """Half of the Solent's vessels for training and tuning, and the others for the figures."""
    scenario = resolve(WATCH_ID, "solent", tracks={"path": arguments.data / "ais_solent.csv"})
    model = kept(
        arguments.models / "solent.zip", lambda: train_as_recommended(WATCH_ID, arguments.steps, 0, scenario=scenario)
    )
    schedulers = {"d3qn": model, "awake": f"awake:budget={arguments.steps // 4}"}
    schedulers["d3qn, tuned"] = f"{model}:budget={arguments.steps // 3}"
    schedulers["pretrained"] = f"pretrained:budget={arguments.steps // 3}"
    schedulers["sentry"] = f"sentry:budget={2 * arguments.steps}"
    show(compare(schedulers, scenario, 60, SEED), "sentry")


def line(arguments):
    """Three nodes in a line, against the exact optimum."""
    scenario = line_scenario(arguments.models)
    model = kept(
        arguments.models / "line.zip", lambda: train_as_recommended(WATCH_ID, arguments.steps, 0, scenario=scenario)
    )
    schedulers = {"d3qn": model} | {name: f"{name}:budget={2 * arguments.steps}" for name in RULES}
    show(compare(schedulers, scenario, 200, SEED), "sentry")
    print(f"the optimum: {optimum().power:.3f} W")


if __name__ == "__main__":
    sections = {section.__name__: section for section in (tune, modems, ppo, solent, line)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=sections)
    parser.add_argument("modems", nargs="*", default=REAL_MODEMS)
    parser.add_argument("--schedulers", nargs="+", default=[*RULES, "pretrained"], help="those to tune")
    parser.add_argument("--steps", type=int, default=2_000_000, help="of training")
    parser.add_argument("--data", type=Path, help="the folder of ais_solent.csv")
    parser.add_argument("--models", type=Path, default=Path("runs/watch"))
    arguments = parser.parse_args()
    arguments.models.mkdir(parents=True, exist_ok=True)
    sections[arguments.section](arguments)
