"""Decision times, the GA against a plain DEAP script, and a whole tracking step against Stone Soup.

Run with ``python benchmarks/schedulers.py``. The last table needs the extra ``stonesoup``.
"""

from timing import race  # isort: skip

import random
from datetime import datetime, timedelta
from importlib.util import find_spec
from itertools import combinations, cycle

import gymnasium as gym
import numpy as np
from deap import algorithms, base, creator, tools

from sb3_uwsn import Scenario, make_batched_env, make_scheduler
from sb3_uwsn.envs.scale import measure_scale
from sb3_uwsn.envs.simulator import Simulator
from sb3_uwsn.planning.objective import losses

SMALL, LARGE = Scenario(), Scenario(n_nodes=600, n_candidates=100, cluster_size=8)
BATCH = 256


def under_way(scenario, n_copies, n_steps=10):
    """A batch of networks in the middle of a pass, and its features."""
    simulator, greedy = Simulator(scenario, measure_scale(scenario), n_copies), make_scheduler("greedy", scenario)
    simulator.seed(np.arange(n_copies))
    features = simulator.reset()
    for _ in range(n_steps):
        features = simulator.step(greedy.decide(simulator.networks)).features
    return simulator.networks, features


def decision_times(title, scenario, names):
    networks, features = under_way(scenario, BATCH)
    print(f"\n{title}: µs a decision{'single':>16}{'batched':>10}")
    for name in names:
        scheduler = make_scheduler(name, scenario)
        n = 4 if name == "ga" else BATCH  # it searches the copies one by one
        singles = cycle([(networks.rows(slice(b, b + 1)), features[b : b + 1]) for b in range(n)])
        batch = networks.rows(slice(n)), features[:n]
        times = race(
            {
                "single": lambda rule=scheduler, singles=singles: rule.decide(*next(singles)),
                "batched": lambda rule=scheduler, batch=batch: rule.decide(*batch),
            },
            seconds=0.05,
            rounds=3,
        )
        print(f"  {name:28}{times['single'] * 1e6:10.1f}{times['batched'] * 1e6 / n:10.2f}")


def plain_deap(objective, b):
    """``eaSimple`` with DEAP's stock operators: 30 lists of three places, for 20 generations."""
    information, costs, weight = objective.information[b, :, :3], objective.costs[b], objective.weight[b]
    last = objective.n_available[b] - 1

    def psi(genes):
        places = set(genes)
        if len(places) < 3:
            return (-np.inf,)
        xx, xy, yy = sum(information[place] for place in places)
        return (weight * (xx * yy - xy * xy) - sum(costs[place] for place in places),)

    toolbox = base.Toolbox()
    toolbox.register("evaluate", psi)
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mate", tools.cxOnePoint)
    toolbox.register("mutate", tools.mutUniformInt, low=0, up=last, indpb=1 / 3)
    population, best = [creator.Places(random.sample(range(last + 1), 3)) for _ in range(30)], tools.HallOfFame(1)
    algorithms.eaSimple(population, toolbox, cxpb=0.7, mutpb=0.2, ngen=20, halloffame=best, verbose=False)
    return sorted(best[0])


def genetic_against_deap(n_problems=500):
    creator.create("Psi", base.Fitness, weights=(1.0,))
    creator.create("Places", list, fitness=creator.Psi)
    random.seed(0)
    ga = make_scheduler("ga", SMALL)
    networks = under_way(SMALL, n_problems)[0]
    networks = networks.rows(np.flatnonzero(networks.status["n_candidates"] == SMALL.n_candidates))
    objective = ga.observer.paper_objective(ga.observer.pose(networks))
    rows = range(len(networks.status))
    singles = cycle([networks.rows(slice(b, b + 1)) for b in rows])
    optimum = losses(objective, make_scheduler("dp", SMALL).decide(networks)[:, None])
    choices = {"ga": ga.decide(networks), "eaSimple": np.array([plain_deap(objective, b) for b in rows])}
    scored, turns = ga.subsets_per_decision, cycle(rows)
    times = race(
        {"ga": lambda: ga.decide(next(singles)), "eaSimple": lambda: plain_deap(objective, next(turns))},
        seconds=0.3,
    )
    print(f"\nGenetic search, {len(rows)} steps of 3 of 10{'µs':>8}{'optimal':>10}")
    for name, chosen in choices.items():
        optimal = np.isclose(losses(objective, chosen[:, None]), optimum).mean()
        print(f"  {name:33}{times[name] * 1e6:10.0f}{optimal:10.1%}")
    print(f"  ga is {times['eaSimple'] / times['ga']:.1f} times as fast, and scores {scored:.0f} of the 120 subsets")
    large = make_scheduler("ga", LARGE)
    large.decide(*under_way(LARGE, 10))
    print(f"  at 8 of 100 it scores {large.subsets_per_decision:.0f}")


