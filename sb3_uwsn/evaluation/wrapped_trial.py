"""Running schedulers through a user's wrappers, one episode at a time."""

from collections.abc import Callable, Iterator, Sequence
from time import perf_counter
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_uwsn.envs.core import EnvCore
from sb3_uwsn.envs.observation import Observer
from sb3_uwsn.envs.simulator import Simulator, Step
from sb3_uwsn.envs.user_parts import UserParts
from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation.tally import Run
from sb3_uwsn.evaluation.trial import Clock, Played, Trial
from sb3_uwsn.evaluation.wrapper_stack import WrapperStack
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers.base import Scheduler
from sb3_uwsn.schedulers.wrappers import ModelScheduler


class _RecordingCore(EnvCore):
    """The batch of one beneath the wrappers. It keeps each step that they take, which may be several an action."""

    seed: int | None = None
    """That of the episode to come. It holds whatever seed the wrappers pass on."""

    forced: np.ndarray | None = None
    """Places to wake whatever the action, for a scheduler whose choices are no actions."""

    def __init__(self, scenario: Scenario, parts: UserParts, stack: WrapperStack) -> None:
        super().__init__(stack.layers[0].core.env_id, scenario, parts, n_copies=1, n_threads=1)
        self.own_observer = self.observer
        self.played: list[Played] = []
        self._wrapper_names = stack.names
        self._advance = self._step
        self._step = self._record

    def reset(self, which: np.ndarray | None = None) -> np.ndarray:
        if self.seed is None:
            raise InputError(
                f"one of the wrappers {', '.join(self._wrapper_names)} resets the env more than once in an episode, so "
                "compare cannot give every scheduler the same episodes"
            )
        self.simulator.seed([self.seed])
        self.seed = None
        return super().reset()

    def _observe(self, features: np.ndarray) -> np.ndarray:
        # A model's observer may have other prices than these features. A wrapper may change its input in place.
        return self.observer.observe(self.simulator.networks).copy()

    def _record(self, chosen: np.ndarray) -> Step:
        if self.forced is not None:
            chosen = self.forced
        running = self.simulator.running
        truths = self.simulator.worlds.truth.copy()
        step = self._advance(chosen)
        kept = Step(*(array.copy() for array in step))  # the info that wrappers get is a view of the step
        kept.outcomes["reward"] = 0.0  # what counts is what the outermost wrapper pays
        self.played.append(Played(running, truths, self.simulator.worlds.nodes.copy(), chosen, kept))
        return step


class WrappedTrial(Trial):
    """A trial in which every action, reward and ending goes through the wrappers, and so do models' observations.

    Every run starts from the state that the wrappers are in now. The metrics are those of the steps beneath them.
    """

    _env: gym.Env

    def __init__(self, scenario: Scenario, seeds: Sequence[int], parts: UserParts, stack: WrapperStack) -> None:
        super().__init__(scenario, seeds, parts)
        self._stack = stack
        self._core = _RecordingCore(scenario, parts, stack)
        self._simulators = {1: self._core.simulator}
        stack.check_fits(self._core)

    def run(self, scheduler: Scheduler, progress: Callable[[float], None] | None = None) -> Run:
        core = self._core
        core.observer = core.own_observer
        with self._stack.around(core) as self._env:
            if _is_model(scheduler):
                self._check_observation(scheduler.observer)
                core.observer = scheduler.observer
            else:
                self._pass_rules_beneath_translators()
            return super().run(scheduler, progress)

    def _batch_size(self, scheduler: Scheduler) -> int:
        return 1

    def _play(self, simulator: Simulator, scheduler: Scheduler, seeds: np.ndarray, clock: Clock) -> Iterator[Played]:
        core = self._core
        core.seed = seed = int(seeds[0])
        core.forced = None
        core.played = []
        scheduler.reset(seeds)
        observation, _ = self._env.reset(seed=seed)
        if core.seed is not None:
            raise InputError(f"one of {', '.join(self._stack.names)} does not pass reset() on to the env")
        is_over = not simulator.running[0]
        while not is_over:
            start = perf_counter()
            action = self._action(scheduler, observation)
            clock.add(perf_counter() - start)
            observation, reward, terminated, truncated, _ = self._env.step(action)
            if not core.played:
                raise InputError(f"one of {', '.join(self._stack.names)} does not pass step() on to the env")

            # The latest step is held back, since a wrapper may yet pay for it or end the episode with no further one.
            outcomes = core.played[-1].step.outcomes
            outcomes["reward"] += float(reward)
            if simulator.running[0]:
                outcomes["terminated"] = terminated
                outcomes["truncated"] = truncated and not terminated
            is_over = terminated or truncated or not simulator.running[0]
            yield from core.played[:-1]
            del core.played[:-1]
        yield from core.played

    def _action(self, scheduler: Scheduler, observation: Any) -> Any:
        networks = self._core.simulator.networks
        if isinstance(scheduler, ModelScheduler) and _is_model(scheduler):
            return scheduler.act(observation, networks, self._env.get_wrapper_attr("action_masks"))
        chosen = np.array(scheduler.decide(networks), np.int64, order="C")
        if scheduler.sizes != self.scenario.sizes:  # a reference, such as `all`
            self._core.forced = chosen
            return 0
        return self._core.action_space.encode_rows(chosen)[0]

    def _check_observation(self, observer: Observer) -> None:
        """A model may have another kind of observation than the env, unless a wrapper was written for the env's."""
        if observer.observation_layout == self._core.own_observer.observation_layout:
            return
        for layer in self._stack.layers:
            if isinstance(layer, gym.ObservationWrapper):
                raise InputError(
                    f"a model was trained on another kind of observation than the env's, so {type(layer).__name__} "
                    "cannot be applied to it"
                )

    def _pass_rules_beneath_translators(self) -> None:
        """A rule chooses a subset, so it enters beneath the wrappers that take actions of another space."""
        for wrapper in self._stack.layers[1:]:
            if wrapper.action_space == self._core.action_space:
                continue
            if isinstance(wrapper, gym.ActionWrapper):
                wrapper.action = lambda action: action  # type: ignore[method-assign]
            elif wrapper.action_space != wrapper.env.action_space:
                raise InputError(
                    f"{type(wrapper).__name__} changes the action space and is no ActionWrapper, so a rule cannot act "
                    "through it: make it one, or compare only models, with baseline=None"
                )


def _is_model(scheduler: Scheduler) -> bool:
    return isinstance(scheduler, ModelScheduler) and scheduler.reads_wrapped_observations
