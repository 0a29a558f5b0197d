"""Which episodes a comparison plays, and how many it may."""

import math
from numbers import Integral

from sb3_uwsn.envs.scale import measure_scale
from sb3_uwsn.errors import InputError
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import load_site

FIRST_SEED = 10**10
MAX_EPISODES = 10**6
MAX_SEED = 2**32 - 1
"""SB3 takes no training seed above this, and the pilot passes have seeds from 2**62."""

STEP_LIMIT = 10**9
"""One scheduler's episodes have fewer steps than this in all."""


def episode_seeds(n_episodes: int, seed: int = 0) -> range:
    """The seeds of ``compare``'s episodes. No two values of ``seed`` share one, and no training run reaches them."""
    for name, value, least, most in (("n_episodes", n_episodes, 1, MAX_EPISODES), ("seed", seed, 0, MAX_SEED)):
        if not (isinstance(value, Integral) and least <= int(value) <= most):
            raise InputError(f"{name} should be a whole number from {least} to {most:,}, got {value!r}")
    first = FIRST_SEED + int(seed) * MAX_EPISODES
    return range(first, first + n_episodes)


def held_out(scenario: Scenario) -> Scenario:
    """The scenario on the vessels that environments do not train on, unless it chooses its own."""
    return scenario.replace(vessels="test") if scenario.tracks and scenario.vessels == "auto" else scenario


def check_length(scenario: Scenario, n_episodes: int) -> None:
    """Refuse a comparison that would run for hours. Where batteries end an episode, it lasts as long as they can."""
    steps_per_round = n_episodes * scenario.n_steps  # one pass of every episode
    n_passes = scenario.n_passes
    advice = "lower the number of episodes, n_steps or n_passes"
    if scenario.ends_at != "last_pass" and steps_per_round * n_passes >= STEP_LIMIT:
        advice = "lower the number of episodes, n_steps, n_passes or battery.capacity"
        # The first needs no simulator, so a hopeless job is refused before anything is compiled.
        for life in (_shortest_life, _longest_life):
            n_passes = math.ceil(min(life(scenario), scenario.n_passes))
            if steps_per_round * n_passes >= STEP_LIMIT:
                break
    if (n_steps := steps_per_round * n_passes) >= STEP_LIMIT:
        raise InputError(
            f"{n_episodes:,} episodes of about {n_passes:,} {'pass' if n_passes == 1 else 'passes'} make {n_steps:,} "
            f"steps, and a comparison takes fewer than {STEP_LIMIT:,}: {advice}"
        )


def _shortest_life(scenario: Scenario) -> float:
    """The passes that a node lasts if it takes a bearing and sends every packet at full power, in every step."""
    most = scenario.sizes[1]
    per_step = scenario.modem.transmit_power * scenario.modem.airtime(most) + most * scenario.battery.fusion_energy
    per_step += (scenario.sensor.power + scenario.battery.idle_power) * scenario.step_time
    return _passes(scenario, per_step)


def _longest_life(scenario: Scenario) -> float:
    """The passes that the nodes last if they share DP's spending evenly."""
    return _passes(scenario, measure_scale(scenario).step_energy / load_site(scenario).n_nodes)


def _passes(scenario: Scenario, per_step: float) -> float:
    per_pass = scenario.n_steps * per_step + scenario.pass_gap * scenario.battery.idle_power
    return scenario.battery.capacity / per_pass if per_pass > 0 else math.inf
