"""Our schedulers as a Stone Soup ``SensorManager``, over bearing sensors that sleep unless they are woken."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from sb3_uwsn.extras import require

require("stonesoup", "stonesoup")

from stonesoup.base import Property  # noqa: E402
from stonesoup.models.measurement.nonlinear import Cartesian2DToBearing  # noqa: E402
from stonesoup.predictor import Predictor  # noqa: E402
from stonesoup.sensor.sensor import SimpleSensor  # noqa: E402
from stonesoup.sensormanager import SensorManager  # noqa: E402
from stonesoup.sensormanager.action import Action, ActionableProperty, ActionGenerator  # noqa: E402
from stonesoup.types.array import CovarianceMatrix  # noqa: E402
from stonesoup.types.track import Track  # noqa: E402

from sb3_uwsn.errors import InputError  # noqa: E402
from sb3_uwsn.live import OnlineTracker  # noqa: E402
from sb3_uwsn.live.nodes import live_scenario  # noqa: E402


class Switch(Action):
    """Wake a node, or let it sleep."""

    def act(self, current_time: datetime, timestamp: datetime, init_value: bool, **kwargs: Any) -> bool:
        return self.target_value


class Switches(ActionGenerator):
    """A node's two actions. Given neither, it sleeps."""

    def __contains__(self, item: Any) -> bool:
        return getattr(item, "target_value", item) in (False, True)

    def __iter__(self) -> Iterator[Switch]:
        return map(self.action_from_value, (False, True))

    def action_from_value(self, value: bool) -> Switch:
        return Switch(generator=self, end_time=self.end_time, target_value=value)

    @property
    def default_action(self) -> Switch:
        return self.action_from_value(False)


class BearingNode(SimpleSensor):
    """A sensor that measures a bearing, by Stone Soup's convention, while it is awake. It may move, or be carried."""

    noise_covar: CovarianceMatrix = Property(doc="The (1, 1) variance of its bearing, rad².")
    ndim_state: int = Property(default=4, doc="The size of a target's state.")
    position_mapping: tuple[int, int] = Property(default=(0, 2), doc="Where east and north are in that state.")
    max_range: float = Property(default=np.inf, doc="It detects nothing farther away, m.")
    awake: bool = ActionableProperty(generator_cls=Switches, default=False, doc="Whether it measures.")

    @property
    def measurement_model(self) -> Cartesian2DToBearing:
        return Cartesian2DToBearing(
            ndim_state=self.ndim_state,
            mapping=self.position_mapping,
            noise_covar=self.noise_covar,
            translation_offset=self.position[:2],
        )

    def is_detectable(self, state: Any, measurement_model: Any = None) -> bool:
        offset = state.state_vector[self.position_mapping, :] - self.position[:2]
        return self.awake and bool(np.linalg.norm(offset.astype(float)) <= self.max_range)

    def is_clutter_detectable(self, state: Any) -> bool:
        return self.awake


