"""The algorithm: DQN with a dueling head, the double target, prioritized replay and action masks."""

import io
import json
import math
from collections.abc import Iterable
from contextlib import nullcontext
from functools import cached_property
from typing import Any, ClassVar, Self

import torch as th
from gymnasium import spaces
from stable_baselines3 import dqn
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.save_util import is_json_serializable, load_from_zip_file
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.vec_env import VecEnv

from sb3_uwsn.d3qn_per import checks, compiling, from_dqn
from sb3_uwsn.d3qn_per.buffers import PrioritizedReplayBuffer, UniformReplayBuffer
from sb3_uwsn.d3qn_per.hyperparameters import DEFAULTS, DQN_DEFAULTS, resolve
from sb3_uwsn.d3qn_per.masked_dqn import MaskedDQN
from sb3_uwsn.d3qn_per.normalization import describe_statistics
from sb3_uwsn.d3qn_per.policies import CnnPolicy, D3QNPolicy, MlpPolicy, MultiInputPolicy, is_team
from sb3_uwsn.d3qn_per.storage import (
    PathOrFile,
    archive_path,
    describe,
    is_from_stock_dqn,
    open_for_saving,
    read_description,
    write_archive,
)
from sb3_uwsn.d3qn_per.team_buffer import TeamReplayBuffer
from sb3_uwsn.d3qn_per.update import LOSSES, as_batch, compute_gradients
from sb3_uwsn.d3qn_per.vec_envs import env_attribute, is_rescaled_by_gymnasium
from sb3_uwsn.errors import InputError
from sb3_uwsn.policies.set_network import SET_ARCH
from sb3_uwsn.subsets import Subsets

OWN_BUFFERS = (UniformReplayBuffer, PrioritizedReplayBuffer)


def _as_json(values: dict[str, Any]) -> dict[str, Any]:
    """The values as JSON holds them. One that it cannot hold becomes text."""
    return json.loads(json.dumps(values, default=str, skipkeys=True))


