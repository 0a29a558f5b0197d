"""Observations from a user's function of the network's state."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from gymnasium import spaces

from sb3_uwsn.envs.batch_functions import is_batched
from sb3_uwsn.envs.observation import Observer
from sb3_uwsn.envs.simulator import Simulator
from sb3_uwsn.envs.task import Scale
from sb3_uwsn.errors import InputError
from sb3_uwsn.network.memory import Networks
from sb3_uwsn.network.state import NetworkState, StateBatch
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.subsets import ItemLayout

ObservationFunction = Callable[[Any], Any]
"""A user's observation. A flat array is all of it. A 2-D array, with a row for each candidate or for each node, is
further columns for the candidates' rows. A batched one returns those for all copies, with a row for each place."""

LARGEST = float(np.finfo(np.float32).max)
N_SAMPLE_EPISODES = 16
"""The function is first shown the start of this many episodes, or of the one with the most candidates."""


def function_name(function: Any) -> str:
    """The name by which a model remembers its observation. It is the same in a script and in an import path."""
    if isinstance(function, partial):
        return function_name(function.func)
    return getattr(function, "__name__", type(function).__name__)


class UserObserver(Observer):
    """An observer whose observations come from a function. The problems that it poses are the usual ones."""

    def __init__(self, scenario: Scenario, scale: Scale, function: ObservationFunction) -> None:
        super().__init__(scenario, scale)
        self._function = function

    @property
    def metadata(self) -> dict[str, Any]:
        return super().metadata | {"observation_fn": function_name(self._function)}

    @cached_property
    def observation_space(self) -> spaces.Box:
        """A flat box with no bounds but those of float32."""
        return spaces.Box(-LARGEST, LARGEST, (self.observation_size,), np.float32)


class WholeObserver(UserObserver):
    """The function's flat array of ``size`` numbers is the whole observation."""

    def __init__(self, scenario: Scenario, scale: Scale, function: ObservationFunction, size: int) -> None:
        super().__init__(scenario, scale, function)
        self.observation_size = size
        self.observation_layout = None

    def observe(self, networks: Networks, values: np.ndarray | None = None) -> np.ndarray:
        shape = len(networks.status), self.observation_size
        if is_batched(self._function):
            self.latest = _call_for_all(self._function, StateBatch(networks), shape)
            return self.latest
        observations = np.empty(shape, np.float32)
        for index, observation in enumerate(observations):
            state = NetworkState(networks, index)
            returned = _call(self._function, state)
            if returned.shape != observation.shape:
                raise InputError(
                    f"observation_fn returned the shape {returned.shape} at step {state.step}, and {observation.shape} "
                    "at first. A flat array is the whole observation, so its size cannot change. To add columns to "
                    "the candidates' rows, return a 2-D array, such as values[:, None]"
                )
            observation[:] = returned
        self.latest = observations
        return observations


class ColumnObserver(UserObserver):
    """The function's ``n_added`` columns follow those that a shared network reads of each candidate.

    :param by_node: Whether it returns a row for each node. Otherwise it returns one for each candidate.
    """

    observation_layout: ItemLayout

    def __init__(
        self, scenario: Scenario, scale: Scale, function: ObservationFunction, n_added: int, by_node: bool
    ) -> None:
        super().__init__(scenario, scale, function)
        if self.as_paper:
            raise InputError(
                "observation_fn returned columns, but the paper's observation has no rows to add them to: "
                "set observation='nodes', or return the whole observation as a flat array"
            )
        self._by_node = by_node
        self.observation_size = self.n_features + scenario.n_candidates * n_added
        self.observation_layout = replace(self.layout, n_features=self.layout.n_features + n_added, n_added=n_added)

    def observe(self, networks: Networks, values: np.ndarray | None = None) -> np.ndarray:
        rows, context = self.layout.split(self.features(networks, values))
        added = self._added(networks)
        read, unread = np.split(rows, [self.layout.n_features], axis=2)
        rows = np.concatenate([read, added, unread], axis=2)
        self.latest = np.concatenate([rows.reshape(len(rows), -1), context], axis=1)
        return self.latest

    def _added(self, networks: Networks) -> np.ndarray:
        """(batch, places, n_added). An empty place stays zero."""
        shape = *networks.candidates.shape, self.observation_layout.n_added
        if is_batched(self._function):
            return _call_for_all(self._function, StateBatch(networks), shape)
        added = np.zeros(shape, np.float32)
        for index in np.flatnonzero(networks.status["n_candidates"]).tolist():
            columns = self._columns(NetworkState(networks, index))
            added[index, : len(columns)] = columns
        return added

    def _columns(self, state: NetworkState) -> np.ndarray:
        """(m, n_added) for the state's candidates."""
        returned = _call(self._function, state)
        n_added = self.observation_layout.n_added
        n_candidates = len(state.candidates)
        n_rows = len(state.node_positions) if self._by_node else n_candidates
        if not self._by_node and returned.shape == (self.scenario.n_candidates, n_added):  # padded to every place
            return returned[:n_candidates]
        if returned.shape != (n_rows, n_added):
            raise InputError(
                f"observation_fn returned the shape {returned.shape} at step {state.step}. At first it returned a row "
                f"for each {'node' if self._by_node else 'candidate'}, which would now be the shape {(n_rows, n_added)}"
            )
        return returned[state.candidates] if self._by_node else returned


