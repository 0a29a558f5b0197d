"""What every scheduler of traffic offers: one rule behind ``predict``, ``compare`` and live use."""

from typing import Any, ClassVar

import numpy as np

from sb3_uwsn.envs.traffic.core import member_space
from sb3_uwsn.errors import InputError
from sb3_uwsn.scenario.presets import TRAFFIC_ID
from sb3_uwsn.scenario.site import load_site
from sb3_uwsn.schedulers.base import NORMALIZED, EnvLike, normalizes, refuse_reset_pair, scenario_of
from sb3_uwsn.subsets import NO_ITEM, GoalLayout
from sb3_uwsn.subsets.goals import FIRST_GOAL_FEATURE, WORTH, GoalObjective
from sb3_uwsn.traffic import memory
from sb3_uwsn.traffic.posing import GOAL_COLUMNS, NODE_COLUMNS, goal_layout


class TrafficProblem:
    """One step's choice in each network of a batch. It is a view of their observations, which hold all of it."""

    def __init__(self, layout: GoalLayout, observations: np.ndarray) -> None:
        self.observations = observations
        items, context = layout.split(observations)
        self._links = layout.links(items)
        self._goals = layout.goals(context)
        self.available = layout.available(items)
        """(batch, n_nodes) who can be woken."""
        self.nodes = {name: items[..., column] for column, name in enumerate(NODE_COLUMNS)}
        """Each feature (batch, n_nodes) by name."""
        self.goals = {name: self._goals[..., column] for column, name in enumerate(GOAL_COLUMNS, FIRST_GOAL_FEATURE)}
        """Each feature (batch, n_goals) by name, and ``worth``, which is zero for a goal that is not in use."""
        self.goals["worth"] = self._goals[..., WORTH]

    def __len__(self) -> int:
        return len(self.observations)

    def objective(self, weights: np.ndarray, costs: np.ndarray) -> GoalObjective:
        """The weights (batch, n_goals) times the share of each goal's spread that is left, plus the members' costs."""
        return GoalObjective(self._links, self._goals, weights, costs)


class TrafficScheduler:
    """The base of traffic's schedulers. A subclass writes :meth:`choose`.

    :param env: Traffic's environment, its id, its Scenario or a scenario's YAML path.
    """

    trade_off: ClassVar[str | None] = None
    """The attribute that rises as the scheduler saves energy, if it has one. ``compare`` multiplies it, in a copy."""

    is_quick: ClassVar[bool] = False
    """Whether it decides fast enough for a comparison to sweep its trade-off unasked."""

    def __init__(self, env: EnvLike) -> None:
        self.scenario = scenario_of(env)
        if self.scenario.task != "traffic":
            raise InputError(f"{type(self).__name__} is a scheduler of {TRAFFIC_ID}, and this is another task")
        site = load_site(self.scenario)
        self.layout = goal_layout(memory.allocate(self.scenario, site, 1))
        self.action_space = member_space(self.scenario, site.n_nodes, self.layout)
        self.sizes = self.action_space.min_size, self.action_space.max_size
        self._is_normalized = normalizes(env)

    def choose(self, problem: TrafficProblem) -> np.ndarray:
        """The rule: for each network of the batch, a row of the nodes to wake, in any order and padded with -1."""
        raise NotImplementedError(f"{type(self).__name__} has no rule: write its method choose(problem)")

    def reset(self, seeds: np.ndarray) -> None:
        """Prepare for a batch of new episodes with these seeds. A scheduler that draws at random reseeds itself."""

    def decide(self, observations: np.ndarray) -> np.ndarray:
        """The nodes (batch, most members) to wake, in rising order and padded with -1."""
        returned = self.choose(TrafficProblem(self.layout, observations))
        n_nodes, most = self.action_space.n_items, self.sizes[1]
        rows = np.asarray(returned) if isinstance(returned, np.ndarray) else _as_rows(returned)
        is_table = rows.ndim == 2 and len(rows) == len(observations) and (rows.dtype.kind in "iu" or not rows.size)
        if not (is_table and ((rows >= NO_ITEM) & (rows < n_nodes)).all()):
            raise InputError(
                f"{type(self).__name__} returned {returned!r:.80}: it should return a row of nodes from 0 to "
                f"{n_nodes - 1} for each of {len(observations)} networks, padded with {NO_ITEM}"
            )
        chosen = np.full((len(rows), max(rows.shape[1], most + 1)), n_nodes)
        chosen[:, : rows.shape[1]] = np.where(rows == NO_ITEM, n_nodes, rows)
        chosen.sort()
        if (chosen[:, most] < n_nodes).any() or ((chosen[:, 1:] == chosen[:, :-1]) & (chosen[:, 1:] < n_nodes)).any():
            raise InputError(f"{type(self).__name__} should wake at most {most} nodes (see cluster_size), each once")
        return np.where(chosen == n_nodes, NO_ITEM, chosen)[:, :most]

    def predict(
        self,
        observation: np.ndarray,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
        action_masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, Any]:
        """The action for one observation or a batch, as an SB3 model gives it."""
        refuse_reset_pair(observation)
        if self._is_normalized:
            raise InputError(NORMALIZED)
        observations = np.asarray(observation, np.float32)
        size = self.layout.size(self.action_space.n_items)
        if observations.shape[-1:] != (size,) or observations.ndim > 2 or not np.isfinite(observations).all():
            raise InputError(f"expected finite observations of shape ({size},), got {observations.shape}")
        actions = self.action_space.encode_rows(self.decide(observations.reshape(-1, size)))
        return (actions if observations.ndim > 1 else actions[0]), state


def _as_rows(returned: Any) -> np.ndarray:
    """Lists of any lengths as one padded table. Anything else gives an array that is no table."""
    if not (np.iterable(returned) and all(np.iterable(row) for row in returned)):
        return np.empty(0)
    width = max(map(len, returned), default=0)
    return np.array([[*row, *[NO_ITEM] * (width - len(row))] for row in returned])
