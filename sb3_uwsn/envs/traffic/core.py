"""Traffic's spaces, infos and advice to a learner, over a batch."""

from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_uwsn.envs.base_core import METADATA, Core
from sb3_uwsn.envs.recommended import recommended_for_traffic
from sb3_uwsn.envs.traffic.simulator import TrafficSimulator
from sb3_uwsn.envs.traffic.stepping import OUTCOME, Step
from sb3_uwsn.scenario.presets import TRAFFIC_ID
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.subsets import GoalLayout, MemberListSpace
from sb3_uwsn.traffic.clusters import is_available
from sb3_uwsn.traffic.posing import LIMIT


def member_space(scenario: Scenario, n_nodes: int, layout: GoalLayout) -> MemberListSpace:
    """The actions. A field with fewer nodes than ``cluster_size`` may wake them all."""
    least, most = scenario.sizes
    return MemberListSpace(n_nodes, (min(least, n_nodes), min(most, n_nodes)), layout)


def _lists(step: Step) -> dict[str, tuple[np.ndarray, str, Any]]:
    """The lists of ``info`` over the batch, each with the outcome's field that holds its length, and its padding."""
    n_bearings = step.members["n_bearings"]
    is_heard = np.arange(step.reports.shape[2]) < n_bearings[..., None]
    return {
        "true_positions": (step.targets["position"], "n_targets", np.nan),
        "true_identities": (step.targets["identity"], "n_targets", -1),
        "track_positions": (step.tracks["position"], "n_tracks", np.nan),
        "track_identities": (step.tracks["identity"], "n_tracks", -1),
        "members": (step.members["node"], "n_members", -1),
        "reported": (n_bearings >= 0, "n_members", False),
        "bearings": (np.where(is_heard, step.reports["azimuth"], np.nan), "n_members", np.nan),
        "levels": (np.where(is_heard, step.reports["level"], np.nan), "n_members", np.nan),
    }


class TrafficCore(Core):
    """A batch of traffic."""

    scalar_info = ("energy", "track_error", "search_error")
    simulator: TrafficSimulator
    action_space: MemberListSpace

    def __init__(self, scenario: Scenario, n_copies: int, n_threads: int | None, render_mode: str | None) -> None:
        super().__init__(TRAFFIC_ID, scenario, render_mode)
        self.simulator = simulator = TrafficSimulator(self.scenario, n_copies, n_threads)
        self.action_space = member_space(scenario, simulator.site.n_nodes, simulator.layout)
        self.observation_space = spaces.Box(-LIMIT, LIMIT, (simulator.layout.size(simulator.site.n_nodes),))

    def recommended_hyperparameters(self, n_copies: int, policy_kwargs: dict[str, Any]) -> dict[str, Any]:
        return recommended_for_traffic(n_copies)

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        self.last_step = None
        return self.simulator.reset(which)

    def step(self, actions: Any) -> tuple[np.ndarray, Step]:
        self.last_step = step = self.simulator.step(self.action_space.decode_rows(actions, self.simulator.n_copies))
        return step.observations, step

    def action_masks(self) -> np.ndarray:
        networks = self.simulator.networks
        return self.action_space.masks(is_available(networks.model, networks.nodes))

    def infos(self, step: Step) -> list[dict[str, Any]]:
        lists = _lists(step)
        infos = []
        for b, values in enumerate(step.outcomes.tolist()):
            outcome = dict(zip(OUTCOME.names or (), values, strict=True))
            own = {name: padded[b, : outcome[count]] for name, (padded, count, _) in lists.items()}
            infos.append(own | {name: outcome[name] for name in self.scalar_info})
        return infos

    def info_arrays(self, step: Step) -> dict[str, np.ndarray]:
        arrays = {}
        for name, (values, count, padding) in _lists(step).items():
            arrays[name] = values.copy()
            arrays[name][np.arange(values.shape[1]) >= step.outcomes[count][:, None]] = padding
        return arrays

    def _make_renderer(self) -> Any:
        from sb3_uwsn.envs.traffic.rendering import TrafficRenderer

        return TrafficRenderer(window=self.render_mode == "human", fps=METADATA["render_fps"])
