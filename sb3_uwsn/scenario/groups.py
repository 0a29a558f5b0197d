"""The groups of a scenario's settings. Units are SI, unless a name ends in ``_deg`` or ``_db``."""

from contextlib import suppress
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sb3_uwsn.scenario.base import Settings


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, got {value}")
    if isinstance(value, str):  # YAML takes 1e3 for text
        with suppress(ValueError):
            return float(value)
    return value


def _twice(value: Any) -> Any:
    pair = tuple(value) if isinstance(value, list | tuple | np.ndarray) else (value, value)
    if len(pair) != 2 or isinstance(_number(value), str | dict):
        raise ValueError(f"should be one number, or two in square brackets, as [1, 3]; got {value!r:.60}")
    return pair


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError(f"give the lower end first, as [{pair[1]}, {pair[0]}]")
    return pair


Number = BeforeValidator(_number)
Pair = BeforeValidator(_twice)
Rising = AfterValidator(_rising)
Positive = Annotated[float, Field(ge=1e-9, le=1e12), Number]
Amount = Annotated[float, Field(ge=0, le=1e12), Number]
Length = Annotated[float, Field(ge=1, le=2e6), Number]
Share = Annotated[float, Field(ge=0, le=1), Number]
Angle = Annotated[float, Field(ge=0, le=90), Number]
Level = Annotated[float, Field(ge=-100, le=300), Number]
Speed = Annotated[float, Field(ge=0, le=200), Number]
Velocity = Annotated[float, Field(ge=-20, le=20), Number]
Depth = Annotated[float, Field(ge=0, le=11_000), Number]
Frequency = Annotated[float, Field(ge=1, le=1e6), Number]
Bits = Annotated[int, Field(ge=1, le=10**9), Number]


class Target(Settings):
    """What crosses the field. Each pass draws a speed and a source level, uniformly."""

    speed: Annotated[tuple[Speed, Speed], Pair, Rising] = (4.0, 10.0)
    """Least and most, m/s. The default spans 8 to 19 knots."""
    depth: Depth = 20.0
    """m. A 2-D tracker knows it; a 3-D target starts at 0.5 to 1.5 times it."""
    process_noise: Amount = 0.25
    """Spectral density of the horizontal acceleration, m²/s³. The default moves the velocity by 0.5 m/s in 1 s."""
    source_level_db: Annotated[tuple[Level, Level], Pair, Rising] = (130.0, 140.0)
    """Least and most in the sensor's band, dB re 1 µPa at 1 m; hidden from the network. The default is a small craft,
    some 45 dB quieter than a merchant ship."""
    turn_rate_deg: Angle = 0.0
    """Standard deviation of the turn rate, degrees/s. Above zero the target manoeuvres, and the filter estimates the
    turn rate too."""
    turn_time: Positive = 15.0
    """How long a turn lasts, s: the correlation time of the turn rate."""
    dive_speed: Speed = 0.3
    """Standard deviation of a 3-D target's first vertical speed, m/s."""
    dive_noise: Amount = 0.01
    """Spectral density of a 3-D target's vertical acceleration, m²/s³."""


class Sea(Settings):
    """Propagation, ambient noise and the current."""

    spreading: Annotated[float, Field(ge=1, le=2), Number] = 1.5
    """1 is cylindrical, 2 spherical, and 1.5 the usual practical value."""
    shipping: Share = 0.5
    """Shipping activity, 0 to 1."""
    wind: Speed = 5.0
    """m/s."""
    sound_speed: Annotated[float, Field(ge=300, le=2000), Number] = 1500.0
    """m/s."""
    travel_time: bool = False
    """Whether a bearing points to where the target was when the sound left it. The filter allows for it."""
    current: tuple[Velocity, Velocity] = (0.0, 0.0)
    """East and north, m/s. It carries the nodes along, and the network knows where they are, as from their GPS."""
    current_spread: Speed = 0.0
    """Each node's own velocity differs from the current by up to this on each axis, m/s, so the array loses shape."""

    @property
    def carries_nodes(self) -> bool:
        """Whether the nodes move."""
        return any(self.current) or self.current_spread > 0


class Sensor(Settings):
    """A node's directional hydrophone. Its bearing variance is ``floor² + noise² / SNR``."""

    range: Length = 350.0
    """The farthest horizontal distance at which a node reports a level, m. By default the quietest target is 6 dB
    above the noise there."""
    frequency: Frequency = 1000.0
    """Centre of the band, Hz."""
    bandwidth: Frequency = 1000.0
    """Hz."""
    directivity_db: Level = 4.8
    """Gain against isotropic noise. The default is a dipole's."""
    bearing_floor_deg: Annotated[float, Field(ge=0.01, le=90), Number] = 2.0
    """Bearing error of a loud target. The default is a DIFAR sonobuoy at its best."""
    bearing_noise_deg: Angle = 10.0
    """The further error at 0 dB SNR. The default gives 3.7° in all at 10 dB and 5.4° at 6 dB, within the scatter
    of real DIFAR bearings."""
    level_noise_db: Annotated[float, Field(ge=0, le=30), Number] = 3.0
    """Standard deviation of a measured level."""
    member_snr_db: Level = 6.0
    """The measured SNR above which a node may be a member."""
    head_snr_db: Level = 6.0
    """The measured SNR above which a node may be the head."""
    power: Amount = 0.01
    """Drawn for the whole of a step by a node that takes a bearing, W. An assumption: a microcontroller at work."""


