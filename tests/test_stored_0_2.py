"""Files that release 0.2.0 wrote still open, and say what they said then. The samples are never renewed.

Samples of the earlier formats lie beside the tests of their readers.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sb3_uwsn import D3QNPER, OnlineTracker
from sb3_uwsn.d3qn_per import load_policy
from sb3_uwsn.evaluation import Results

STORED = Path(__file__).with_name("stored_0_2")
TASKS = ["track", "watch", "traffic"]


@pytest.mark.parametrize("task", TASKS)
def test_results_give_the_same_summary(task):
    expected = pd.read_csv(STORED / f"{task}_summary.csv", index_col=0)
    summary = Results.load(STORED / f"{task}_results.npz").summary
    assert_allclose(summary.loc[expected.index, expected.columns].astype(float), expected, rtol=1e-6)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("load", [D3QNPER.load, load_policy])
def test_a_model_makes_the_same_choices(task, load):
    with np.load(STORED / f"{task}_choices.npz") as expected:
        actions, _ = load(STORED / f"{task}_model.zip").predict(expected["observations"], deterministic=True)
        assert_array_equal(actions, expected["actions"])


def test_a_tracker_of_traffic_has_the_same_tracks():
    expected = json.loads((STORED / "traffic_tracker.json").read_text())
    tracker = OnlineTracker({"task": "traffic", "cluster_size": [0, 6]}, "greedy", np.array(expected["nodes"]))
    tracker.restore(STORED / "traffic_tracker.npz")
    assert tracker.state.tracks.identities.tolist() == expected["identities"]
    assert_allclose(tracker.state.tracks.positions, expected["positions"])
    assert tracker.state.energy == pytest.approx(expected["energy"])
