"""Training, resuming, tuning, watching and plotting through the real RL Zoo, on tiny budgets."""

import socket
from pathlib import Path

import gymnasium as gym
import numpy as np
import optuna
import pytest
import rl_zoo3
import torch as th
import yaml
from sb3_contrib import MaskablePPO
from stable_baselines3.common.monitor import load_results
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv
from typer.testing import CliRunner

from sb3_uwsn import CLUSTER_IDS, D3QNPER, Scenario
from sb3_uwsn.cli import app
from sb3_uwsn.envs.batched import BatchedVecEnv
from sb3_uwsn.envs.core import EnvCore
from sb3_uwsn.errors import InputError
from sb3_uwsn.integrations.zoo_entries import ALGORITHMS, algorithm_class, check_names, shipped_entry, with_numbers
from sb3_uwsn.integrations.zoo_manager import Manager
from sb3_uwsn.policies import MaskableSetPolicy
from sb3_uwsn.sweeps import run_sweep

RUN = Path("logs/d3qn_per/UWSNTrack-v0_1")
TINY = {
    "d3qn_per": "-n 120 -params learning_starts:60 n_envs:2",
    "dqn": "-n 120 -params learning_starts:60 n_envs:2",
    "qrdqn": "-n 120 -params learning_starts:60 n_envs:2",
    "maskable_ppo": "-n 128 -params n_steps:32 batch_size:64 n_envs:2",
}
SPARSE = "--set n_nodes=8"  # fewer nodes than places in the candidate list, so most actions are invalid