MODEMS: dict[str, dict[str, Any]] = {
    "controlled": {},
    "micromodem": {"power_control": False},
    "nm3": {
        "power_control": False,
        "transmit_power": 1.5,
        "receive_power": 0.025,
        "listen_power": 0.0125,
        "sleep_power": 0,
        "bit_rate": 463,
        "range": 2000,
    },
    "evologics": {
        "transmit_power": 35,
        "receive_power": 0.8,
        "sleep_power": 0.0025,
        "bit_rate": 13_900,
        "range": 3500,
        "frequency": 26e3,
    },
}
"""The modem presets, as changes to the defaults."""


class Modem(Settings):
    """The acoustic link. The default has the WHOI Micromodem's powers and top rate, with power control assumed.

    A preset's name stands for its settings: ``modem: nm3``, or ``modem: {preset: nm3, range: 1500}``.
    """

    power_control: bool = True
    """Whether a sender uses only the power that the distance needs, or always ``transmit_power``."""
    transmit_power: Amount = 50.0
    """The power that reaches ``range``, W."""
    receive_power: Amount = 0.158
    """W. It is also the least that sending draws."""
    listen_power: Amount | None = None
    """Drawn in the watch while it waits for a packet, W. By default it is ``receive_power``."""
    sleep_power: Amount = 0.0058
    """Drawn in the watch while the node sleeps, W. Zero stands for a modem that the node switches off."""
    range: Length = 700.0
    """The communication range, m. A node farther from the head is no candidate. The default is twice the sensing
    range, so that any two nodes that hear the target can talk."""
    frequency: Frequency = 25_000.0
    """The carrier, Hz, which sets the absorption."""
    bit_rate: Positive = 5400.0
    """bit/s."""
    report_bits: Bits = 256
    """A member's report to the head."""
    command_bits: Bits = 64
    """The head's wake-up command to one member."""
    handover_bits: Bits = 512
    """The track, passed from the old head to the new."""

    @model_validator(mode="before")
    @classmethod
    def _expand_preset(cls, values: Any) -> Any:
        values = {"preset": values} if isinstance(values, str) else values
        if not isinstance(values, dict) or "preset" not in values:
            return values
        changes = dict(values)
        if (name := str(changes.pop("preset")).lower()) not in MODEMS:
            raise ValueError(f"unknown modem {name!r}: the presets are {', '.join(MODEMS)}")
        return {key: field.default for key, field in cls.model_fields.items()} | MODEMS[name] | changes

    def airtime(self, n_members: int) -> float:
        """Seconds on air in a step with a hand-over, and a command and a report for each member."""
        return (self.handover_bits + n_members * (self.command_bits + self.report_bits)) / self.bit_rate


class Battery(Settings):
    """Each node's energy store, and the drains that belong to neither the sensor nor the modem."""

    capacity: Positive = 675_000.0
    """J. The default is a real pack, which one pass hardly touches."""
    member_reserve: Share = 0.01
    """The share of the capacity below which a node is exhausted, and cannot be a member."""
    head_reserve: Share = 0.05
    """The share of the capacity below which a node cannot be the head."""
    idle_power: Amount = 1e-4
    """Drawn by every node at all times, W. An assumption: a level detector and a wake-up receiver. A modem that
    listens draws over a hundred times more."""
    fusion_energy: Amount = 1e-3
    """What the head spends to fuse one report, J."""


class Faults(Settings):
    """What goes wrong. The network is told none of the draws."""

    biased_share: Share = 0.0
    """The chance that a node's compass has a standing bias."""
    bias_deg: Annotated[tuple[Angle, Angle], Pair, Rising] = (9.0, 15.0)
    """Least and most size of that bias, of either sign."""
    persistent_deg: Angle = 0.0
    """Standard deviation of a further error in each node's bearings, which changes only slowly. The calibrating
    tracker estimates it."""
    persistent_time: Positive = 120.0
    """How long that error lasts, s: its correlation time."""
    outlier_rate: Share = 0.0
    """The chance that a bearing is wrong by a further 20° to 60°. The calibrating tracker expects at least as many."""
    miss_rate: Share = 0.0
    """The chance that a woken node gets no bearing."""
    packet_loss: Share = 0.0
    """The chance that a report to the head is lost. Its energy is spent all the same."""
    failure_rate: Amount = 0.0
    """Failures per node and second. A failed node is silent for good."""
    drift_radius: Amount = 0.0
    """Standard deviation of a node's wandering about its charted position, on each axis, m. The filter estimates it."""
    drift_speed: Positive = 0.15
    """m/s. The wandering has a correlation time of ``drift_radius / drift_speed``."""


