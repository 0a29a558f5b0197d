"""``sb3-uwsn track``."""

from pathlib import Path
from typing import Annotated

import typer

from sb3_uwsn.cli.options import (
    Changes,
    Observation,
    Out,
    Overwrite,
    ScenarioFile,
    Trust,
    parse_changes,
    scheduler_files,
)
from sb3_uwsn.cli.run_folder import run_folder
from sb3_uwsn.errors import InputError

_FILES = ("track.csv", "track.geojson", "report.html")
_SCHEDULER = "A name (greedy, greedy:price=0.1), a model file, a run folder, or an import path (my_rules.py:loudest)."
_OF_LOG = "A setting of the log, as in unit=radians or columns.node=station."
_OF_TRUTH = "A setting of the truth file, as in where.mmsi=235013375."


def track(
    log: Annotated[Path, typer.Argument(help="A table of bearings, long or wide.")],
    scheduler: Annotated[str, typer.Option(help=_SCHEDULER)] = "pretrained",
    layout: Annotated[Path | None, typer.Option(help="The nodes' positions, if the scenario names no file.")] = None,
    scenario: ScenarioFile = None,
    changes: Changes = None,
    levels: Annotated[Path | None, typer.Option(help="A second wide table, with the levels in dB.")] = None,
    log_set: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help=_OF_LOG)] = None,
    truth: Annotated[Path | None, typer.Option(help="The target's true track, to score against.")] = None,
    truth_set: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help=_OF_TRUTH)] = None,
    separate: Annotated[bool, typer.Option("--separate", help="Take each row for another source.")] = False,
    out: Out = None,
    overwrite: Overwrite = False,
    trust: Trust = False,
    observation: Observation = None,
) -> None:
    """Replay a log of bearings through a scheduler, and report the energy saved and the accuracy lost."""
    from sb3_uwsn.evaluation.export import write_csv, write_text
    from sb3_uwsn.import_paths import import_object
    from sb3_uwsn.live import outputs, report
    from sb3_uwsn.live.replay import replay
    from sb3_uwsn.live.truth import positions_at, read_truth
    from sb3_uwsn.scenario.bearings import read_bearings
    from sb3_uwsn.scenario.presets import resolve_live
    from sb3_uwsn.scenario.settings import merge
    from sb3_uwsn.scenario.site import load_site
    from sb3_uwsn.scenario.sources import BearingsFile, TracksFile

    settings = parse_changes(changes)
    chosen = resolve_live(scenario, **(merge(settings, {"layout": {"path": layout}}) if layout else settings))
    if isinstance(chosen.layout, str):
        raise InputError("say where the nodes are: give --layout FILE, or a scenario that names a layout file")
    if truth_set and truth is None:
        raise InputError("--truth-set is for the file that --truth names")
    observe = None if observation is None else import_object(observation)
    log_file = BearingsFile.of(log, **{"levels_path": levels} | parse_changes(log_set))
    inputs = [log, log_file.levels_path, truth, *scheduler_files(scheduler)]
    with run_folder("track", out, overwrite, _FILES, chosen, scenario, inputs) as run:
        origin = load_site(chosen.replace(tracks=None)).origin
        bearings = read_bearings(log_file)
        pieces = None
        if truth is not None:
            source = TracksFile.of(truth, **parse_changes(truth_set))
            pieces = read_truth(source, bearings, origin, origin_given=chosen.origin is not None)
        result = replay(bearings, chosen, scheduler, separate, progress_bar=True, trust=trust, observation_fn=observe)
        true_positions = None if pieces is None or result.log.times is None else positions_at(pieces, result.log.times)

        name = Path(scheduler).name if Path(scheduler).exists() else scheduler
        lines = report.summary(result, true_positions, name)
        table = outputs.track_table(result, true_positions)
        write_csv(table, run.new / "track.csv")
        if origin is None:
            lines.append("There is no GeoJSON, since the layout is in metres: for one, add --set origin=[LAT,LON].")
        else:
            write_text(outputs.geojson(result, table, origin), run.new / "track.geojson")
        write_text(report.page(result, true_positions, name), run.new / "report.html")
    typer.echo("\n".join([*lines, "", f"The track and report.html are in {run.folder}"]))