def run(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cores(monkeypatch):
    """Every batch of environments that gets made, each with a count of the invalid actions that it was given."""
    made, build, step = [], EnvCore.__init__, EnvCore.step

    def building(self, *args, **kwargs):
        build(self, *args, **kwargs)
        self.n_steps = self.n_invalid = 0
        made.append(self)

    def stepping(self, actions):
        chosen = np.reshape(actions, -1)
        self.n_steps += 1
        self.n_invalid += np.count_nonzero(~self.action_masks()[np.arange(len(chosen)), chosen])
        return step(self, actions)

    monkeypatch.setattr(EnvCore, "__init__", building)
    monkeypatch.setattr(EnvCore, "step", stepping)
    return made


@pytest.fixture
def models(monkeypatch):
    """Each model that the zoo trains, with its weights and the size of its buffer before training."""
    seen, learn = [], Manager.learn

    def learning(self, model):
        weights = {name: value.clone() for name, value in model.policy.state_dict().items()}
        seen.append((model, weights, model.replay_buffer.size()))
        learn(self, model)

    monkeypatch.setattr(Manager, "learn", learning)
    return seen


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_train_then_enjoy_in_the_same_scenario(algorithm, cores):
    run(f"train --algo {algorithm} {SPARSE} --eval-freq 60 --eval-episodes 3 {TINY[algorithm]}")
    folder = Path(f"logs/{algorithm}/UWSNTrack-v0_1")
    assert np.load(folder / "evaluations.npz")["results"].shape == (2, 3)
    assert load_results(str(folder))["l"].tolist() == [30] * 4

    trust = "" if algorithm == "d3qn_per" else "--trust"
    assert "2 Episodes" in run(f"enjoy --algo {algorithm} --load-best --no-render -n 60 {trust}")
    assert [(core.simulator.n_copies, core.scenario.n_nodes) for core in cores] == [(3, 8), (2, 8), (1, 8)]
    assert all(core.n_steps for core in cores)
    assert any(core.n_invalid for core in cores) == (algorithm in ("dqn", "qrdqn"))


def test_maskable_ppo_is_saved_for_the_stock_class():
    run(f"train --algo maskable_ppo --eval-freq -1 {TINY['maskable_ppo']}")
    assert MaskablePPO.load("logs/maskable_ppo/UWSNTrack-v0_1/UWSNTrack-v0.zip").num_timesteps == 128


def test_a_configs_scenario_reaches_evaluation_and_its_exponents_are_numbers(cores, models):
    Path("own.yml").write_text(
        "UWSNTrack-v0: {policy: MlpPolicy, n_timesteps: 6e1, learning_rate: 1e-4, buffer_size: 1e3, "
        "env_kwargs: {n_nodes: 8}}"
    )
    run("train -conf own.yml --eval-freq 60 --eval-episodes 2 --set n_steps=30 --eval-env-kwargs pass_gap:5")
    assert [(core.scenario.n_nodes, core.scenario.pass_gap) for core in cores] == [(8, 5), (8, 0)]
    assert (models[0][0].lr_schedule(1), models[0][0].buffer_size) == (1e-4, 1000)


def test_evaluation_repeats_its_episodes_and_shares_none_with_training(cores):
    run("train -n 60 --seed 3 --eval-freq 30 --eval-episodes 4 -params learning_starts:100 n_envs:1")
    first, second = np.load(RUN / "evaluations.npz")["results"]
    assert first.tolist() == second.tolist() and len(set(first)) == 4
    evaluation, training = (set(core.simulator.worlds.truth["seed"].tolist()) for core in cores)
    assert training == {3} and not training & evaluation


def test_resuming_keeps_the_weights_the_buffer_and_the_scenario(models):
    Path("site.yaml").write_text("n_nodes: 8")
    run(f"train --scenario site.yaml --eval-freq -1 --save-freq 60 --save-replay-buffer {TINY['d3qn_per']}")
    Path("site.yaml").unlink()
    checkpoint = RUN / "rl_model_120_steps.zip"
    run(f"train -i {checkpoint} --trust --eval-freq -1 {TINY['d3qn_per']}")

    resumed, weights, n_stored = models[1]
    # The 120 steps run on to the next update, which makes 64 in each of the two copies.
    assert n_stored == 64 and resumed.env.get_attr("scenario")[0].n_nodes == 8
    th.testing.assert_close(weights, dict(D3QNPER.load(checkpoint).policy.state_dict()))
    assert any(not th.equal(weights[name], value) for name, value in resumed.policy.state_dict().items())
    assert "Episode Length 30" in run("enjoy --exp-id 1 --load-checkpoint 60 --no-render -n 30")


def test_enjoy_takes_changes_to_the_trained_scenario(cores):
    run(f"train {SPARSE} --eval-freq -1 -n 30")
    run("enjoy --no-render -n 1 --set faults.miss_rate=0.5 --env-kwargs pass_gap:5")
    assert (cores[-1].scenario.n_nodes, cores[-1].scenario.faults.miss_rate, cores[-1].scenario.pass_gap) == (8, 0.5, 5)
    assert Scenario.from_yaml(RUN / "UWSNTrack-v0/scenario.yaml") == cores[0].scenario


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_tuning_stores_trials_that_train_can_load(algorithm, cores):
    study = "--storage study.log --study-name tiny"
    tiny = TINY[algorithm]
    search = "--optimize --n-trials 1 --seed 1 --eval-episodes 2 --no-optim-plots"
    run(f"train --algo {algorithm} {SPARSE} {search} {study} {tiny}")
    assert len(list(Path("logs", algorithm).glob("report_*.csv"))) == 1
    assert {core.scenario.n_nodes for core in cores} == {8}
    assert any(core.n_invalid for core in cores) == (algorithm in ("dqn", "qrdqn"))

    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend("study.log"))
    trial = optuna.load_study(study_name="tiny", storage=storage).best_trial
    run(f"train --algo {algorithm} --trial-id 0 --eval-freq -1 {study} {tiny}")
    model = algorithm_class(algorithm).load(next(Path("logs").rglob("UWSNTrack-v0.zip")))
    assert model.gamma == 1 - trial.params["one_minus_gamma"]
    assert model.policy.net_arch == [trial.params["width"]] * 2


def test_a_sample_that_the_algorithm_refuses_does_not_end_the_search():
    study = optuna.create_study(study_name="tiny", storage="sqlite:///study.db", direction="maximize")
    study.enqueue_trial({"per_alpha": 2.0})
    study.enqueue_trial({"target_update_interval": 1000})
    with pytest.warns(UserWarning, match="out of range"):
        storage = "--storage sqlite:///study.db --study-name tiny"
        run(f"train --env CartPole-v1 -n 16 --optimize --n-trials 2 --no-optim-plots {storage}")
    assert [trial.state.name for trial in study.trials] == ["PRUNED", "COMPLETE"]


