import numpy as np
import pytest

from sb3_uwsn import ScenarioError

from .harness import fly, nees, positions, started

LANES = {f"ship{i}": -250.0 + 100 * i for i in range(6)}


def write_tracks(path, lanes, seconds=400):
    """Ships that go east at 5 m/s, each in its lane, with a fix every 10 s."""
    fixes = [
        f"{name},{t},{5 * (t - seconds / 2)},{north}"
        for name, north in lanes.items()
        for t in range(0, seconds + 1, 10)
    ]
    path.write_text("\n".join(["name,time,x,y", *fixes]))
    return path


@pytest.fixture(scope="module")
def tracks(tmp_path_factory):
    return write_tracks(tmp_path_factory.mktemp("tracks") / "ships.csv", LANES)


def test_a_pass_replays_a_stretch_of_one_track_inside_the_field(tracks):
    simulator = started(600, tracks=tracks, vessels="all")
    outcomes = fly(simulator).outcomes
    east, north, _ = np.moveaxis(outcomes["true_position"], -1, 0)
    lanes = np.array([LANES[name] for name in simulator.site.vessels])
    assert np.diff(east, axis=0) == pytest.approx(5)
    assert north == pytest.approx(lanes[outcomes["vessel"]])
    assert 480 < abs(east).max() <= 500
    assert np.bincount(outcomes["vessel"][0]) == pytest.approx(np.full(6, 100), rel=0.3)
    assert nees(outcomes).mean() == pytest.approx(1, abs=0.3)


def test_training_and_testing_share_no_vessel_whatever_the_order_of_the_file(tracks, tmp_path):
    def lanes(path, vessels):
        return set(started(50, tracks=path, vessels=vessels).worlds.truth["north"])

    train, test = lanes(tracks, "train"), lanes(tracks, "test")
    assert len(train) == len(test) == 3 and train | test == set(LANES.values())
    assert lanes(tracks, "auto") == train
    assert lanes(write_tracks(tmp_path / "reversed.csv", dict(reversed(LANES.items()))), "test") == test


def test_a_layout_file_places_the_nodes(tmp_path):
    (path := tmp_path / "nodes.csv").write_text("x,y,depth\n0,0,30\n200,0,40\n100,150,50")
    nodes = positions(started(2, layout=path).networks.nodes)
    assert nodes.tolist() == [[[0, 0, 30], [200, 0, 40], [100, 150, 50]]] * 2


def test_tracks_that_cannot_serve_are_refused_with_the_cause(tracks, tmp_path):
    with pytest.raises(ScenarioError, match="none stays in the field for a pass of 300 s"):
        started(tracks=tracks, n_steps=300)
    with pytest.raises(ScenarioError, match="only one vessel"):
        started(tracks=write_tracks(tmp_path / "one.csv", {"ship": 0}))
    (far := tmp_path / "nodes.csv").write_text("x,y\n0,9000\n200,9000\n100,9100")
    with pytest.raises(ScenarioError, match="none meets the field"):
        started(tracks=tracks, layout=far)
