"""The algorithm: DQN with a dueling head, the double target, prioritized replay and action masks."""

import io
import json
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from stable_baselines3 import DQN, dqn
from stable_baselines3.common.base_class import maybe_make_env
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.save_util import is_json_serializable
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, RolloutReturn, Schedule
from stable_baselines3.common.vec_env import VecEnv
from torch.nn import functional as F

from sb3_uwsn.d3qn_per import checks
from sb3_uwsn.d3qn_per.buffers import PrioritizedReplayBuffer, UniformReplayBuffer
from sb3_uwsn.d3qn_per.dueling import action_values, best_actions, best_valid
from sb3_uwsn.d3qn_per.hyperparameters import DEFAULTS, DQN_DEFAULTS, env_attribute, resolve
from sb3_uwsn.d3qn_per.masks import MASK_METHOD, FinalActionMask, current_masks, next_masks
from sb3_uwsn.d3qn_per.normalization import describe_statistics
from sb3_uwsn.d3qn_per.optimizer import descend
from sb3_uwsn.d3qn_per.policies import CnnPolicy, D3QNPolicy, MlpPolicy, MultiInputPolicy
from sb3_uwsn.d3qn_per.storage import (
    PathOrFile,
    archive_path,
    describe,
    open_for_saving,
    read_description,
    write_archive,
)
from sb3_uwsn.errors import InputError

LOSSES = {"huber": F.smooth_l1_loss, "mse": F.mse_loss}
_STOCK_POLICIES = {dqn.MlpPolicy: MlpPolicy, dqn.CnnPolicy: CnnPolicy, dqn.MultiInputPolicy: MultiInputPolicy}


