"""RL Zoo's scripts, with this package's algorithms, configs and environments.

The zoo is extended through its table of algorithms and a subclass of its manager. Its scripts take no arguments,
though, so for as long as one runs it gets its command line in ``sys.argv``, and ``train`` gets the subclass in place of
the name ``ExperimentManager``.
"""

import argparse
import sys
import traceback
import warnings
from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from matplotlib import pyplot
from rl_zoo3 import ALGOS

from sb3_uwsn import ENV_IDS
from sb3_uwsn.errors import InputError
from sb3_uwsn.integrations import zoo_enjoy
from sb3_uwsn.integrations.zoo_entries import ALGORITHMS, algorithm_class
from sb3_uwsn.integrations.zoo_envs import ScenarioFlags
from sb3_uwsn.integrations.zoo_flags import DEFAULT_ALGORITHM, StoreExpressions, add_env_flags, check_env
from sb3_uwsn.integrations.zoo_trust import untrusted
from sb3_uwsn.integrations.zoo_tuning import TuningManager
from sb3_uwsn.scenario.presets import TRAFFIC_ID, WATCH_ID

PLOTS = {"train": "plot_train", "all": "all_plots", "from-file": "plot_from_file"}

_SEA_DEFAULTS = ("--num-threads", "1", "--eval-episodes", "100")
_FOR_LONG_EPISODES = ("--eval-episodes", "5")
_ASSERT_ON_INPUT = ("rl_zoo3", "stable_baselines3", "sb3_contrib")


def train(
    arguments: Sequence[str], scenario: Path | None = None, changes: dict[str, Any] | None = None, trust: bool = False
) -> None:
    """Run the zoo's ``train`` script.

    :param arguments: Its flags.
    :param scenario: A scenario's file, or the name of a shipped example.
    :param changes: Single settings, which override the scenario.
    :param trust: Whether files may run pickled code, and a YAML config any Python.
    """
    env_id = _check_train_flags(arguments)
    defaults = ["--algo", DEFAULT_ALGORITHM, "--env", env_id, *(_SEA_DEFAULTS if env_id in ENV_IDS else ())]
    defaults += _FOR_LONG_EPISODES if env_id in (WATCH_ID, TRAFFIC_ID) else ()
    manager = partial(TuningManager, flags=ScenarioFlags(scenario, changes or {}), trust=trust)
    script = import_module("rl_zoo3.train")
    with _running("train", [*defaults, *arguments]), _holding(vars(script), {"ExperimentManager": manager}):
        script.train()


def enjoy(
    arguments: Sequence[str], scenario: Path | None = None, changes: dict[str, Any] | None = None, trust: bool = False
) -> None:
    """Watch a local model, in the scenario that it was trained in.

    :param arguments: The flags of the zoo's ``enjoy`` script.
    :param scenario: Another scenario's file, or the name of a shipped example.
    :param changes: Single settings, which override the scenario.
    :param trust: Whether the run's files may run pickled code and Python, as other algorithms than ``D3QNPER`` need.
    """
    with _running("enjoy", arguments):
        zoo_enjoy.enjoy(arguments, ScenarioFlags(scenario, changes or {}), trust)


def plot(kind: str, arguments: Sequence[str], save: Path | None = None, trust: bool = False) -> None:
    """Run one of the zoo's plotting scripts.

    :param kind: One of ``PLOTS``.
    :param arguments: Its flags.
    :param save: Write the figures to this file, numbered from the second on, and open no window.
    :param trust: Whether ``from-file`` may open its input, which is a pickle.
    """
    if kind not in PLOTS:
        raise InputError(f"unknown plot {kind!r}: the plots are {', '.join(PLOTS)}")
    if kind == "from-file" and not trust and list(arguments) not in (["-h"], ["--help"]):
        raise untrusted("from-file reads a pickle, and opening one runs its code")
    with pyplot.rc_context(), _running(f"zoo-plot {kind}", arguments):  # importing the scripts restyles Matplotlib
        script = getattr(import_module("rl_zoo3.plots"), PLOTS[kind])
        if save is None:
            return script()
        earlier = set(pyplot.get_fignums())
        with _without_windows():
            script()
            save.parent.mkdir(parents=True, exist_ok=True)
            for index, number in enumerate(sorted(set(pyplot.get_fignums()) - earlier), 1):
                pyplot.figure(number).savefig(save if index == 1 else save.with_stem(f"{save.stem}-{index}"))
                pyplot.close(number)


def _check_train_flags(arguments: Sequence[str]) -> str:
    """Refuse the flags for which the zoo would give a traceback, and return the environment's id."""
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    add_env_flags(parser)
    parser.add_argument("--eval-env-kwargs", "-params", "--hyperparams", nargs="+", action=StoreExpressions)
    try:
        flags, _ = parser.parse_known_args(arguments)
    except argparse.ArgumentError as error:
        raise InputError(str(error)) from None
    check_env(flags)
    return flags.env


@contextmanager
def _running(command: str, arguments: Sequence[str]) -> Iterator[None]:
    """Give the zoo its command line and the algorithms. It checks input with ``assert``, as SB3 does."""
    algorithms = {name: algorithm_class(name) for name in ALGORITHMS}
    # The user's wrappers and callbacks are also looked for in the working folder, as schedulers are.
    process = {"argv": [f"sb3-uwsn {command}", *arguments], "path": [*sys.path, str(Path.cwd())]}
    with _holding(vars(sys), process), _holding(ALGOS, algorithms):
        try:
            yield
        except AssertionError as error:
            *_, (frame, _) = traceback.walk_tb(error.__traceback__)
            if error.args and frame.f_globals["__name__"].startswith(_ASSERT_ON_INPUT):
                raise InputError(str(error)) from error
            raise


@contextmanager
def _holding(table: MutableMapping[str, Any], values: dict[str, Any]) -> Iterator[None]:
    """Put values in a table until the block ends, so that a program which also uses the zoo finds it as it was."""
    earlier = {name: table[name] for name in values if name in table}
    table.update(values)
    try:
        yield
    finally:
        for name in values.keys() - earlier.keys():
            del table[name]
        table.update(earlier)


@contextmanager
def _without_windows() -> Iterator[None]:
    backend = pyplot.get_backend()
    pyplot.switch_backend("agg")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
            yield
    finally:
        pyplot.switch_backend(backend)
