"""The figures of docs/set_network.md, as Markdown. Usage: set_network.py [SECTION ...]

Each section trains five seeds on one core. Settings were chosen on other seeds, and on other episodes.
"""

import timing  # noqa: F401, I001 (it must come before NumPy)

import argparse
import time

import numpy as np
from results import SEED, TRACK, on_equal_terms, table
from sb3_contrib import MaskablePPO
from tune_rules import within_five_metres

from sb3_uwsn import D3QNPER, compare, make_batched_env
from sb3_uwsn.envs.recommended import LinearDecay
from sb3_uwsn.policies import MaskableSetPolicy

N_SEEDS = 5
FREE_SIZE = {"cluster_size": (0, 3)}


def trained(steps, settings=None, algorithm=D3QNPER, policy="MlpPolicy", n_envs=64, **arguments):
    """Five models by name. Copy i of a batch takes the seed plus i, so the seeds lie far apart."""
    models = {}
    seconds = []
    for seed in range(N_SEEDS):
        env = make_batched_env(TRACK, n_envs, n_threads=1, **settings or {})
        model = algorithm(policy, env, seed=1000 * seed, **arguments)
        model.policy.optimizer.zero_grad()  # the first optimizer of a process imports PyTorch's compiler
        start = time.process_time()
        models[f"seed {seed}"] = model.learn(steps)
        seconds.append(time.process_time() - start)
    print(f"{steps:,} steps take {np.median(seconds):.1f} s ({min(seconds):.1f} to {max(seconds):.1f})", flush=True)
    return models


def report(models, rules, n_episodes, metric="cost", column="percent", **arguments):
    """Each scheduler's paired difference from the first rule, and the models' median."""
    schedulers = {rule: rule for rule in rules} | models
    results = compare(schedulers, TRACK, n_episodes, SEED, baseline=rules[0], **{"equal_terms": False} | arguments)
    differences = {name: results.difference(name).loc[metric] for name in results.runs}
    ends = (column, f"{column}_low", f"{column}_high")
    rows = [[name, "{:+.2f} ({:+.2f} to {:+.2f})".format(*row[list(ends)])] for name, row in differences.items()]
    table(["Scheduler", f"{metric} against {rules[0]}, {column}"], rows)
    print(f"median of the seeds: {np.median([differences[name][column] for name in models]):+.2f}", flush=True)
    return results


def quick():
    """The default network on 64 copies."""
    models = trained(20_000)
    results = report(models, ["dp", "greedy"], 4000, equal_terms=True)
    for name in models:
        cost = results.difference(name, "greedy").loc["cost", "percent"]
        print(f"{name}: RMSE at equal energy {on_equal_terms(results, name)}; cost against greedy {cost:+.2f}%")


def threshold():
    """A reward of 1 for a spread under 5 m, less the joules, with no other argument."""
    settings = FREE_SIZE | {"reward_fn": within_five_metres}
    results = report(trained(250_000, settings), ["threshold:limit=5", "greedy"], 2000, "return", "diff", **settings)
    print(results.summary[["return", "over_limit", "energy"]].to_string())


def dear_energy():
    """A free size and dear energy, where looking ahead is worth most."""
    settings = FREE_SIZE | {"reward": {"energy_weight": 8}}
    recipe = {"learning_rate": LinearDecay(0.01), "batch_size": 512, "gradient_steps": 1, "buffer_size": 10**6}
    recipe |= {"gamma": 0.75, "per_alpha": 0.0, "target_update_interval": 2000, "exploration_final_eps": 0.25}
    models = trained(500_000, settings, n_envs=256, policy_kwargs={"joint_pace": 0.05}, **recipe)
    report(models, ["rollout", "greedy"], 4000, **settings)


def model_free():
    """With no computed spread among the network's inputs."""
    network = {"reads_outcomes": False, "set_arch": [32, 32]}
    models = trained(300_000, learning_rate=LinearDecay(0.01), gamma=0.5, policy_kwargs=network)
    report(models, ["dp", "greedy"], 4000)


def large():
    """Trained at 8 of 100."""
    settings = {"n_nodes": 600, "n_candidates": 100, "cluster_size": 8}
    report(trained(25_000, settings), ["greedy"], 500, **settings)


def ppo():
    """MaskablePPO with the set policy, and with the flat one that the zoo's entry was tuned for."""
    shared = {"n_steps": 32, "batch_size": 256, "n_epochs": 4, "gamma": 0.4, "gae_lambda": 0.5, "ent_coef": 0.1}
    shared |= {"algorithm": MaskablePPO, "learning_rate": LinearDecay(4e-3)}
    report(trained(400_000, policy_kwargs={"net_arch": [64, 64]}, **shared), ["dp"], 2000)
    report(trained(50_000, policy=MaskableSetPolicy, policy_kwargs={"joint_pace": 0.1}, **shared), ["dp"], 2000)


SECTIONS = {section.__name__: section for section in (quick, threshold, dear_energy, model_free, large, ppo)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    for name in parser.parse_args().sections or SECTIONS:
        print(f"\n## {name}: {SECTIONS[name].__doc__}", flush=True)
        SECTIONS[name]()
