"""Naming the settings that a user has given and that have no effect, so that none is ignored in silence."""

import logging
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import load_layout

logger = logging.getLogger(__name__)

SAID: set[str] = set()


class Rule(NamedTuple):
    """Some settings, when they are idle, and why."""

    keys: tuple[str, ...]
    applies: Callable[[Scenario], bool]
    reason: str


def _has_array(scenario: Scenario) -> bool:
    return not isinstance(scenario.layout, str)


def _is_replaced(scenario: Scenario, slot: str) -> bool:
    return all(getattr(each.models, slot) is not None for each in (scenario, scenario.believed()))


def _keys(group: str) -> tuple[str, ...]:
    return tuple(f"{group}.{key}" for key in Scenario.groups()[group].model_fields)


_OF_THE_WATCH = ("hold_radius", "hold_share", "modem.listen_power", "modem.sleep_power", *_keys("watch"))
_OF_CLUSTERS = (
    *("n_candidates", "n_passes", "pass_gap", "ends_at", "observation", "sensor.head_snr_db", "battery.head_reserve"),
    *("modem.report_bits", "modem.command_bits", "modem.handover_bits"),
    *("filter.start", "filter.cue_position_sd", "filter.cue_velocity_sd", *_keys("reward")),
)
_OF_TRAFFIC_TOO = (
    *("battery.head_reserve", "modem.command_bits", "modem.handover_bits", "reward.energy_weight"),
    *("filter.cue_position_sd", "filter.cue_velocity_sd"),
)

ALWAYS = (
    Rule(_OF_THE_WATCH, lambda scenario: scenario.task != "watch", "it belongs to UWSNWatch-v0"),
    Rule(_OF_CLUSTERS, lambda scenario: scenario.task == "watch", "the watch has no passes, cue or cluster"),
    Rule(
        (*(key for key in _OF_CLUSTERS if key not in _OF_TRAFFIC_TOO), "filter.restart", "filter.gate"),
        lambda scenario: scenario.task == "traffic",
        "traffic has no passes or candidates, and has its own reports, tracks and reward",
    ),
    Rule(("field_size",), _has_array, "the layout says where the nodes are"),
    Rule(
        ("n_nodes",),
        lambda scenario: _has_array(scenario) and len(load_layout(scenario).names) != scenario.n_nodes,
        "the layout brings its own nodes",
    ),
    Rule(
        ("node_depth",),
        lambda scenario: _has_array(scenario) and load_layout(scenario).has_depths,
        "the layout gives the nodes' depths",
    ),
    Rule(("vessels",), lambda scenario: scenario.tracks is None, "no tracks file is given"),
    Rule(("target.turn_time",), lambda scenario: scenario.target.turn_rate_deg == 0, "target.turn_rate_deg is 0"),
    Rule(("target.dive_speed", "target.dive_noise"), lambda scenario: scenario.dimensions == 2, "dimensions is 2"),
    Rule(("sea.sound_speed",), lambda scenario: not scenario.sea.travel_time, "sea.travel_time is off"),
    Rule(("modem.frequency",), lambda scenario: not scenario.modem.power_control, "modem.power_control is off"),
    Rule(("faults.drift_speed",), lambda scenario: scenario.faults.drift_radius == 0, "faults.drift_radius is 0"),
    Rule(
        ("faults.persistent_time",), lambda scenario: scenario.faults.persistent_deg == 0, "faults.persistent_deg is 0"
    ),
    Rule(
        ("filter.gate", "filter.compass_sd_deg", "reward.calibration_weight"),
        lambda scenario: scenario.tracker == "plain",
        "the tracker is the plain one; set tracker to calibrating",
    ),
    Rule(
        ("reward.energy_weight", "reward.battery_exponent", "reward.calibration_weight"),
        lambda scenario: scenario.reward.kind == "paper",
        "the paper's reward has weights of its own",
    ),
    Rule(
        ("target.process_noise", "target.dive_noise", "target.turn_time"),
        lambda scenario: _is_replaced(scenario, "motion"),
        "models.motion moves the target",
    ),
    Rule(
        ("sensor.bearing_floor_deg", "sensor.bearing_noise_deg"),
        lambda scenario: _is_replaced(scenario, "sensor"),
        "models.sensor gives the errors",
    ),
    Rule(
        ("modem.power_control", "modem.transmit_power", "modem.receive_power", "modem.frequency"),
        lambda scenario: _is_replaced(scenario, "energy"),
        "models.energy gives the cost of a packet",
    ),
    Rule(
        ("assumed.target.process_noise", "assumed.target.dive_noise", "assumed.target.turn_time"),
        lambda scenario: scenario.believed().models.motion is not None,
        "the network has models.motion too; change that under assumed.models",
    ),
    Rule(
        ("assumed.sensor.bearing_floor_deg", "assumed.sensor.bearing_noise_deg"),
        lambda scenario: scenario.believed().models.sensor is not None,
        "the network has models.sensor too; change that under assumed.models",
    ),
    Rule(
        ("assumed.faults.biased_share", "assumed.faults.bias_deg", "assumed.faults.failure_rate"),
        lambda scenario: True,
        "the network has no belief about it",
    ),
    Rule(
        ("assumed.faults.miss_rate", "assumed.faults.packet_loss"),
        lambda scenario: scenario.task != "traffic",
        "the network has no belief about it",
    ),
    Rule(
        ("assumed.sea.current", "assumed.sea.current_spread"),
        lambda scenario: True,
        "the network is told where its nodes are",
    ),
    Rule(("reward.settlement_scale",), lambda scenario: scenario.reward.kind != "paper", "reward.kind is not paper"),
)

