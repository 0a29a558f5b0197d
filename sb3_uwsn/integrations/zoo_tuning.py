"""The trials of ``--optimize``."""

import logging
from contextlib import closing
from pathlib import Path
from typing import Any

from optuna import Trial, TrialPruned
from rl_zoo3 import ALGOS
from rl_zoo3.utils import get_callback_list
from stable_baselines3 import HerReplayBuffer

from sb3_uwsn.errors import InputError
from sb3_uwsn.integrations.zoo_envs import FairTrialEvalCallback
from sb3_uwsn.integrations.zoo_manager import Manager
from sb3_uwsn.integrations.zoo_search import search_for

logger = logging.getLogger(__name__)

_DIVERGED = "found invalid values"
"""How PyTorch's distributions refuse the output of a network whose weights have become NaN."""


class TuningManager(Manager):
    """A manager whose trials search this package's ranges, and hide no error."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._n_trials_run = 0
        self._refusals: list[str] = []  # why the algorithm refused some trials' samples

    def hyperparameters_optimization(self) -> None:
        """The zoo names its report after the second, so the run's number is added to keep two searches apart."""
        run = Path(self.save_path)
        self.log_folder = self.save_path
        try:
            super().hyperparameters_optimization()
        except ValueError:  # Optuna's, when no trial has a result
            if self._refusals and len(self._refusals) == self._n_trials_run:
                raise InputError(f"every trial was refused: {self._refusals[-1]}") from None
            raise
        for report in run.glob(f"{self.algo}/report_*"):
            moved = report.rename(run.with_name(f"{report.stem}_{run.name.rpartition('_')[2]}{report.suffix}"))
            logger.info("The report is now %s", moved)
        (run / self.algo).rmdir()

    def objective(self, trial: Trial) -> float:
        """A trial's score. The zoo's own would take any ValueError for bad luck, and evaluate without masks."""
        self._n_trials_run += 1
        try:
            return self._run_trial(trial)
        except InputError as error:  # a sample that is refused, or that diverges, must not end the search
            self._refusals.append(str(error))
            raise TrialPruned(str(error)) from error
        except ValueError as error:
            if _DIVERGED not in str(error):
                raise
            raise TrialPruned("The network's output became NaN.") from error

    def _run_trial(self, trial: Trial) -> float:
        n_envs = 1 if self.algo == "ars" else self.n_envs
        her = {
            "using_her_replay_buffer": self._hyperparams.get("replay_buffer_class") == HerReplayBuffer,
            "her_kwargs": self._hyperparams.get("replay_buffer_kwargs", {}),
        }
        sampled = search_for(self.algo, self.env_id).sample(trial, self.n_actions, n_envs, her)
        folder = self.optimization_log_path and f"{self.optimization_log_path}/trial_{trial.number}"
        with (
            closing(self.create_envs(n_envs, no_log=True)) as env,
            closing(self.create_envs(self.n_eval_envs, eval_env=True)) as eval_env,
        ):
            verbose = self.verbose if self.verbose >= 2 else 0
            model = ALGOS[self.algo](env=env, verbose=verbose, device=self.device, **self._hyperparams | sampled)
            evaluation = FairTrialEvalCallback(
                eval_env,
                trial,
                n_eval_episodes=self.n_eval_episodes,
                eval_freq=max(self.n_timesteps // self.n_evaluations // n_envs, 1),
                deterministic=self.deterministic_eval,
                best_model_save_path=folder,
                log_path=folder,
            )
            model.learn(self.n_timesteps, [*get_callback_list({"callback": self.specified_callbacks}), evaluation])
        if evaluation.is_pruned:
            raise TrialPruned
        return evaluation.last_mean_reward
