"""RL Zoo's experiment manager, with this package's configs, scenarios and batched environment."""

import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from optuna import Trial, TrialPruned
from rl_zoo3 import ALGOS
from rl_zoo3.callbacks import TrialEvalCallback
from rl_zoo3.exp_manager import ExperimentManager
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from sb3_contrib.common.maskable.utils import is_masking_supported
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecMonitor

from sb3_uwsn import ENV_IDS
from sb3_uwsn.d3qn_per.hyperparameters import env_attribute
from sb3_uwsn.envs.batched import BatchedVecEnv
from sb3_uwsn.errors import InputError
from sb3_uwsn.integrations.zoo_entries import CONFIGS, check_names, shipped_entry, with_numbers
from sb3_uwsn.scenario.presets import resolve
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers.adapters import import_object

MASKED_ALGORITHMS = ("d3qn_per", "maskable_ppo")
SCENARIO_FILE = "scenario.yaml"
EVALUATION_SEED = 2**33
"""Above SB3's training seeds and below those of ``compare``, so a model is chosen on episodes of neither."""
MAX_EVALUATION_COPIES = 128

_MAKE_ARGUMENTS = ("max_episode_steps", "disable_env_checker")
_NOT_SETTINGS = ("reward_fn", "render_mode", "n_threads", *_MAKE_ARGUMENTS)


@dataclass(frozen=True)
class ScenarioFlags:
    """What ``--scenario`` and ``--set`` ask for."""

    file: Path | None = None
    changes: dict[str, Any] = field(default_factory=dict)

    def apply(self, env_id: str, env_kwargs: dict[str, Any]) -> dict[str, Any]:
        """The environment's arguments, with all its settings gathered into one ``scenario``."""
        if env_id not in ENV_IDS:
            if self.file or self.changes:
                raise InputError(f"--scenario and --set are for {', '.join(ENV_IDS)}; give {env_id} --env-kwargs")
            return env_kwargs
        settings = dict(env_kwargs)
        others = {name: settings.pop(name) for name in _NOT_SETTINGS if name in settings}
        if isinstance(others.get("reward_fn"), str):
            others["reward_fn"] = import_object(others["reward_fn"])
        base = settings.pop("scenario", None)
        scenario = resolve(env_id, self.file or base, **settings).replace(**self.changes)
        return {"scenario": scenario.given(), **others}


class FairEvalCallback(MaskableEvalCallback):
    """Evaluates with action masks where the model and the env have them, and our envs on fixed episodes."""

    def _init_callback(self) -> None:
        super()._init_callback()
        takes_masks = isinstance(self.model, tuple(ALGOS[name] for name in MASKED_ALGORITHMS))
        self.use_masking = takes_masks and is_masking_supported(self.eval_env)

    def _on_step(self) -> bool:
        if self.n_calls % self.eval_freq == 0 and isinstance(env_attribute(self.eval_env, "scenario"), Scenario):
            self.eval_env.seed(EVALUATION_SEED)
        return super()._on_step() if self.use_masking else EvalCallback._on_step(self)


class FairTrialEvalCallback(TrialEvalCallback, FairEvalCallback):
    """The same for Optuna's trials."""


class Manager(ExperimentManager):
    """It takes the arguments of the zoo's manager, and the scenario's flags."""

    def __init__(self, *args: Any, flags: ScenarioFlags, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.flags, self.env_id = flags, self.env_name.gym_id
        if kwargs["config"] is None and (shipped_entry(self.algo, self.env_id) or not Path(self.config).is_file()):
            self.config = str(CONFIGS / f"{self.algo}.yml")

    def read_hyperparameters(self) -> tuple[dict[str, Any], dict[str, Any]]:
        if self.trial_id == 0 and self.storage and self.study_name:  # the zoo takes trial 0 for no trial
            trial = self.load_trial(self.storage, self.study_name, 0)
            self.custom_hyperparams = trial | (self.custom_hyperparams or {})
        try:
            hyperparams, saved = map(with_numbers, super().read_hyperparameters())
        except yaml.YAMLError as error:
            raise InputError(f"{self.config} is not valid YAML: {' '.join(str(error).split())}") from None
        if missing := {"policy", "n_timesteps"} - set(hyperparams):
            raise InputError(f"{self.config}: the entry for {self.env_id} needs {' and '.join(sorted(missing))}")

        env_kwargs = hyperparams.pop("env_kwargs", self.env_kwargs)
        earlier = Path(self.trained_agent).parent / self.env_name / SCENARIO_FILE
        if self.continue_training and earlier.is_file():
            env_kwargs = {"scenario": earlier} | env_kwargs
        self.env_kwargs = self.eval_env_kwargs = self.flags.apply(self.env_id, env_kwargs)
        if self._eval_env_kwargs_args:
            self.eval_env_kwargs = ScenarioFlags().apply(self.env_id, self.env_kwargs | self._eval_env_kwargs_args)
        return hyperparams, saved

    def create_log_folder(self) -> None:
        super().create_log_folder()
        if self.env_id in ENV_IDS:
            Scenario(**self.env_kwargs["scenario"]).to_yaml(Path(self.params_path) / SCENARIO_FILE)

    def _preprocess_action_noise(self, *args: Any) -> dict[str, Any]:
        hyperparams = super()._preprocess_action_noise(*args)  # the last step that removes the zoo's own keys
        check_names(ALGOS[self.algo], hyperparams)
        return hyperparams

    def objective(self, trial: Trial) -> float:
        try:
            return super().objective(trial)
        except ValueError as error:  # D3QNPER refuses some of the zoo's samples, which must not end the search
            raise TrialPruned(str(error)) from error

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
        wrapped = self.env_wrapper or set(_MAKE_ARGUMENTS) & set(self.eval_env_kwargs)
        monitored_alike = set(self.monitor_kwargs) <= {"info_keywords"}
        return self.env_id in ENV_IDS and self.vec_env_class is DummyVecEnv and monitored_alike and not wrapped
