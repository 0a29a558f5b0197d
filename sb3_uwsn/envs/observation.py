"""Observation and action spaces, and the problems and objectives of one scenario."""

from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_uwsn.envs import features
from sb3_uwsn.envs.task import Scale, build_task
from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.jit import kernel
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.planning.objective import Objective, spread_objective
from sb3_uwsn.planning.paper import PAPER_WEIGHT, paper_objective, psi
from sb3_uwsn.planning.problem import Problem
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.subsets import MAX_ACTIONS, Layout, ScoreLayout, Subsets, SubsetSpace, count_subsets, subset_space

INVALID_SCORE = -1.0


def observation_kind(layout: Layout | None) -> str | None:
    """The ``observation`` setting that gives an action space this layout, if one does."""
    kinds: dict[object, str] = {
        features.item_layout(d, kind == "health"): kind for d in (2, 3) for kind in ("nodes", "health")
    }
    return "paper" if isinstance(layout, ScoreLayout) else kinds.get(layout)


class Observer:
    """Poses the problems of one scenario, and encodes them as its observations."""

    latest: np.ndarray = np.empty(0, np.float32)
    """The observations that it made last, by which a scheduler knows an environment's present ones."""
    latest_psi: np.ndarray | None = None
    """(batch, n_actions) the scores behind those, if they are the paper's. Its reward pays the chosen one."""

    def __init__(self, scenario: Scenario, scale: Scale) -> None:
        self.scenario = scenario
        self.scale = scale
        self.sizes = scenario.sizes
        self.task = build_task(scenario, scale)
        self.layout = features.item_layout(scenario.dimensions, scenario.observation == "health")
        self.n_features = scenario.n_candidates * self.layout.row_size + self.layout.context_size
        self.n_subsets = count_subsets(scenario.n_candidates, *self.sizes)
        self.as_paper = scenario.observation == "paper"
        self.observation_size = self.n_subsets + 1 if self.as_paper else self.n_features
        self.observation_layout: Layout | None = ScoreLayout() if self.as_paper else self.layout

    @property
    def metadata(self) -> dict[str, Any]:
        """What a model needs again later: it must be shown costs at the prices that it was trained with."""
        return {"scenario": {"reward": self.scenario.reward.model_dump()}}

    @cached_property
    def action_space(self) -> Subsets:
        """The subsets of the candidate list: numbered while they are few enough, and else as lists of places."""
        scenario = self.scenario
        if self.as_paper and self.n_subsets > MAX_ACTIONS:
            raise ScenarioError(
                f"cluster_size {scenario.cluster_size} of {scenario.n_candidates} candidates makes {self.n_subsets:,} "
                f"actions, and the paper's observation scores at most {MAX_ACTIONS:,}. Lower n_candidates or "
                "cluster_size, or set observation='nodes'"
            )
        space = subset_space(scenario.n_candidates, self.sizes, self.observation_layout)
        space.metadata = self.metadata
        return space

    @cached_property
    def observation_space(self) -> spaces.Box:
        """A flat box."""
        return spaces.Box(-features.LIMIT, features.LIMIT, (self.observation_size,), np.float32)

    def pose(self, networks: Networks, at_hand: np.ndarray | None = None) -> "EncodedProblem":
        """The problem of a batch of networks. ``at_hand`` are their features, if those have been worked out."""
        problem = EncodedProblem(networks, self.layout.dimensions)
        problem._observer = self
        problem._features = at_hand
        return problem

    def features(self, networks: Networks, at_hand: np.ndarray | None = None) -> np.ndarray:
        """The candidates' features (batch, n_features): those ``at_hand``, if they are of this observer's kind."""
        if at_hand is not None and at_hand.shape[1] == self.n_features:
            return at_hand
        values = np.empty((len(networks.status), self.n_features), np.float32)
        features.write_all_features(self.task, networks, values)
        return values

    def observe(self, networks: Networks, values: np.ndarray | None = None) -> np.ndarray:
        """The observations of a batch of networks, from their features if those are at hand."""
        self.latest = self._scores(networks) if self.as_paper else self.features(networks, values)
        return self.latest

    def masks(self, networks: Networks) -> np.ndarray:
        """The action masks of a batch."""
        return self.action_space.masks(self.pose(networks).available)

    def paper_objective(self, problem: Problem, weight: float = PAPER_WEIGHT) -> Objective:
        """Minus the fairly scaled psi of eq. (2)."""
        return paper_objective(problem, self.sizes, weight)

    def spread_objective(self, problem: Problem, price: float) -> Objective:
        """The posterior's spread plus priced energy, each in the scenario's units."""
        return spread_objective(problem, 1 / self.scale.spread, price / self.scale.energy)

    def _scores(self, networks: Networks) -> np.ndarray:
        """The paper's observation, eq. (5): each action's psi, and the share of the pass that has gone."""
        self.latest_psi = psi(networks, self._every_subset, *self.sizes)
        observations = np.empty((len(networks.status), self.observation_size), np.float32)
        fewest = _write_scores(self.latest_psi, networks.status, self.scenario.n_steps, observations)
        if fewest < self.scenario.n_candidates:
            observations[:, :-1][~self.masks(networks)] = INVALID_SCORE
        return observations

    @cached_property
    def _every_subset(self) -> np.ndarray:
        space = self.action_space
        assert isinstance(space, SubsetSpace)
        return space.table[None].copy()


@kernel
def _write_scores(scores: np.ndarray, status: np.ndarray, n_steps: int, observations: np.ndarray) -> int:
    """Fill the paper's observations as if every action were valid, and return the fewest candidates of a network."""
    fewest = status[0].n_candidates
    for b in range(len(scores)):
        for action in range(scores.shape[1]):
            observations[b, action] = min(max(scores[b, action], 0.0), features.LIMIT)
        observations[b, -1] = max(n_steps - (status[b].pass_length - status[b].step), 0) / n_steps
        fewest = min(fewest, status[b].n_candidates)
    return fewest


class EncodedProblem(Problem):
    """A problem that also reads as an array: the features (batch, n_features) that a learner gets for it."""

    _observer: Observer
    _features: np.ndarray | None

    @property
    def features(self) -> np.ndarray:
        """The array itself."""
        if self._features is None or self._features.shape[1] != self._observer.n_features:
            self._features = self._observer.features(self.networks)
        return self._features

    @property
    def shape(self) -> tuple[int, ...]:
        return self.features.shape

    def __getitem__(self, index: Any) -> Any:
        return self.features[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.features.astype(dtype or np.float32, copy=bool(copy))
