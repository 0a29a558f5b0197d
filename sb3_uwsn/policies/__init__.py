"""Networks for choosing k of n items, with weights that all items share."""

from sb3_uwsn.policies.maskable import MaskableSetPolicy
from sb3_uwsn.policies.set_network import SET_ARCH, SetQNetwork

__all__ = ["SET_ARCH", "MaskableSetPolicy", "SetQNetwork"]
