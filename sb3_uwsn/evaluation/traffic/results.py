"""What a comparison of traffic found, and the files and pages that can be made of it."""

from pathlib import Path
from typing import Any

from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation import printing, storage
from sb3_uwsn.evaluation.outputs import Outputs
from sb3_uwsn.evaluation.traffic import wording
from sb3_uwsn.evaluation.traffic.runs import TrafficRun
from sb3_uwsn.evaluation.traffic.tables import TrafficTables
from sb3_uwsn.scenario.settings import Scenario


class TrafficResults(TrafficTables, Outputs):
    """The outcome of :func:`~sb3_uwsn.compare` on traffic. Printing it gives the main tables."""

    @property
    def verdict(self) -> list[str]:
        """What the comparison shows, in sentences."""
        return wording.verdict(self)

    def save(self, path: str | Path) -> None:
        """Write a file for :meth:`load`. It holds arrays and JSON, and no pickle."""
        listed, arrays = storage.pack_runs(self.runs)
        header = {"runs": listed, "baseline": self.baseline}
        storage.write(path, self.scenario, self.seeds, header, arrays | {"edges": self.edges})

    @classmethod
    def load(cls, path: str | Path) -> "TrafficResults":
        """Read a file from :meth:`save`."""
        return storage.read(path, {"traffic": cls.unpack})

    @classmethod
    def unpack(cls, header: dict[str, Any], stored: Any) -> "TrafficResults":
        """The results in an open file."""
        runs = storage.unpack_runs(header["runs"], stored, TrafficRun)
        return cls(Scenario(**header["scenario"]), stored["seeds"].tolist(), header["baseline"], runs, stored["edges"])

    def to_html(self, path: str | Path) -> None:
        """Write the report, as one self-contained page."""
        from sb3_uwsn.evaluation.traffic.report import write_report  # matplotlib is slow to import

        write_report(self, path)

    def save_animation(self, path: str | Path, name: str | None = None) -> None:
        """Write the first episode, up to 120 steps, as a GIF. ``name`` is the scheduler; by default the first."""
        from sb3_uwsn.evaluation.traffic.figures import save_animation

        if name not in (None, *self.runs):
            raise InputError(f"there is no scheduler {name!r}: the names are {', '.join(self.runs)}")
        save_animation(self, name or next(iter(self.runs)), path)

    def _latex(self) -> str:
        return printing.grid_as_latex(wording.main_grid(self), [wording.method(self)])

    def _figures(self) -> dict[str, Any]:
        from sb3_uwsn.evaluation.traffic.figures import charts

        return charts(self)

    def __repr__(self) -> str:
        tables = [printing.grid_as_text(grid) for grid in (wording.main_grid(self), wording.details_grid(self))]
        return "\n\n".join(tables) + "\n" + printing.filled(wording.method(self))