class SchedulerManager(SensorManager):
    """Wakes the :class:`BearingNode` sensors that one of our schedulers chooses, in two dimensions.

    Stone Soup keeps the tracks. The manager keeps the batteries, in ``tracker.state``, in the order of ``nodes``.
    """

    predictor: Predictor = Property(doc="Predicts a track to the time of the action.")
    scheduler: Any = Property(default="pretrained", doc="A name, a scheduler, a model, its path, or a function.")
    scenario: Any = Property(default="UWSNTrack-v0", doc="Sets the cluster size, the ranges and the energy model.")
    state_mapping: tuple[int, int, int, int] | None = Property(
        default=None,
        doc="Where east, north and their rates are in a track's state. By default it follows from the sensors' "
        "position_mapping, with each rate right after its position, as in Stone Soup's motion models.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.sensors or not all(isinstance(sensor, BearingNode) for sensor in self.sensors):
            raise InputError("sensors: expected BearingNode sensors, which can be woken")
        self._states = _state_indices(self.sensors, self.state_mapping)
        self.nodes = sorted(self.sensors, key=lambda sensor: sensor.position.ravel().tolist())
        self._variances = np.array([np.ravel(node.noise_covar)[0] for node in self.nodes], float)

        scenario = live_scenario(self.scenario).replace(tracker="plain")  # no bearing comes back to calibrate on
        if scenario.dimensions != 2:
            raise InputError("scenario: a BearingNode measures no elevation, so dimensions must be 2")
        self._reach = np.minimum([node.max_range for node in self.nodes], scenario.sensor.range)
        self.tracker = OnlineTracker(scenario, self.scheduler, self._positions())
        self._start: datetime | None = None

    def choose_actions(
        self,
        tracks: Iterable[Track],
        timestamp: datetime,
        nchoose: int = 1,
        levels: Mapping[BearingNode, float] | None = None,
        **kwargs: Any,
    ) -> list[dict[BearingNode, list[Switch]]]:
        """One action for each sensor. Of several tracks, the one with the least certain position is served.

        :param tracks: With none, and no levels, every node sleeps.
        :param timestamp: When the woken nodes will measure.
        :param nchoose: A scheduler makes one choice, so this must be 1.
        :param levels: The level in dB at each node that hears the target. By default the nodes in range of the
            predicted position hear it, the nearest loudest.
        """
        if nchoose != 1:
            raise InputError(f"nchoose: a scheduler makes one choice, not {nchoose}")
        self._start = self._start or timestamp
        time = (timestamp - self._start).total_seconds()
        tracker = self.tracker
        places = self._positions()
        heard: Mapping[int, float] = {}
        if predictions := [self.predictor.predict(track, timestamp=timestamp) for track in tracks]:
            mean, covariance = self._least_certain(predictions)
            position, velocity = np.split(mean, 2)
            tracker.cue(time, position, velocity, covariance)
            heard = tracker.nominal_levels(np.flatnonzero(np.hypot(*(places - position).T) <= self._reach))
        else:
            tracker.new_pass(time)
        if levels is not None:
            heard = {index: levels[node] for index, node in enumerate(self.nodes) if node in levels}
        woken = set(tracker.listen(time, heard, self._variances, places).tolist())
        return [{node: [_switch(node, timestamp, index in woken)] for index, node in enumerate(self.nodes)}]

    def _positions(self) -> np.ndarray:
        """(n, 2) where the sensors are now."""
        return np.array([node.position.ravel()[:2] for node in self.nodes], float)

    def _least_certain(self, predictions: list[Any]) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of east, north and their rates, for the prediction of widest position."""
        n_entries = self.nodes[0].ndim_state
        if other := next((prediction.ndim for prediction in predictions if prediction.ndim != n_entries), None):
            raise InputError(f"a track's state has {other} entries, but the sensors have ndim_state={n_entries}")
        positions = self._states[:2]
        widest = max(predictions, key=lambda prediction: prediction.covar.diagonal()[positions].sum())
        return np.asarray(widest.mean, float).ravel()[self._states], widest.covar[np.ix_(self._states, self._states)]


def _state_indices(sensors: Iterable[BearingNode], given: Sequence[int] | None) -> list[int]:
    """Where east, north and their rates are in the state that the sensors measure."""
    forms = {(sensor.ndim_state, tuple(sensor.position_mapping)) for sensor in sensors}
    if len(forms) > 1:
        raise InputError(f"sensors: all need the same ndim_state and position_mapping, but they have {sorted(forms)}")
    n_entries, position = forms.pop()
    indices = [*position, *(index + 1 for index in position)] if given is None else list(given)
    is_whole = len(indices) == len(set(indices) & set(range(n_entries))) == 4
    if not (is_whole and tuple(indices[:2]) == position):
        raise InputError(
            f"state_mapping: the sensors have ndim_state={n_entries} and position_mapping={position}, which "
            f"{tuple(indices)} does not fit; give the four indices of east, north and their rates"
        )
    return indices


def _switch(node: BearingNode, timestamp: datetime, awake: bool) -> Switch:
    switches = next(generator for generator in node.actions(timestamp) if generator.attribute == "awake")
    return switches.action_from_value(awake)
