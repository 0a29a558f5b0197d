"""``sb3-uwsn track``."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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

if TYPE_CHECKING:
    from sb3_uwsn.live.recording import Recording
    from sb3_uwsn.live.replay import Replay
    from sb3_uwsn.scenario.bearings import BearingLog
    from sb3_uwsn.scenario.settings import Scenario
    from sb3_uwsn.scenario.sources import BearingsFile, TracksFile

_NO_GEOJSON = "There is no GeoJSON, since the nodes are in metres: for one, add --set origin=[LAT,LON]."
_FILES = ("track.csv", "smoothed.csv", "biases.csv", "track.geojson", "report.html")
_STEPS_UNASKED = 2000
_SCHEDULER = (
    "A name (greedy, greedy:price=0.1), a model file, a run folder, or an import path (my_rules.py:loudest). By default"
    " pretrained; but if the ranges follow from the log, track.csv has every node."
)
_SEVERAL = "The bearings are unlabelled, and of several targets at once. So it is with a scenario of traffic."
_OF_LOG = "A setting of the log, as in declination_deg=11.7 or columns.node=station."
_OF_GPS = "A setting of the GPS table, as in max_gap=7200."
_OF_TRUTH = "A setting of the truth file, as in where.mmsi=235013375."


def track(
    log: Annotated[Path, typer.Argument(help="A table of bearings, long or wide.")],
    scheduler: Annotated[str | None, typer.Option(help=_SCHEDULER)] = None,
    layout: Annotated[
        Path | None, typer.Option(help="The nodes' positions, unless the log or scenario has them.")
    ] = None,
    scenario: ScenarioFile = None,
    changes: Changes = None,
    levels: Annotated[Path | None, typer.Option(help="A second wide table, with the levels in dB.")] = None,
    log_set: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help=_OF_LOG)] = None,
    gps: Annotated[Path | None, typer.Option(help="A table of the positions of nodes that move.")] = None,
    gps_set: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help=_OF_GPS)] = None,
    truth: Annotated[Path | None, typer.Option(help="The target's true track, to score against.")] = None,
    truth_set: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help=_OF_TRUTH)] = None,
    separate: Annotated[bool, typer.Option("--separate", help="Take each call for another source.")] = False,
    several: Annotated[bool, typer.Option("--several", help=_SEVERAL)] = False,
    out: Out = None,
    overwrite: Overwrite = False,
    trust: Trust = False,
    observation: Observation = None,
) -> None:
    """Track the target in a log of bearings, smooth that track, and report what scheduling would have saved.

    With --several, write a track for each of several targets.
    """
    from sb3_uwsn.import_paths import import_object
    from sb3_uwsn.live.from_log import yielding_to
    from sb3_uwsn.live.recording import prepare
    from sb3_uwsn.live.replay import replay_recording
    from sb3_uwsn.live.traffic.log import FOR_A_LOG
    from sb3_uwsn.scenario.bearings import read_bearings
    from sb3_uwsn.scenario.node_paths import read_gps
    from sb3_uwsn.scenario.presets import resolve_live
    from sb3_uwsn.scenario.settings import merge
    from sb3_uwsn.scenario.sources import BearingsFile, GpsFile, TracksFile

    settings = parse_changes(changes)
    if several:
        settings = merge(FOR_A_LOG, settings)
    chosen = resolve_live(scenario, **(merge(settings, {"layout": {"path": layout}}) if layout else settings))
    chosen = yielding_to(chosen, settings)
    for option, file, its_settings in (("--truth", truth, truth_set), ("--gps", gps, gps_set)):
        if its_settings and file is None:
            raise InputError(f"{option}-set is for the file that {option} names")
    observe = None if observation is None else import_object(observation)
    log_file = BearingsFile.of(log, **{"levels_path": levels} | parse_changes(log_set))
    several = several or chosen.task == "traffic"
    of_one = {"--scheduler": scheduler, "--truth": truth, "--separate": separate, "--observation": observation}
    if several and (given := [option for option, value in of_one.items() if value]):
        raise InputError(f"{given[0]} is for one target at a time, and not for a log of several")
    rule = scheduler or "pretrained"
    inputs = [log, log_file.levels_path, gps, truth, *scheduler_files(rule)]
    with run_folder("track", out, overwrite, _FILES, chosen, scenario, inputs) as run:
        bearings = read_bearings(log_file, by_target=True, unlabelled=several)
        if gps is not None:
            bearings = bearings.with_positions(read_gps(GpsFile.of(gps, **parse_changes(gps_set))))
        if several:
            lines = _track_several(bearings, chosen, run.new)
        else:
            source = None if truth is None else TracksFile.of(truth, **parse_changes(truth_set))
            replay = partial(replay_recording, scheduler=rule, progress_bar=True, trust=trust, observation_fn=observe)
            recording = prepare(bearings, chosen, separate)
            lines = _track_one(recording, source, chosen.origin is not None, scheduler, replay, log_file, run.new)
    typer.echo("\n".join([*lines, "", f"The tracks and report.html are in {run.folder}"]))


def _track_one(
    recording: "Recording",
    truth: "TracksFile | None",
    has_origin: bool,
    scheduler: str | None,
    replay: Callable[["Recording"], "Replay"],
    log_file: "BearingsFile",
    folder: Path,
) -> list[str]:
    """Write the files, and return what to print."""
    from sb3_uwsn.evaluation.export import write_text
    from sb3_uwsn.live import report, summary
    from sb3_uwsn.live.log_track import track_recording
    from sb3_uwsn.live.outputs import write_tracks
    from sb3_uwsn.live.truth import read_truth, true_positions

    origin = recording.layout.origin
    positions = None
    if truth is not None:
        positions = true_positions(read_truth(truth, recording.log, origin, has_origin), recording.log)
    result = track_recording(recording)

    # Someone who has described no network and named no scheduler wants the best positions.
    is_scheduled = scheduler is not None or "ranges" not in recording.scenario.from_log
    replayed = replay(result.recording if is_scheduled else result.recording.first(_STEPS_UNASKED))
    write_tracks(result, replayed.scheduled if is_scheduled else result.filtered, positions, folder)
    name = scheduler or "pretrained"
    name = Path(name).name if Path(name).exists() else name
    write_text(report.page(result, replayed, positions, name, log_file), folder / "report.html")

    lines = [summary.extent(result), *summary.findings(result, positions), *[_NO_GEOJSON] * (origin is None)]
    return [*lines, "", *summary.savings(result, replayed, positions, name)] if is_scheduled else lines


def _track_several(bearings: "BearingLog", scenario: "Scenario", folder: Path) -> list[str]:
    """As :func:`_track_one`."""
    from sb3_uwsn.live.traffic import track_several
    from sb3_uwsn.live.traffic.outputs import findings, write_outputs

    result = track_several(bearings, scenario)
    write_outputs(result, folder)
    return [*findings(result), *[_NO_GEOJSON] * (result.recording.layout.origin is None)]
