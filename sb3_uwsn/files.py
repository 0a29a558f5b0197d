"""Writing without loss: a file is replaced whole or not at all, and a folder has one writer at a time."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedWriter
from pathlib import Path

from filelock import FileLock, Timeout

from sb3_uwsn.errors import BusyError, InputError


@contextmanager
def atomic_write(path: str | Path) -> Iterator[BufferedWriter]:
    """Yield a binary file that replaces ``path``, with its permissions, once the block has ended without an error.

    If ``path`` cannot be replaced, as on Windows while another program has it open, the new copy stays beside it and
    the error names it.
    """
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name:.50}.{secrets.token_hex(4)}.partial")  # a name has at most 255 bytes
    try:
        file = partial.open("xb")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with file:
            copy_permissions(target, partial)  # first, so that private data is never readable
            yield file
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    try:
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"{error.strerror or error}. The new copy is kept as {partial}", str(path)) from None


def copy_permissions(old: Path, new: Path) -> None:
    """Give a file the group and the mode of the one that it will replace, if any, where the file system allows."""
    if not old.is_file():
        return
    if os.name == "posix":
        with suppress(OSError):
            os.chown(new, -1, old.stat().st_gid)
    with suppress(OSError):
        shutil.copymode(old, new)


@contextmanager
def claimed(folder: str | Path, name: str | None = None) -> Iterator[Path]:
    """Make a folder, and be the only run that writes to it until the block ends. A second run is refused at once.

    The claim is the operating system's lock on a hidden file, so it ends with its process, however that ends.

    :param folder: It is made, with its parents, if it is missing.
    :param name: Claim only the file of this name, and leave the rest of the folder to other runs.
    """
    folder = Path(folder)
    lock_file = folder / f".{name or 'sb3_uwsn'}.lock"
    lock = FileLock(lock_file, timeout=0)
    try:
        if not folder.exists():
            folder.mkdir(parents=True, exist_ok=True)
        lock_file.touch()  # fails with the plain cause, so that no long run ends with nowhere to write
        lock.acquire()
    except Timeout:
        raise BusyError(f"another run is writing to {folder / (name or '')}: wait, or write elsewhere") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    try:
        yield folder
    finally:
        # Removed while it is held: filelock gives up a lock that it wins on a file that has been removed.
        with suppress(OSError):
            lock_file.unlink()
        lock.release()
