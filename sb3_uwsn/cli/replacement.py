"""Replacing several files of a folder as one, among others that are the user's.

The new files are written to a hidden folder inside it. Then the old ones are renamed away, and only after that are the
new ones renamed in, so that old and new never lie side by side. A journal lists the renames until the last is done.
Whatever stops them, they are undone: at once, or by the next run if this one is killed.
"""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sb3_uwsn.errors import InputError
from sb3_uwsn.files import atomic_write, claimed, copy_permissions


class Replacement:
    """The files that are to take the place of earlier ones in ``folder``."""

    def __init__(self, folder: Path, work: Path) -> None:
        self.folder = folder
        self.new = work / "new"
        """Write the files here."""
        self.stale: set[str] = set()
        """The names of further files in ``folder`` that go if the new ones come."""
        self._work = work
        self._old = work / "old"
        self._journal = work / "journal.json"

    def new_names(self) -> list[str]:
        """The files that have been written, relative to ``new``."""
        return sorted(file.relative_to(self.new).as_posix() for file in self.new.rglob("*") if file.is_file())

    def commit(self) -> None:
        """Put the new files in place. If that fails, keep them under a name that the error gives."""
        coming = self.new_names()
        going = [name for name in sorted({*coming, *self.stale}) if os.path.lexists(self.folder / name)]
        going = [name for name in going if not (self.folder / name).is_dir()]
        for name in coming:
            copy_permissions(self.folder / name, self.new / name)
        with atomic_write(self._journal) as file:
            file.write(json.dumps({"going": going, "coming": coming}).encode())
        try:
            for source, target in self._renames(going, coming):
                _rename(source, target)
        except OSError as error:
            self._undo()
            kept = self.new.rename(self.folder / f"unplaced-{secrets.token_hex(4)}")
            raise InputError(
                f"cannot replace the files in {self.folder} ({error}). They are unchanged; the new ones are in {kept}"
            ) from error
        self._journal.unlink()
        self._remove_emptied_folders(going)

    def clean_up(self) -> None:
        """Undo a commit that was cut short, this run's or a killed one's, and remove the hidden folder."""
        self._undo()
        shutil.rmtree(self._work, ignore_errors=True)

    def _renames(self, going: list[str], coming: list[str]) -> list[tuple[Path, Path]]:
        away = [(self.folder / name, self._old / name) for name in going if is_inside(name)]
        return away + [(self.new / name, self.folder / name) for name in coming if is_inside(name)]

    def _undo(self) -> None:
        if not self._journal.exists():
            return
        journal = json.loads(self._journal.read_bytes())
        for source, target in reversed(self._renames(journal["going"], journal["coming"])):
            if os.path.lexists(target) and not os.path.lexists(source):
                _rename(target, source)
        self._journal.unlink()
        self._remove_emptied_folders(journal["coming"])

    def _remove_emptied_folders(self, names: list[str]) -> None:
        for subfolder in {Path(name).parent for name in names if is_inside(name)} - {Path()}:
            with suppress(OSError):
                (self.folder / subfolder).rmdir()


@contextmanager
def replacing(folder: Path, name: str | None = None) -> Iterator[Replacement]:
    """Claim a folder, and commit the replacement if the block ends without an error.

    :param folder: It is made if it is missing, and then removed if it stays empty.
    :param name: As for :func:`~sb3_uwsn.files.claimed`.
    """
    is_new = not folder.exists()
    try:
        with claimed(folder, name):
            replacement = Replacement(folder, folder / f".{name or 'sb3_uwsn'}.partial")
            replacement.clean_up()
            try:
                replacement.new.mkdir(parents=True)
                yield replacement
                replacement.commit()
            finally:
                replacement.clean_up()
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def refuse_existing(files: list[Path], overwrite: bool) -> None:
    """Refuse, before any work is done, to write files that are there and may not go."""
    for file in files:
        if file.is_dir():
            raise InputError(f"{file} is a folder: give the name of a file")
        if file.exists() and not overwrite:
            raise InputError(f"{file} exists: choose another name, or add --overwrite")


def is_inside(name: str) -> bool:
    """Whether a name stays within its folder. One from a file that came with the folder may not."""
    return not Path(name).anchor and ".." not in Path(name).parts


def _rename(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)
