"""The ``sb3-uwsn`` command. Each command imports what it needs when it runs, so that ``--help`` is quick."""

import atexit
import errno
import gc
import logging
import sys
from pathlib import Path

import typer

from sb3_uwsn.cli import compare, demo, export, pretrain, reproduce, sweep, track, train
from sb3_uwsn.errors import InputError
from sb3_uwsn.extras import MissingExtraError

app = typer.Typer(
    help="Train, compare and run schedulers for underwater sensor networks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(compare.compare)
app.command(context_settings=train.PASS_ON)(train.train)
app.command(context_settings=train.PASS_ON)(train.enjoy)
app.command(context_settings=train.PASS_ON)(train.zoo_plot)
app.command()(sweep.sweep)
app.command()(reproduce.reproduce)
app.command()(pretrain.pretrain)
app.command()(track.track)
app.command()(export.export)


_PATH_ERRORS = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def main() -> None:
    """Run the command line. What the user can fix ends in one line that names the cause; a bug, in its traceback."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sb3_uwsn").setLevel(logging.INFO)
    atexit.register(gc.freeze)  # to search the libraries' objects for garbage at the end takes a third of a second
    try:
        app(prog_name="sb3-uwsn")
    except (InputError, MissingExtraError) as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        if not _is_about_users_files(error):
            raise
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")


def _is_about_users_files(error: OSError) -> bool:
    if isinstance(error.filename, str | Path):
        return not Path(error.filename).is_relative_to(Path(__file__).parents[1])
    return isinstance(error, _PATH_ERRORS) or error.errno in _NO_ROOM
