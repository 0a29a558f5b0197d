"""A position from one set of bearings."""

import math
from collections import Counter
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from sb3_uwsn.errors import InputError
from sb3_uwsn.live import kernels
from sb3_uwsn.live.nodes import MOST_AZIMUTH, ByNode, Nodes, live_scenario
from sb3_uwsn.live.tracker_state import TrackerState
from sb3_uwsn.schedulers.base import EnvLike

if TYPE_CHECKING:
    from sb3_uwsn.scenario.layouts import Layout


def locate(
    scenario: EnvLike,
    bearings: ByNode,
    levels: ByNode | None = None,
    positions: "Layout | ArrayLike | None" = None,
) -> TrackerState:
    """The fix with which a track would start from these bearings. Read its ``estimate`` and ``covariance``.

    :param scenario: As for :class:`OnlineTracker`. ``sensor.range`` says how far from the nodes the source may be.
    :param bearings: Radians clockwise from north, by node. All take part, whatever the thresholds and the modem.
    :param levels: Received levels in dB, which weigh the bearings. They are used if every bearing has one.
    :param positions: As for :class:`OnlineTracker`.
    """
    nodes = Nodes(live_scenario(scenario, positions))
    if not nodes.has_layout:
        raise InputError("positions: a fix needs to know where the nodes are")
    ignored = Counter[str]()
    azimuths = nodes.read_angles(bearings, "bearings", MOST_AZIMUTH, ignored)
    known = {} if levels is None else nodes.read(levels, "levels", ignored)
    if ignored["unknown node"]:
        raise InputError(f"a node is not among the layout's {len(nodes.names)}, which start with {nodes.names[0]!r}")
    if len(azimuths) < 2:
        raise InputError(f"a fix needs two bearings or more, got {len(azimuths)}")
    networks = nodes.deploy(len(azimuths))
    if not known.keys() >= azimuths.keys():
        known = nodes.read(nodes.nominal_levels([nodes.names[i] for i in azimuths], networks), "levels", ignored)

    for limit, value in (("member_level", -math.inf), ("head_level", -math.inf), ("modem_range", math.inf)):
        networks.model[limit] = value
    kernels.sense(networks, nodes.read_levels({nodes.names[i]: known[i] for i in azimuths}, ignored))
    listed = networks.candidates[0, : networks.status["n_candidates"][0]]
    listed["azimuth"] = [azimuths[node] for node in listed["node"].tolist()]
    return TrackerState(networks)
