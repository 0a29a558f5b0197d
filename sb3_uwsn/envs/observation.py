"""Observation and action spaces, and the objectives that can be read from an observation."""

from functools import cached_property

import numpy as np
from gymnasium import spaces

from sb3_uwsn.envs import features
from sb3_uwsn.envs.task import Scale, build_task
from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.planning.objective import PAPER_WEIGHT, Objective, losses, scale_as_paper
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.subsets import AVAILABLE, MAX_ACTIONS, ItemLayout, ScoreLayout, SubsetSpace, count_subsets

INVALID_SCORE = -1.0


def check_enumerable(scenario: Scenario) -> None:
    """Refuse a scenario with more subsets than an action space may have."""
    if (n_subsets := count_subsets(scenario.n_candidates, *scenario.sizes)) > MAX_ACTIONS:
        raise ScenarioError(
            f"cluster_size {scenario.cluster_size} of {scenario.n_candidates} candidates makes {n_subsets:,} actions, "
            f"and an environment enumerates at most {MAX_ACTIONS:,}. Lower n_candidates or cluster_size; or give the "
            "scenario to compare() or make_scheduler(name, scenario).select(state) with ga, greedy, convex, nearest "
            "or random, which enumerate nothing"
        )


def observation_kind(layout: ItemLayout | ScoreLayout | None) -> str | None:
    """The ``observation`` setting that gives an action space this layout, if one does."""
    kinds: dict[object, str] = {
        features.item_layout(d, kind == "health"): kind for d in (2, 3) for kind in ("nodes", "health")
    }
    return "paper" if isinstance(layout, ScoreLayout) else kinds.get(layout)


class Observer:
    """Turns networks into the observations of one scenario.

    Every observation starts as the candidates' features. The paper's is then worked out from those.
    """

    def __init__(self, scenario: Scenario, scale: Scale) -> None:
        self.scenario, self.scale, self.sizes = scenario, scale, scenario.sizes
        self.task = build_task(scenario, scale)
        self.layout = features.item_layout(scenario.dimensions, scenario.observation == "health")
        self.n_features = scenario.n_candidates * self.layout.row_size + self.layout.context_size
        self.n_subsets = count_subsets(scenario.n_candidates, *self.sizes)
        self.as_paper = scenario.observation == "paper"

    @cached_property
    def action_space(self) -> SubsetSpace:
        """The subsets of the candidate list. Past the limit on their number there is none, and this raises."""
        check_enumerable(self.scenario)
        return SubsetSpace(self.scenario.n_candidates, self.sizes, ScoreLayout() if self.as_paper else self.layout)

    @cached_property
    def observation_space(self) -> spaces.Box:
        """A flat box."""
        size = int(self.action_space.n) + 1 if self.as_paper else self.n_features
        return spaces.Box(-features.LIMIT, features.LIMIT, (size,), np.float32)

    def features(self, networks: Networks, at_hand: np.ndarray | None = None) -> np.ndarray:
        """The candidates' features (batch, n_features): those ``at_hand``, if they are of this observer's kind."""
        if at_hand is not None and at_hand.shape[1] == self.n_features:
            return at_hand
        values = np.empty((len(networks.status), self.n_features), np.float32)
        features.write_all_features(self.task, networks, values)
        return values

    def observe(self, networks: Networks, values: np.ndarray | None = None) -> np.ndarray:
        """The observations of a batch of networks, from their features if those are at hand."""
        values = self.features(networks, values)
        if not self.as_paper:
            return values
        space = self.action_space
        psi = np.clip(-losses(self.paper_objective(values), space.table[None].copy()), 0, features.LIMIT)
        valid = space.masks(self.layout.split(values)[0][..., AVAILABLE])
        elapsed = networks.status["step"] / self.scenario.n_steps
        return np.column_stack([np.where(valid, psi, INVALID_SCORE), elapsed]).astype(np.float32)

    def masks(self, networks: Networks) -> np.ndarray:
        """The valid actions (batch, n_actions)."""
        return self.action_space.masks(np.arange(self.scenario.n_candidates) < networks.status["n_candidates"][:, None])

    def paper_objective(self, values: np.ndarray, weight: float = PAPER_WEIGHT) -> Objective:
        """Minus the fairly scaled psi of eq. (2), from a batch of features."""
        objective = features.read_objective(self.layout, values, features.DRAIN, 1.0, fisher=True)
        scale_as_paper(objective, float(weight), *self.sizes)
        return objective

    def spread_objective(self, values: np.ndarray, price: float) -> Objective:
        """The posterior's spread plus priced energy, each in the scenario's units, from a batch of features."""
        return features.read_objective(self.layout, values, features.ENERGY, price, fisher=False)