def make_observer(scenario: Scenario, scale: Scale, function: ObservationFunction | None) -> Observer:
    """The scenario's own observer, or that of a function, whose form is learnt by calling it on a sample state."""
    if function is None:
        return Observer(scenario, scale)
    if not callable(function):
        raise InputError(f"observation_fn should be a function of the state, got {function!r:.60}")
    samples = _samples(scenario, scale)
    if is_batched(function):
        return _batched_observer(scenario, scale, function, StateBatch(samples))
    state = NetworkState(samples, int(samples.status["n_candidates"].argmax()))
    sample = _call(function, state)
    if sample.ndim == 1 and sample.size > 0:
        return WholeObserver(scenario, scale, function, sample.size)

    n_nodes = len(state.node_positions)
    n_candidates = len(state.candidates)
    if sample.ndim != 2 or sample.shape[1] == 0 or len(sample) not in (n_nodes, n_candidates, scenario.n_candidates):
        raise InputError(
            f"observation_fn returned the shape {sample.shape}. Expected a flat array, which is the whole observation, "
            f"or further columns: a 2-D array with a row for each candidate ({n_candidates}) or each node ({n_nodes})"
        )
    by_node = len(sample) == n_nodes
    if by_node and n_candidates == n_nodes:  # with one candidate fewer, the two forms differ
        fewer = NetworkState(state.arrays)
        fewer.arrays.status["n_candidates"] -= 1
        by_node = len(_call(function, fewer)) == n_nodes
    if by_node and n_nodes == scenario.n_candidates:
        raise InputError(
            f"observation_fn returned {n_nodes} rows, which could be one for each node or one for each place in the "
            "candidate list. Return one for each candidate, as in columns[state.candidates]"
        )
    return ColumnObserver(scenario, scale, function, sample.shape[1], by_node)


def _batched_observer(scenario: Scenario, scale: Scale, function: ObservationFunction, states: StateBatch) -> Observer:
    shape = _as_numbers(function(states)).shape
    if len(shape) == 2 and shape[0] == len(states) and shape[1] > 0:
        return WholeObserver(scenario, scale, function, shape[1])
    if len(shape) == 3 and shape[:2] == (len(states), scenario.n_candidates) and shape[2] > 0:
        return ColumnObserver(scenario, scale, function, shape[2], by_node=False)
    raise InputError(
        f"a batched observation_fn returned the shape {shape} for {len(states)} copies. Expected (copies, size), which "
        f"is the whole observation, or (copies, {scenario.n_candidates}, columns) with a row for each place"
    )


def _samples(scenario: Scenario, scale: Scale) -> Networks:
    """Networks from a simulator of their own, so that no environment's episodes are touched."""
    simulator = Simulator(scenario, scale, N_SAMPLE_EPISODES)
    simulator.seed(range(N_SAMPLE_EPISODES))
    simulator.reset()
    return simulator.networks


def _as_numbers(returned: Any) -> np.ndarray:
    try:
        return np.asarray(returned, float)
    except (TypeError, ValueError):
        raise InputError(f"observation_fn should return an array of numbers, got {returned!r:.60}") from None


def _call(function: ObservationFunction, state: NetworkState) -> np.ndarray:
    returned = function(state)
    values = _as_numbers(returned)
    if not (np.abs(values) <= LARGEST).all():
        raise InputError(
            f"observation_fn returned NaN or infinity at step {state.step}; it should be finite: {returned!s:.60}"
        )
    return values


def _call_for_all(function: ObservationFunction, states: StateBatch, shape: tuple[int, ...]) -> np.ndarray:
    values = _as_numbers(function(states))
    if values.shape != shape:
        raise InputError(f"observation_fn returned the shape {values.shape}, where its first result calls for {shape}")
    if values.ndim == 3:  # what it makes of an empty place's zeros does not count
        values = np.where(states.available[..., None], values, 0.0)
    if not (np.abs(values) <= LARGEST).all():
        raise InputError("observation_fn returned NaN or infinity; it should be finite")
    return values.astype(np.float32)
