from itertools import combinations

import gymnasium as gym
import numpy as np
import pytest

from sb3_uwsn import InputError, Scenario, compare, make_scheduler
from sb3_uwsn.evaluation import Results


@pytest.mark.parametrize("cluster_size", [(0, 3), 2])
def test_it_takes_the_cheapest_subset_within_the_limit_and_else_greedys(cluster_size):
    env = gym.make("UWSNTrack-v0", cluster_size=cluster_size).unwrapped
    rule = make_scheduler("threshold", env, limit=5, margin=0.1, price=0.2)
    greedy = make_scheduler("greedy", env, price=0.2)
    least, most = env.scenario.sizes
    reached = []
    for seed in range(2):
        observation, _ = env.reset(seed=seed)
        for _ in range(30):
            state = env.state
            places = range(len(state.candidates))
            subsets = [list(subset) for size in range(least, most + 1) for subset in combinations(places, size)]
            known = np.linalg.inv(state.covariance)
            within = [s for s in subsets if np.linalg.inv(known + state.information[s].sum(0)).trace() < 4.5**2]
            reached.append(bool(within))
            cheapest = min(within, key=lambda subset: state.costs[subset].sum(), default=None)
            expected = state.candidates[cheapest] if within else greedy.select(state)
            assert rule.select(state).tolist() == expected.tolist()
            observation = env.step(rule.predict(observation)[0])[0]
    assert 0 < np.mean(reached) < 1


def test_past_enumeration_a_looser_limit_saves_energy():
    many = Scenario(n_nodes=400, n_candidates=100, cluster_size=(0, 8))
    table = compare(["threshold:limit=2.5", "threshold:limit=4"], many, 5, equal_terms=False).summary
    assert table.energy.iloc[1] < table.energy.iloc[0] / 1.5
    assert table.over_limit.iloc[0] < 0.2 < table.over_limit.iloc[1]


def test_the_share_of_steps_over_the_limit_is_reported_and_saved(tmp_path):
    def over(state, outcome):
        return float(outcome.covariance.trace() > 4.5**2)

    results = compare(["threshold:limit=4.5", "greedy"], n_episodes=20, reward_fn=over, equal_terms=False)
    np.testing.assert_allclose(results.summary.over_limit, results.summary["return"] / 30)
    assert "Over the limit" in str(results) and "4.5 m" in str(results)
    results.save(tmp_path / "results.npz")
    assert Results.load(tmp_path / "results.npz").summary.over_limit.equals(results.summary.over_limit)

    assert "over_limit" not in compare(["dp"], n_episodes=2).summary
    assert compare(["dp"], n_episodes=2, spread_limit=1e6).summary.over_limit.item() == 0
    with pytest.raises(InputError, match="spread_limit"):
        compare(["dp"], n_episodes=2, spread_limit=-1)
