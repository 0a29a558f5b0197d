"""The public, read-only view of what a network knows: of one, or of each in a batch."""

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
def _describe_nodes(networks: Networks, reports: np.ndarray) -> None:
    for b in range(len(reports)):
        net = one(networks, b)
        for i in range(len(net.nodes)):
            node = net.nodes[i]
            report = reports[b, i]
            report.battery = battery(net.status, node)
            report.health = health(node)
            report.bias, report.bias_variance = compass_bias(net, node)


@kernel
def _describe_candidates(networks: Networks, informations: np.ndarray) -> None:
    for b in range(len(informations)):
        net = one(networks, b)
        for c in range(net.status.n_candidates):
            candidate = net.candidates[c]
            packed = information(net, candidate, sight(net.model, net.mean, net.nodes[candidate.node]))
            for entry in range(len(packed)):
                informations[b, c, entry] = packed[entry]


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
        return self._number(self.arrays.status["step"])

    @property
    def pass_index(self) -> int:
        """Passes completed."""
        return self._number(self.arrays.status["pass_index"])

    @cached_property
    def estimate(self) -> np.ndarray:
        """(dimensions,) the target's position, m."""
        return self._values(self.arrays.mean[:, [X, Y, Z][: self.dimensions]])

    @cached_property
    def velocity(self) -> np.ndarray:
        """(dimensions,) the target's velocity, m/s."""
        return self._values(self.arrays.mean[:, [VX, VY, VZ][: self.dimensions]])

    @cached_property
    def covariance(self) -> np.ndarray:
        """(dimensions, dimensions) of the position, m²."""
        axes = np.array([X, Y, Z][: self.dimensions])
        return self._values(self.arrays.covariance[:, axes[:, None], axes])

    @cached_property
    def node_positions(self) -> np.ndarray:
        """(n_nodes, 3) as charted, m."""
        return self._values(np.stack([self.arrays.nodes[axis] for axis in ("east", "north", "depth")], 2))

    @cached_property
    def batteries(self) -> np.ndarray:
        """(n_nodes,) energy left, J."""
        return self._values(self._node_reports["battery"])

    @cached_property
    def ledger(self) -> dict[str, np.ndarray]:
        """Each node's spending (n_nodes,) in J, on sensing, sending, receiving, fusing, commands, handover and idle."""
        nodes = self.arrays.nodes
        spent = {name: self._values(nodes["ledger"][..., account]) for account, name in enumerate(LEDGER)}
        return spent | {"idle": self._values(np.minimum(nodes["charge"], self.arrays.status["idle_drain"][:, None]))}

    @cached_property
    def health(self) -> np.ndarray:
        """(n_nodes,) from 1 down to 0: one half where bearings stand 4° off the mock data on average."""
        return self._values(self._node_reports["health"])

    @cached_property
    def biases(self) -> np.ndarray:
        """(n_nodes,) the calibrating tracker's estimate of each compass bias, rad."""
        return self._values(self._node_reports["bias"])

    @cached_property
    def bias_variances(self) -> np.ndarray:
        """(n_nodes,) rad²."""
        return self._values(self._node_reports["bias_variance"])

    @property
    def head(self) -> int | None:
        """The cluster head, or None if no node qualifies."""
        head = self._number(self.arrays.status["head"])
        return None if head == NOBODY else head

    @cached_property
    def candidates(self) -> np.ndarray:
        """(m,) the nodes that may wake, the loudest first. There may be none."""
        return self._listed(self.arrays.candidates["node"], NOBODY)

    @cached_property
    def levels(self) -> np.ndarray:
        """(m,) the candidates' measured levels, dB."""
        return self._listed(self.arrays.candidates["level"])

    @cached_property
    def costs(self) -> np.ndarray:
        """(m,) what waking each candidate costs it and the head together, J."""
        return self._listed(self.arrays.candidates["own_cost"] + self.arrays.candidates["head_cost"])

    @cached_property
    def information(self) -> np.ndarray:
        """(m, dimensions, dimensions) each candidate's Fisher information about the position, 1/m²."""
        packed = np.zeros((*self.arrays.candidates.shape, 6))
        _describe_candidates(self.arrays, packed)
        return self._listed(packed[..., UNPACKED[: self.dimensions, : self.dimensions]])

    @cached_property
    def _node_reports(self) -> np.ndarray:
        reports = np.empty(self.arrays.nodes.shape, _NODE_REPORT)
        _describe_nodes(self.arrays, reports)
        return reports

    # Each field is worked out for a batch. These three give it the form in which it is shown.

    def _number(self, numbers: np.ndarray) -> Any:
        return int(numbers[0])

    def _values(self, values: np.ndarray) -> np.ndarray:
        return _frozen(values[0])

    def _listed(self, by_place: np.ndarray, padding: int = 0) -> np.ndarray:
        return _frozen(by_place[0, : self.arrays.status["n_candidates"][0]])


class StateBatch(NetworkState):
    """The states of several networks. Each field of :class:`NetworkState` has a leading axis of copies here.

    The candidates' fields have an entry for every place in the list. An empty place holds zeros, and its candidate
    is -1, as a missing ``head`` is. Fields are worked out when they are first read, so read them within the call.

    :param networks: The batch. It is not copied.
    """

    def __init__(self, networks: Networks) -> None:
        self.__dict__["arrays"] = networks

    def __len__(self) -> int:
        return len(self.arrays.status)

    @property
    def head(self) -> Any:
        """(copies,) the cluster head, or -1."""
        return _frozen(self.arrays.status["head"])

    @cached_property
    def available(self) -> np.ndarray:
        """(copies, places) which places hold a candidate."""
        return _frozen(np.arange(self.arrays.candidates.shape[1]) < self.arrays.status["n_candidates"][:, None])

    def _number(self, numbers: np.ndarray) -> Any:
        return _frozen(numbers)

    def _values(self, values: np.ndarray) -> np.ndarray:
        return _frozen(values)

    def _listed(self, by_place: np.ndarray, padding: int = 0) -> np.ndarray:
        padded = np.array(by_place)
        padded[~self.available] = padding
        return _frozen(padded)
