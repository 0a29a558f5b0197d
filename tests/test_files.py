"""Files are replaced whole, and a folder has one writer."""

import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from sb3_uwsn.errors import BusyError, InputError
from sb3_uwsn.files import atomic_write, claimed


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such modes")
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_file_keeps_its_mode_even_while_it_is_written(tmp_path, mode):
    path = tmp_path / "model.zip"
    path.touch()
    path.chmod(mode)
    with atomic_write(path) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == mode
        file.write(b"new")
    assert path.read_bytes() == b"new" and stat.S_IMODE(path.stat().st_mode) == mode


def test_an_interrupted_write_leaves_only_the_old_file(tmp_path):
    path = tmp_path / ("long" * 62)
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_both_copies_survive_when_the_old_one_is_open_elsewhere(tmp_path, monkeypatch):
    def refuse(*paths):
        raise PermissionError(13, "Access is denied")

    path = tmp_path / "results.csv"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "replace", refuse)
    with pytest.raises(PermissionError, match="Access is denied") as raised, atomic_write(path) as file:
        file.write(b"new")
    assert path.read_bytes() == b"old"
    assert Path(raised.value.strerror.partition("kept as ")[2]).read_bytes() == b"new"


def test_a_claim_refuses_a_second_and_leaves_nothing_behind(tmp_path):
    folder = tmp_path / "new" / "run"
    with claimed(folder):
        for same in (folder, folder / ".." / "run", folder):
            with pytest.raises(BusyError, match="another run is writing"), claimed(same):
                pass
    with claimed(folder, "a.onnx"), claimed(folder, "b.onnx"), claimed(folder):
        pass
    assert list(folder.iterdir()) == []


def test_claims_that_race_never_overlap(tmp_path):
    def contend(_):
        for _ in range(200):
            with suppress(BusyError), claimed(tmp_path):
                (tmp_path / "inside").mkdir()
                (tmp_path / "inside").rmdir()
                entries.append(1)

    entries = []
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(contend, range(4)))
    assert entries


def test_a_claim_ends_when_its_process_is_killed(tmp_path):
    code = "import sys\nfrom sb3_uwsn.files import claimed\nwith claimed(sys.argv[1]): print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        with pytest.raises(BusyError), claimed(tmp_path):
            pass
        run.kill()
    with claimed(tmp_path):
        pass
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_cannot_be_written_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write to"), claimed(tmp_path / "file"):
        pass
