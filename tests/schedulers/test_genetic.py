import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

from sb3_uwsn import make_scheduler
from sb3_uwsn.planning.objective import good_subsets, losses

from .problems import DEFAULT, LARGE, SCENARIOS, posed, under_way

HASTY = {"population": 3, "generations": 2}
"""A search so short that its result shows its random numbers."""


@pytest.mark.parametrize("case", SCENARIOS)
def test_the_ga_finds_the_optimum_in_95_percent_of_steps(case):
    scenario = SCENARIOS[case]
    features = np.concatenate([under_way(scenario, 100, n_steps, seed=100 * n_steps)[1] for n_steps in (0, 5, 20)])
    ga, dp = make_scheduler("ga", scenario), make_scheduler("dp", scenario)
    assert np.mean(ga.predict(features)[0] == dp.predict(features)[0]) >= 0.95


def test_the_ga_scores_under_half_of_the_subsets_and_counts_them(monkeypatch):
    scored = []

    def counting(objective, subsets):
        scored.extend(map(tuple, subsets[0]))
        return losses(objective, subsets)

    monkeypatch.setattr("sb3_uwsn.schedulers.genetic.losses", counting)
    ga, features = make_scheduler("ga", DEFAULT), under_way(DEFAULT, 50)[1]
    ga.predict(features[:1])
    assert ga.subsets_per_decision == len(scored) == len(set(scored))
    ga.predict(features[1:])
    assert ga.subsets_per_decision == len(scored) / 50 < 60


def test_at_8_of_100_the_ga_is_as_good_as_a_search_by_swaps():
    ga, problem = make_scheduler("ga", LARGE), posed(LARGE, 10)
    objective = ga.observer.paper_objective(problem)
    ours, swaps = (losses(objective, chosen[:, None]) for chosen in (ga.choose(problem), good_subsets(objective, 8, 8)))
    assert ours.mean() <= swaps.mean() + 0.005


def test_the_global_random_states_are_left_alone():
    before = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
    make_scheduler("ga", DEFAULT).choose(posed(DEFAULT, 5))
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2])


def test_seeded_gas_equal_their_solo_runs_when_interleaved_or_in_threads():
    features = under_way(DEFAULT, 40)[1]
    solo = [make_scheduler("ga", DEFAULT, seed=seed, **HASTY).predict(features)[0] for seed in (1, 2)]
    assert np.mean(solo[0] != solo[1]) > 0.5
    pair = [make_scheduler("ga", DEFAULT, seed=seed, **HASTY) for seed in (1, 2)]
    assert np.array_equal(np.transpose([[ga.predict(row)[0] for ga in pair] for row in features]), solo)
    with ThreadPoolExecutor(2) as pool:
        assert np.array_equal(list(pool.map(lambda ga: ga.predict(features)[0], pair)), solo)


def test_the_ga_works_in_a_spawned_process():
    ga, features = make_scheduler("ga", DEFAULT, **HASTY), under_way(DEFAULT, 10)[1]
    expected = ga.predict(features)[0]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert np.array_equal(pool.submit(ga.predict, features).result()[0], expected)
