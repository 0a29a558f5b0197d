"""The user's own code in a simulation. A scenario holds only data, so these travel beside it."""

from dataclasses import dataclass, replace
from typing import Any

from sb3_uwsn.envs.rewards import RewardFunction
from sb3_uwsn.envs.scale import measure_scale
from sb3_uwsn.envs.simulator import Simulator
from sb3_uwsn.envs.user_observation import ObservationFunction
from sb3_uwsn.errors import InputError
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.tracking.outside import OutsideTracker


@dataclass(frozen=True)
class UserParts:
    """Each field is the keyword of ``gym.make`` and ``compare`` of the same name. None leaves the scenario's own."""

    reward_fn: RewardFunction | None = None
    observation_fn: ObservationFunction | None = None
    tracker: OutsideTracker | None = None

    def refuse_any(self, task: str) -> None:
        """These parts read the state of one track, which the watch and traffic do not have."""
        if given := [name for name, part in vars(self).items() if part is not None]:
            raise InputError(
                f"UWSN{task.title()}-v0 takes no {given[0]} of your own, since it has no single track; to change its "
                "rewards or observations, wrap the environment"
            )

    def simulator(self, scenario: Scenario, n_copies: int = 1, n_threads: int | None = None) -> Simulator:
        """The simulator of every environment, comparison and replay."""
        return Simulator(scenario, measure_scale(scenario), n_copies, n_threads, self.tracker)

    def over(self, others: "UserParts") -> "UserParts":
        """These parts, and the others where these have none."""
        return replace(others, **{name: part for name, part in vars(self).items() if part is not None})

    def for_replay(self) -> "UserParts":
        """The parts that shape an episode once its choices are known."""
        return replace(self, reward_fn=None, observation_fn=None)


NO_PARTS = UserParts()


def split_tracker(settings: dict[str, Any]) -> tuple[OutsideTracker | None, dict[str, Any]]:
    """The user's tracker, if ``tracker`` is an object and not a name, and the settings that go with it."""
    if isinstance(settings.get("tracker", ""), str):
        return None, settings
    return settings["tracker"], settings | {"tracker": "plain"}
