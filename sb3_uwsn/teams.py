"""Teams: agents of one kind, which each decide from a row of inputs of their own, and share a reward."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_uwsn.errors import InputError

ACTIVE = 0
"""The column of an agent's row that says whether it decides now."""

COSTS_KEY = "agent_costs"
PENALTY_KEY = "penalty"
ALLOWANCE_KEY = "penalty_allowance"
"""What a team's ``info`` may hold: (n_agents, 2) each agent's own cost and the penalty that it is to learn from; the
penalty that the reward has charged besides the costs; and how much of it a constraint allows, on average."""

PRICE_WINDOW = 10_000
PRICE_PACE = 0.15
"""After each window of that many steps, the log of the price moves by the log of the penalty over its allowance, which
counts as at most 1 in size, times this pace over the root of the number of windows."""

PRICE_RANGE = 100.0
"""The price stays within this factor of the environment's, even where the constraint cannot be met."""


class TeamSpace(spaces.MultiDiscrete):
    """One choice for each agent. The observation is flat, and holds a row for one agent after another.

    A row starts with 1 if its agent decides now, and with 0 while its last choice is still running. An agent that does
    not decide can only make choice 0.

    :param n_agents: How many there are.
    :param n_inputs: The length of a row.
    :param needs: For each choice, the column of the row that must be 1 for that choice to be valid.
    :param dice: The column that holds a random number from -1 to 1, if there is one. With it, agents that are alike can
        choose differently, and a policy is still a function of the row.
    """

    def __init__(self, n_agents: int, n_inputs: int, needs: Sequence[int], dice: int | None = None) -> None:
        if not (len(needs) and needs[0] == ACTIVE and all(0 <= column < n_inputs for column in needs)):
            raise InputError(f"needs should list a column for each choice, and start with {ACTIVE}; got {needs}")
        super().__init__(np.full(n_agents, len(needs)))
        self.n_agents = int(n_agents)
        self.n_inputs = int(n_inputs)
        self.needs = [int(column) for column in needs]
        self.dice = dice

    @property
    def n_choices(self) -> int:
        """Of each agent."""
        return len(self.needs)

    def checked(self, actions: Any, batch: int) -> np.ndarray:
        """The choices (batch, n_agents) of ``batch`` actions. Anything else is refused."""
        choices = np.asarray(actions)
        is_whole = choices.dtype.kind in "iu" and choices.size == batch * self.n_agents
        if not (is_whole and choices.min() >= 0 and choices.max() < self.n_choices):
            raise InputError(
                f"the action should be {self.n_agents} whole numbers in 0..{self.n_choices - 1}, got {actions!r:.80}"
            )
        return np.ascontiguousarray(choices, np.int64).reshape(batch, self.n_agents)

    def to_json(self) -> dict[str, Any]:
        """The arguments that rebuild it."""
        return {"n_agents": self.n_agents, "n_inputs": self.n_inputs, "needs": self.needs, "dice": self.dice}

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) and (not isinstance(other, TeamSpace) or self.to_json() == other.to_json())

    def __repr__(self) -> str:
        return f"TeamSpace({self.n_agents} agents, {self.n_choices} choices)"


def agent_rewards(rewards: np.ndarray, infos: Sequence[dict[str, Any]], n_agents: int) -> np.ndarray:
    """(n_envs, n_agents, 2) minus each agent's own cost and its penalty, times the team's size.

    Whatever part of the team's reward is neither an own cost nor the penalty, such as a wrapper's, is shared equally.
    """
    costs = np.zeros((len(infos), n_agents, 2))
    for own, info in zip(costs, infos, strict=True):
        own[:] = info.get(COSTS_KEY, 0.0)
    left_out = rewards + costs[..., 0].sum(1) + [info.get(PENALTY_KEY, 0.0) for info in infos]
    costs *= -n_agents
    costs[..., 0] += left_out[:, None]
    return costs


class PriceControl:
    """Dual ascent on the price of a penalty: it rises while the penalty is above its allowance, and else falls."""

    def __init__(self) -> None:
        self._n_windows = 0
        self._n_steps = 0
        self._penalty = 0.0
        self._allowance = 0.0

    def note(self, infos: Sequence[dict[str, Any]]) -> None:
        """Count one step of each environment."""
        self._n_steps += len(infos)
        self._penalty += sum(info.get(PENALTY_KEY, 0.0) for info in infos)
        self._allowance += sum(info.get(ALLOWANCE_KEY, 0.0) for info in infos)

    def adjusted(self, price: float) -> float:
        """The price to go on with. It moves only at the end of a window."""
        if self._n_steps < PRICE_WINDOW or not self._allowance:
            return price
        excess = min(max(self._penalty / self._allowance, 1 / math.e), math.e)
        self._n_windows += 1
        self._n_steps = 0
        self._penalty = self._allowance = 0.0
        moved = price * excess ** (PRICE_PACE / math.sqrt(self._n_windows))
        return min(max(moved, 1 / PRICE_RANGE), PRICE_RANGE)
