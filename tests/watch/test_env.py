"""The watch's environment: its interfaces, its ledger, its traffic, and what its nodes can know."""

import math
import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest

from sb3_uwsn import InputError, Scenario, make_batched_env, make_scheduler
from sb3_uwsn.envs.watch.credit import chance_of_miss
from sb3_uwsn.envs.watch.simulator import WatchSimulator
from sb3_uwsn.envs.watch.stepping import OUTCOME
from sb3_uwsn.scenario.presets import WATCH_ID, resolve
from sb3_uwsn.schedulers.watch.base import INPUTS, play
from sb3_uwsn.watch.inputs import COLUMNS

LINE = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "watch_line.py")
STORED = Path(__file__).parent / "stored" / f"{WATCH_ID}.npz"
SMALL = {"n_nodes": 25, "field_size": 750, "n_steps": 300, "watch": {"quiet_time": 60}}
ALWAYS_REPORTS = {"limit": -9, "least_gain": -1, "vague": -9, "patience": -1}


def outcomes(name, n_episodes, options=None, **changes):
    """(steps, episodes) under a scheduler that is not tuned."""
    scenario = resolve(WATCH_ID, **changes)
    scheduler = make_scheduler(name, scenario, **options or {})
    return np.stack([step.outcomes for _, _, step in play(scheduler, scenario, range(n_episodes))])


def random_run(env, seed, n_steps):
    generator = np.random.default_rng(seed)
    env.reset(seed=seed)
    # Short sleeps, so that targets are heard
    return [env.step(generator.integers(6, size=env.action_space.shape)) for _ in range(n_steps)]


def test_it_passes_gymnasiums_checks_and_is_multi_discrete():
    env = gym.make(WATCH_ID, **SMALL)
    check_env(env.unwrapped, skip_render_check=True)
    assert isinstance(env.action_space, gym.spaces.MultiDiscrete)
    *_, (_, _, terminated, truncated, _) = random_run(env, 0, 300)
    assert truncated and not terminated
    for action in (np.full(25, 20), np.full(25, -1), np.zeros(24, int), np.zeros(25)):
        env.reset()
        with pytest.raises(InputError, match="25 whole numbers"):
            env.step(action)


def test_the_batched_interfaces_equal_the_single_one():
    settings = SMALL | {"n_steps": 120}
    singles = [gym.make(WATCH_ID, **settings) for _ in range(2)]
    batched = make_batched_env(WATCH_ID, 2, seed=5, **settings)
    vector = gym.make_vec(WATCH_ID, 2, **settings)
    first = [env.reset(seed=5 + i)[0] for i, env in enumerate(singles)]
    assert_array_equal(batched.reset(), first)
    assert_array_equal(vector.reset(seed=5)[0], first)
    for actions in np.random.default_rng(0).integers(6, size=(130, 2, 25)):
        observations, rewards, _, infos = batched.step(actions)
        also, _, _, _, info = vector.step(actions)
        assert_array_equal(observations, also)
        for i, env in enumerate(singles):
            observation, reward, _, truncated, own = env.step(actions[i])
            assert_array_equal(env.reset()[0] if truncated else observation, observations[i])
            assert rewards[i] == pytest.approx(reward)
            assert own["target_present"] == infos[i]["target_present"] == info["target_present"][i]
            assert_array_equal(env.unwrapped.action_masks(), batched.env_method("action_masks")[i])


def test_the_id_keeps_its_trajectory():
    """An id is a benchmark. Run this file as a script to store a new trajectory, after the fix of a fault."""
    with np.load(STORED) as stored:
        for name, values in trajectory().items():
            assert_allclose(values, stored[name], rtol=1e-5, atol=1e-5, err_msg=name)


