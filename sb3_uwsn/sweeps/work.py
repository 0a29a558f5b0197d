"""Running one cell, wherever that happens."""

import math
import platform
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sb3_uwsn.evaluation.comparison import compare, held_out
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.sweeps.cells import Cell, Failure, Finished, Outcome, with_paths

_PACKAGES = ("sb3_uwsn", "stable-baselines3", "sb3-contrib", "gymnasium", "torch", "numpy", "numba", "deap")


def run_cell(cell: Cell, folder: Path) -> Outcome:
    """Train if need be, and evaluate. An error becomes a :class:`Failure`.

    :param folder: Where this machine has the input files.
    """
    here = {name: str(folder / name) for name in cell.inputs}
    try:
        with _forgetting_imports(folder), TemporaryDirectory() as scratch:
            return _run(with_paths(cell.settings, here), with_paths(cell.settings, cell.inputs), Path(scratch))
    except (Exception, SystemExit) as error:
        users = {here[name]: path for name, path in cell.inputs.items()}
        message = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        return Failure(with_paths(message, users), with_paths(traceback.format_exc(), users))


def _run(settings: dict[str, Any], as_given: dict[str, Any], scratch: Path) -> Finished:
    """``as_given`` has the user's paths, which are the ones to keep in the stored files."""
    scenario, contender, training = Scenario(**settings["scenario"]), settings.get("scheduler"), None
    if contender is None:
        from sb3_uwsn.sweeps.training import AsTrained, train

        contender, training = train(settings["env"], settings["seed"], **settings["training"])
        if getattr(contender, "metadata", None):
            contender.metadata["scenario"] = as_given["training"]["scenario"]
        contender.save(scratch / "cell.zip")
        if (reward := Scenario(**settings["training"]["scenario"]).reward) != scenario.reward:
            contender = AsTrained(scenario, contender, reward)
    label = as_given["training"]["algorithm"] if training else as_given["scheduler"]
    results = compare({label: contender}, scenario, settings["episodes"], settings["seed"], baseline=None)
    replace(results, scenario=held_out(Scenario(**as_given["scenario"]))).save(scratch / "cell.npz")
    row = results.summary.loc[label]
    metrics = {metric: float(row[metric]) if math.isfinite(row[metric]) else None for metric in results.metrics}
    files = {file.suffix: file.read_bytes() for file in scratch.iterdir()}
    return Finished({"versions": _versions(), "metrics": metrics, "training": training}, files)


@contextmanager
def _forgetting_imports(folder: Path) -> Iterator[None]:
    """Unload the user's Python files afterwards, since another cell may bring others under the same names."""
    search_path, loaded = list(sys.path), set(sys.modules)
    try:
        yield
    finally:
        sys.path[:] = search_path
        for name in set(sys.modules) - loaded:
            if str(vars(sys.modules[name]).get("__file__")).startswith(str(folder.resolve())):
                del sys.modules[name]


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{package: version(package) for package in _PACKAGES}}