class Filter(Settings):
    """How a track starts, and what the calibrating tracker assumes."""

    start: Literal["cue", "bearings"] = "cue"
    """From a noisy outside cue, or with no prior from the first levels and bearings."""
    cue_position_sd: Positive = 20.0
    """The cue's error on each axis, m."""
    cue_velocity_sd: Positive = 2.0
    """The cue's error on each horizontal axis, m/s."""
    restart: bool = True
    """Whether a track that the bearings keep contradicting, or that has coasted too long, starts afresh."""
    compass_sd_deg: Annotated[float, Field(ge=0.01, le=90), Number] = 5.5
    """The calibrating tracker's prior on each node's bias. The default is the RMS of 12° in one node out of five."""
    gate: Annotated[float, Field(ge=1, le=1000), Number] = 3.0
    """The calibrating tracker takes a bearing that is about this many standard deviations off for an outlier."""


class Reward(Settings):
    """What the environment pays for."""

    kind: Literal["tracking", "lifetime", "paper"] = "tracking"
    """Accuracy against priced energy; the same, raised to be never negative; or the paper's eqs. (7)-(10)."""
    energy_weight: Annotated[float, Field(ge=0, le=1000), Number] = 1.0
    """Multiplies the price of energy. At 1, the best schedule is close to DP's in accuracy and in energy."""
    battery_exponent: Annotated[float, Field(ge=0, le=20), Number] = 0.0
    """A node's energy is dearer by ``exp(battery_exponent * deficit)``, where the deficit is how far its battery is
    below the mean, as a share of the capacity."""
    calibration_weight: Annotated[float, Field(ge=0, le=1000), Number] = 0.0
    """Paid for each nat that a step teaches the calibrating tracker about its members' biases. It stands for the
    accuracy that later passes gain, which lies beyond any practical discount."""
    settlement_scale: Amount = 1.0
    """Multiplies the paper's settlement reward."""


def _rising_from_zero(sleeps: tuple[int, ...]) -> tuple[int, ...]:
    if sleeps[0] != 0 or any(np.diff(sleeps) <= 0):
        raise ValueError(f"should start with 0 and rise, as [0, 2, 8]; got {list(sleeps)}")
    return sleeps


_Steps = Annotated[int, Field(ge=0, le=100_000), Number]


class Watch(Settings):
    """The traffic, the sleep and the packets of ``UWSNWatch-v0``."""

    quiet_time: Amount = 300.0
    """The mean time from one target's leaving earshot to the next one's coming into it, s. It is exponential."""
    sleeps: Annotated[tuple[_Steps, ...], Field(min_length=2, max_length=32), AfterValidator(_rising_from_zero)] = (
        *(0, 1, 2, 3, 5),
        *(8, 12, 18, 27, 40),
    )
    """The sleeps that a node can choose from, in steps. With 0 it goes on listening."""
    wake_time: Amount = 1.0
    """How long a node draws its listening power before it can hear, each time that it wakes, s."""
    packet_bits: Bits = 512
    """A report: the node's level and bearing, and its track with that bearing fused."""
    track_life: Annotated[int, Field(ge=1, le=100_000), Number] = 30
    """A node drops a track this many steps after the last bearing that went into it."""
    miss_price: Positive = 3.0
    """What the reward charges for a step that is not held, in steps of the whole network's listening."""


class Traffic(Settings):
    """The targets, the clutter and the reports of ``UWSNTraffic-v0``."""

    n_targets: Annotated[float, Field(ge=0, le=1000), Number] = 5.0
    """How many targets are in the field at once, on average. With a tracks file it is only what the network expects."""
    false_alarms: Annotated[float, Field(ge=0, le=20), Number] = 0.3
    """How many a woken node has in a step, on average. They point anywhere, and are mostly faint."""
    mask_deg: Angle = 10.0
    """A target is not heard if a louder one lies within this angle of it."""
    most_bearings: Annotated[int, Field(ge=1, le=64), Number] = 6
    """A report holds at most this many of the node's bearings, the loudest first."""
    bearing_bits: Bits = 32
    """What each bearing, with its level, adds to a report. An empty one is as long as a command."""
    least_nodes: Annotated[int, Field(ge=1, le=4), Number] = 3
    """A track is confirmed once this many different nodes have heard it. Any two bearings cross, so with fewer than
    three, ghosts are confirmed too."""
    cutoff: Length | None = None
    """GOSPA's cut-off, m: a track that is farther from its target is false, and the target missed. By default it is
    two sevenths of ``sensor.range``, which makes 100 m."""
