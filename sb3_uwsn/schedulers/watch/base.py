"""What every scheduler of the watch offers, and how it is played."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from sb3_uwsn.envs.watch.simulator import WatchSimulator
from sb3_uwsn.envs.watch.stepping import Step
from sb3_uwsn.errors import InputError
from sb3_uwsn.scenario.presets import WATCH_ID
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.scenario.site import load_site
from sb3_uwsn.schedulers.base import EnvLike, refuse_reset_pair, scenario_of
from sb3_uwsn.watch.inputs import AWAKE, COLUMNS

INPUTS = np.dtype([(name, np.float32) for name in COLUMNS])

NODES_IN_A_BATCH = 12_800
"""Episodes are played side by side, with about this many nodes in all, whose state fits the processor's cache."""

Values = dict[str, Any]
"""A scheduler's parameters by name. Each is one number, or an array with one for each node or each network."""


class WatchScheduler:
    """The base of the watch's schedulers. A subclass writes :meth:`choose`.

    :param env: The watch, its id, its Scenario or a scenario's YAML path.
    :param thrift: Above 1 it saves power, and below 1 it holds more.
    """

    trade_off: ClassVar[str | None] = None
    """``"thrift"`` if :meth:`choose` heeds that value. ``compare`` can then retune it to the promised share."""

    def __init__(self, env: EnvLike, thrift: float = 1.0) -> None:
        self.scenario = scenario_of(env)
        if self.scenario.task != "watch":
            raise InputError(f"{type(self).__name__} is a scheduler of {WATCH_ID}, and this is another task")
        if not (isinstance(thrift, int | float) and 0 < thrift < np.inf):
            raise InputError(f"thrift should be a number above 0, got {thrift!r}")
        self.values: Values = {"thrift": float(thrift)}
        self.sleeps = np.array(self.scenario.watch.sleeps)

    def choose(self, nodes: np.ndarray, values: Values) -> tuple[Any, Any]:
        """The rule: each node's sleep in steps, and whether it reports.

        A sleep that is not one of ``watch.sleeps`` is rounded to its neighbours at random, which keeps its mean.

        :param nodes: The inputs of some nodes that are awake, as in ``nodes["hears"]``. They may be of many networks,
            so no node's decision may depend on another's inputs.
        :param values: The scheduler's own ``values``, or those that a search is trying.
        """
        raise NotImplementedError(f"{type(self).__name__} has no rule: write its method choose(nodes, values)")

    def decide(self, inputs: np.ndarray, by_network: Values | None = None) -> np.ndarray:
        """The choices (batch, n_nodes) for inputs (batch, n_nodes, n_columns).

        :param by_network: Values (batch,) that take the place of the scheduler's own.
        """
        is_awake = inputs[..., AWAKE] > 0.5
        choices = np.zeros(is_awake.shape, np.int64)
        nodes = inputs[is_awake].view(INPUTS)[:, 0]
        if len(nodes):
            counts = is_awake.sum(1)
            values = self.values | {name: each.repeat(counts) for name, each in (by_network or {}).items()}
            choices[is_awake] = self._as_choices(nodes, *self.choose(nodes, values))
        return choices

    def predict(
        self,
        observation: np.ndarray,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = True,
        action_masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, Any]:
        """The action for one observation or a batch, as an SB3 model gives it. One node's row is an observation too."""
        refuse_reset_pair(observation)
        rows = np.asarray(observation, np.float32)
        if rows.ndim not in (1, 2) or rows.shape[-1] % len(COLUMNS) or not np.isfinite(rows).all():
            raise InputError(
                f"expected finite observations, with {len(COLUMNS)} inputs for each node; got {rows.shape}"
            )
        choices = self.decide(rows.reshape(-1, rows.shape[-1] // len(COLUMNS), len(COLUMNS)))
        return choices.reshape(*rows.shape[:-1], -1), state

    def _as_choices(self, nodes: np.ndarray, sleeps: Any, reports: Any) -> np.ndarray:
        if np.shape(sleeps) not in ((), nodes.shape) or np.shape(reports) not in ((), nodes.shape):
            raise InputError(f"{type(self).__name__} should return a sleep and a report for each of {len(nodes)} nodes")
        places = np.interp(sleeps, self.sleeps, np.arange(len(self.sleeps)))
        if np.isnan(places).any():
            raise InputError(f"{type(self).__name__} returned a sleep of NaN")
        places = np.floor(places + chance(nodes, 1)).astype(np.int64)
        return 2 * places + np.logical_and(reports, nodes["hears"])


def chance(nodes: np.ndarray, which: int) -> np.ndarray:
    """A number from 0 to 1 for each node. Those of ``which`` 0, 1 and 2 are independent digits of its dice."""
    digits = (nodes["dice"].astype(float) + 1) / 2 * 64**which
    return digits - np.floor(digits)


def play(
    scheduler: WatchScheduler, scenario: Scenario, seeds: Sequence[int], by_episode: Values | None = None
) -> Iterator[tuple[slice, WatchSimulator, Step]]:
    """Play one episode for each seed. After each step of a batch it yields those episodes, the simulator and the step.

    :param by_episode: Values (episodes,) that take the place of the scheduler's own.
    """
    size = max(NODES_IN_A_BATCH // load_site(scenario).n_nodes, 1)
    for first in range(0, len(seeds), size):
        episodes = slice(first, min(first + size, len(seeds)))
        simulator = WatchSimulator(scenario, episodes.stop - first, n_threads=1)
        simulator.seed(seeds[episodes])
        values = {name: each[episodes] for name, each in (by_episode or {}).items()}
        inputs = simulator.reset()
        for _ in range(scenario.n_steps):
            step = simulator.step(scheduler.decide(inputs, values))
            inputs = step.inputs
            yield episodes, simulator, step