@pytest.mark.parametrize("failure", ["raise ValueError('a bug')", "assert False, 'a bug'"])
def test_a_bug_in_a_trial_is_neither_pruned_nor_taken_for_bad_input(failure):
    Path("pay.py").write_text(f"def broken(state, outcome): {failure}")
    with pytest.raises((ValueError, AssertionError), match="a bug") as caught:
        run("train -n 30 --optimize --n-trials 2 --no-optim-plots --env-kwargs reward_fn:'pay.py:broken'")
    assert not isinstance(caught.value, InputError)


def test_a_search_whose_trials_are_all_refused_says_why():
    with pytest.raises(InputError, match=r"every trial was refused: .*loss"):
        run("train -n 30 --optimize --n-trials 2 --no-optim-plots -params loss:'cubic'")


def test_runs_that_start_at_once_get_their_own_folders(monkeypatch):
    """Both look for the latest number before either has made its folder."""
    monkeypatch.setattr("stable_baselines3.common.utils.get_latest_run_id", lambda *_: 0)
    monkeypatch.setattr("rl_zoo3.exp_manager.get_latest_run_id", lambda *_: 0)
    monkeypatch.setattr("sb3_uwsn.integrations.zoo_manager.get_latest_run_id", lambda *_: 0)
    for seed in (1, 2):
        run(f"train --seed {seed} -n 4 --eval-freq -1 -tb board")
    assert sorted(file.parent.name for file in Path("board").rglob("events.*")) == ["D3QNPER_1", "D3QNPER_2"]
    assert [D3QNPER.load(file).seed for file in sorted(Path("logs").rglob("*.zip"))] == [1, 2]


def test_a_reward_by_import_path_reaches_training_evaluation_and_enjoy():
    Path("pay.py").write_text("def flat(state, outcome): return 2.0")
    run("train -n 60 --eval-freq 60 --eval-episodes 1 -params n_envs:1 --env-kwargs reward_fn:'pay.py:flat'")
    assert load_results(str(RUN))["r"].tolist() == [60, 60] and np.load(RUN / "evaluations.npz")["results"] == 60
    assert "Episode Reward: 60.00" in run("enjoy --no-render -n 30")


def test_batched_and_single_envs_train_the_same_model(models):
    common = f"train --seed 5 --eval-freq -1 {TINY['d3qn_per']}"
    run(common)
    run(f"{common} env_wrapper:'gymnasium.Wrapper'")
    (batched, *_), (single, *_) = models
    assert isinstance(batched.env.unwrapped, BatchedVecEnv) and isinstance(single.env, DummyVecEnv)
    th.testing.assert_close(batched.policy.state_dict(), single.policy.state_dict(), rtol=0, atol=0)


def test_subprocess_envs(models):
    run(f"train --vec-env subproc {SPARSE} --eval-freq -1 {TINY['d3qn_per']}")
    assert isinstance(models[0][0].env, SubprocVecEnv)
    assert sorted(path.name for path in RUN.glob("*.monitor.csv")) == ["0.monitor.csv", "1.monitor.csv"]
    assert D3QNPER.load(RUN / "UWSNTrack-v0.zip").metadata["scenario"]["n_nodes"] == 8


def test_other_envs_get_the_zoos_own_configs_and_the_zoo_is_left_as_it_was():
    assert "rl_zoo3/hyperparams/dqn.yml" in run("train --algo dqn --env CartPole-v1 -n 10 --eval-freq 5")
    assert "d3qn_per" not in rl_zoo3.ALGOS


