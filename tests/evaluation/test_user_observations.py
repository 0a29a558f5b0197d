import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import VecNormalize

from sb3_uwsn import D3QNPER, InputError, Scenario, compare, make_batched_env
from sb3_uwsn.d3qn_per import load_policy
from sb3_uwsn.schedulers.adapters import as_scheduler

ID = "UWSNTrack-v0"
QUICK = {"n_episodes": 3, "baseline": None, "equal_terms": False, "trust": True}


def columns(state):
    """Two of them, so the size is that of the health observation."""
    return np.column_stack([state.levels / 100, state.costs])


def whole(state):
    """As many numbers as the usual observation has."""
    return np.resize(np.concatenate([state.estimate / 500, state.velocity]), 128)


def trained(algorithm, env):
    return algorithm("MlpPolicy", env, learning_starts=20, buffer_size=500, seed=0).learn(120)


def returns(episodes):
    return [sum(info["reward"] for info in infos) for infos in episodes]


@pytest.mark.parametrize("function", [columns, whole])
@pytest.mark.parametrize("algorithm", [D3QNPER, DQN])
def test_a_model_is_compared_on_the_observation_that_it_was_trained_on(algorithm, function, replay, tmp_path):
    env = gym.make(ID, observation_fn=function)
    model = trained(algorithm, env)
    model.save(file := tmp_path / "model.zip")

    def act(observation, env):
        masks = {"action_masks": env.action_masks()} if algorithm is D3QNPER else {}
        return model.predict(observation, deterministic=True, **masks)[0]

    for results in (compare([model], env, **QUICK), compare([file], observation_fn=function, **QUICK)):
        expected = returns(replay(results.scenario, results.seeds, act, observation_fn=function))
        assert results.episodes["return"].tolist() == pytest.approx(expected)
    for form in (model, file):
        with pytest.raises(InputError, match=rf"your own \({function.__name__}\)"):
            compare([form], **QUICK)
        with pytest.raises(InputError, match=f"observation_fn {function.__name__}, and not"):
            compare([form], observation_fn=whole if function is columns else columns, **QUICK)
        with pytest.raises(InputError, match=r"does not fit|adds 2 column"):
            compare([form], observation_fn=lambda state: state.batteries[:, None], **QUICK)


def test_columns_keep_the_shared_weights_and_resize(tmp_path):
    model = trained(D3QNPER, gym.make(ID, observation_fn=columns))
    assert model.policy.shared_weights
    model.save(tmp_path / "model.zip")
    larger = gym.make(ID, observation_fn=columns, n_candidates=12, cluster_size=4)
    policy = load_policy(tmp_path / "model.zip", larger.observation_space, larger.action_space)
    scheduler = as_scheduler(tmp_path / "model.zip", larger)
    observation = larger.reset(seed=0)[0]
    for _ in range(10):
        action = scheduler.predict(observation)[0]
        assert action == policy.predict(observation, deterministic=True)[0]
        observation = larger.step(action)[0]


def test_other_models_keep_their_own_observation():
    model = trained(DQN, gym.make(ID))
    both = [compare([model, "pretrained"], observation_fn=function, **QUICK) for function in (None, whole)]
    assert both[0].episodes["return"].equals(both[1].episodes["return"])


def test_a_saved_model_keeps_its_normalisation(replay, tmp_path):
    env = VecNormalize(make_batched_env(ID, seed=0, observation_fn=whole))
    model = trained(D3QNPER, env)
    model.save(file := tmp_path / "model.zip")
    D3QNPER.load(file).save(again := tmp_path / "again.zip")

    def act(observation, bare):
        return model.predict(env.normalize_obs(observation), deterministic=True, action_masks=bare.action_masks())[0]

    for form in (model.policy, file, again, D3QNPER.load(file), load_policy(file)):
        results = compare([form], Scenario(), observation_fn=whole, **QUICK)
        expected = returns(replay(results.scenario, results.seeds, act, observation_fn=whole))
        assert results.episodes["return"].tolist() == pytest.approx(expected)
