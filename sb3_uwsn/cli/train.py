"""``train``, ``enjoy`` and ``zoo-plot``: RL Zoo's scripts, which read their own flags."""

from pathlib import Path
from types import ModuleType
from typing import Annotated

import typer

from sb3_uwsn.cli.options import Changes, ScenarioFile, parse_changes
from sb3_uwsn.extras import require

PASS_ON = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}
"""The context settings of these commands: every flag that is not theirs goes to the zoo."""

Trust = Annotated[bool, typer.Option("--trust", help="Let the files run pickled code, and YAML files any Python.")]


def train(context: typer.Context, scenario: ScenarioFile = None, changes: Changes = None, trust: Trust = False) -> None:
    """Train or tune with RL Zoo: d3qn_per, dqn, qrdqn, maskable_ppo, or one of the zoo's algorithms."""
    _zoo(context).train(context.args, scenario, parse_changes(changes), trust)


def enjoy(context: typer.Context, scenario: ScenarioFile = None, changes: Changes = None, trust: Trust = False) -> None:
    """Watch a model that train saved. Nothing is downloaded."""
    _zoo(context).enjoy(context.args, scenario, parse_changes(changes), trust)


def zoo_plot(
    context: typer.Context,
    kind: Annotated[str, typer.Argument(help="train, all or from-file: plot_train, all_plots or plot_from_file.")],
    save: Annotated[Path | None, typer.Option(help="Write the figure to this file, and open no window.")] = None,
    trust: Trust = False,
) -> None:
    """Draw RL Zoo's plots of the runs that train logged."""
    if kind in ("-h", "--help"):
        typer.echo(context.get_help())
    else:
        _zoo(context).plot(kind, context.args, save, trust)


def _zoo(context: typer.Context) -> ModuleType:
    """The launcher. A request for help gets this command's own options first, and then the zoo's."""
    if {"-h", "--help"} & set(context.args):
        typer.echo(context.get_help())
    require("zoo", "rl_zoo3", "optuna", "requests", "seaborn")
    from sb3_uwsn.integrations import zoo

    return zoo