def trajectory():
    observations, rewards, _, _, infos = zip(*random_run(gym.make(WATCH_ID), 3, 400), strict=True)
    estimates = np.array([info["estimated_position"] for info in infos])
    assert np.isfinite(estimates).any()
    return {"rewards": np.array(rewards), "estimates": estimates, "sums": np.sum(observations, 1, dtype=float)}


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.sampled_from(["nm3", "micromodem", "evologics"]), st.floats(0, 0.9), st.sampled_from([5, 1e6]), st.integers(0, 9)
)
def test_the_ledger_balances_and_the_reward_is_energy_and_misses(modem, loss, capacity, seed):
    env = gym.make(WATCH_ID, **SMALL, modem=modem, faults={"packet_loss": loss}, battery={"capacity": capacity})
    _, rewards, _, _, infos = zip(*random_run(env, seed, 200), strict=True)
    state = env.unwrapped.state
    energies = np.array([info["energy"] for info in infos])
    assert state.batteries.min() >= 0
    assert_allclose(sum(state.ledger.values()), capacity - state.batteries, atol=1e-6)
    assert energies.sum() == pytest.approx((capacity - state.batteries).sum())

    listening = {"nm3": 0.0125, "micromodem": 0.158, "evologics": 0.8}[modem] + 0.0101
    missed = np.array([info["target_present"] and not info["held"] for info in infos])
    assert_allclose(rewards, -energies / (25 * listening * 4) - 3 * missed)
    assert_allclose([info["agent_costs"][:, 0].sum() for info in infos], energies / (25 * listening * 4))
    for info in infos:
        assert info["held"] == (
            info["target_present"] and math.dist(info["true_position"], info["estimated_position"]) <= 25
        )


def test_each_account_is_what_the_modems_figures_give():
    env = gym.make(WATCH_ID, **SMALL)
    env.reset(seed=0)
    awake = np.ones(25, bool)
    n_awake, n_woken, n_sent, n_overheard, n_waiting = np.zeros((5, 25))
    for action in np.random.default_rng(0).integers(6, size=(300, 25)):
        could_wait = (action % 2 == 1) & env.unwrapped.action_masks().reshape(25, -1)[:, 1]
        env.step(action)
        state = env.unwrapped.state
        n_woken += state.awake & ~awake
        awake = state.awake
        n_awake += awake
        n_sent += state.reported
        n_overheard += awake * (state.reported.sum() - state.reported)  # all are within the modem's range
        n_waiting += (could_wait & ~awake) * (state.reported.sum() - state.reported)
        assert state.reported.sum() == min(could_wait.sum(), 2)
    airtime = 512 / 463
    assert n_sent.sum() > 50
    assert_allclose(state.ledger["listening"], n_awake * 4 * 0.0226)
    assert_allclose(state.ledger["sleeping"], (300 - n_awake) * 4 * 0.0001)
    assert_allclose(state.ledger["waking"], n_woken * 0.0226)
    assert_allclose(state.ledger["sending"], n_sent * 1.5 * airtime)
    beyond_listening = state.ledger["receiving"] - n_overheard * 0.0125 * airtime
    assert (beyond_listening > -1e-9).all() and (beyond_listening <= n_waiting * 0.025 * airtime + 1e-9).all()


def test_a_sleeper_is_silent_and_out_of_reach_until_its_timer_runs_out():
    env = gym.make(WATCH_ID, **SMALL)
    env.reset(seed=0)
    sleeps = np.resize(env.unwrapped.scenario.watch.sleeps, 25)
    rows = [env.step(2 * (np.arange(25) % 10))[0]] + [env.step(np.ones(25, int))[0] for _ in range(41)]
    assert_array_equal(np.reshape(rows, (42, 25, -1)).any(2), np.arange(42)[:, None] >= sleeps)


def test_a_seed_gives_every_scheduler_the_same_targets():
    one, other = outcomes("random", 3, **SMALL), outcomes("awake", 3, ALWAYS_REPORTS, **SMALL)
    assert_array_equal(one["true_position"], other["true_position"])
    assert one["target_present"].any() and one["energy"].sum() != other["energy"].sum()


def inputs_of(node, actions, seed=1, **changes):
    """One node's inputs (steps,), and every step's info, under given actions (steps, n_nodes)."""
    env = gym.make(WATCH_ID, **SMALL | changes)
    env.reset(seed=seed)
    steps = [env.step(action) for action in actions]
    rows = np.array([observation.reshape(25, -1)[node] for observation, *_ in steps])
    return rows.view(INPUTS)[:, 0], [info for *_, info in steps]