class D3QNPER(MaskedDQN):
    """Dueling double deep Q-network with prioritized experience replay.

    It takes the arguments of SB3's ``DQN``, in the same order. A hyperparameter left at None takes the value that
    the environment recommends, or else the default. The further arguments are:

    :param dueling: Split the network's head into a state value and advantages (default True)
    :param double_q: Let the online network choose the next action, and the target network value it (default True)
    :param prioritized: Replay transitions in proportion to their errors (default True, unless ``replay_buffer_class``
        has no priorities)
    :param loss: ``"huber"`` (default) or ``"mse"``
    :param per_alpha: How much the errors count in the draw, from 0 to 1 (default 0.6)
    :param per_beta: The first exponent of the importance weights (default 0.4). It rises linearly to 1.
    :param compile: Run the update as a ``torch.compile`` graph. It needs a C++ compiler, and the first update waits
        for it.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": MlpPolicy,
        "CnnPolicy": CnnPolicy,
        "MultiInputPolicy": MultiInputPolicy,
    }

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
        compile: bool = False,
    ) -> None:
        venv = None if env is None else self._wrap_env(env, verbose)
        chooses_subsets = venv is not None and isinstance(venv.action_space, Subsets)
        if chooses_subsets and venv is not None and is_rescaled_by_gymnasium(venv):
            policy_kwargs = {"reads_layout": False} | (policy_kwargs or {})
        values = resolve(locals(), venv)
        if chooses_subsets:  # the policy's own default is no joint term, as in a saved model that lacks this key
            values["policy_kwargs"].setdefault("set_arch", list(SET_ARCH))
        super().__init__(
            policy if isinstance(policy, str) else from_dqn.STOCK_POLICIES.get(policy, policy),
            None,  # type: ignore[arg-type]
            **{name: values[name] for name in DQN_DEFAULTS},
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            verbose=verbose,
            seed=seed,
            device=device,
            _init_setup_model=False,
        )
        if venv is not None:
            self._adopt(venv, policy)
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
        self.compile = compile
        self.metadata: dict[str, Any] | None = None
        if _init_setup_model:
            self._setup_model()
            self._inspect_env()
            if compile:
                compiling.check_can_compile()

    def _adopt(self, env: VecEnv, policy: str | type) -> None:
        """Take the first environment. ``DQN``'s constructor is not given it, since it refuses all but ``Discrete``."""
        if policy in ("MlpPolicy", "CnnPolicy") and isinstance(env.observation_space, spaces.Dict):
            raise InputError(f"You must use `MultiInputPolicy` when working with dict observation space, not {policy}")
        self.observation_space = env.observation_space
        self.action_space = env.action_space
        self.n_envs = env.num_envs
        self.set_env(env)

    def _setup_model(self) -> None:
        checks.check_action_space(self.action_space)
        if is_team(self.action_space, self.policy_kwargs):
            self.replay_buffer_class = checks.team_buffer_class(self.replay_buffer_class)
            self.per_alpha *= self.prioritized
        elif self.replay_buffer_class in (None, *OWN_BUFFERS):
            self.replay_buffer_class = PrioritizedReplayBuffer if self.prioritized else UniformReplayBuffer
        # SB3 builds the policy and the buffer from these attributes, and drops n_steps once a buffer class is set.
        policy_kwargs = self.policy_kwargs
        buffer_kwargs = self.replay_buffer_kwargs
        n_steps = self.n_steps
        self.policy_kwargs = {**policy_kwargs, "dueling": self.dueling}
        if self.replay_buffer_class and issubclass(self.replay_buffer_class, UniformReplayBuffer):
            self.replay_buffer_kwargs = self._buffer_arguments()
            self.per_alpha = self.replay_buffer_kwargs.get("alpha", self.per_alpha)
            self.per_beta = self.replay_buffer_kwargs.get("beta", self.per_beta)
            self.n_steps = 1
        super()._setup_model()
        self.policy_kwargs = policy_kwargs
        self.replay_buffer_kwargs = buffer_kwargs
        self.n_steps = n_steps

    def _buffer_arguments(self) -> dict[str, Any]:
        priorities = {"alpha": self.per_alpha, "beta": self.per_beta}
        if not issubclass(self.replay_buffer_class or object, PrioritizedReplayBuffer):
            priorities = {}
        return {"n_steps": self.n_steps, "gamma": self.gamma, **priorities, **self.replay_buffer_kwargs}

    def _inspect_env(self) -> None:
        """Refuse what would cripple learning on this environment, and note what it offers."""
        assert self.env is not None
        checks.check_training(self)
        self.metadata = env_attribute(self.env, "model_metadata")
        if not is_json_serializable(self.metadata):
            raise InputError("The environment's model_metadata must hold only what JSON can store.")

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The values in use. One that JSON cannot hold, such as a schedule, is given as text."""
        values = {name: getattr(self, name) for name in DEFAULTS}
        values["train_freq"] = [values["train_freq"].frequency, values["train_freq"].unit.value]
        return _as_json(values)

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 4,
        tb_log_name: str = "D3QNPER",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        with self._compiled_update.settings() if self.compile else nullcontext():
            super().learn(total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar)
        self._note_statistics()
        return self

    @cached_property
    def _compiled_update(self) -> compiling.CompiledUpdate:
        compiling.check_can_compile()
        return compiling.CompiledUpdate(compute_gradients, self.device)

    def _note_statistics(self) -> None:
        """Let the policy keep the statistics of the environment's ``VecNormalize``, for use away from it."""
        if (normalizer := self.get_vec_normalize_env()) is not None:
            self.policy.normalization = describe_statistics(normalizer)

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        reset_num_timesteps: bool = True,
        tb_log_name: str = "run",
        progress_bar: bool = False,
    ) -> tuple[int, BaseCallback]:
        if self.env is None:
            raise InputError("This model has no environment to learn from. Use load(path, env=...) or set_env().")
        self._inspect_env()
        self.policy.normalization = None  # from now on, this environment's count
        result = super()._setup_learn(total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar)
        summary = json.dumps(self.hyperparameters)
        self.logger.info(f"Hyperparameters: {summary}")
        self.logger.record("hyperparameters", summary, exclude=("stdout", "log", "json", "csv"))
        return result

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        """Take gradient steps on batches from the replay buffer. ``update.compute_gradients`` has the equations."""
        self._update_learning_rate(self.policy.optimizer)
        buffer: Any = self.replay_buffer
        has_priorities = isinstance(buffer, PrioritizedReplayBuffer)
        if has_priorities:
            buffer.beta = 1.0 - (1.0 - self.per_beta) * max(self._current_progress_remaining, 0.0)
            self.logger.record("train/per_beta", buffer.beta)

        if isinstance(buffer, TeamReplayBuffer):
            self._adjust_price(buffer)

        compute = self._compiled_update if self.compile else compute_gradients
        losses = []
        for _ in range(gradient_steps):
            samples = buffer.sample(batch_size, env=self._vec_normalize_env)
            batch = as_batch(samples, self.gamma)
            self.policy.optimizer.zero_grad()
            self.policy.set_training_mode(False)
            loss, errors, norm = compute(self.policy, batch, self.double_q, self.loss, self.max_grad_norm)
            losses.append(loss.item())
            if has_priorities:
                buffer.update_priorities(samples.indices, errors)
            if not math.isfinite(norm):
                raise InputError(
                    "The gradient is not finite, so training stopped before the weights changed. Check the rewards "
                    "and observations, or lower the learning rate."
                )
            self.policy.optimizer.step()

        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", sum(losses) / max(gradient_steps, 1))

    def _adjust_price(self, buffer: TeamReplayBuffer) -> None:
        networks: Any = self.q_net, self.q_net_target
        price = buffer.price_control.adjusted(networks[0].price.item())
        for network in networks:
            network.price.fill_(price)
        self.logger.record("train/price", price)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_compiled_update"]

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
        """As SB3's ``load``. ``env`` may be an id, and the file may be a stock ``DQN``'s.

        It runs pickled code: use ``load_policy`` on others' files.
        """
        if is_from_stock_dqn(path):
            return from_dqn.load(cls, path, env, *args, **kwargs)
        description = read_description(path)
        if "hyperparameters" not in description:
            raise InputError(f"{path} holds only a policy. Open it with load_policy.")
        given = _as_json(kwargs.get("policy_kwargs") or {})
        if given.items() <= description["hyperparameters"]["policy_kwargs"].items():
            kwargs.pop("policy_kwargs", None)  # SB3 wants them equal, but the defaults have added to the saved ones
        model = super().load(archive_path(path), env, *args, **kwargs)  # type: ignore[arg-type]
        model.policy.normalization = description.get("normalization")
        return model

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: th.device | str = "auto"
    ) -> None:
        """As in SB3. The parameters of a stock ``DQN`` with the same layers fit too, and give the same Q-values."""
        parameters = load_path_or_dict
        if not isinstance(parameters, dict):
            _, parameters, _ = load_from_zip_file(archive_path(load_path_or_dict), device=device, load_data=False)
        super().set_parameters(from_dqn.with_dueling_head(parameters, self.policy), exact_match, device)

    def save_replay_buffer(self, path: PathOrFile) -> None:
        """Pickle the replay buffer, with its priorities. An interruption keeps the old file."""
        with open_for_saving(path, "pkl") as file:
            super().save_replay_buffer(file)

    def load_replay_buffer(self, path: PathOrFile, truncate_last_traj: bool = True) -> None:
        """As in SB3, and the buffer takes this model's settings. It may be a stock ``DQN``'s."""
        current = self.replay_buffer
        buffer_class: Any = self.replay_buffer_class if current is None else type(current)
        try:
            super().load_replay_buffer(path, truncate_last_traj)
            if type(self.replay_buffer) in from_dqn.STOCK_BUFFERS and buffer_class in OWN_BUFFERS:
                self.replay_buffer = buffer_class.from_sb3(self.replay_buffer)
            checks.check_fits(self.replay_buffer, self, buffer_class)
        except BaseException:
            self.replay_buffer = current
            raise
        loaded = self.replay_buffer
        settings = self._buffer_arguments()
        if isinstance(loaded, UniformReplayBuffer):
            loaded.n_steps = settings["n_steps"]
            loaded.gamma = settings["gamma"]
            if truncate_last_traj:
                loaded.truncate_last_trajectory()
        if isinstance(loaded, PrioritizedReplayBuffer):
            loaded.set_alpha(self.per_alpha)
            loaded.epsilon = settings.get("epsilon", loaded.epsilon)
