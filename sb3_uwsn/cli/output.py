"""What ``demo`` and ``compare`` share: their options, and the folder of results."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sb3_uwsn.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from sb3_uwsn.evaluation import Results
    from sb3_uwsn.scenario.settings import Scenario

Out = Annotated[Path | None, typer.Option("--out", help="The folder to write to; by default a new one in results/.")]
PassesPerDay = Annotated[float | None, typer.Option(help="The traffic for the battery estimate; by default 24.")]

RESULTS = ("report.html", "results.csv", "results.npz", "episodes.csv", "frontier.csv")
"""What :func:`write_results` writes."""


@contextmanager
def results_folder(out: Path | None, command: str, overwrite: bool, *further: str) -> Iterator[Path]:
    """A folder that can be written to, and holds none of the results or ``further`` names unless they may go.

    If it was made here and is still empty at the end, it is removed.
    """
    is_new, names = out is None or not out.exists(), (*RESULTS, "scenario.yaml", *further)
    if out is None:
        out = _new_folder(command)
    elif not is_new and not out.is_dir():
        raise InputError(f"--out: {out} is a file, not a folder")
    elif not overwrite and (earlier := [name for name in names if (out / name).exists()]):
        raise InputError(f"{out} already holds {earlier[0]}: choose another --out, or add --overwrite")
    make_writable(out)
    try:
        yield out
    finally:
        if is_new and not any(out.iterdir()):
            out.rmdir()


def make_writable(folder: Path) -> None:
    """Make a folder and try it, so that no long run ends with nowhere to write."""
    try:
        if not folder.exists():
            folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None


def _new_folder(command: str) -> Path:
    Path("results").mkdir(exist_ok=True)
    for number in count(1):
        with suppress(FileExistsError):
            (folder := Path("results", f"{command}-{number}")).mkdir()
            break
    return folder


def remove_results(folder: Path) -> None:
    """Remove the results that ``--overwrite`` gave up, so that a folder never holds parts of two runs."""
    for name in RESULTS:
        (folder / name).unlink(missing_ok=True)


def write_scenario(scenario: "Scenario", folder: Path, source: Path | None) -> None:
    """Record the scenario, but never over the file that it was read from."""
    if source is None or source.resolve() != (folder / "scenario.yaml").resolve():
        scenario.to_yaml(folder / "scenario.yaml")


def write_results(
    results: "Results", folder: Path, passes_per_day: float | None, learning_curve: "pd.DataFrame | None" = None
) -> None:
    """Print the table and the verdict, and write the files."""
    from sb3_uwsn.evaluation.export import write_csv
    from sb3_uwsn.evaluation.verdict import verdict

    results.save(folder / "results.npz")
    write_csv(results.table.join(results.battery_life(passes_per_day).add_prefix("battery_")), folder / "results.csv")
    write_csv(results.episodes, folder / "episodes.csv")
    if results.sweeps:
        write_csv(results.frontier, folder / "frontier.csv")
    results.to_html(folder / "report.html", learning_curve, passes_per_day)
    typer.echo("\n".join([str(results), "", *verdict(results), "", f"The report is {folder / 'report.html'}"]))