class D3QNPER(DQN):
    """Dueling double deep Q-network with prioritized experience replay.

    It takes the arguments of SB3's ``DQN``, in the same order. A hyperparameter left at None takes the value in the
    environment's ``recommended_hyperparameters``, or else ``DQN``'s default. The further arguments are:

    :param dueling: Split the network's head into a state value and advantages (default True)
    :param double_q: Let the online network choose the next action, and the target network value it (default True)
    :param prioritized: Replay transitions in proportion to their errors (default True, unless ``replay_buffer_class``
        has no priorities)
    :param loss: ``"huber"`` (default) or ``"mse"``
    :param per_alpha: How much the errors count in the draw, from 0 to 1 (default 0.6)
    :param per_beta: The first exponent of the importance weights (default 0.4). It rises linearly to 1.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": MlpPolicy,
        "CnnPolicy": CnnPolicy,
        "MultiInputPolicy": MultiInputPolicy,
    }
    policy: D3QNPolicy

    def __init__(
        self,
        policy: str | type[dqn.policies.DQNPolicy],
        env: GymEnv | str | None,
        learning_rate: float | Schedule | None = None,
        buffer_size: int | None = None,
        learning_starts: int | None = None,
        batch_size: int | None = None,
        tau: float | None = None,
        gamma: float | None = None,
        train_freq: int | tuple[int, str] | None = None,
        gradient_steps: int | None = None,
        replay_buffer_class: type[ReplayBuffer] | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool | None = None,
        n_steps: int | None = None,
        target_update_interval: int | None = None,
        exploration_fraction: float | None = None,
        exploration_initial_eps: float | None = None,
        exploration_final_eps: float | None = None,
        max_grad_norm: float | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "auto",
        _init_setup_model: bool = True,
        *,
        dueling: bool | None = None,
        double_q: bool | None = None,
        prioritized: bool | None = None,
        loss: str | None = None,
        per_alpha: float | None = None,
        per_beta: float | None = None,
    ) -> None:
        venv = None if env is None else self._wrap_env(env, verbose)
        values = resolve(locals(), venv)
        super().__init__(
            policy if isinstance(policy, str) else _STOCK_POLICIES.get(policy, policy),
            venv,  # type: ignore[arg-type]
            **{name: values[name] for name in DQN_DEFAULTS},
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            verbose=verbose,
            seed=seed,
            device=device,
            _init_setup_model=False,
        )
        if not issubclass(self.policy_class, D3QNPolicy):
            raise InputError(f"{self.policy_class.__name__} must derive from sb3_uwsn.d3qn_per.D3QNPolicy.")
        if values["loss"] not in LOSSES:
            raise InputError(f"loss must be one of {list(LOSSES)}, not {values['loss']!r}.")
        self.dueling: bool = values["dueling"]
        self.double_q: bool = values["double_q"]
        self.prioritized = checks.uses_priorities(values["prioritized"], self.replay_buffer_class)
        self.loss: str = values["loss"]
        self.per_alpha: float = values["per_alpha"]
        self.per_beta: float = values["per_beta"]
        self.metadata: dict[str, Any] | None = None
        self._reads_masks = False
        self._last_masks: np.ndarray | None = None
        if _init_setup_model:
            self._setup_model()
            self._inspect_env()

    @staticmethod
    def _wrap_env(env: Any, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        env = maybe_make_env(env, verbose)
        if not isinstance(env, VecEnv) and hasattr(env, "has_wrapper_attr") and env.has_wrapper_attr(MASK_METHOD):
            env = FinalActionMask(env)
        return DQN._wrap_env(env, verbose, monitor_wrapper)

    def _setup_model(self) -> None:
        if self.replay_buffer_class in (None, UniformReplayBuffer, PrioritizedReplayBuffer):
            self.replay_buffer_class = PrioritizedReplayBuffer if self.prioritized else UniformReplayBuffer
        # SB3 builds the policy and the buffer from these attributes, and drops n_steps once a buffer class is set.
        given = self.policy_kwargs, self.replay_buffer_kwargs, self.n_steps
        self.policy_kwargs = {**self.policy_kwargs, "dueling": self.dueling}
        if self.replay_buffer_class and issubclass(self.replay_buffer_class, UniformReplayBuffer):
            priorities = {"alpha": self.per_alpha, "beta": self.per_beta} if self.prioritized else {}
            self.replay_buffer_kwargs = {"n_steps": self.n_steps, "gamma": self.gamma, **priorities, **given[1]}
            self.per_alpha = self.replay_buffer_kwargs.get("alpha", self.per_alpha)
            self.per_beta = self.replay_buffer_kwargs.get("beta", self.per_beta)
            self.n_steps = 1
        super()._setup_model()
        self.policy_kwargs, self.replay_buffer_kwargs, self.n_steps = given

    def _inspect_env(self) -> None:
        """Refuse what would cripple learning on this environment, and note what it offers."""
        assert self.env is not None
        self._reads_masks = self.policy.observed_mask is None and self.env.has_attr(MASK_METHOD)
        checks.check_training(self, self._reads_masks)
        self.metadata = env_attribute(self.env, "model_metadata")
        if not is_json_serializable(self.metadata):
            raise InputError("The environment's model_metadata must hold only what JSON can store.")

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The values in use. One that JSON cannot hold, such as a schedule, is given as text."""
        values = {name: getattr(self, name) for name in DEFAULTS}
        values["train_freq"] = [values["train_freq"].frequency, values["train_freq"].unit.value]
        return json.loads(json.dumps(values, default=str, skipkeys=True))

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 4,
        tb_log_name: str = "D3QNPER",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        super().learn(total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar)
        self._note_statistics()
        return self

    def _note_statistics(self) -> None:
        """Let the policy keep the statistics of the environment's ``VecNormalize``, for use away from it."""
        if (normalizer := self.get_vec_normalize_env()) is not None:
            self.policy.normalization = describe_statistics(normalizer)

    def _setup_learn(
        self, total_timesteps: int, callback: MaybeCallback = None, reset_num_timesteps: bool = True, *args: Any
    ) -> tuple[int, BaseCallback]:
        if self.env is None:
            raise InputError("This model has no environment to learn from. Use load(path, env=...) or set_env().")
        self._inspect_env()
        self._last_masks = None
        self.policy.normalization = None  # from now on, this environment's count
        if isinstance(self.replay_buffer, UniformReplayBuffer) and (reset_num_timesteps or self._last_obs is None):
            self.replay_buffer.truncate_last_trajectory()
        result = super()._setup_learn(total_timesteps, callback, reset_num_timesteps, *args)
        summary = json.dumps(self.hyperparameters)
        self.logger.info(f"Hyperparameters: {summary}")
        self.logger.record("hyperparameters", summary, exclude=("stdout", "log", "json", "csv"))
        return result

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> RolloutReturn:
        rollout = super().collect_rollouts(*args, **kwargs)
        if not rollout.continue_training:
            self._last_obs = None  # a callback stopped after the environment moved on, so this one is stale
        return rollout

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """The epsilon-greedy valid action for one observation or a batch, and ``state`` unchanged.

        :param observation: One observation or a batch
        :param state: Unused, for SB3's interface
        :param episode_start: Unused, for SB3's interface
        :param deterministic: Never explore
        :param action_masks: True for each valid action. A subset action space with a layout needs none.
        """
        return self.policy.predict(
            observation, state, episode_start, deterministic, action_masks, self.exploration_rate
        )

    def _sample_action(
        self, learning_starts: int, action_noise: Any = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        assert self.env is not None and self._last_obs is not None
        if self._reads_masks and self._last_masks is None:
            self._last_masks = current_masks(self.env)
        if self.num_timesteps < learning_starts:
            actions, _ = self.policy.predict(self._last_obs, action_masks=self._last_masks, exploration_rate=1.0)
        else:
            actions, _ = self.predict(self._last_obs, action_masks=self._last_masks)
        return actions, actions

    def _store_transition(
        self,
        replay_buffer: ReplayBuffer,
        buffer_action: np.ndarray,
        new_obs: np.ndarray | dict[str, np.ndarray],
        reward: np.ndarray,
        dones: np.ndarray,
        infos: list[dict[str, Any]],
    ) -> None:
        super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        if self._reads_masks:
            assert self.env is not None and isinstance(replay_buffer, UniformReplayBuffer)
            self._last_masks = current_masks(self.env)
            replay_buffer.set_next_action_masks(next_masks(self._last_masks, dones, infos))

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        buffer: Any = self.replay_buffer
        has_priorities = isinstance(buffer, PrioritizedReplayBuffer)
        if has_priorities:
            buffer.beta = 1.0 - (1.0 - self.per_beta) * max(self._current_progress_remaining, 0.0)
            self.logger.record("train/per_beta", buffer.beta)

        total_loss = 0.0
        for _ in range(gradient_steps):
            batch = buffer.sample(batch_size, env=self._vec_normalize_env)
            targets = self._targets(batch)
            q_values = action_values(self.q_net, batch.observations, batch.actions.view(-1).long())
            if has_priorities:
                buffer.update_priorities(batch.indices, q_values.detach() - targets)
            weights = batch.weights.view(-1) if hasattr(batch, "weights") else th.ones_like(targets)
            loss = LOSSES[self.loss](q_values, targets, reduction="none").dot(weights / targets.numel())
            descend(self.policy.optimizer, loss, self.max_grad_norm)
            total_loss += loss.item()

        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", total_loss / max(gradient_steps, 1))

    def _targets(self, batch: Any) -> th.Tensor:
        """``r + discount * Q_target(s', a')`` for each transition, where a' is the best valid action."""
        with th.no_grad():
            next_obs = batch.next_observations
            valid = self.policy.valid_actions(next_obs, getattr(batch, "next_action_masks", None))
            if self.double_q:
                next_values = action_values(self.q_net_target, next_obs, best_actions(self.q_net, next_obs, valid))
            else:
                q_values = self.q_net_target(next_obs)
                next_values = q_values.gather(1, best_valid(q_values, valid)[:, None])
            if batch.discounts is None:
                returns = batch.rewards.add(next_values.view(-1, 1), alpha=self.gamma)
            else:
                returns = batch.rewards.addcmul(next_values.view(-1, 1), batch.discounts)
            return th.where(batch.dones.bool(), batch.rewards, returns).view(-1)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_reads_masks", "_last_masks"]

    def save(
        self, path: PathOrFile, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None
    ) -> None:
        """Write SB3's zip file, with a JSON description for ``load_policy``. An interruption keeps the old file."""
        self._note_statistics()
        archive = io.BytesIO()
        super().save(archive, exclude, include)
        details = {
            "hyperparameters": self.hyperparameters,
            "num_timesteps": self.num_timesteps,
            "metadata": self.metadata,
        }
        write_archive(path, archive, describe(self.policy, **details))

    @classmethod
    def load(cls, path: PathOrFile, env: GymEnv | str | None = None, *args: Any, **kwargs: Any) -> Self:
        """As SB3's ``load``, and ``env`` may be an id. It runs pickled code: use ``load_policy`` on others' files."""
        description = read_description(path)
        if "hyperparameters" not in description:
            raise InputError(f"{path} holds only a policy. Open it with load_policy.")
        model = super().load(archive_path(path), env, *args, **kwargs)  # type: ignore[arg-type]
        model.policy.normalization = description.get("normalization")
        return model

    def save_replay_buffer(self, path: PathOrFile) -> None:
        """Pickle the replay buffer, with its priorities. An interruption keeps the old file."""
        with open_for_saving(path, "pkl") as file:
            super().save_replay_buffer(file)

    def load_replay_buffer(self, path: PathOrFile, truncate_last_traj: bool = True) -> None:
        """As in SB3. A buffer that does not fit this model is refused, and the current one is kept."""
        current = self.replay_buffer
        try:
            super().load_replay_buffer(path, truncate_last_traj)
            checks.check_same_kind(self.replay_buffer, current)
        except BaseException:
            self.replay_buffer = current
            raise
        if isinstance(self.replay_buffer, UniformReplayBuffer) and isinstance(current, UniformReplayBuffer):
            self.replay_buffer.n_steps, self.replay_buffer.gamma = current.n_steps, current.gamma
            if truncate_last_traj:
                self.replay_buffer.truncate_last_trajectory()
