"""The folder of one run of ``demo``, ``compare`` or ``track``: which of its files may go, and which are the user's."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from sb3_uwsn.cli.replacement import Replacement, is_inside, replacing
from sb3_uwsn.errors import InputError

if TYPE_CHECKING:
    from sb3_uwsn.scenario.settings import Scenario

RECORD = ".sb3_uwsn.json"
"""Lists the files that the run wrote, with their SHA-256, so that the next run can tell them from the user's."""
FORMAT_VERSION = 1

SCENARIO = "scenario.yaml"
KEPT_SCENARIO = "scenario.kept-"


@contextmanager
def run_folder(
    command: str,
    out: Path | None,
    overwrite: bool,
    names: Iterable[str],
    scenario: "Scenario",
    scenario_file: Path | None,
    inputs: Iterable[Path | None] = (),
) -> Iterator[Replacement]:
    """Claim a run's folder. What the block writes to ``new`` replaces the earlier run, whole or not at all.

    Everything that could refuse the run is checked before the block starts.

    :param command: Names the new folder in ``results/``, if there is no ``out``.
    :param out: The folder that the user named.
    :param overwrite: Whether an earlier run, and any other file with one of ``names``, may go.
    :param names: The files and subfolders that the block may write.
    :param scenario: The run's settings, which are written as ``scenario.yaml``.
    :param scenario_file: The file that they were read from.
    :param inputs: The further files that the run reads. They are never replaced or removed.
    """
    if out is not None and out.exists() and not out.is_dir():
        raise InputError(f"--out: {out} is a file, not a folder")
    folder = out or _new_folder(command)
    try:
        with replacing(folder) as run:
            earlier = _earlier_files(folder)
            taken = [name for name in names if (folder / name).exists()]
            held = [name for name in (*taken, *earlier, SCENARIO) if (folder / name).exists()]
            if held and not overwrite:
                raise InputError(f"{folder} already holds {held[0]}: choose another --out, or add --overwrite")

            sources = [getattr(source, "path", None) for source in (scenario.layout, scenario.tracks)]
            read = [Path(path).expanduser() for path in (scenario_file, *sources, *inputs) if path]
            for name in taken:
                if _is_among(folder / name, read):
                    raise InputError(f"{folder / name} is one of the inputs: choose another --out")
            run.stale = {name for name in (*taken, *earlier) if not _is_among(folder / name, read)}

            _write_scenario(command, run, scenario, _is_among(folder / SCENARIO, read), SCENARIO in earlier)
            yield run
            _write_record(run)
    finally:
        if out is None:
            with suppress(OSError):
                folder.rmdir()  # only if it is empty


def _new_folder(command: str) -> Path:
    Path("results").mkdir(exist_ok=True)
    for number in count(1):
        folder = Path("results", f"{command}-{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def _is_among(file: Path, files: list[Path]) -> bool:
    return file.exists() and any(other.exists() and file.samefile(other) for other in files)


def _write_scenario(
    command: str, run: Replacement, scenario: "Scenario", is_input: bool, is_earlier_runs: bool
) -> None:
    """Make ``scenario.yaml`` describe this run. One that the user wrote, or gave to this run, is never lost."""
    file = run.folder / SCENARIO
    if is_input and not is_earlier_runs:
        # Were it replaced, the same command would read other settings the next time.
        if _as_run(command, file).model_dump() != scenario.model_dump():
            raise InputError(
                f"{file} is your input, and this run has other settings to record there: "
                "rename the file, or choose another --out"
            )
        return
    scenario.to_yaml(run.new / SCENARIO)
    must_survive = file.is_file() and (is_input or not is_earlier_runs)
    if must_survive and file.read_bytes() != (run.new / SCENARIO).read_bytes():
        copies = (f"{KEPT_SCENARIO}{number}.yaml" for number in count(1))
        copy = next(name for name in copies if not (run.folder / name).exists())
        shutil.copy(file, run.new / copy)
        typer.echo(f"This run has other settings than {file}, which will be kept as {copy}.", err=True)


def _as_run(command: str, file: Path) -> "Scenario":
    """The settings that a command would take from this file alone."""
    from sb3_uwsn.live.nodes import live_scenario
    from sb3_uwsn.scenario.settings import Scenario

    written = Scenario.from_yaml(file)
    return live_scenario(written) if command == "track" else written


def _digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _write_record(run: Replacement) -> None:
    files = {name: _digest(run.new / name) for name in run.new_names() if not name.startswith(KEPT_SCENARIO)}
    (run.new / RECORD).write_text(json.dumps({"format_version": FORMAT_VERSION, "files": files}, indent=2))


def _earlier_files(folder: Path) -> list[str]:
    """What the last run wrote here. A file that has been changed since is the user's, as all are without a record."""
    try:
        digests = dict(json.loads((folder / RECORD).read_bytes())["files"])
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return []
    present = [name for name in digests if is_inside(name) and (folder / name).is_file()]
    return [name for name in present if _digest(folder / name) == digests[name]]
