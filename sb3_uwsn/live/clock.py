"""A live tracker's sense of time: the step under way, how far the pass has come, and whose reports are still owed."""

import math
from dataclasses import dataclass, field

import numpy as np

from sb3_uwsn.envs.features import HORIZON
from sb3_uwsn.errors import InputError


@dataclass
class Clock:
    """All of it is saved with the tracker."""

    time: float | None = None  # s
    in_step: bool = False  # whether nodes were woken at that time, whose reports may still come
    steps_done: int = 0  # in this pass
    pass_length: int | None = None
    overdue: list[int] = field(default_factory=list)  # the nodes that woke in the last step and did not report
    doubtful: list[int] = field(default_factory=list)  # those of them that have now reported, with no time given

    def check(self, time: float) -> None:
        """Refuse a time that is no number, or lies in the past."""
        if not (isinstance(time, int | float | np.number) and math.isfinite(time)):
            raise InputError(f"time: expected a finite number of seconds, got {time!r}")
        if self.time is not None and time < self.time:
            raise InputError(f"time: {time} is before the latest time given, {self.time}")

    def is_late(self, time: float | None) -> bool:
        """Whether reports answer a step that is over. Without a time they answer the latest. One to come is refused."""
        if self.time is None or (time is not None and not time <= self.time):
            raise InputError("no step has begun at that time: call listen() first, and give update() the same time")
        return not self.in_step or time not in (None, self.time)

    def end_step(self, overdue: list[int]) -> None:
        """Close the step under way, in which these nodes woke and did not report."""
        self.overdue = overdue
        self.doubtful = []
        self.steps_done += 1
        self.in_step = False

    def show_progress(self, status: np.ndarray, usual_length: int) -> None:
        """Tell a network how far the pass has come. An end that is unknown, or overrun, always looks far away."""
        status["step"] = self.steps_done
        if self.pass_length is not None and self.steps_done < self.pass_length:
            status["pass_length"] = self.pass_length
        else:
            status["pass_length"] = max(usual_length, self.steps_done + HORIZON)
