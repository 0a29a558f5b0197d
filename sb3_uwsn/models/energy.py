"""What a packet costs."""

import math
from typing import NamedTuple

from sb3_uwsn.physics.acoustics import NEPERS_PER_DB, thorp_absorption


class AcousticModem(NamedTuple):
    """A modem that draws its power for as long as a packet lasts."""

    transmit_power: float = 50.0
    """The power that reaches ``range``, W."""
    receive_power: float = 0.158
    """W."""
    bit_rate: float = 5400.0
    """bit/s."""
    power_control: bool = False
    """Whether it uses only the power that the distance needs."""
    range: float = 700.0
    """m."""
    spreading: float = 1.5
    absorption: float = thorp_absorption(25_000)
    """At the carrier, dB/m."""

    def send(self, bits: float, distance: float) -> float:
        """The energy in J to send a packet over a distance in m.

        With power control, the power follows the transmission loss, ``d^k 10^(alpha d / 10)``, from the receiver's
        power at no distance to the full power at the modem's range.
        """
        power = self.transmit_power
        if self.power_control and distance < self.range:
            spreading = self.spreading * math.log(max(distance, 1e-9) / self.range)
            share = math.exp(spreading + NEPERS_PER_DB * self.absorption * (distance - self.range))
            power = self.receive_power + (self.transmit_power - self.receive_power) * share
        return power * (bits / self.bit_rate)

    def receive(self, bits: float) -> float:
        """The energy in J to receive a packet."""
        return self.receive_power * (bits / self.bit_rate)
