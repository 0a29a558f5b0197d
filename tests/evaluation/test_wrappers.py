import threading
from collections import OrderedDict

import gymnasium as gym
import numpy as np
import pytest
import yaml
from gymnasium import wrappers
from stable_baselines3 import DQN
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from sb3_uwsn import D3QNPER, InputError, compare, make_batched_env, make_scheduler
from sb3_uwsn.envs.user_parts import NO_PARTS
from sb3_uwsn.evaluation.conditions import Conditions
from sb3_uwsn.evaluation.trial import Trial

ID = "UWSNTrack-v0"
QUICK = {"n_episodes": 3, "baseline": None, "equal_terms": False}


def make(**arguments):
    return gym.make(ID, n_steps=12, **arguments)


class Twice(gym.Wrapper):
    def step(self, action):
        first = self.env.step(action)
        observation, reward, *rest = self.env.step(action)
        return observation, first[1] + 2 * reward, *rest


class Log(gym.Wrapper):
    """The oracle for the metrics: what went on beneath the other wrappers."""

    def reset(self, **arguments):
        self.squared = []
        return self.env.reset(**arguments)

    def step(self, action):
        *result, info = self.env.step(action)
        self.squared.append(np.sum((info["true_position"] - info["estimated_position"]) ** 2))
        return *result, info


WRAPPERS = {
    "reward": lambda env: wrappers.TransformReward(env, lambda reward: 3 * reward + 1),
    "running statistics": lambda env: wrappers.NormalizeReward(wrappers.RecordEpisodeStatistics(env)),
    "observation": lambda env: wrappers.TransformObservation(
        env, lambda x: x * np.linspace(1, 2, 128, dtype="f"), None
    ),
    "closure": lambda env: wrappers.TransformReward(env, lambda reward: env.unwrapped.state.estimate[0]),
    "action": lambda env: wrappers.TransformAction(env, lambda action: (action + 1) % 120, None),
    "time limit": lambda env: wrappers.TimeLimit(env, 5),
    "several steps": Twice,
}


def by_hand(env, seeds, act):
    """Each episode's return and RMSE."""
    rows = []
    for seed in seeds:
        observation = env.reset(seed=seed)[0]
        total = 0.0
        ends = []
        while not any(ends):
            observation, reward, *ends, _ = env.step(act(observation, env.unwrapped))
            total += reward
        rows.append([total, np.sqrt(np.mean(env.get_wrapper_attr("squared")))])
    return np.array(rows)


def greedy(observation, env):
    return env.action_space.encode_rows(make_scheduler("greedy", env).decide(env.state.arrays))[0]


def acting(model):
    return lambda observation, env: model.predict(observation, deterministic=True)[0]


@pytest.fixture(scope="module")
def models():
    return {kind.__name__: kind("MlpPolicy", make(), learning_starts=20, seed=0).learn(120) for kind in (D3QNPER, DQN)}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_compare_gives_what_a_loop_over_the_wrapped_env_does(wrap, models):
    results = compare({"greedy": "greedy", **models}, wrap(make()), **QUICK)
    for name, act in ({"greedy": greedy} | {name: acting(model) for name, model in models.items()}).items():
        expected = by_hand(wrap(Log(make())), results.seeds, act)
        assert results.episodes.loc[name, ["return", "rmse"]].to_numpy(float) == pytest.approx(expected)


def test_a_wrapper_that_changes_nothing_changes_no_figure(models):
    thrifty = D3QNPER("MlpPolicy", make(reward={"energy_weight": 9}, observation="health"), seed=0).learn(1100)
    things = {name: name for name in ("greedy", "all", "pretrained")} | {"thrifty": thrifty}
    env = make(reward_fn=lambda state, outcome: -outcome.energy)
    plain, wrapped = (compare(things, each, 4, real_modems=True) for each in (env, gym.Wrapper(env)))
    for table in ("episodes", "equal_terms", "modems"):
        expected, got = (getattr(results, table).select_dtypes("number") for results in (plain, wrapped))
        assert got.to_numpy(float) == pytest.approx(expected.to_numpy(float), nan_ok=True), table


def test_the_real_modems_go_through_the_wrappers():
    env = wrappers.TransformAction(make(), lambda action: 0, None)
    modems = compare(["greedy"], env, 3, real_modems=True).modems
    assert set(modems["energy_percent"].dropna()) == {0}


