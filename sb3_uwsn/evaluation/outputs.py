"""The files that can be made of any task's results."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation.export import write_csv, write_text
from sb3_uwsn.files import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("pdf", "svg", "png")


class Outputs(ABC):
    """What ``Results``, ``WatchResults`` and ``TrafficResults`` have in common."""

    table: pd.DataFrame

    def to_csv(self, path: str | Path) -> None:
        """Write ``table``. :func:`sb3_uwsn.evaluation.export.write_csv` writes any of the others."""
        write_csv(self.table, path)

    def to_latex(self, path: str | Path | None = None) -> str:
        """The main table for LaTeX's ``booktabs``, written to ``path`` if one is given."""
        text = self._latex()
        if path is not None:
            write_text(text, path)
        return text

    def save_figures(self, folder: str | Path, format: str = "pdf") -> list[Path]:
        """Write the report's figures as ``pdf``, ``svg`` or ``png``, and return their paths."""
        from sb3_uwsn.evaluation.figures import encode  # matplotlib is slow to import

        if format not in FORMATS:
            raise InputError(f"figures are saved as {', '.join(FORMATS)}, not {format!r}")
        figures = {Path(folder, f"{name}.{format}"): figure for name, figure in self._figures().items() if figure}
        for path, figure in figures.items():
            with atomic_write(path) as file:
                file.write(encode(figure, format))
        return list(figures)

    @abstractmethod
    def _latex(self) -> str: ...

    @abstractmethod
    def _figures(self) -> Mapping[str, "Figure | None"]: ...
