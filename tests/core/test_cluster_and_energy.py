import numpy as np
import pytest

from sb3_uwsn.network.cluster import HEAD_LOYALTY

from .harness import SHARP, dp, fly, places, positions, started, thorp

HEAR_ALL = {"n_candidates": 100, "target": {"source_level_db": 200}, "modem": {"range": 1e5}}


@pytest.mark.parametrize(
    "field",
    [
        {"n_nodes": 64},
        {"n_nodes": 3000, "field_size": (9000, 5000)},
        {"n_nodes": 40, "layout": "line"},
        {"n_nodes": 50, "field_size": (3000, 10), "layout": "grid"},
        {"n_nodes": 20, "field_size": 100, "step_time": 10},  # the target is mostly outside
    ],
)
def test_the_grid_finds_exactly_the_nodes_in_range(field):
    simulator = started(20, **HEAR_ALL, **field)
    for _ in range(6):
        for b, target in enumerate(positions(simulator.worlds.truth)):
            ranges = np.linalg.norm((positions(simulator.networks.nodes[b]) - target)[:, :2], axis=1)
            assert sorted(simulator.state(b).candidates) == np.flatnonzero(ranges <= 350).tolist()
        fly(simulator, places(), 4)


def test_the_candidates_are_the_ten_loudest_above_the_threshold():
    ten, everyone = started(200), started(200, n_candidates=64, sensor={"member_snr_db": -100})
    threshold, counts = 60.95 + 30 - 4.8 + 6, set()
    for b in range(200):
        state, heard = ten.state(b), everyone.state(b)
        loudest = np.argsort(-heard.levels)[: min(10, np.sum(heard.levels > threshold))]
        assert state.candidates.tolist() == heard.candidates[loudest].tolist()
        counts.add(len(loudest))
    assert min(counts) < max(counts) == 10


def test_the_head_is_nearest_for_its_battery_and_drained_nodes_are_left_out():
    battery = {"capacity": 3, "member_reserve": 0.2, "head_reserve": 0.5}
    simulator, holder = started(**HEAR_ALL | {"modem": {}}, battery=battery, n_passes=20), None
    while simulator.running.all():
        state, target = simulator.state(), positions(simulator.worlds.truth)[0]
        hears = np.linalg.norm((state.node_positions - target)[:, :2], axis=1) <= 350
        scores = np.linalg.norm(state.node_positions - [*state.estimate, 20], axis=1) / state.batteries.clip(1e-9)
        scores[holder if state.step and holder is not None else []] *= HEAD_LOYALTY
        scores[~hears | (state.batteries < 1.5)] = np.inf
        if np.isfinite(scores).any():
            holder = scores.argmin()
            assert state.head == holder
            assert sorted(state.candidates) == np.flatnonzero(hears & (state.batteries > 0.6)).tolist()
        else:
            assert (state.head, len(state.candidates)) == (None, 0)
        simulator.step(dp(simulator))
    assert simulator.state().batteries.min() <= 0.6


@pytest.mark.parametrize("modem", ["controlled", "micromodem", "nm3", "evologics"])
def test_each_account_matches_the_link_budget(modem):
    full, listening, rate, reach, kilohertz = {
        "controlled": (50, 0.158, 5400, 700, 25),
        "micromodem": (50, 0.158, 5400, None, None),
        "nm3": (1.5, 0.025, 463, None, None),
        "evologics": (35, 0.8, 13_900, 3500, 26),
    }[modem]
    simulator, holder = started(seed=3, modem=modem, step_time=4), None
    nodes = simulator.state().node_positions
    expected = {account: np.zeros(64) for account in simulator.state().ledger}

    def send(sender, receiver, bits, paid_as, received_as):
        distance, power = np.linalg.norm(nodes[sender] - nodes[receiver]), full
        if reach:
            loss = 15 * np.log10(distance / reach) + thorp(kilohertz) * (distance - reach) / 1000
            power = listening + (full - listening) * min(10 ** (loss / 10), 1)
        expected[paid_as][sender] += power * bits / rate
        expected[received_as][receiver] += listening * bits / rate

    while simulator.running.all():
        state = simulator.state()
        if holder not in (None, state.head):
            send(holder, state.head, 512, "handover", "handover")
        holder = state.head
        for member in state.candidates[:3]:
            expected["sensing"][member] += 0.01 * 4
            expected["fusing"][holder] += 1e-3
            if member != holder:
                send(holder, member, 64, "commands", "commands")
                send(member, holder, 256, "sending", "receiving")
        expected["idle"] += 1e-4 * 4
        outcome = simulator.step(np.array([[0, 1, 2]])).outcomes[0]
        assert outcome["member_energy"] == pytest.approx(state.costs[:3].sum())
    for account, spent in simulator.state().ledger.items():
        assert spent.any()
        assert spent == pytest.approx(expected[account]), account


@pytest.mark.parametrize("capacity", [675_000, 2, 0.1, 0.012, 1e-6])
@pytest.mark.parametrize("idle_power", [0, 1e-4, 0.01])
def test_the_ledger_balances_and_no_battery_goes_negative(capacity, idle_power):
    battery = {"capacity": capacity, "idle_power": idle_power, "member_reserve": 0, "head_reserve": 0}
    simulator = started(8, battery=battery, n_passes=4, pass_gap=20)
    energy = fly(simulator, places(0, 3, 7)).outcomes["energy"]
    assert energy.min() >= -1e-12
    for b in range(8):
        state = simulator.state(b)
        spent = sum(state.ledger.values())
        assert simulator.networks.nodes["charge"][b].min() >= 0
        assert spent + state.batteries == pytest.approx(np.full(64, capacity), rel=1e-12)
        assert energy[:, b].sum() == pytest.approx(spent.sum())


def test_only_nodes_within_modem_range_of_the_head_are_candidates():
    near, far = started(30, n_candidates=64, modem={"range": 200}), started(30, n_candidates=64)
    for b in range(30):
        state = far.state(b)
        links = np.linalg.norm(state.node_positions[state.candidates] - state.node_positions[state.head], axis=1)
        assert near.state(b).candidates.tolist() == state.candidates[links <= 200].tolist() != state.candidates.tolist()


@pytest.mark.parametrize("n_nodes", [1, 2, 7])
def test_fewer_candidates_than_places_or_members_still_track(n_nodes):
    simulator = started(20, n_nodes=n_nodes, field_size=100, sensor=SHARP, target={"source_level_db": 150})
    outcomes = fly(simulator).outcomes
    assert (outcomes["n_members"] == min(n_nodes, 3)).all()
    assert np.isfinite(outcomes["reward"]).all()
    assert n_nodes == 1 or np.median(outcomes["spread"][-1]) < 1


def test_without_candidates_the_track_coasts_and_only_idling_costs():
    simulator = started(sensor={"head_snr_db": 200})
    start = simulator.state()
    outcomes, t = fly(simulator).outcomes[:, 0], np.arange(30)
    assert (start.head, len(start.candidates), start.information.shape) == (None, 0, (0, 2, 2))
    assert outcomes["estimated_position"][:, :2] == pytest.approx(start.estimate + np.outer(t, start.velocity))
    assert outcomes["spread"] ** 2 == pytest.approx(2 * (20**2 + 2**2 * t**2 + 0.25 * t**3 / 3))
    assert outcomes["energy"] == pytest.approx(np.full(30, 64e-4))
    assert set(outcomes["head"]) == {-1}
