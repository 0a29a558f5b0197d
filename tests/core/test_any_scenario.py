import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sb3_uwsn.envs.rewards import rewarded_step
from sb3_uwsn.scenario.groups import MODEMS

from .harness import started


def some(**options):
    """A dict with any of these settings."""
    return st.fixed_dictionaries({}, optional=options)


def among(*values):
    return st.sampled_from(values)


SHARE = among(0, 0.1, 0.5, 1)
SCENARIOS = some(
    n_nodes=among(1, 2, 5, 30, 150),
    field_size=among(1, 100, (3000, 20), 1e5),
    layout=among("random", "grid", "line"),
    node_depth=among(0, 20, (0, 5000)),
    step_time=among(1, 30, 3600),
    n_passes=among(1, 3),
    pass_gap=among(0, 1e5),
    ends_at=among("last_pass", "first_death", "coverage"),
    dimensions=among(2, 3),
    tracker=among("plain", "calibrating"),
    observation=among("nodes", "health", "paper"),
    target=some(
        speed=among(0, (0, 60)),
        depth=among(0, 20, 3000),
        process_noise=among(0, 1e-4, 50),
        source_level_db=among(60, 135, 250),
        turn_rate_deg=among(0, 3, 90),
        dive_speed=among(0, 5),
        dive_noise=among(0, 1),
    ),
    sea=some(spreading=among(1, 2), wind=among(0, 30), travel_time=st.booleans(), sound_speed=among(300, 1500)),
    sensor=some(
        range=among(1, 350, 1e5),
        frequency=among(20, 1e5),
        bearing_floor_deg=among(0.01, 90),
        bearing_noise_deg=among(0, 90),
        level_noise_db=among(0, 30),
        member_snr_db=among(-100, 20),
        head_snr_db=among(-100, 20),
        power=among(0, 5),
    ),
    modem=st.builds(
        lambda name, far: {"preset": name, "bit_rate": 1e4, "range": far}, among(*MODEMS), among(1, 700, 1e6)
    ),
    battery=some(capacity=among(1e-6, 0.5, 1e9), member_reserve=SHARE, head_reserve=SHARE, idle_power=among(0, 0.1)),
    faults=some(
        biased_share=SHARE,
        outlier_rate=SHARE,
        miss_rate=SHARE,
        packet_loss=SHARE,
        failure_rate=among(0, 0.05),
        drift_radius=among(0, 5, 1000),
    ),
    filter=some(
        start=among("cue", "bearings"), cue_position_sd=among(1e-3, 1e4), restart=st.booleans(), gate=among(1, 10)
    ),
    reward=some(
        kind=among("tracking", "lifetime", "paper"), energy_weight=among(0, 100), battery_exponent=among(0, 20)
    ),
)


@settings(max_examples=200)
@given(SCENARIOS, among((1, 1), (4, 4), (6, (0, 3)), (10, 3)), st.integers(0, 2**32))
def test_any_scenario_and_actions_give_finite_results_within_their_spaces(scenario, shape, seed):
    simulator = started(4, seed, n_steps=8, n_candidates=shape[0], cluster_size=shape[1], **scenario)
    observer, step, generator = simulator.observer, rewarded_step(simulator), np.random.default_rng(seed)
    while simulator.running.any():
        features, outcomes, _ = step(generator.choice(observer.action_space.table, 4))
        assert all(map(observer.observation_space.contains, observer.observe(simulator.networks, features)))
        assert [name for name in outcomes.dtype.names if not np.isfinite(outcomes[name]).all()] == []
        assert simulator.networks.nodes["charge"].min() >= 0
        assert simulator.scenario.reward.kind != "lifetime" or outcomes["reward"].min() >= 0
