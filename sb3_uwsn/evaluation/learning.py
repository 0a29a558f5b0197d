"""A learning curve that can be set against a baseline."""

import math

import numpy as np
import pandas as pd
from stable_baselines3.common.callbacks import BaseCallback

from sb3_uwsn.evaluation.trial import Trial
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers.adapters import as_scheduler

FIRST_SEED = 9 * 10**9
"""Above the seeds of training and of the zoo's evaluation, and below those of ``compare``."""

N_POINTS = 12
STEPS_PER_POINT = 6000
N_PILOTS = 4
"""The episodes that measure an episode's length, and the fewest behind a point."""


def _shortened(scenario: Scenario) -> Scenario:
    return scenario.replace(n_passes=min(scenario.n_passes, math.ceil(STEPS_PER_POINT / scenario.n_steps)))


def episode_length(scenario: Scenario) -> float:
    """The steps in an episode, up to a few thousand. Where they depend on the scheduler, they are ``greedy``'s."""
    scenario = _shortened(scenario)
    if scenario.ends_at == "last_pass":
        return scenario.n_steps * scenario.n_passes
    run = Trial(scenario, range(FIRST_SEED, FIRST_SEED + N_PILOTS)).run(as_scheduler("greedy", scenario))
    return run.passes["steps"].sum() / N_PILOTS


class LearningCurve(BaseCallback):
    """Evaluates the model a dozen times without exploration, on fixed episodes of the training scenario.

    Episodes are cut short after about 6,000 steps.

    :param scenario: What the model trains on.
    :param total_timesteps: How long it trains.
    :param baseline: The scheduler to set it against.
    """

    def __init__(self, scenario: Scenario, total_timesteps: int, baseline: str = "dp") -> None:
        super().__init__()
        n_episodes = max(round(STEPS_PER_POINT / episode_length(scenario)), N_PILOTS)
        self._trial = Trial(_shortened(scenario), range(FIRST_SEED, FIRST_SEED + n_episodes))
        self._baseline = self._return(baseline)
        self._returns: dict[int, float] = {}
        shares = np.linspace(0, 1, N_POINTS + 1)[1:-1] ** 1.5  # closer together early on, when most is learnt
        self._due = [*np.ceil(total_timesteps * shares).tolist(), math.inf]

    @property
    def curve(self) -> pd.DataFrame:
        """The model's mean ``return`` and the ``baseline``'s, by training step."""
        return pd.DataFrame({"return": self._returns, "baseline": self._baseline}).rename_axis("step")

    def _on_training_start(self) -> None:
        self._evaluate()

    def _on_step(self) -> bool:
        if self.num_timesteps >= self._due[0]:
            self._due = [due for due in self._due if due > self.num_timesteps]
            self._evaluate()
        return True

    def _on_training_end(self) -> None:
        self._evaluate()

    def _evaluate(self) -> None:
        self._returns[self.num_timesteps] = self._return(self.model)

    def _return(self, thing: object) -> float:
        run = self._trial.run(as_scheduler(thing, self._trial.scenario))
        return run.passes["reward"].sum() / len(self._trial.seeds)