def stone_soup_steps():
    """Move a target, pick the 3 of 10 sensors that leave the least covariance, measure and filter; step by step."""
    from stonesoup.models.measurement.nonlinear import Cartesian2DToBearing, CombinedReversibleGaussianMeasurementModel
    from stonesoup.models.transition.linear import CombinedLinearGaussianTransitionModel, ConstantVelocity
    from stonesoup.predictor.kalman import ExtendedKalmanPredictor
    from stonesoup.types.detection import Detection
    from stonesoup.types.hypothesis import SingleHypothesis
    from stonesoup.types.state import GaussianState, State
    from stonesoup.updater.kalman import ExtendedKalmanUpdater

    motion = CombinedLinearGaussianTransitionModel([ConstantVelocity(SMALL.target.process_noise)] * 2)
    predictor, updater, second = ExtendedKalmanPredictor(motion), ExtendedKalmanUpdater(None), timedelta(seconds=1)
    sensors = [
        Cartesian2DToBearing(4, (0, 2), np.array([[np.radians(3) ** 2]]), translation_offset=place[:, None])
        for place in np.random.default_rng(0).uniform(-250, 250, (10, 2))
    ]
    subsets = [CombinedReversibleGaussianMeasurementModel(list(three)) for three in combinations(sensors, 3)]

    def updated(prediction, model, source, noise):
        detection = Detection(model.function(source, noise=noise), prediction.timestamp, measurement_model=model)
        return updater.update(SingleHypothesis(prediction, detection))

    while True:
        truth = State([-100, 7, 0, 0], datetime(2025, 1, 1))
        track = GaussianState(truth.state_vector, np.diag([400.0, 4, 400, 4]), truth.timestamp)
        for _ in range(SMALL.n_steps):
            truth = State(motion.function(truth, noise=True, time_interval=second), truth.timestamp + second)
            ahead = predictor.predict(track, timestamp=truth.timestamp)
            sizes = [np.linalg.det(updated(ahead, model, ahead, False).covar[::2, ::2]) for model in subsets]
            track = updated(ahead, subsets[np.argmin(sizes)], truth, True)
            yield


def single_steps():
    env = gym.make("UWSNTrack-v0")
    dp = make_scheduler("dp", env)
    env.reset(seed=0)
    while True:
        observation, ended = env.reset()[0], False
        while not ended:
            observation, _, ended, _, _ = env.step(dp.predict(observation)[0])
            yield


def batched_steps():
    env = make_batched_env("UWSNTrack-v0", BATCH, seed=0)
    dp, observations = make_scheduler("dp", env), env.reset()
    while True:
        observations = env.step(dp.predict(observations)[0])[0]
        yield


def step_against_stone_soup():
    batched = f"make_batched_env, per copy of {BATCH}"
    steps = {"Stone Soup": stone_soup_steps(), "gym.make": single_steps(), batched: batched_steps()}
    times = race({name: generator.__next__ for name, generator in steps.items()}, seconds=0.4)
    times[batched] /= BATCH
    print(f"\nSimulate, choose the best 3 of 10, filter{'µs':>8}{'ratio':>10}")
    for name, seconds in times.items():
        print(f"  {name:37}{seconds * 1e6:10.1f}{times['Stone Soup'] / seconds:10.0f}")


if __name__ == "__main__":
    decision_times("3 of  10", SMALL, ("dp", "greedy", "convex", "ga", "rollout", "nearest", "random"))
    decision_times("8 of 100", LARGE, ("greedy", "convex", "ga", "rollout", "nearest", "random"))
    genetic_against_deap()
    if find_spec("stonesoup"):
        step_against_stone_soup()
