"""Trained models as schedulers of the watch."""

import copy
import inspect
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch as th

from sb3_uwsn.d3qn_per import load_policy
from sb3_uwsn.envs.watch.core import team_space
from sb3_uwsn.errors import InputError
from sb3_uwsn.policies.team import TeamMask, TeamQNetwork, draw
from sb3_uwsn.scenario.groups import MODEMS
from sb3_uwsn.scenario.presets import WATCH_ID, resolve
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import load_site
from sb3_uwsn.schedulers.base import EnvLike, scenario_of
from sb3_uwsn.schedulers.watch.base import Values, WatchScheduler
from sb3_uwsn.schedulers.watch.tuning import SHIPPED, tune, tuned_values
from sb3_uwsn.watch.inputs import COLUMNS, DICE
from sb3_uwsn.watch.memory import build_costs

REAL_MODEMS = [name for name in MODEMS if name != "controlled"]


def as_rows(nodes: np.ndarray) -> np.ndarray:
    """Nodes' named inputs as a matrix (nodes, n_columns)."""
    return np.ascontiguousarray(nodes).view(np.float32).reshape(-1, len(COLUMNS))


class LearnedWatch(WatchScheduler):
    """Each node chooses by a team's Q-network. The thrift divides the price of a missed step.

    :param network: The Q-network of a ``D3QNPER`` that was trained on a watch of any size. It is copied.
    :param sleeps: The ``watch.sleeps`` that it was trained with; by default the scenario's.
    :param budget: If given, its price is tuned to the scenario's promise in this many steps, as a rule's thrift is.
    """

    trade_off = "thrift"
    parameters: ClassVar[dict[str, Any]] = {}  # a search sets only its thrift

    def __init__(
        self, env: EnvLike, network: TeamQNetwork, thrift: float = 1.0, sleeps: Any = None, budget: int | None = None
    ) -> None:
        super().__init__(env, thrift)
        self._own_sleeps = self.sleeps if sleeps is None else np.array(sleeps)
        space = network.action_space
        if (space.n_inputs, space.n_choices) != (len(COLUMNS), 2 * len(self._own_sleeps)):
            raise InputError("the model was trained with other inputs, or another number of watch.sleeps")
        self.network = copy.deepcopy(network).cpu().eval()
        if budget is not None:
            self.values["thrift"] *= tune(self, budget)["thrift"]

    @th.inference_mode()
    def choose(self, nodes: np.ndarray, values: Values) -> tuple[Any, Any]:
        rows = th.from_numpy(as_rows(nodes))
        factors = th.as_tensor(np.reshape(1 / values["thrift"], (-1, 1)), dtype=th.float32)
        q_values = self.network.priced(self.network(rows, in_parts=True), factors)
        places, reports = np.divmod(self.network.choose(rows, q_values, self.network.mask(rows)).numpy(), 2)
        return self._own_sleeps[places], reports


def _report_over_listening(scenario: Scenario) -> float:
    costs = build_costs(scenario, load_site(scenario))
    return float(np.log(max(costs["send"][0], 1e-12) / max(costs["listen"][0], 1e-12)))


def nearest_modem(scenario: Scenario) -> str:
    """The real modem under which a report costs most nearly as many steps of listening as in this scenario."""
    ratios = {name: _report_over_listening(resolve(WATCH_ID, modem=name)) for name in REAL_MODEMS}
    wanted = _report_over_listening(scenario)
    return min(ratios, key=lambda name: abs(ratios[name] - wanted))


def shipped_watch_policy(scenario: Scenario) -> Path:
    """The file of the shipped policy for a scenario's :func:`nearest_modem`."""
    return SHIPPED.with_name(f"watch_{nearest_modem(scenario)}.zip")


class PretrainedWatch(LearnedWatch):
    """The shipped policy of the :func:`nearest_modem`, with its price tuned to the promise. No pickled code runs.

    :param budget: As for :class:`~sb3_uwsn.schedulers.watch.rules.Awake`.
    """

    name = "pretrained"

    def __init__(self, env: EnvLike, thrift: float = 1.0, budget: int | None = None) -> None:
        policy: Any = load_policy(shipped_watch_policy(scenario_of(env)))
        super().__init__(env, policy.q_net, thrift, policy.metadata["scenario"]["watch"]["sleeps"])
        self.values["thrift"] *= tuned_values(self, budget)["thrift"]


class NodePredictor(WatchScheduler):
    """A policy for one node, as from :class:`~sb3_uwsn.envs.watch.each_node.EachNode`. One that has a distribution
    over its choices draws from it, by the node's dice. The thrift multiplies its sleeps."""

    trade_off = "thrift"

    def __init__(self, env: EnvLike, policy: Any, thrift: float = 1.0) -> None:
        super().__init__(env, thrift)
        self.policy = policy
        self._mask = TeamMask(team_space(self.scenario, 1))
        if getattr(policy.action_space, "n", None) != 2 * len(self.sleeps):
            raise InputError("the model was trained with another number of watch.sleeps")

    @th.inference_mode()
    def choose(self, nodes: np.ndarray, values: Values) -> tuple[Any, Any]:
        rows = th.from_numpy(as_rows(nodes))
        if hasattr(self.policy, "get_distribution"):
            logits = self.policy.get_distribution(rows.to(self.policy.device)).distribution.logits.cpu()
            choices = draw(logits, self._mask(rows), rows[:, DICE]).numpy()
        else:
            choices, _ = self.policy.predict(rows.numpy(), deterministic=True)
        return self.sleeps[choices // 2] * values["thrift"], choices % 2


class TeamPredictor(WatchScheduler):
    """A model that sees all nodes' rows at once. It is shown more than any node knows, and pays nothing for that."""

    def __init__(self, env: EnvLike, model: Any) -> None:
        super().__init__(env)
        self.model = model
        self._takes_masks = "action_masks" in inspect.signature(model.predict).parameters

    def decide(self, inputs: np.ndarray, by_network: Values | None = None) -> np.ndarray:
        space = team_space(self.scenario, inputs.shape[1])
        observations = inputs.reshape(len(inputs), -1)
        masks = {"action_masks": TeamMask(space)(th.from_numpy(observations)).numpy()} if self._takes_masks else {}
        return space.checked(self.model.predict(observations, deterministic=True, **masks)[0], len(inputs))
