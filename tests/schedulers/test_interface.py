import pickle

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_masked
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecCheckNan, VecNormalize

from sb3_uwsn import make_batched_env, make_scheduler

from .problems import DEFAULT, LARGE, SCENARIOS, run, under_way

RULES = ["dp", "ga", "greedy", "convex", "rollout", "battery", "health", "nearest"]
"""The schedulers that are functions of the state."""


@pytest.mark.parametrize("case", SCENARIOS)
@pytest.mark.parametrize("name", [*RULES, "random"])
def test_every_choice_is_a_valid_action(name, case):
    simulator, features = under_way(SCENARIOS[case], 60)
    space, chosen = simulator.observer.action_space, make_scheduler(name, SCENARIOS[case]).decide(simulator.networks)
    actions = space.encode_rows(chosen)
    assert np.array_equal(space.table[actions], chosen)
    assert simulator.observer.masks(simulator.networks)[np.arange(60), actions].all()
    assert np.array_equal(simulator.observer.features(simulator.networks), features)


@pytest.mark.parametrize("name", RULES)
def test_predict_and_select_are_one_rule_however_they_are_batched(name):
    env = make_batched_env("UWSNTrack-v0", 40, seed=0, scenario=SCENARIOS["sparse"])
    scheduler, observations, counts = make_scheduler(name, env), env.reset(), set()
    copy = pickle.loads(pickle.dumps(scheduler))
    for _ in range(3):
        actions, states = scheduler.predict(observations)[0], env.get_attr("state")
        observations, _, _, infos = env.step(actions)
        assert [copy.select(state).tolist() for state in states] == [info["members"].tolist() for info in infos]
        counts |= {len(state.candidates) for state in states}
    assert counts >= {0, 1, 2, 3, 6}


@pytest.mark.parametrize("name", ["dp", "ga", "greedy", "convex", "battery", "nearest"])
def test_one_observation_is_enough(name):
    observations, scheduler = under_way(DEFAULT, 3)[1], make_scheduler(name, "UWSNTrack-v0")
    action, state = scheduler.predict(observations[1])
    assert (action.shape, state) == ((), None)
    assert action == scheduler.predict(observations)[0][1]


@pytest.mark.parametrize("env_id", ["UWSNTrack-v0", "UWSNTrackPaper-v0"])
@pytest.mark.parametrize("name", RULES)
def test_sb3_evaluates_a_scheduler_like_a_model(name, env_id):
    returns = []
    for evaluate in (evaluate_policy, evaluate_masked):
        env = make_batched_env(env_id, 2, seed=0)
        returns.append(evaluate(make_scheduler(name, env), env, 2, return_episode_rewards=True)[0])
    assert returns[0] == returns[1]
    if env_id == "UWSNTrack-v0":
        assert returns[0] == pytest.approx(run(make_scheduler(name, DEFAULT), 2)["reward"].sum(0), abs=1e-4)


@pytest.mark.parametrize("name", ["ga", "greedy", "convex", "rollout", "nearest", "random"])
def test_select_works_at_8_of_100(name):
    state = under_way(LARGE, 1)[0].state()
    members = make_scheduler(name, LARGE).select(state)
    assert len(state.candidates) == 100 and len(set(members) & set(state.candidates)) == 8


@pytest.mark.parametrize("name", ["dp", "ga", "greedy", "convex", "rollout", "battery", "health"])
def test_the_trade_off_moves_the_energy(name):
    argument, state = make_scheduler(name, DEFAULT).trade_off, under_way(DEFAULT, 40)[0]
    careless, thrifty = (1, 0) if argument == "weight" else (0, 20)
    costs = state.networks.candidates["own_cost"]
    spent = [
        np.take_along_axis(costs, make_scheduler(name, DEFAULT, **{argument: value}).decide(state.networks), 1).sum()
        for value in (careless, thrifty)
    ]
    assert spent[1] < 0.8 * spent[0]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gready", {}, "did you mean 'greedy'"),
        ("dp", {"weight": 1.5}, "weight should be a number from 0 to 1"),
        ("convex", {"price": -1}, "price should be a number from 0"),
        ("ga", {"population": 0}, "population should be a whole number from 1"),
        ("rollout", {"depth": 2.5}, "depth should be a whole number from 0 to 100"),
    ],
)
def test_bad_arguments_are_named(name, options, message):
    with pytest.raises(ValueError, match=message):
        make_scheduler(name, DEFAULT, **options)


def test_what_cannot_be_decided_is_refused():
    with pytest.raises(ValueError, match="expected observations of shape"):
        make_scheduler("dp", DEFAULT).predict(np.zeros(7))
    with pytest.raises(ValueError, match=r"use select\(state\) or compare\(\)"):
        make_scheduler("rollout", DEFAULT).predict(under_way(DEFAULT, 1)[1])
    with pytest.raises(TypeError, match="not one of this package's environments"):
        make_scheduler("dp", gym.make("CartPole-v1"))
    with pytest.raises(TypeError, match="the name comes first"):
        make_scheduler(DEFAULT, "dp")
    with pytest.raises(ValueError, match="NaN or infinity"):
        make_scheduler("greedy", DEFAULT).predict(under_way(DEFAULT, 1)[1] * np.nan)
    with pytest.raises(ValueError, match="pass the observation alone"):
        make_scheduler("dp", DEFAULT).predict(gym.make("UWSNTrack-v0").reset())


def test_normalised_observations_are_refused():
    single = gym.wrappers.NormalizeObservation(gym.make("UWSNTrack-v0"))
    for env in (single, VecCheckNan(VecNormalize(make_batched_env()))):
        with pytest.raises(ValueError, match="without VecNormalize"):
            evaluate_policy(make_scheduler("dp", env), env, 1, warn=False)
    env = VecNormalize(make_batched_env(), norm_obs=False)
    observations = env.reset()
    assert make_scheduler("dp", env).predict(observations) == make_scheduler("dp", DEFAULT).predict(observations)


@pytest.mark.parametrize(("name", "env_id"), [("health", "UWSNTrack-v0"), ("greedy", "UWSNTrackPaper-v0")])
def test_a_rule_that_reads_the_state_runs_on_sb3s_vector_env(name, env_id):
    envs = make_vec_env(env_id, 2, seed=0), make_batched_env(env_id, 2, seed=0)
    separate, batched = (evaluate_policy(make_scheduler(name, env), env, 2) for env in envs)
    assert separate == pytest.approx(batched, abs=1e-4)