def test_models_get_the_wrappers_spaces_and_rules_enter_beneath_them(models):
    def wrap(env):
        env = wrappers.FlattenObservation(wrappers.FrameStackObservation(env, 2))
        return wrappers.TransformAction(env, lambda action: 7 * action, gym.spaces.Discrete(5))

    model = DQN("MlpPolicy", wrap(make()), buffer_size=10, seed=0)
    results = compare([model, "greedy"], wrap(make()), **QUICK)
    got = results.episodes[["return", "rmse"]]
    assert got.loc["DQN"].to_numpy() == pytest.approx(by_hand(wrap(Log(make())), results.seeds, acting(model)))
    assert got.loc["greedy"].to_numpy() == pytest.approx(by_hand(Log(make()), results.seeds, greedy))
    with pytest.raises(InputError, match=r"does not fit the env's wrappers \(.*FrameStack"):
        compare([models["DQN"]], wrap(make()), **QUICK)
    with pytest.raises(InputError, match="FrameStackObservation was made for"):
        compare(["greedy"], wrap(make()), n_candidates=8, **QUICK)


def test_the_users_env_is_left_as_it_was(tmp_path):
    def make_at(name):
        env = Monitor(make(), str(tmp_path / name), allow_early_resets=False)
        env = wrappers.NormalizeReward(wrappers.NormalizeObservation(env))
        env.reset(seed=0)
        env.step(3)
        return env

    used = make_at("used")
    twin = make_at("twin")
    compare(["greedy"], used, **QUICK)
    for _ in range(11):
        got = used.step(5)
        expected = twin.step(5)
        assert np.array_equal(got[0], expected[0])
        assert got[1:4] == expected[1:4]
    used.close()
    twin.close()
    assert len((tmp_path / "used.monitor.csv").read_text().splitlines()) == 3


def test_passive_wrappers_keep_the_batches():
    for env in (Monitor(make()), make_batched_env(), gym.make_vec(ID, 2, "sync"), DummyVecEnv([make])):
        assert type(Conditions(env, NO_PARTS, False).trial(make().unwrapped.scenario, [0])) is Trial


def test_vector_envs_bring_their_limits_and_statistics(tmp_path):
    expected = compare(["greedy"], make(max_episode_steps=5), **QUICK)
    expected.to_html(tmp_path / "report.html")
    arguments = {"n_steps": 12, "max_episode_steps": 5}
    batched = make_batched_env(**arguments)
    for env in (batched, gym.make_vec(ID, 2, **arguments), DummyVecEnv([lambda: make(max_episode_steps=5)])):
        assert compare(["greedy"], env, **QUICK).episodes["return"].equals(expected.episodes["return"])
    normalized = VecNormalize(batched)
    normalized.ret_rms.var = 4.0
    got = compare(["greedy"], normalized, **QUICK).episodes["return"].to_numpy()
    assert got == pytest.approx(expected.episodes["return"].to_numpy() / 2, rel=1e-4)


class Locked(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.lock = threading.Lock()


class Restarts(gym.Wrapper):
    def reset(self, **arguments):
        self.env.reset(**arguments)
        return self.env.reset()


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: Locked(make()), "Locked"),
        (lambda: Restarts(make()), "Restarts"),
        (lambda: VecFrameStack(make_batched_env(), 2), "VecFrameStack"),
        (lambda: wrappers.vector.ClipReward(gym.make_vec(ID), 0, 1), "ClipReward"),
        (lambda: DummyVecEnv([make, lambda: Twice(make())]), "Twice"),
        (lambda: gym.vector.AsyncVectorEnv([lambda: make(max_episode_steps=3)], context="fork"), "TimeLimit"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*fork")
def test_what_cannot_be_applied_is_refused_by_name(build, name):
    env = build()
    with pytest.raises(InputError, match=name):
        compare(["greedy"], env, **QUICK)
    env.close()


def test_a_zoo_run_needs_its_wrappers_in_the_env(models, tmp_path):
    (tmp_path / ID).mkdir()
    config = OrderedDict(env_wrapper=[{"gymnasium.wrappers.ClipReward": {"min_reward": 0}}])
    (tmp_path / ID / "config.yml").write_text(yaml.dump(config))
    models["D3QNPER"].save(tmp_path / f"{ID}.zip")
    with pytest.raises(InputError, match="without ClipReward"):
        compare([tmp_path], Twice(make()), **QUICK)
    results = compare([tmp_path, models["D3QNPER"]], wrappers.ClipReward(make(), 0), **QUICK)
    assert results.summary["return"].nunique() == 1


def test_a_life_that_a_time_limit_cuts_gets_no_verdict():
    results = compare(["greedy"], gym.make("UWSNLifetime-v0", max_episode_steps=45), **QUICK)
    assert results.summary.loc["greedy", "life"] == 1.5
    assert "No verdict on life: networks were still alive at the env's time limit" in str(results)