def test_the_zoos_plots():
    for seed in (1, 2):
        run(f"train --seed {seed} --eval-freq 60 --eval-episodes 2 {TINY['d3qn_per']}")
    run("zoo-plot train -a d3qn_per -e UWSNTrack-v0 -f logs -w 2 --save curves.svg")
    assert "UWSNTrack-v0_2" in Path("curves.svg").read_text()
    assert "D3QN_PER" in run("zoo-plot all -a d3qn_per -e UWSNTrack-v0 -f logs -o table --save all.svg")
    run("zoo-plot from-file --trust -i table --save figures/merged.svg")
    assert "D3QN_PER" in Path("figures/merged.svg").read_text()


@pytest.mark.parametrize("folder", ["logs", "rl-trained-agents"])
def test_enjoy_without_a_model_downloads_nothing(folder, monkeypatch):
    monkeypatch.setattr(socket, "socket", lambda *_, **__: pytest.fail("a socket was opened"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("a host was looked up"))
    with pytest.raises(InputError, match=folder):
        run(f"enjoy --algo dqn --env CartPole-v1 -f {folder}")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-params learning_rat:0.1", "did you mean 'learning_rate'"),
        ("--set n_node=8", "did you mean 'n_nodes'"),
        ("--env-kwargs tracker:plain", "needs quotes"),
        ("-i missing.zip", "valid path to a .zip"),
        ("--env UWSNTrak-v0", "UWSNTrack-v0"),
        ("-params tau:plain", "needs quotes"),
        ("-params learning_rate:'fast'", "lin_1e-3"),
        ("-params policy:'MlpPolcy'", "MlpPolicy"),
        ("--algo ppo --env FrozenLake8x8-v1 -conf gone.yml", "cannot read gone.yml"),
        ("--algo maskable_ppo --env CartPole-v1", "no hyperparameters for CartPole-v1"),
        ("--storage study.log --study-name none --trial-id 3", "no trial 3"),
        ("--algo dqn --env CartPole-v1 --set n_nodes=8", "--env-kwargs"),
    ],
)
def test_bad_flags_are_named(flags, message):
    with pytest.raises(InputError, match=message):
        run(f"train -n 1 --eval-freq -1 {flags}")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("env_id", CLUSTER_IDS)
def test_every_algorithm_has_an_entry_for_every_id(algorithm, env_id):
    entry = with_numbers(shipped_entry(algorithm, env_id))
    assert entry["n_timesteps"] >= 6000
    check_names(algorithm_class(algorithm), set(entry) - {"n_timesteps", "n_envs"})


def test_the_papers_entry_is_table_1(models):
    run("train --env UWSNTrackPaper-v0 --eval-freq -1 -n 1")
    model = models[0][0]
    assert (
        shipped_entry("d3qn_per", "UWSNTrackPaper-v0")["n_timesteps"]
        == 200 * gym.make("UWSNTrack-v0").unwrapped.scenario.n_steps
    )
    assert (model.batch_size, model.buffer_size, model.target_update_interval) == (128, 100_000, 30)
    assert (model.lr_schedule(1), model.lr_schedule(0), model.gamma, model.per_beta) == (2.5e-4, 2.5e-4, 0.93, 0.4)
    assert (model.exploration_schedule(1), model.exploration_schedule(0), model.loss) == (0.017, 0.017, "mse")
    assert model.policy.net_arch == [128, 128] and not model.policy.shared_weights


def test_maskable_ppo_trains_with_the_set_policy():
    config = {"policy": "sb3_uwsn.policies.MaskableSetPolicy", "n_timesteps": 64, "n_steps": 32, "batch_size": 32}
    Path("set.yml").write_text(yaml.dump({"UWSNTrack-v0": config}))
    run("train --algo maskable_ppo --conf-file set.yml --eval-freq -1")
    assert isinstance(MaskablePPO.load("logs/maskable_ppo/UWSNTrack-v0_1/UWSNTrack-v0.zip").policy, MaskableSetPolicy)

    study = {"seeds": 1, "episodes": 2, "algorithms": {"maskable_ppo": {"hyperparameters": config | {"n_envs": 2}}}}
    results = run_sweep(study, "study", n_jobs=1)
    assert not results.failures
    assert isinstance(MaskablePPO.load(results.cells["model"].dropna().iloc[0]).policy, MaskableSetPolicy)
