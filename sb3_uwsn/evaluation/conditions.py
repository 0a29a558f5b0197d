"""What a comparison takes from the user besides the scenario: their own parts, and their environment's wrappers."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from sb3_uwsn.envs.user_parts import UserParts
from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation.trial import Trial
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.schedulers.adapters import as_scheduler
from sb3_uwsn.schedulers.base import EnvLike, parts_of
from sb3_uwsn.schedulers.wrappers import UNWRAPPED


class Conditions:
    """Makes the schedulers and the trials of a comparison, in its own scenario and in those of the real modems.

    :param env: As ``compare`` was given it.
    :param parts: Those of ``compare``'s keywords, which override the environment's.
    :param trust: Whether a model file may run pickled code.
    """

    def __init__(self, env: EnvLike, parts: UserParts, trust: bool) -> None:
        self.parts = parts.over(parts_of(env))
        self._trust = trust
        self._stack = None
        if isinstance(env, gym.Env | gym.vector.VectorEnv) or hasattr(env, "get_attr"):
            from sb3_uwsn.evaluation.wrapper_stack import WrapperStack  # SB3's wrappers bring PyTorch, which is slow

            self._stack = WrapperStack(env)

    def scheduler(self, thing: Any, scenario: Scenario) -> Any:
        """A scheduler of anything that ``compare`` takes."""
        wrapping = UNWRAPPED if self._stack is None else self._stack.wrapping
        return as_scheduler(thing, scenario, self._trust, self.parts.observation_fn, wrapping)

    def check_fits(self, task: str, spread_limit: float | None) -> None:
        """Refuse what a comparison of the watch or of traffic would leave out in silence."""
        self.parts.refuse_any(task)
        if self._stack is not None and not self._stack.is_passive:
            raise InputError("compare cannot apply wrappers to this task: give it env.unwrapped, or the id")
        if spread_limit is not None:
            own = "the watch has hold_radius" if task == "watch" else "traffic has traffic.cutoff"
            raise InputError(f"spread_limit is for the other tasks; {own}")

    def trial(self, scenario: Scenario, seeds: Sequence[int]) -> Trial:
        """The episodes of these seeds. They are played in batches, unless a wrapper changes them."""
        if self._stack is None or self._stack.is_passive:
            return Trial(scenario, seeds, self.parts)
        from sb3_uwsn.evaluation.wrapped_trial import WrappedTrial

        return WrappedTrial(scenario, seeds, self.parts, self._stack)
