"""The public, read-only view of what one network knows."""

from functools import cached_property
from typing import Any

import numpy as np

from sb3_uwsn.jit import kernel, record
from sb3_uwsn.network.energy import battery
from sb3_uwsn.network.memory import LEDGER, NOBODY, Networks, one
from sb3_uwsn.physics.motion import VX, VY, VZ, X, Y, Z
from sb3_uwsn.physics.symmetric import UNPACKED
from sb3_uwsn.tracking.angles import sight
from sb3_uwsn.tracking.calibration import compass_bias, health
from sb3_uwsn.tracking.information import information

_NODE_REPORT = record(battery=float, health=float, bias=float, bias_variance=float)


@kernel
def _describe(networks: Networks, nodes: np.ndarray, informations: np.ndarray) -> None:
    net = one(networks, 0)
    for i in range(len(nodes)):
        node = net.nodes[i]
        nodes[i].battery = battery(net.status, node)
        nodes[i].health = health(node)
        nodes[i].bias, nodes[i].bias_variance = compass_bias(net, node)
    for c in range(len(informations)):
        candidate = net.candidates[c]
        packed = information(net, candidate, sight(net.model, net.mean, net.nodes[candidate.node]))
        for entry in range(len(packed)):
            informations[c, entry] = packed[entry]


def _frozen(values: Any) -> np.ndarray:
    array = np.array(values)
    array.flags.writeable = False
    return array


class NetworkState:
    """A snapshot of one network, in SI units. It holds nothing of the truth, and later steps do not change it.

    Positions are east, north and depth. The track has two of these axes, or three in a 3-D scenario. Before an action
    it is the prediction for the step that the action is for.

    :param networks: A batch of networks.
    :param index: Which of them.
    """

    arrays: Networks
    """The snapshot as a batch of one, for kernels."""

    def __init__(self, networks: Networks, index: int = 0) -> None:
        self.__dict__["arrays"] = networks.rows(np.array([index]))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a NetworkState is read-only")

    @property
    def dimensions(self) -> int:
        """2 or 3."""
        return int(self.arrays.model["dimensions"][0])

    @property
    def step(self) -> int:
        """Steps taken in this pass."""
        return int(self.arrays.status["step"][0])

    @property
    def pass_index(self) -> int:
        """Passes completed."""
        return int(self.arrays.status["pass_index"][0])

    @cached_property
    def estimate(self) -> np.ndarray:
        """(dimensions,) the target's position, m."""
        return _frozen(self.arrays.mean[0, [X, Y, Z][: self.dimensions]])

    @cached_property
    def velocity(self) -> np.ndarray:
        """(dimensions,) the target's velocity, m/s."""
        return _frozen(self.arrays.mean[0, [VX, VY, VZ][: self.dimensions]])

    @cached_property
    def covariance(self) -> np.ndarray:
        """(dimensions, dimensions) of the position, m²."""
        axes = [X, Y, Z][: self.dimensions]
        return _frozen(self.arrays.covariance[0][np.ix_(axes, axes)])

    @cached_property
    def node_positions(self) -> np.ndarray:
        """(n_nodes, 3) as charted, m."""
        return _frozen(np.column_stack([self.arrays.nodes[axis][0] for axis in ("east", "north", "depth")]))

    @cached_property
    def batteries(self) -> np.ndarray:
        """(n_nodes,) energy left, J."""
        return _frozen(self._description[0]["battery"])

    @cached_property
    def ledger(self) -> dict[str, np.ndarray]:
        """Each node's spending (n_nodes,) in J, on sensing, sending, receiving, fusing, commands, handover and idle."""
        nodes = self.arrays.nodes[0]
        spent = {name: _frozen(nodes["ledger"][:, account]) for account, name in enumerate(LEDGER)}
        return spent | {"idle": _frozen(np.minimum(nodes["charge"], self.arrays.status["idle_drain"][0]))}

    @cached_property
    def health(self) -> np.ndarray:
        """(n_nodes,) from 1 down to 0: one half where bearings stand 4° off the mock data on average."""
        return _frozen(self._description[0]["health"])

    @cached_property
    def biases(self) -> np.ndarray:
        """(n_nodes,) the calibrating tracker's estimate of each compass bias, rad."""
        return _frozen(self._description[0]["bias"])

    @cached_property
    def bias_variances(self) -> np.ndarray:
        """(n_nodes,) rad²."""
        return _frozen(self._description[0]["bias_variance"])

    @property
    def head(self) -> int | None:
        """The cluster head, or None if no node qualifies."""
        head = int(self.arrays.status["head"][0])
        return None if head == NOBODY else head

    @cached_property
    def candidates(self) -> np.ndarray:
        """(m,) the nodes that may wake, the loudest first. There may be none."""
        return _frozen(self._listed["node"])

    @cached_property
    def levels(self) -> np.ndarray:
        """(m,) the candidates' measured levels, dB."""
        return _frozen(self._listed["level"])

    @cached_property
    def costs(self) -> np.ndarray:
        """(m,) what waking each candidate costs it and the head together, J."""
        return _frozen(self._listed["own_cost"] + self._listed["head_cost"])

    @cached_property
    def information(self) -> np.ndarray:
        """(m, dimensions, dimensions) each candidate's Fisher information about the position, 1/m²."""
        return _frozen(self._description[1][:, UNPACKED[: self.dimensions, : self.dimensions]])

    @property
    def _listed(self) -> np.ndarray:
        return self.arrays.candidates[0, : self.arrays.status["n_candidates"][0]]

    @cached_property
    def _description(self) -> tuple[np.ndarray, np.ndarray]:
        nodes = np.empty(self.arrays.nodes.shape[1], _NODE_REPORT)
        informations = np.empty((len(self._listed), 6))
        _describe(self.arrays, nodes, informations)
        return nodes, informations
