import numpy as np
import pytest

from sb3_uwsn import compare, make_scheduler
from sb3_uwsn.physics.acoustics import ambient_noise, thorp_absorption


def angles(offset):
    return np.array([np.arctan2(offset[0], offset[1]), np.arctan2(-offset[2], np.hypot(*offset[:2]))])


def batch_bound(infos, nodes, d):
    """The bound on the last position, from the joint information of the whole track, with numerical gradients."""
    n, size = len(infos), 2 * d
    move = np.kron([[1, 1], [0, 1]], np.eye(d))  # the state is the position and then the velocity
    noise = np.kron([[1 / 3, 1 / 2], [1 / 2, 1]], np.diag([0.25, 0.25, 0.01][:d]))
    joint = np.zeros((n * size, n * size))
    joint[:size, :size] = np.diag(1 / np.array([400.0] * d + [4, 4, 0.09][:d]))
    for step, info in enumerate(infos):
        if step > 0:
            link, both = np.hstack([-move, np.eye(size)]), slice((step - 1) * size, (step + 1) * size)
            joint[both, both] += link.T @ np.linalg.solve(noise, link)
        for node in nodes[info["members"]]:
            offset = np.append(info["true_position"], 20)[:3] - node
            slant = np.linalg.norm(offset)
            snr = 135 - 15 * np.log10(slant) - thorp_absorption(1000) * slant - (ambient_noise(1000, 0.5, 5) + 30 - 4.8)
            variance = np.radians(2) ** 2 + np.radians(10) ** 2 / 10 ** (snr / 10)
            variances = variance * np.array([slant**2 / (offset[:2] @ offset[:2]), 1])[: d - 1]
            gradient = np.array([angles(offset + h) - angles(offset - h) for h in 1e-4 * np.eye(3)])[:d, : d - 1] / 2e-4
            position = slice(step * size, step * size + d)
            joint[position, position] += gradient / variances @ gradient.T
    return np.sqrt(np.linalg.inv(joint).diagonal()[-size:-d].sum())


@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_recursion_equals_the_joint_information_of_the_track(replay, dimensions):
    results = compare(["dp"], n_episodes=1, n_steps=10, dimensions=dimensions, target={"source_level_db": 135})
    dp = make_scheduler("dp", results.scenario)
    (infos,) = replay(results.scenario, results.seeds, lambda observation, env: dp.predict(observation)[0])
    expected = [batch_bound(infos[:n], infos[-1]["state"].node_positions, dimensions) for n in range(1, 11)]
    assert results.by_step["bound"].tolist() == pytest.approx(expected, rel=1e-5)


def test_the_filter_comes_close_to_the_bound_and_more_nodes_lower_it():
    summary = compare(["all", "dp", "random"], n_episodes=400).summary
    assert summary["bound"].is_monotonic_increasing
    assert summary["rmse"].tolist() == pytest.approx(summary["bound"].tolist(), rel=0.05)


def test_lost_reports_add_nothing():
    results = compare(["dp"], n_episodes=2, n_steps=10, n_passes=2, faults={"miss_rate": 1.0})
    t = np.arange(10)
    assert np.allclose(results.by_step["bound"] ** 2, 2 * (20**2 + (2 * t) ** 2 + 0.25 * t**3 / 3))


@pytest.mark.parametrize(
    "settings",
    [
        {"cluster_size": 2},
        {"cluster_size": 2, "dimensions": 3},
        {"target": {"turn_rate_deg": 6}},
        {"faults": {"drift_radius": 20}},
        {"sea": {"travel_time": True, "sound_speed": 300}},
        {"faults": {"miss_rate": 1.0}, "n_steps": 200, "field_size": 4000, "n_nodes": 1000},  # it restarts from levels
    ],
)
def test_no_filter_beats_the_bound(settings):
    row = compare(["greedy"], n_episodes=100, baseline=None, **settings).summary.iloc[0]
    assert 0 < row["bound"] < row["rmse_high"]


def test_there_is_no_bound_where_its_assumptions_fail(harbour, tmp_path):
    filters = [{"filter": {"cue_position_sd": 300}}, {"filter": {"start": "bearings"}}]
    for settings in (*filters, harbour, {"cluster_size": 1}):
        results = compare(["dp"], n_episodes=3, **settings)
        assert results.summary["bound"].isna().all() and results.by_step["bound"].isna().all()
    results.to_html(tmp_path / "report.html")
    assert "There is no Cramér-Rao bound, since" in (tmp_path / "report.html").read_text(encoding="utf-8")
