"""A whole log of unlabelled bearings, made into one track for each target."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sb3_uwsn.errors import ScenarioError
from sb3_uwsn.live import from_log
from sb3_uwsn.live.nodes import Nodes, live_scenario
from sb3_uwsn.live.placing import place_log
from sb3_uwsn.live.recording import Recording, as_reports
from sb3_uwsn.live.traffic import kernels
from sb3_uwsn.scenario.bearings import BearingLog
from sb3_uwsn.scenario.layouts import Layout
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers.base import EnvLike
from sb3_uwsn.traffic.state import TrafficState

logger = logging.getLogger("sb3_uwsn")

RANGES_IN_SPACINGS = (1.0, 1.5, 2.2, 3.3, 5.0, 7.5, 11.0, 17.0)
SCATTERS_DEG = (1.0, 2.0, 3.5, 6.0, 10.0)
"""The sensing ranges and the bearings' errors that are tried on a log."""

BEARINGS_TRIED = 5000
"""They are judged on this many of its first bearings."""

FOR_A_LOG = {"task": "traffic", "cluster_size": 1, "sea": {"current": (0, 0), "current_spread": 0}}
"""Nothing is scheduled or charged, and the log says where its nodes are."""


@dataclass(frozen=True)
class TrafficLog:
    """The result of :func:`track_several`."""

    recording: Recording
    """The log, its nodes, and the scenario that the tracker ran with."""
    rows: np.ndarray
    """(n,) the row of the log at whose time each estimate is."""
    estimates: np.ndarray
    """(n,) ``LISTED`` records, by identity and then by time."""
    last: TrafficState
    """The network at the log's end."""
    chosen: tuple[str, ...]
    """Which of ``"ranges"`` and ``"noise"`` were chosen to fit the log."""

    @cached_property
    def tracks(self) -> pd.DataFrame:
        """A row for each ``target`` and each time at which it was heard, once its track was confirmed."""
        estimates = self.estimates
        columns = {"target": estimates["identity"], "time_s": self.recording.times[self.rows]}
        columns |= dict(zip(("east_m", "north_m"), estimates["position"].T, strict=True))
        packed = estimates["covariance"].reshape(-1, 4)[:, [0, 1, 3]].T
        columns |= dict(zip(("var_east_m2", "cov_east_north_m2", "var_north_m2"), packed, strict=True))
        columns |= dict(zip(("east_m_s", "north_m_s"), estimates["velocity"].T, strict=True))
        return pd.DataFrame(columns | {"existence": estimates["existence"].round(4)})


def track_several(log: BearingLog, scenario: EnvLike = None) -> TrafficLog:
    """Track every target in a log. A node counts as having listened at the times at which it has a bearing.

    :param log: From ``read_bearings(..., unlabelled=True)``.
    :param scenario: As for :class:`OnlineTracker`. It needs a layout, unless the log holds its nodes' positions. A
        sensing range and a noise that it leaves at their defaults, or that its ``from_log`` names, are chosen as those
        under which the log is most probable.
    """
    if log.times is None or log.targets is not None:
        raise ScenarioError("several targets need a log with times, read with unlabelled=True")
    given = live_scenario({} if scenario is None else scenario)
    log, layout = place_log(log, given)
    given = from_log.settled(given.replace(**FOR_A_LOG, tracks=None), layout)
    if log.positions is not None:
        given = given.replace(layout=layout)
    arrivals = _as_arrivals(log, layout)

    chosen = ["noise"] * ("noise" in given.from_log)
    fitted = given
    without_levels = arrivals.copy()
    without_levels["level"] = np.nan
    opening = without_levels[: np.searchsorted(arrivals["time"], arrivals["time"][:BEARINGS_TRIED][-1], "right")]
    if "ranges" in given.from_log or given.sensor.range == Scenario().sensor.range:
        chosen.insert(0, "ranges")
        spacing = from_log.node_spacing(layout)
        fitted = _most_probable([_with_range(given, spacing * factor) for factor in RANGES_IN_SPACINGS], opening)
    if "noise" in chosen:
        scatters = ({"bearing_floor_deg": scatter, "bearing_noise_deg": 0} for scatter in SCATTERS_DEG)
        fitted = _most_probable(
            [fitted.replace(sensor=sensor, faults={"persistent_deg": 0}) for sensor in scatters], opening
        )

    nodes = Nodes(fitted)
    networks = kernels.deployed(nodes)
    # Levels on an unknown scale, against an unknown threshold, say nothing.
    heard = without_levels if "ranges" in chosen else arrivals
    places, estimates = kernels.take_in(networks, heard["time"][0], heard, False)
    if networks.status["n_crowded_out"][0]:
        logger.warning("There was no room for some tracks, so targets were missed: raise traffic.n_targets.")
    order = np.argsort(estimates["identity"], kind="stable")
    placed = Layout(nodes.positions, nodes.names, nodes.site.origin)
    recording = Recording(fitted, placed, log, False, as_reports(log, placed))
    rows: Any = np.searchsorted(recording.times, heard["time"][places[order]])
    return TrafficLog(recording, rows, estimates[order], TrafficState(networks), tuple(chosen))


def _as_arrivals(log: BearingLog, layout: Layout) -> np.ndarray:
    reports = as_reports(log, layout)
    reports = reports[np.isfinite(reports["azimuth"])]
    arrivals = np.empty(len(reports), kernels.ARRIVAL)
    arrivals["time"] = np.asarray(log.times)[reports["step"]]
    for field in ("node", "azimuth", "east", "north"):
        arrivals[field] = reports[field]
    arrivals["level"] = np.nan if log.levels is None else log.levels[reports["step"], reports["node"]]
    # By azimuth too, so that the order of a file's rows changes nothing.
    return arrivals[np.lexsort((arrivals["azimuth"], arrivals["node"], arrivals["time"]))]


def _with_range(scenario: Scenario, reach: float) -> Scenario:
    """The scenario in which a node hears all within this range alike."""
    reach = float(f"{np.clip(reach, 1.0, from_log.LONGEST):.2g}")
    sensor: dict[str, Any] = {"range": reach, "member_snr_db": -100}
    return scenario.replace(sensor=sensor, modem={"range": from_log.LONGEST})


def _most_probable(scenarios: Iterable[Scenario], arrivals: np.ndarray) -> Scenario:
    def evidence(scenario: Scenario) -> float:
        networks = kernels.deployed(Nodes(scenario))
        kernels.take_in(networks, arrivals["time"][0], arrivals, False)
        return float(networks.status["evidence"][0])

    return max(scenarios, key=evidence)