def test_a_nodes_inputs_do_not_change_with_what_it_could_not_know():
    silent = np.zeros((300, 25), int)
    alone, infos = inputs_of(12, silent)
    assert alone["hears"].any() and not alone["knows"].any()

    others_sleep = np.random.default_rng(0).integers(10, size=(300, 25)) * 2 * (np.arange(25) != 12)
    assert_array_equal(inputs_of(12, others_sleep)[0], alone)

    others_report = np.broadcast_to(np.arange(25) != 12, (300, 25)).astype(int)
    out_of_range, reported = inputs_of(12, others_report, modem={"range": 100})
    assert sum(info["n_reports"] for info in reported) > 100
    assert_array_equal(out_of_range, alone)

    # A packet that is lost is still sensed and paid for, but tells nothing of the target.
    lost, _ = inputs_of(12, others_report, faults={"packet_loss": 1})
    told = [name for name in COLUMNS if name not in ("on_air", "battery")]
    assert_array_equal(lost[told], alone[told])
    assert inputs_of(12, others_report)[0]["knows"].any()

    # A target beyond earshot is the same as none.
    never, _ = inputs_of(12, silent, watch={"quiet_time": 1e9})
    first_heard = alone["hears"].argmax()
    assert np.isfinite(infos[first_heard - 1]["true_position"]).all()
    assert_array_equal(never[:first_heard], alone[:first_heard])


def test_the_track_needs_its_packets():
    def held(loss):
        run = outcomes("awake", 4, ALWAYS_REPORTS, **SMALL, faults={"packet_loss": loss})
        return run["held"].sum() / run["target_present"].sum()

    assert held(0) > 0.98 and held(1) < 0.5


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"layout": "random", "faults": {"miss_rate": 0.2, "packet_loss": 0.3}},
        {"dimensions": 3, "sea": {"travel_time": True}},
        {"target": {"turn_rate_deg": 1}},
        {"tracker": "calibrating", "faults": {"outlier_rate": 0.05}},
    ],
    ids=str,
)
def test_the_track_that_is_passed_on_is_consistent(changes):
    run = outcomes("duty", 12, ALWAYS_REPORTS | {"sleep": 1, "listen": 2}, **SMALL | changes)
    run = run[run["target_present"]]
    errors = (run["true_position"] - run["estimated_position"])[:, :2]
    known = np.isfinite(errors[:, 0])
    squared = np.einsum(
        "ni,nij,nj->n", errors[known], np.linalg.inv(run["position_covariance"][known, :2, :2]), errors[known]
    )
    assert known.mean() > 0.99 and 0.9 < np.mean(squared < 5.99) < 0.99


