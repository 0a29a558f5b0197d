"""Trained models as schedulers of traffic."""

import inspect
from typing import Any

import numpy as np
import torch as th

from sb3_uwsn.d3qn_per import load_policy
from sb3_uwsn.errors import InputError
from sb3_uwsn.policies.goal_network import GoalQNetwork
from sb3_uwsn.schedulers.base import EnvLike
from sb3_uwsn.schedulers.learned import WEIGHTS
from sb3_uwsn.schedulers.one_step import checked
from sb3_uwsn.schedulers.traffic.base import TrafficProblem, TrafficScheduler

SHIPPED = WEIGHTS / "traffic.zip"


class LearnedTraffic(TrafficScheduler):
    """The subset of highest Q-value, by a network that may have been trained on another field.

    :param network: The Q-network of a ``D3QNPER`` that was trained on traffic. It is copied.
    :param price_factor: Multiplies what the network charges for each member, which moves its balance of accuracy and
        energy with no retraining.
    """

    trade_off = "price_factor"
    is_quick = True

    def __init__(self, env: EnvLike, network: GoalQNetwork, price_factor: float = 1.0) -> None:
        super().__init__(env)
        self.price_factor = checked("price_factor", price_factor)
        sizes = ("n_context", "n_goal_features")
        if any(getattr(network.layout, size) != getattr(self.layout, size) for size in sizes):
            raise InputError("the model was not trained on this package's observations")
        arguments: dict[str, Any] = network._get_constructor_parameters() | {"space": self.action_space}
        with th.random.fork_rng(devices=[]):  # the initial weights must not disturb the caller's random numbers
            self.network = GoalQNetwork(**arguments).eval()
        self.network.load_state_dict(network.state_dict())

    @th.inference_mode()
    def choose(self, problem: TrafficProblem) -> np.ndarray:
        encoding = self.network.encode(th.tensor(problem.observations))
        objective = problem.objective(encoding.weights.numpy(), -self.price_factor * encoding.terms.numpy())
        return objective.good_subsets(problem.available, *self.sizes)


class PretrainedTraffic(LearnedTraffic):
    """The shipped policy, which was trained on the default scenario. No pickled code runs.

    :param price_factor: As for :class:`LearnedTraffic`. By default it is the reward's ``energy_weight``.
    """

    def __init__(self, env: EnvLike, price_factor: float | None = None) -> None:
        network: Any = load_policy(SHIPPED).q_net
        super().__init__(env, network, 1.0 if price_factor is None else price_factor)
        if price_factor is None:
            self.price_factor = self.scenario.reward.energy_weight


class Predictor(TrafficScheduler):
    """Anything with SB3's ``predict``, which was trained on a field of this size."""

    def __init__(self, env: EnvLike, model: Any) -> None:
        super().__init__(env)
        self.model = model
        self._takes_masks = "action_masks" in inspect.signature(model.predict).parameters
        shape = getattr(getattr(model, "observation_space", None), "shape", None)
        if shape not in (None, (self.layout.size(self.action_space.n_items),)):
            raise InputError(f"the model takes observations of shape {shape}, so it was not trained on this traffic")

    def choose(self, problem: TrafficProblem) -> np.ndarray:
        masks = {"action_masks": self.action_space.masks(problem.available)} if self._takes_masks else {}
        actions, _ = self.model.predict(problem.observations, deterministic=True, **masks)
        return self.action_space.decode_rows(actions, len(problem))
