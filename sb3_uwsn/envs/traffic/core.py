"""Traffic's spaces, infos and advice to a learner, over a batch."""

from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_uwsn.envs.base_core import METADATA, Core
from sb3_uwsn.envs.recommended import recommended_for_traffic
from sb3_uwsn.envs.traffic.simulator import TrafficSimulator
from sb3_uwsn.envs.traffic.stepping import Step
from sb3_uwsn.scenario.presets import TRAFFIC_ID
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.subsets import GoalLayout, MemberListSpace
from sb3_uwsn.traffic.posing import LIMIT

_COUNTED_BY = {"true_positions": "n_targets", "true_identities": "n_targets"}
_COUNTED_BY |= {"track_positions": "n_tracks", "track_identities": "n_tracks"}
_COUNTED_BY |= dict.fromkeys(("members", "reported", "bearings", "levels"), "n_members")
"""The field of an outcome that holds the length of each list of ``info``."""


def member_space(scenario: Scenario, n_nodes: int, layout: GoalLayout) -> MemberListSpace:
    """The actions. A field with fewer nodes than ``cluster_size`` may wake them all."""
    least, most = scenario.sizes
    return MemberListSpace(n_nodes, (min(least, n_nodes), min(most, n_nodes)), layout)


def _padded(values: np.ndarray, counts: np.ndarray, padding: Any) -> np.ndarray:
    """Lists along the axis after those of their lengths."""
    is_listed = np.arange(values.shape[counts.ndim]) < counts[..., None]
    return np.where(is_listed.reshape(is_listed.shape + (1,) * (values.ndim - is_listed.ndim)), values, padding)


class TrafficCore(Core):
    """A batch of traffic."""

    scalar_info = ("energy", "track_error", "search_error")
    simulator: TrafficSimulator
    action_space: MemberListSpace

    def __init__(self, scenario: Scenario, n_copies: int, n_threads: int | None, render_mode: str | None) -> None:
        super().__init__(render_mode)
        self.env_id = TRAFFIC_ID
        self.scenario = scenario.replace(tracker=scenario.tracker)  # named, so that a live tracker keeps it
        self.simulator = simulator = TrafficSimulator(self.scenario, n_copies, n_threads)
        self.action_space = member_space(scenario, simulator.site.n_nodes, simulator.layout)
        self.observation_space = spaces.Box(-LIMIT, LIMIT, (simulator.layout.size(simulator.site.n_nodes),))
        self.model_metadata = {"env_id": TRAFFIC_ID, "scenario": self.scenario.model_dump(mode="json")}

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
        nodes = networks.nodes
        return self.action_space.masks((nodes["head"] >= 0) & (nodes["charge"] > networks.model["member_reserve"]))

    def infos(self, step: Step) -> list[dict[str, Any]]:
        arrays = self.info_arrays(step)
        infos = [
            dict(zip(self.scalar_info, row, strict=True)) for row in step.outcomes[list(self.scalar_info)].tolist()
        ]
        for name, count in _COUNTED_BY.items():
            for info, padded, length in zip(infos, arrays[name], step.outcomes[count].tolist(), strict=True):
                info[name] = padded[:length]
        return infos

    def info_arrays(self, step: Step) -> dict[str, np.ndarray]:
        outcomes = step.outcomes
        arrays = {}
        for name, points, count in (("true", step.targets, "n_targets"), ("track", step.tracks, "n_tracks")):
            arrays[f"{name}_positions"] = _padded(points["position"], outcomes[count], np.nan)
            arrays[f"{name}_identities"] = _padded(points["identity"], outcomes[count], -1)
        n_bearings = step.members["n_bearings"]
        return arrays | {
            "members": _padded(step.members["node"], outcomes["n_members"], -1),
            "reported": _padded(n_bearings >= 0, outcomes["n_members"], False),
            "bearings": _padded(step.reports["azimuth"], n_bearings, np.nan),
            "levels": _padded(step.reports["level"], n_bearings, np.nan),
        }

    def _make_renderer(self) -> Any:
        from sb3_uwsn.envs.traffic.rendering import TrafficRenderer

        return TrafficRenderer(window=self.render_mode == "human", fps=METADATA["render_fps"])
