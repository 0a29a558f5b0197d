"""A log's track, and what scheduling would have saved, as a page that needs nothing else."""

import numpy as np
import pandas as pd

from sb3_uwsn.evaluation.figures import as_address
from sb3_uwsn.evaluation.pages import render_page
from sb3_uwsn.live import summary
from sb3_uwsn.live.figures import residual_plot, track_map
from sb3_uwsn.live.log_track import LogTrack
from sb3_uwsn.live.replay import Replay
from sb3_uwsn.scenario.sources import BearingsFile

MOST_PLOTS = 12
MOST_NODE_ROWS = 200


def page(track: LogTrack, replay: Replay, truth: np.ndarray | None, name: str, source: BearingsFile) -> str:
    """The report as HTML.

    :param replay: The same log, or its beginning, under the scheduler of this ``name``.
    :param source: How the log was read.
    """
    nodes = track.nodes
    residuals = {}
    if track.smoothed is not None:
        plotted = nodes.index[nodes.index.isin(nodes["n_bearings"].nlargest(MOST_PLOTS).index)]
        residuals = {node: as_address(residual_plot(track, track.smoothed, node), "png") for node in plotted}
    replayed_truth = summary.truth_of(replay, truth)
    return render_page(
        __package__,
        "track.html",
        track=track,
        recording=track.recording,
        extent=summary.extent(track),
        findings=summary.findings(track, truth),
        picture=as_address(track_map(track, truth), "png"),
        nodes=nodes.head(MOST_NODE_ROWS),
        residuals=residuals,
        noise=summary.noise_rows(track),
        roles={role: [own] if isinstance(own, str) else own for role, own in track.recording.log.roles.items()},
        corrections=summary.corrections(source),
        name=name,
        replay=replay,
        savings=summary.savings(track, replay, truth, name),
        scores=replay.scores(replayed_truth).set_axis([name, "Every node"]),
        against="truth" if replayed_truth is not None else "every node",
        spending=_spending(replay).head(MOST_NODE_ROWS),
    )


def _spending(replay: Replay) -> pd.DataFrame:
    """The nodes that have a bearing, the least healthy first. Their health is judged from all bearings."""
    columns = {
        "name": replay.layout.names,
        "bearings": np.isfinite(replay.log.bearings).sum(0),
        "wakes": replay.scheduled.wakes,
        "energy": replay.scheduled.spent,
        "health": replay.everyone.health,
    }
    return pd.DataFrame(columns).query("bearings > 0").sort_values("health", kind="stable")
