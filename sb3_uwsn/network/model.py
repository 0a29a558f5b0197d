"""What the network believes, as one record for the kernels."""

import math

import numpy as np

from sb3_uwsn.jit import as_record
from sb3_uwsn.scenario.physics import physics_fields
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import Site
from sb3_uwsn.tracking.state import OFFSET


def build_model(scenario: Scenario, site: Site) -> np.ndarray:
    """The network's own parts and constants, in SI units, radians and dB. It holds none of the world's draws."""
    believed = scenario.believed()
    physics = physics_fields(believed)
    sensor = believed.sensor
    battery = believed.battery
    modem = believed.modem
    tracking = believed.filter
    calibrates = believed.tracker == "calibrating"
    compass_variance = math.radians(tracking.compass_sd_deg) ** 2 if calibrates else 0.0
    persistent_variance = math.radians(believed.faults.persistent_deg) ** 2 if calibrates else 0.0
    n_seen = 3 if believed.faults.drift_radius > 0 else int(calibrates)  # offset, drift east, drift north
    slow, fast = believed.target.speed
    east, north = site.centre.tolist()
    return as_record(
        **physics,
        # the cluster
        member_level=physics["noise_level"] + sensor.member_snr_db,
        head_level=physics["noise_level"] + sensor.head_snr_db,
        modem_range=modem.range,
        spreading=believed.sea.spreading,
        # energy
        capacity=battery.capacity,
        member_reserve=battery.capacity * battery.member_reserve,
        head_reserve=battery.capacity * battery.head_reserve,
        idle_power=battery.idle_power,
        fusion_energy=battery.fusion_energy,
        sensing_energy=sensor.power * believed.step_time,
        report_bits=float(modem.report_bits),
        command_bits=float(modem.command_bits),
        handover_bits=float(modem.handover_bits),
        # a track with no cue
        centre_east=east,
        centre_north=north,
        field_variance=float(np.mean(site.size**2) / 12),
        velocity_variance=(slow * slow + slow * fast + fast * fast) / 6,  # on each axis
        # the tracker
        cued=tracking.start == "cue",
        restarts=tracking.restart,
        calibrates=calibrates,
        compass_variance=compass_variance,
        persistent_variance=persistent_variance,
        offset_variance=compass_variance + persistent_variance,
        gate_squared=tracking.gate**2 if calibrates else math.inf,
        outlier_rate=believed.faults.outlier_rate,
        n_seen_states=n_seen,  # those of a slot on which a bearing depends
        compass_state=n_seen if persistent_variance > 0 else OFFSET,
        slot_size=n_seen + (persistent_variance > 0),
    )
