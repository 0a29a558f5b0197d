"""What a comparison of the watch found, and its files: NumPy's ``.npz`` with a JSON header, and no pickle."""

from pathlib import Path
from typing import Any

import numpy as np

from sb3_uwsn.evaluation import printing, storage
from sb3_uwsn.evaluation.outputs import Outputs
from sb3_uwsn.evaluation.watch import wording
from sb3_uwsn.evaluation.watch.runs import WatchRun
from sb3_uwsn.evaluation.watch.tables import WatchTables
from sb3_uwsn.scenario.settings import Scenario


class WatchResults(WatchTables, Outputs):
    """The outcome of :func:`~sb3_uwsn.compare` on the watch. Printing it gives the main tables."""

    @property
    def recommended(self) -> str | None:
        """Of the schedulers that keep the promise, the one whose busiest node lasts longest. None if none keeps it."""
        return wording.recommended(self)

    @property
    def verdict(self) -> list[str]:
        """What the comparison shows, in sentences."""
        return wording.verdict(self)

    def save(self, path: str | Path) -> None:
        """Write a file for :meth:`load`. An interruption keeps the old one."""
        listed, arrays = storage.pack_runs(self.runs)
        header = {"runs": listed, "baseline": self.baseline, "node_names": self.node_names}
        storage.write(path, self.scenario, self.seeds, header, arrays | {"edges": self.edges})

    @classmethod
    def load(cls, path: str | Path) -> "WatchResults":
        """Read a file from :meth:`save`."""
        return storage.read(path, {"watch": cls.unpack})

    @classmethod
    def unpack(cls, header: dict[str, Any], stored: Any) -> "WatchResults":
        """The results in an open file."""
        runs = storage.unpack_runs(header["runs"], stored, WatchRun)
        scenario = Scenario(**header["scenario"])
        return cls(scenario, stored["seeds"].tolist(), header["baseline"], runs, stored["edges"], header["node_names"])

    def to_html(self, path: str | Path) -> None:
        """Write the report, as one self-contained page."""
        from sb3_uwsn.evaluation.watch.report import write_report  # matplotlib is slow to import

        write_report(self, path)

    def _latex(self) -> str:
        return printing.grid_as_latex(wording.promise_grid(self), [wording.method(self)])

    def _figures(self) -> dict[str, Any]:
        from sb3_uwsn.evaluation.watch.figures import charts

        return charts(self)

    def __repr__(self) -> str:
        tables = {"As each was set": wording.as_set_grid(self)}
        if np.any([len(runs) > 1 for runs in self.runs.values()]):
            tables[f"Retuned to hold {100 * self.scenario.hold_share:g}%"] = wording.promise_grid(self)
        texts = [f"{title}:\n{printing.grid_as_text(grid)}" for title, grid in tables.items()]
        return "\n\n".join(texts) + "\n" + printing.filled(wording.method(self))
