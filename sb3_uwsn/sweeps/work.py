"""Running one cell, wherever that happens."""

import math
import platform
import traceback
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation.comparison import compare
from sb3_uwsn.evaluation.episodes import held_out
from sb3_uwsn.models.freezing import adopt_class
from sb3_uwsn.scenario.parts import CODE
from sb3_uwsn.scenario.settings import Scenario
from sb3_uwsn.sweeps.cells import Cell, Failure, Finished, Outcome, with_paths
from sb3_uwsn.sweeps.fingerprint import LIBRARIES, our_code
from sb3_uwsn.sweeps.inputs import MODULE_MARK, class_file, group_of, parts_in
from sb3_uwsn.sweeps.user_code import fresh_imports


def run_cell(cell: Cell, folder: Path) -> Outcome:
    """Train if need be, and evaluate. An error becomes a :class:`Failure`.

    :param folder: Where this machine has the input files.
    """
    try:
        _check_code(cell.settings["code"])
        with TemporaryDirectory() as scratch:
            return _run(cell, folder, Path(scratch))
    except (Exception, SystemExit) as error:
        message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        originals = {str(folder / name): path for name, path in cell.inputs.items()}
        return Failure(with_paths(message, originals), with_paths(traceback.format_exc(), originals))


def _check_code(wanted: dict[str, str]) -> None:
    """A cell is stored under the code of the machine that planned it, so no other code may compute it."""
    for package, here in our_code().items():
        if here != wanted.get(package):
            raise InputError(
                f"{package} is {here} on {platform.node()}, and was {wanted.get(package)} where the sweep started: "
                "install the same everywhere, and start the sweep and any cluster's workers again"
            )


def _run(cell: Cell, folder: Path, scratch: Path) -> Finished:
    modules = {name for name in cell.inputs if name.startswith(group_of(name) + MODULE_MARK)}
    here = {name: cell.inputs[name] if name in modules else str(folder / name) for name in cell.inputs}
    settings = with_paths(cell.settings, here)
    as_given = with_paths(cell.settings, cell.inputs)  # the user's paths are the ones to keep in the stored files
    search_first = [(folder / name).parent for name in cell.inputs if name.endswith(".py")]
    search_first += [folder / group_of(name) for name in cell.inputs if name.endswith(".py") or name in modules]

    for each in (settings, settings.get("training")):
        for part in parts_in(each["scenario"]) if each else ():
            if (file := class_file(str(part.get(CODE)))) in cell.inputs:
                adopt_class(part[CODE], (folder / file).read_bytes())

    model = training = None
    with fresh_imports(search_first, cell.modules):
        scenario = Scenario(**settings["scenario"])
        if cell.trains:
            from sb3_uwsn.sweeps.training import train  # PyTorch is slow to import

            model, training = train(settings["env"], cell.seed, cell.trust, **settings["training"])
            label = as_given["training"]["algorithm"]
        else:
            label = as_given["scheduler"]
        contender = settings.get("scheduler", model)
        results = compare(
            {label: contender}, scenario, settings["episodes"], cell.seed, baseline=None, trust=cell.trust
        )
        row = results.summary.loc[label]
    if model is not None:
        if getattr(model, "metadata", None):
            model.metadata["scenario"] = as_given["training"]["scenario"]
        model.save(scratch / "cell.zip")  # the user's modules are unloaded by now, so their classes are saved whole
    replace(results, scenario=held_out(Scenario(**as_given["scenario"]))).save(scratch / "cell.npz")
    metrics = {metric: float(row[metric]) if math.isfinite(row[metric]) else None for metric in results.metrics}
    files = {file.suffix: file.read_bytes() for file in scratch.iterdir()}
    return Finished({"versions": _versions(), "metrics": metrics, "training": training}, files)


@cache
def _versions() -> dict[str, Any]:
    return {"python": platform.python_version(), **{package: version(package) for package in ("sb3_uwsn", *LIBRARIES)}}
