"""The public, read-only view of a watching network."""

import numpy as np

from sb3_uwsn.watch.memory import LEDGER, Watchers


class WatchState:
    """A snapshot of all nodes together, in SI units. It is for accounts and pictures: no one node knows all this.

    :param watchers: A batch of networks.
    :param index: Which of them.
    """

    def __init__(self, watchers: Watchers, index: int = 0) -> None:
        self._nodes = watchers.nodes[index].copy()
        self._nodes.flags.writeable = False

    @property
    def node_positions(self) -> np.ndarray:
        """(n_nodes, 3) as charted, m."""
        return np.column_stack([self._nodes[axis] for axis in ("east", "north", "depth")])

    @property
    def batteries(self) -> np.ndarray:
        """(n_nodes,) energy left, J."""
        return self._nodes["charge"]

    @property
    def ledger(self) -> dict[str, np.ndarray]:
        """Each node's spending (n_nodes,) in J, on sleeping, waking, listening, sending, receiving and fusing."""
        return dict(zip(LEDGER, self._nodes["ledger"].T, strict=True))

    @property
    def awake(self) -> np.ndarray:
        """(n_nodes,) who has listened through the last step, and now decides."""
        return self._nodes["is_awake"]

    @property
    def reported(self) -> np.ndarray:
        """(n_nodes,) who has sent a report in the last step."""
        return self._nodes["has_reported"]

    @property
    def timers(self) -> np.ndarray:
        """(n_nodes,) the further steps that each will sleep."""
        return self._nodes["timer"]
