"""What a comparison found: its tables, and the files and pages that can be made of them."""

from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation import printing, storage
from sb3_uwsn.evaluation.equal_terms import equal_terms
from sb3_uwsn.evaluation.measurements import Measurements
from sb3_uwsn.evaluation.outputs import Outputs
from sb3_uwsn.evaluation.traffic import TrafficResults
from sb3_uwsn.evaluation.verdict import verdict
from sb3_uwsn.evaluation.watch import WatchResults


class Results(Measurements, Outputs):
    """The outcome of :func:`~sb3_uwsn.compare`. Printing it gives the main table.

    Columns that end in ``_low`` and ``_high`` bound 95% intervals.
    """

    @cached_property
    def equal_terms(self) -> pd.DataFrame:
        """A row for each scheduler but the baseline: how far its ``metric`` is from the baseline's, in ``percent``,
        where the two are equal in ``at``.

        ``retuned`` is the one of the two whose trade-off was moved to match the other. Where there is no figure,
        ``withheld`` says why.
        """
        return equal_terms(self)

    @cached_property
    def modems(self) -> pd.DataFrame:
        """A row for each modem and scheduler, from a short comparison: the differences from the baseline as they were
        set, and the ``avoidable`` share of the baseline's energy, which waking the cheapest nodes would save."""
        if not self.modem_rows:
            raise InputError("no modems were compared: call compare(..., real_modems=True) with an idealised modem")
        return pd.DataFrame(self.modem_rows).set_index(["modem", "scheduler"])

    @property
    def verdict(self) -> list[str]:
        """What the comparison shows, in sentences."""
        return verdict(self)

    def save(self, path: str | Path) -> None:
        """Write a file for :meth:`load`. It holds arrays and JSON, and no pickle."""
        storage.save(path, self)

    @classmethod
    def load(cls, path: str | Path) -> Any:
        """Read a file from :meth:`save`. Those of the watch and of traffic give their own classes."""
        others = {"watch": WatchResults.unpack, "traffic": TrafficResults.unpack}
        return storage.read(path, {"track": lambda *parts: cls(**storage.unpack(*parts)), **others})

    def to_html(
        self, path: str | Path, learning_curve: pd.DataFrame | None = None, passes_per_day: float | None = None
    ) -> None:
        """Write the report, as one self-contained page.

        :param learning_curve: From :class:`~sb3_uwsn.evaluation.learning.LearningCurve`.
        :param passes_per_day: For :meth:`battery_life`.
        """
        from sb3_uwsn.evaluation.report import write_report  # matplotlib is slow to import

        write_report(self, path, learning_curve, passes_per_day)

    def save_animation(self, path: str | Path, name: str | None = None) -> None:
        """Write the first episode, up to 120 steps, as a GIF. ``name`` is the scheduler; by default the first."""
        from sb3_uwsn.evaluation.replay import save_animation

        opening = self._run(name or next(iter(self.runs))).opening
        save_animation(self.scenario, self.seeds[0], opening, path, self.replay_parts)

    def _latex(self) -> str:
        return printing.latex(self)

    def _figures(self) -> dict[str, Any]:
        from sb3_uwsn.evaluation.figures import charts, scene

        return {"scene": scene(self), **charts(self)}

    def __repr__(self) -> str:
        return printing.plain_text(self)
