"""However the replacement of several files is stopped, one whole set remains, and so do the user's files."""

import json
import os
import shutil
from itertools import count
from pathlib import Path

import pytest

from sb3_uwsn.cli.replacement import replacing
from sb3_uwsn.errors import InputError

MINE = {"notes.txt": "mine", "figures/mine.pdf": "mine"}
OLD = dict.fromkeys(["table.csv", "stale.tex", "figures/scene.pdf"], "old")
NEW = dict.fromkeys(["table.csv", "added.gif", "figures/scene.pdf", "maps/track.json"], "new")
N_RENAMES = len(OLD) + len(NEW)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_text() for file in folder.rglob("*") if file.is_file()}


def replace(folder):
    with replacing(folder) as replacement:
        replacement.stale = set(OLD)
        write(replacement.new, NEW)


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "run", MINE | OLD)
    return tmp_path / "run"


@pytest.fixture
def before_rename(monkeypatch):
    """Has something happen just before the rename of this number."""

    def arrange(number, event):
        def rename(source, target):
            if next(numbers) == number:
                event()
            os.rename(source, target)
            return target

        numbers = count()
        monkeypatch.setattr(Path, "rename", rename)

    return arrange


def test_the_new_set_takes_the_place_and_the_modes_of_the_old(folder):
    (folder / "table.csv").chmod(0o600)
    mode = (folder / "table.csv").stat().st_mode
    replace(folder)
    assert contents(folder) == MINE | NEW and (folder / "table.csv").stat().st_mode == mode


@pytest.mark.parametrize("number", range(N_RENAMES))
def test_ctrl_c_leaves_the_old_set(folder, before_rename, number):
    def interrupt():
        raise KeyboardInterrupt

    before_rename(number, interrupt)
    with pytest.raises(KeyboardInterrupt):
        replace(folder)
    assert contents(folder) == MINE | OLD and not (folder / "maps").exists()


@pytest.mark.parametrize("number", range(N_RENAMES))
def test_a_file_that_is_open_elsewhere_loses_neither_set(folder, before_rename, number):
    def refuse():
        raise PermissionError(13, "Access is denied")

    before_rename(number, refuse)
    with pytest.raises(InputError, match="Access is denied") as raised:
        replace(folder)
    kept = Path(str(raised.value).partition("the new ones are in ")[2])
    assert contents(kept) == NEW
    shutil.rmtree(kept)
    assert contents(folder) == MINE | OLD


@pytest.mark.parametrize("number", range(N_RENAMES))
def test_a_kill_mixes_nothing_and_the_next_claim_brings_the_old_set_back(folder, before_rename, number):
    killed = folder.with_name("killed")
    before_rename(number, lambda: shutil.copytree(folder, killed))  # what a kill would leave on disk
    replace(folder)
    visible = {name: text for name, text in contents(killed).items() if not name.startswith(".")}
    assert MINE.items() <= visible.items() and not {"old", "new"} <= set(visible.values())
    with replacing(killed):
        pass
    assert contents(killed) == MINE | OLD


def test_a_journal_cannot_reach_outside_its_folder(folder):
    outside = folder.with_name("outside.txt")
    outside.touch()
    write(folder, {".sb3_uwsn.partial/journal.json": json.dumps({"going": [], "coming": ["../outside.txt"]})})
    replace(folder)
    assert outside.exists()
