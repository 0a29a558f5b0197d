"""The constants that the network works with, as one record for the kernels."""

import math
from typing import Any

import numpy as np

from sb3_uwsn.jit import record
from sb3_uwsn.physics.acoustics import ambient_noise, thorp_absorption
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import Site


def as_record(**values: float) -> np.ndarray:
    """An array of one record, whose fields take their types from the values."""
    types: dict[str, Any] = {name: type(value) for name, value in values.items()}
    return np.array([tuple(values.values())], record(**types))


def build_model(scenario: Scenario, site: Site) -> np.ndarray:
    """What the network assumes, in SI units, radians and dB. It holds none of the world's draws."""
    target, sea, sensor, modem = scenario.target, scenario.sea, scenario.sensor, scenario.modem
    battery, faults, tracking = scenario.battery, scenario.faults, scenario.filter
    noise_level = ambient_noise(sensor.frequency, sea.shipping, sea.wind) + 10 * math.log10(sensor.bandwidth)
    noise_level -= sensor.directivity_db
    calibrates, drifts, turns = scenario.tracker == "calibrating", faults.drift_radius > 0, target.turn_rate_deg > 0
    slow, fast = target.speed
    return as_record(
        dimensions=int(scenario.dimensions),
        step_time=scenario.step_time,
        n_steps=scenario.n_steps,
        spacing=float(site.spacing),
        centre_east=float(site.centre[0]),
        centre_north=float(site.centre[1]),
        field_variance=float(np.mean(site.size**2) / 12),
        # the target
        n_motion=2 * scenario.dimensions + turns,
        target_depth=target.depth,
        process_noise=target.process_noise,
        dive_noise=target.dive_noise,
        dive_variance=target.dive_speed**2,
        velocity_variance=(slow * slow + slow * fast + fast * fast) / 6,  # on each axis, with no cue
        turn_variance=math.radians(target.turn_rate_deg) ** 2,
        turn_time=target.turn_time,
        is_linear=not turns,
        # hearing
        sensing_range=sensor.range,
        spreading=sea.spreading,
        absorption=thorp_absorption(sensor.frequency),
        sound_speed=sea.sound_speed,
        delayed=sea.travel_time,
        noise_level=noise_level,
        level_variance=sensor.level_noise_db**2,
        member_level=noise_level + sensor.member_snr_db,
        head_level=noise_level + sensor.head_snr_db,
        floor_variance=math.radians(sensor.bearing_floor_deg) ** 2,
        noise_variance=math.radians(sensor.bearing_noise_deg) ** 2,
        # energy
        capacity=battery.capacity,
        member_reserve=battery.capacity * battery.member_reserve,
        head_reserve=battery.capacity * battery.head_reserve,
        idle_power=battery.idle_power,
        fusion_energy=battery.fusion_energy,
        sensing_energy=sensor.power * scenario.step_time,
        power_control=modem.power_control,
        transmit_power=modem.transmit_power,
        receive_power=modem.receive_power,
        modem_range=modem.range,
        modem_absorption=thorp_absorption(modem.frequency),
        report_time=modem.report_bits / modem.bit_rate,
        command_time=modem.command_bits / modem.bit_rate,
        handover_time=modem.handover_bits / modem.bit_rate,
        # the tracker
        cued=tracking.start == "cue",
        cue_position_variance=tracking.cue_position_sd**2,
        cue_velocity_variance=tracking.cue_velocity_sd**2,
        restarts=tracking.restart,
        calibrates=calibrates,
        compass_variance=math.radians(tracking.compass_sd_deg) ** 2 if calibrates else 0.0,
        gate_squared=tracking.gate**2 if calibrates else math.inf,
        outlier_rate=faults.outlier_rate,
        drift_variance=faults.drift_radius**2,
        drift_time=faults.drift_radius / faults.drift_speed,
        slot_size=3 if drifts else int(calibrates),  # a node's states in the filter: bias, drift east, drift north
    )
