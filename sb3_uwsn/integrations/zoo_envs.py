"""The scenario of a zoo run, and fair evaluation in it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rl_zoo3.callbacks import TrialEvalCallback
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from sb3_contrib.common.maskable.utils import is_masking_supported
from stable_baselines3.common.callbacks import EvalCallback

from sb3_uwsn import ENV_IDS
from sb3_uwsn.d3qn_per.hyperparameters import env_attribute
from sb3_uwsn.errors import InputError
from sb3_uwsn.import_paths import import_object
from sb3_uwsn.integrations.zoo_entries import algorithm_class
from sb3_uwsn.scenario.presets import resolve
from sb3_uwsn.scenario.settings import Scenario

MASKED_ALGORITHMS = ("d3qn_per", "maskable_ppo")
SCENARIO_FILE = "scenario.yaml"
EVALUATION_SEED = 2**33
"""Above SB3's training seeds and below those of ``compare``, so a model is chosen on episodes of neither."""

MAKE_ARGUMENTS = ("max_episode_steps", "disable_env_checker")
"""These are for ``gym.make`` itself."""
FUNCTIONS = ("reward_fn", "observation_fn")
"""The user's code, which a command line or a YAML file gives as import paths."""
_NOT_SETTINGS = (*FUNCTIONS, "render_mode", "n_threads", *MAKE_ARGUMENTS)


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
        for name in FUNCTIONS:
            if isinstance(others.get(name), str):
                others[name] = import_object(others[name])
        base = settings.pop("scenario", None)
        scenario = resolve(env_id, self.file or base, **settings).replace(**self.changes)
        return {"scenario": scenario.given(), **others}


class FairEvalCallback(MaskableEvalCallback):
    """Evaluates with action masks where the model and the env have them, and our envs on fixed episodes."""

    def _init_callback(self) -> None:
        super()._init_callback()
        takes_masks = isinstance(self.model, tuple(map(algorithm_class, MASKED_ALGORITHMS)))
        self.use_masking = takes_masks and is_masking_supported(self.eval_env)

    def _on_step(self) -> bool:
        if self.n_calls % self.eval_freq == 0 and isinstance(env_attribute(self.eval_env, "scenario"), Scenario):
            self.eval_env.seed(EVALUATION_SEED)
        return super()._on_step() if self.use_masking else EvalCallback._on_step(self)


class FairTrialEvalCallback(TrialEvalCallback, FairEvalCallback):
    """The same for Optuna's trials."""
