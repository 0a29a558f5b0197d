"""The watch's spaces, infos and advice to a learner, over a batch."""

from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_uwsn.envs.base_core import METADATA, Core
from sb3_uwsn.envs.recommended import asks_for_flat_network, recommended_for_watch
from sb3_uwsn.envs.watch.simulator import WatchSimulator
from sb3_uwsn.envs.watch.stepping import Step
from sb3_uwsn.scenario.presets import WATCH_ID
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.teams import ALLOWANCE_KEY, COSTS_KEY, PENALTY_KEY, TeamSpace
from sb3_uwsn.watch.inputs import AWAKE, COLUMNS, DICE, HEARS, LIMIT


def team_space(scenario: Scenario, n_nodes: int) -> TeamSpace:
    """A node's choice is twice the place of its sleep in ``watch.sleeps``, plus 1 if it reports."""
    return TeamSpace(n_nodes, len(COLUMNS), [AWAKE, HEARS] * len(scenario.watch.sleeps), DICE)


class WatchCore(Core):
    """A batch of the watch."""

    scalar_info = ("energy", "target_present", "held", "n_awake", "n_reports", PENALTY_KEY, ALLOWANCE_KEY)
    simulator: WatchSimulator
    action_space: TeamSpace

    def __init__(self, scenario: Scenario, n_copies: int, n_threads: int | None, render_mode: str | None) -> None:
        super().__init__(WATCH_ID, scenario, render_mode)
        self.simulator = WatchSimulator(self.scenario, n_copies, n_threads)
        n_nodes = self.simulator.site.n_nodes
        self.action_space = team_space(scenario, n_nodes)
        self.observation_space = spaces.Box(-LIMIT, LIMIT, (n_nodes * len(COLUMNS),))

    def recommended_hyperparameters(self, n_copies: int, policy_kwargs: dict[str, Any]) -> dict[str, Any]:
        return recommended_for_watch(n_copies, asks_for_flat_network(policy_kwargs))

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        self.last_step = None
        return self.simulator.reset(which).reshape(self.simulator.n_copies, -1)

    def step(self, actions: Any) -> tuple[np.ndarray, Step]:
        self.last_step = step = self.simulator.step(self.action_space.checked(actions, self.simulator.n_copies))
        return step.inputs.reshape(self.simulator.n_copies, -1), step

    def action_masks(self) -> np.ndarray:
        nodes = self.simulator.watchers.nodes
        masks = np.tile(np.stack([nodes["is_awake"], nodes["hears"]], 2), len(self.simulator.sleeps))
        masks[..., 0] = True
        return masks.reshape(len(nodes), -1)

    def infos(self, step: Step) -> list[dict[str, Any]]:
        arrays = self.info_arrays(step)
        names = (*self.scalar_info, *arrays)
        rows = zip(step.outcomes[list(self.scalar_info)].tolist(), *arrays.values(), strict=False)
        return [dict(zip(names, (*scalars, *others), strict=True)) for scalars, *others in rows]

    def info_arrays(self, step: Step) -> dict[str, np.ndarray]:
        estimates = self._positions(step.outcomes)
        # Infinity takes the place of NaN, which Gymnasium's checker would find unequal to itself.
        return {name: np.fmin(values, np.inf) for name, values in estimates.items()} | {COSTS_KEY: step.node_costs}

    def _make_renderer(self) -> Any:
        from sb3_uwsn.envs.watch.rendering import WatchRenderer

        return WatchRenderer(window=self.render_mode == "human", fps=METADATA["render_fps"])
