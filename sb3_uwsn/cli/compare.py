"""``sb3-uwsn compare``."""

import gc
import re
import sys
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from sb3_uwsn.cli.options import (
    Changes,
    EnvId,
    Observation,
    Out,
    Overwrite,
    PassesPerDay,
    ScenarioFile,
    Trust,
    load_scenario,
    scheduler_files,
)
from sb3_uwsn.cli.output import RESULTS, print_results, write_results
from sb3_uwsn.cli.run_folder import run_folder
from sb3_uwsn.errors import InputError

Format = StrEnum("Format", ["pdf", "svg", "png"])
Swept = StrEnum("Swept", ["quick", "all", "none"])

_LABELLED = re.compile(r"(?P<label>[^:/\\=]+)=(?P<scheduler>.+)")
_BASELINE = (
    "The scheduler to set the others against; added if missing. On the watch it is awake, and on traffic greedy."
)
_SCHEDULERS = (
    "Names (greedy, greedy:price=0.1), model files, run folders, or import paths (my_rules.py:loudest). "
    "NAME=... sets the name to show."
)


def compare(
    schedulers: Annotated[list[str], typer.Argument(metavar="SCHEDULER...", help=_SCHEDULERS)],
    env: EnvId = "UWSNTrack-v0",
    scenario: ScenarioFile = None,
    changes: Changes = None,
    out: Out = None,
    overwrite: Overwrite = False,
    episodes: Annotated[int, typer.Option(help="How many each scheduler plays.")] = 100,
    seed: Annotated[int, typer.Option(help="Chooses the set of episodes.")] = 0,
    baseline: Annotated[str, typer.Option(help=_BASELINE)] = "dp",
    reward: Annotated[str | None, typer.Option(metavar="IMPORT_PATH", help="Your own reward, for the return.")] = None,
    observation: Observation = None,
    spread_limit: Annotated[
        float | None, typer.Option(metavar="METRES", help="Report the share of steps whose spread is over this.")
    ] = None,
    frontier: Annotated[
        Swept, typer.Option(help="Whose trade-off to sweep. 'quick' leaves out ga, rollout and your own.")
    ] = Swept.quick,
    passes_per_day: PassesPerDay = None,
    latex: Annotated[bool, typer.Option("--latex", help="Also write the table as results.tex.")] = False,
    figures: Annotated[Format | None, typer.Option(help="Also write the figures, in this format.")] = None,
    animation: Annotated[bool, typer.Option("--animation", help="Also write the first episode as a GIF.")] = False,
    trust: Trust = False,
) -> None:
    """Run schedulers on the same episodes, and write a report."""
    _load_libraries()
    from sb3_uwsn import evaluation
    from sb3_uwsn.evaluation.battery import checked_passes_per_day
    from sb3_uwsn.import_paths import import_object

    chosen = load_scenario(env, scenario, changes)
    named = _by_label(schedulers)
    checked_passes_per_day(chosen, passes_per_day)
    if animation and chosen.task == "watch":
        raise InputError("--animation is for the other tasks; the watch's report draws who sleeps when")
    reward_fn = None if reward is None else import_object(reward)
    if not (reward_fn is None or callable(reward_fn)):
        raise InputError(f"--reward: {reward} should be a function of (state, outcome)")
    observation_fn = None if observation is None else import_object(observation)
    extras = {"results.tex": latex, "figures": figures, "episode.gif": animation}
    names = [*RESULTS, *(name for name, wanted in extras.items() if wanted)]
    models = [file for text in named.values() for file in scheduler_files(text)]
    with run_folder("compare", out, overwrite, names, chosen, scenario, models) as run:
        sweep: bool | str = {"quick": "quick", "all": True, "none": False}[frontier]  # type: ignore[assignment]
        results = evaluation.compare(
            named,
            chosen,
            episodes,
            seed,
            reward_fn=reward_fn,
            baseline=baseline,
            sweep=sweep,
            progress_bar=True,
            trust=trust,
            observation_fn=observation_fn,
            spread_limit=spread_limit,
        )
        write_results(results, run.new, passes_per_day)
        if latex:
            results.to_latex(run.new / "results.tex")
        if figures:
            results.save_figures(run.new / "figures", figures)
        if animation:
            results.save_animation(run.new / "episode.gif")
    print_results(results, run.folder)


def _load_libraries() -> None:
    """Import what every comparison needs, without the garbage collector. The objects last, so it would find nothing."""
    if "sb3_uwsn.evaluation" not in sys.modules:
        gc.disable()
        import_module("sb3_uwsn.evaluation.report")
        gc.freeze()
        gc.enable()


def _by_label(schedulers: list[str]) -> dict[str, str]:
    named: dict[str, str] = {}
    for text in schedulers:
        match = None if Path(text).exists() else _LABELLED.fullmatch(text)
        label, scheduler = match.groups() if match else (text, text)
        if label in named:
            raise InputError(f"{label} is given twice")
        named[label] = scheduler
    return named