IN_SIMULATION = (
    Rule(_keys("traffic"), lambda scenario: scenario.task != "traffic", "it belongs to UWSNTraffic-v0"),
    Rule(
        ("filter.cue_position_sd", "filter.cue_velocity_sd"),
        lambda scenario: scenario.task == "traffic",
        "simulated traffic has no cue",
    ),
    Rule(("pass_gap",), lambda scenario: scenario.n_passes == 1, "n_passes is 1"),
    Rule(("from_log",), lambda scenario: True, "a simulation has no log"),
    Rule(("origin",), lambda scenario: scenario.tracks is None and not _has_array(scenario), "no file is given"),
    Rule(("faults.bias_deg",), lambda scenario: scenario.faults.biased_share == 0, "faults.biased_share is 0"),
    Rule(
        ("filter.cue_position_sd", "filter.cue_velocity_sd"),
        lambda scenario: scenario.filter.start == "bearings",
        "filter.start is bearings",
    ),
    Rule(
        ("target.speed",),
        lambda scenario: scenario.tracks is not None and scenario.filter.start == "cue" and scenario.task == "track",
        "the tracks file has the targets' speeds",
    ),
)

IN_LIVE_USE = (
    Rule(
        ("faults.biased_share", "faults.bias_deg"),
        lambda scenario: True,
        "real measurements bring their own faults; filter.compass_sd_deg says how far compasses may be off",
    ),
    Rule(
        ("faults.miss_rate", "faults.packet_loss"),
        lambda scenario: scenario.task != "traffic",
        "real measurements bring their own faults",
    ),
    Rule(("faults.failure_rate",), lambda scenario: True, "real measurements bring their own faults"),
    Rule(_keys("traffic"), lambda scenario: scenario.task != "traffic", "it is for several targets, as with --several"),
    Rule(
        ("faults.outlier_rate",), lambda scenario: scenario.tracker == "plain", "the plain tracker expects no outliers"
    ),
    Rule(
        ("sea.current", "sea.current_spread"),
        lambda scenario: _has_array(scenario) and scenario.sea.carries_nodes,
        "real nodes report their own positions",
    ),
    Rule(("n_passes", "pass_gap", "ends_at"), lambda scenario: True, "real measurements set the passes"),
)


def flattened(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings as pairs of ``group.key`` and value."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def name_idle_settings(scenario: Scenario, given: Collection[str], is_live: bool, quietly: bool = False) -> None:
    """Log a warning for each of the ``given`` keys that has no effect in this scenario, once in a process.

    :param quietly: Only note them as said, so that they stay unsaid as the scenario is passed on.
    """
    reasons = _reasons(scenario, given, (*ALWAYS, *(IN_LIVE_USE if is_live else IN_SIMULATION)))
    if beliefs := [key.removeprefix("assumed.") for key in given if key.startswith("assumed.")]:
        for key, reason in _reasons(scenario.believed(), beliefs, ALWAYS).items():
            reasons.setdefault(f"assumed.{key}", f"{reason} for the network")
    for key, reason in reasons.items():
        value = dict(flattened(scenario.model_dump(mode="json")))[key]
        message = f"{key}: {value} is not used, since {reason}"
        if message not in SAID and not quietly:
            logger.warning(message)
        SAID.add(message)


def _reasons(scenario: Scenario, given: Collection[str], rules: Collection[Rule]) -> dict[str, str]:
    """Why each of the given keys that is idle is so."""
    return {key: rule.reason for rule in rules for key in rule.keys if key in given and rule.applies(scenario)}
