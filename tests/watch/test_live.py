"""Real nodes of the watch, and a tracker ashore that hears their reports."""

from itertools import pairwise

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose

from sb3_uwsn import InputError, OnlineTracker, make_scheduler
from sb3_uwsn.live import WatchNode
from sb3_uwsn.scenario.presets import WATCH_ID
from sb3_uwsn.watch.inputs import DICE

PLACES = [(east, north, 50) for east in range(0, 600, 150) for north in range(0, 600, 150)]
SETTINGS = {"layout": PLACES, "faults": {"packet_loss": 0}, "watch": {"quiet_time": 40}, "n_steps": 500}


@pytest.fixture(scope="module")
def run():
    """The simulator beside nodes of their own, which are given only its sounds. For each step it has both sets of
    inputs, the nodes' packets, and the info."""
    env = gym.make(WATCH_ID, **SETTINGS)
    scheduler = make_scheduler("sentry", env, quiet=4)
    nodes = [WatchNode(index, env) for index in range(16)]
    observation, _ = env.reset(seed=0)
    rows = np.array([node.listen(0.0) for node in nodes])
    steps = []
    for step in range(1, 500):
        action, _ = scheduler.predict(observation)
        for node, row, choice in zip(nodes, rows, action, strict=True):
            if row.any():
                node.act(choice)
        packets = []
        while waiting := [node for node in nodes if node.turn is not None]:
            packets.append(min(waiting, key=lambda node: node.turn).report())
            for node in nodes:
                node.receive(packets[-1])
        observation, *_, info = env.step(action)
        sounds = env.unwrapped.core.simulator.watchers.nodes[0]
        heard = [(sound["level"], sound["azimuth"]) if sound["hears"] else () for sound in sounds]
        rows = np.array([node.listen(4.0 * step, *sound) for node, sound in zip(nodes, heard, strict=True)])
        steps.append((observation.reshape(16, -1), rows, packets, info))
    return env, steps


def test_a_node_that_is_given_only_its_sounds_and_packets_has_the_simulators_inputs(run):
    _, steps = run
    for simulated, own, packets, info in steps:
        assert len(packets) == info["n_reports"]
        assert_allclose(own[:, :DICE], simulated[:, :DICE], atol=1e-5)
    assert sum(len(packets) for _, _, packets, _ in steps) > 100


def test_the_live_tracker_holds_the_target_from_the_nodes_reports(run, tmp_path):
    env, steps = run
    tracker, at_once = OnlineTracker(env), OnlineTracker(env)
    errors = []
    for (*_, info), (_, _, packets, _) in pairwise(steps):
        for packet in packets:
            state = tracker.accept(packet.time, {packet.node: packet.azimuth}, {packet.node: packet.level})
        if packets:
            bearings, levels = ({each.node: getattr(each, name) for each in packets} for name in ("azimuth", "level"))
            assert_allclose(at_once.accept(packets[0].time, bearings, levels).estimate, state.estimate)
            if info["target_present"]:
                errors.append(np.linalg.norm(state.estimate - info["true_position"]))
    assert len(errors) > 40 and np.median(errors) < 12 and not tracker.ignored
    assert not any(account.any() for name, account in state.ledger.items() if name != "idle")

    tracker.save(tmp_path / "state.npz")
    restored = OnlineTracker(env)
    restored.restore(tmp_path / "state.npz")
    restored.accept(packet.time, {packet.node: 0.0})
    assert_allclose(restored.accept(packet.time - 4, {packet.node: 0.0}).estimate, state.estimate)
    assert restored.ignored == {"repeated": 1, "late": 1}
    with pytest.raises(InputError, match="accept"):
        tracker.listen(9999.0, {0: 100.0})


def test_a_node_refuses_what_it_cannot_use(run):
    env, steps = run
    packet = next(packets[0] for _, _, packets, _ in steps if packets)
    node = WatchNode("3", env)
    with pytest.raises(InputError, match="after each listen"):
        node.act(0)
    node.listen(0.0)
    for call, message in (
        (lambda: node.listen(0.0), "time"),
        (lambda: node.listen(4.0, 100.0, 270.0), "radians"),
        (lambda: node.act(20), "0..19"),
        (lambda: node.receive(packet._replace(mean=packet.mean * np.nan)), "finite"),
        (lambda: node.receive(packet._replace(node=16)), "no node 16"),
        (lambda: WatchNode("A", env), "no node 'A'"),
        (lambda: WatchNode(0, "UWSNTrack-v0", PLACES), "UWSNWatch-v0"),
    ):
        with pytest.raises(InputError, match=message):
            call()
    assert node.act(6) == 3 and not node.listen(8.0, 100.0, 1.0).any() and node.listen(16.0, 100.0, 1.0)[:2].all()
