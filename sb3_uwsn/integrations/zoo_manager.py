"""RL Zoo's experiment manager, with this package's configs, scenarios and batched environment."""

import copy
import inspect
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from rl_zoo3 import ALGOS
from rl_zoo3.exp_manager import ExperimentManager
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.utils import get_latest_run_id
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecMonitor

from sb3_uwsn import ENV_IDS
from sb3_uwsn.envs.batched import BatchedVecEnv
from sb3_uwsn.errors import InputError
from sb3_uwsn.integrations.zoo_entries import (
    CONFIGS,
    check_names,
    check_policy,
    linear_start,
    shipped_entry,
    with_numbers,
)
from sb3_uwsn.integrations.zoo_envs import (
    MAKE_ARGUMENTS,
    SCENARIO_FILE,
    FairEvalCallback,
    ScenarioFlags,
)
from sb3_uwsn.integrations.zoo_resume import resume
from sb3_uwsn.integrations.zoo_search import search_for
from sb3_uwsn.integrations.zoo_trust import check_entry, untrusted
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.yaml_files import read_yaml

MAX_EVALUATION_COPIES = 128

_SCHEDULED = ("learning_rate", "clip_range", "clip_range_vf", "delta_std")


def _new_folder(parent: str, name: str) -> str:
    """Make ``name_1``, or the next that is free. Making a folder succeeds for only one of the runs that try at once."""
    Path(parent).mkdir(parents=True, exist_ok=True)
    number = get_latest_run_id(parent, name)
    while True:
        number += 1
        folder = Path(parent, f"{name}_{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            return str(folder)


class Manager(ExperimentManager):
    """It takes the arguments of the zoo's manager, and two more.

    :param flags: The scenario's flags.
    :param trust: Whether files may run pickled code, and a YAML config any Python.
    """

    def __init__(self, *args: Any, flags: ScenarioFlags, trust: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.flags = flags
        self.trust = trust
        self.env_id = self.env_name.gym_id
        self._is_users_config = kwargs["config"] is not None
        self._has_unique_name = bool(kwargs["uuid_str"])
        if not self._is_users_config and (shipped_entry(self.algo, self.env_id) or not Path(self.config).is_file()):
            self.config = str(CONFIGS / f"{self.algo}.yml")
        if not self._is_users_config and self.algo == "d3qn_per" and not shipped_entry(self.algo, self.env_id):
            self.config = str(files("rl_zoo3") / "hyperparams" / "dqn.yml")  # it takes all of DQN's arguments
        if not trust:
            self._refuse_pickles()

    def _refuse_pickles(self) -> None:
        """The zoo opens what it finds beside the model. With no model it looks in the working folder."""
        beside = Path(self.trained_agent).parent
        pickles = [beside / self.env_name / "vecnormalize.pkl"]
        if self.continue_training:
            pickles.append(beside / "replay_buffer.pkl")
            if self.algo != "d3qn_per":
                pickles.append(Path(self.trained_agent))
        for file in pickles:
            if file.exists():
                raise untrusted(f"opening {file} runs pickled code")

    def read_hyperparameters(self) -> tuple[dict[str, Any], dict[str, Any]]:
        self._check_config()
        if self.trial_id == 0 and self.storage and self.study_name:  # the zoo takes trial 0 for no trial
            trial = self.load_trial(self.storage, self.study_name, 0)
            self.custom_hyperparams = trial | (self.custom_hyperparams or {})
        hyperparams, saved = map(with_numbers, super().read_hyperparameters())
        if missing := {"policy", "n_timesteps"} - set(hyperparams):
            raise InputError(f"{self.config}: the entry for {self.env_id} needs {' and '.join(sorted(missing))}")
        if "." not in str(hyperparams["policy"]):
            check_policy(ALGOS[self.algo], hyperparams["policy"])
        for name in _SCHEDULED:
            if isinstance(hyperparams.get(name), str):
                linear_start(name, hyperparams[name])

        env_kwargs = hyperparams.pop("env_kwargs", self.env_kwargs)
        earlier = Path(self.trained_agent).parent / self.env_name / SCENARIO_FILE
        if self.continue_training and earlier.is_file():
            env_kwargs = {"scenario": earlier} | env_kwargs
        self.env_kwargs = self.eval_env_kwargs = self.flags.apply(self.env_id, env_kwargs)
        if self._eval_env_kwargs_args:
            self.eval_env_kwargs = ScenarioFlags().apply(self.env_id, self.env_kwargs | self._eval_env_kwargs_args)
        return hyperparams, saved

    def _check_config(self) -> None:
        """Look at a YAML config before the zoo does. A Python config is code that the user has asked to run."""
        if not self.config.endswith((".yml", ".yaml")):
            return
        entries = read_yaml(self.config) if self._is_users_config else yaml.safe_load(Path(self.config).read_bytes())
        key = self.env_id if self.env_id in entries else "atari" if self._is_atari else "default"
        if not isinstance(entries.get(key), dict):
            raise InputError(f"{self.config} has no hyperparameters for {self.env_id}: give some with --conf-file")
        if self._is_users_config and not self.trust:
            check_entry(entries[key], self.config)

    def load_trial(
        self, storage: str, study_name: str, trial_id: int | None = None, convert: bool = True
    ) -> dict[str, Any]:
        try:
            sampled = super().load_trial(storage, study_name, trial_id, convert=False)
        except LookupError:
            raise InputError(f"{storage} has no trial {trial_id} in a study named {study_name!r}") from None
        hyperparams = search_for(self.algo, self.env_id).convert(sampled) if convert else sampled
        if not self.trust:
            check_entry(hyperparams, storage)
        return hyperparams

    def create_log_folder(self) -> None:
        if not self._has_unique_name:
            self.save_path = _new_folder(self.log_path, self.env_name)
            self.params_path = f"{self.save_path}/{self.env_name}"
        super().create_log_folder()
        if self.env_id in ENV_IDS:
            Scenario(**self.env_kwargs["scenario"]).to_yaml(Path(self.params_path) / SCENARIO_FILE)

    def create_callbacks(self) -> None:
        n_configured = len(self.callbacks)
        super().create_callbacks()
        for index, stock in enumerate(self.callbacks[n_configured:], n_configured):
            if isinstance(stock, EvalCallback):
                self.callbacks[index] = FairEvalCallback(
                    stock.eval_env,
                    callback_on_new_best=stock.callback_on_new_best,
                    best_model_save_path=self.save_path,
                    n_eval_episodes=self.n_eval_episodes,
                    log_path=self.save_path,
                    eval_freq=self.eval_freq,
                    deterministic=self.deterministic_eval,
                )

    def learn(self, model: BaseAlgorithm) -> None:
        if self.tensorboard_log:  # SB3 numbers these folders as the zoo does its own, with the same race
            name = inspect.signature(model.learn).parameters["tb_log_name"].default
            formats = ["stdout", "tensorboard"] if self.verbose else ["tensorboard"]
            model.set_logger(configure(_new_folder(self.tensorboard_log, name), formats))
        super().learn(model)

    def _preprocess_action_noise(self, *args: Any) -> dict[str, Any]:
        hyperparams = super()._preprocess_action_noise(*args)  # the last step that removes the zoo's own keys
        check_names(ALGOS[self.algo], hyperparams)
        return hyperparams

    def _load_pretrained_agent(self, hyperparams: dict[str, Any], env: VecEnv) -> BaseAlgorithm:
        if self.trust:
            return super()._load_pretrained_agent(hyperparams, env)
        changes = {name: value for name, value in hyperparams.items() if name not in ("policy", "policy_kwargs")}
        changes |= {name: getattr(self, name) for name in ("seed", "tensorboard_log", "verbose", "device")}
        return resume(self.trained_agent, env, changes)

    def create_envs(self, n_envs: int, eval_env: bool = False, no_log: bool = False) -> VecEnv:
        if not self._can_batch():
            return super().create_envs(n_envs, eval_env, no_log)
        if eval_env and n_envs == 1:
            n_envs = min(self.n_eval_episodes, MAX_EVALUATION_COPIES)

        def batch(_single_envs: object) -> VecEnv:
            env = BatchedVecEnv(n_envs, env_id=self.env_id, **(self.eval_env_kwargs if eval_env else self.env_kwargs))
            return VecMonitor(env, None if eval_env or no_log else f"{self.save_path}/0", **self.monitor_kwargs)

        manager = copy.copy(self)  # trials may run in threads
        manager.vec_env_class = batch  # type: ignore[assignment]
        return ExperimentManager.create_envs(manager, n_envs, eval_env, no_log)

    def _can_batch(self) -> bool:
        """Wrappers of single environments, and subprocesses, need single environments."""
        wrapped = self.env_wrapper or set(MAKE_ARGUMENTS) & set(self.eval_env_kwargs)
        monitored_alike = set(self.monitor_kwargs) <= {"info_keywords"}
        return self.env_id in ENV_IDS and self.vec_env_class is DummyVecEnv and monitored_alike and not wrapped
