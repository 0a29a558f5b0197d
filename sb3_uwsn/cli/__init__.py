"""The ``sb3-uwsn`` command. Each command imports what it needs when it runs, so that ``--help`` is quick."""

import logging
import sys

import typer

from sb3_uwsn.cli import compare, demo, export, pretrain, reproduce, sweep, track, train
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


def main() -> None:
    """Run the command line. Bad input ends in one line that names the cause."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sb3_uwsn").setLevel(logging.INFO)
    try:
        app(prog_name="sb3-uwsn")
    except (ValueError, OSError, MissingExtraError) as error:
        if isinstance(error, OSError) and error.filename:
            sys.exit(f"error: {error.filename}: {error.strerror}")
        sys.exit(f"error: {error}")