def test_targets_come_from_beyond_earshot_after_exponential_quiet_spells():
    run = outcomes("random", 24, n_nodes=4, field_size=(1500, 600), target={"process_noise": 0})
    positions = run["true_position"][..., :2]
    is_on = np.isfinite(positions[..., 0])
    outside = (np.abs(positions) - [750, 300]).max(2)
    assert_array_equal(run["target_present"], is_on & (outside <= 0))
    assert_allclose(outside[1:][is_on[1:] & ~is_on[:-1]], 350)
    spells = []
    for episode in is_on.T:
        changes = np.flatnonzero(np.diff(episode))[1:]
        ends, starts = changes[1::2], changes[::2][: len(changes) // 2]
        spells += list((ends - starts)[starts < 1200])  # later ones would favour the short
    assert kstest((np.array(spells) - 0.5) * 4, "expon", (0, 300)).pvalue > 0.01
    # Lines of any heading that are spread evenly have a mean chord of pi area / perimeter (Cauchy). Ours are drawn
    # for each heading in turn, which gives the mean of area / width instead.
    headings = np.linspace(0, np.pi / 2, 100)
    chord = np.mean(1500 * 600 / (1500 * np.sin(headings) + 600 * np.cos(headings)))
    strides = np.linalg.norm(np.diff(positions, axis=0), axis=2)[run["target_present"][1:]]
    assert strides.sum() / run["has_left"].sum() == pytest.approx(chord, rel=0.1)


def test_real_tracks_visit_a_real_array_whose_field_is_its_hull(tmp_path):
    diagonal = np.arange(6)[:, None] * [150.0, 150.0]
    seconds = np.arange(0, 900, 10.0)
    ways = {
        "across": (375 + 4 * (seconds - 450), 375 - 4 * (seconds - 450)),
        "corner": (740 + 0 * seconds, -5 * seconds),
    }
    tracks = pd.concat(
        pd.DataFrame({"name": name, "time (s)": seconds, "x": x, "y": y}) for name, (x, y) in ways.items()
    )
    tracks.to_csv(tmp_path / "tracks.csv", index=False)
    run = outcomes("random", 2, layout=diagonal, tracks=tmp_path / "tracks.csv", vessels="all", n_steps=600)
    positions = run["true_position"][np.isfinite(run["true_position"][..., 0])]
    assert_allclose(positions[:, 0] + positions[:, 1], 750)  # the other is only inside the bounding box
    aside = np.abs(run["true_position"][..., 0] - run["true_position"][..., 1]) / np.sqrt(2)
    assert_array_equal(run["target_present"], aside <= 150 / np.sqrt(2))
    assert run["has_left"].sum() > 4 and 430 < np.nanmax(aside) < 460


def test_the_chance_of_a_miss_is_that_of_a_gaussian_error():
    generator = np.random.default_rng(0)
    for variances, shared in (((100, 100), 0), ((300, 20), 0), ((200, 150), 140)):
        covariance = np.diag(variances) + shared * (1 - np.eye(2))
        outcome = np.zeros(1, OUTCOME).view(np.recarray)[0]
        outcome.position_covariance[:2, :2] = covariance
        sampled = np.mean(np.linalg.norm(generator.multivariate_normal([0, 0], covariance, 200_000), axis=1) > 25)
        assert chance_of_miss(outcome, 2, 25.0) == pytest.approx(sampled, abs=0.004)


def test_the_exact_optimum_of_a_line_has_its_power_and_share_in_the_simulator(tmp_path):
    best = LINE["optimum"]()
    simulator = WatchSimulator(LINE["line_scenario"](tmp_path, n_steps=4000), 100)
    simulator.seed(range(100))
    inputs = simulator.reset()
    generator = np.random.default_rng(0)
    states = np.full((100, 3), LINE["SOONEST"] - 1)
    run = []
    for _ in range(4000):
        chances = best.policy[np.arange(3), states].cumsum(2)
        step = simulator.step((chances > generator.random((100, 3, 1))).argmax(2))
        inputs = step.inputs.view(INPUTS)[..., 0]
        east = np.nan_to_num(step.outcomes["true_position"][:, :1])  # in place of a table from the level to the place
        states = np.where(inputs["hears"], (east + 470) // 40 % 8, np.minimum(states + 1, LINE["SOONEST"] - 1))
        states = states.astype(int)
        run.append(step.outcomes)
    run = np.stack(run)[200:]
    assert run["energy"].mean() / 4 == pytest.approx(best.power, rel=0.01)
    assert run["held"].sum() / run["target_present"].sum() == pytest.approx(LINE["SHARE"], abs=0.005)


def test_it_renders():
    env = gym.make(WATCH_ID, **SMALL, render_mode="rgb_array")
    env.reset(seed=0)
    before = env.render()
    random_run(env, 0, 80)
    assert before.shape == (640, 640, 3) and not np.array_equal(before, env.render())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"step_time": 2}, "2 reports take 2.21 s on air"),
        ({"sea": {"current": (0.1, 0)}}, "must be moored"),
        ({"target": {"speed": (0, 3)}}, "above zero"),
        ({"hold_share": 95}, "hold_share"),
        ({"watch": {"sleeps": [1, 2]}}, "start with 0"),
        ({"watch": {"packet_bits": 64}}, "cannot carry a bearing and a track"),
        ({"reward_fn": lambda state, outcome: 0.0}, "takes no reward_fn"),
        ({"modem": {"listen_power": 0}, "sensor": {"power": 0}, "battery": {"idle_power": 0}}, "nothing to save"),
    ],
)
def test_what_cannot_work_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        gym.make(WATCH_ID, **arguments)


def test_a_saved_scenario_keeps_its_task(tmp_path):
    resolve(WATCH_ID, modem="micromodem", n_nodes=9, layout="line", n_steps=5).to_yaml(tmp_path / "watch.yaml")
    for env_id in (WATCH_ID, "UWSNTrack-v0"):
        assert gym.make(env_id, scenario=tmp_path / "watch.yaml").action_space.shape == (9,)
    Scenario().to_yaml(tmp_path / "track.yaml")
    with pytest.raises(InputError, match="another task"):
        gym.make(WATCH_ID, scenario=tmp_path / "track.yaml")


if __name__ == "__main__":
    STORED.parent.mkdir(exist_ok=True)
    np.savez_compressed(STORED, **trajectory())
