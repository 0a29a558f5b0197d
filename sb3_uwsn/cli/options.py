"""The options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sb3_uwsn.errors import InputError
from sb3_uwsn.import_paths import without_options

if TYPE_CHECKING:
    from sb3_uwsn.scenario.settings import Scenario

EnvId = Annotated[str, typer.Option("--env", help="The environment id, whose preset the scenario overrides.")]
ScenarioFile = Annotated[
    Path | None, typer.Option("--scenario", help="A scenario's YAML file, or the name of a shipped example.")
]
Changes = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting, as in sensor.range=500.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results.")]
Out = Annotated[Path | None, typer.Option("--out", help="The folder to write to; by default a new one in results/.")]
PassesPerDay = Annotated[float | None, typer.Option(help="The traffic for the battery estimate; by default 24.")]
Observation = Annotated[
    str | None, typer.Option(metavar="IMPORT_PATH", help="Your own observation, for models trained on it.")
]
Trust = Annotated[
    bool, typer.Option("--trust", help="Open models of other algorithms than D3QNPER, which runs their pickled code.")
]

_EXPECTED = "expected KEY=VALUE, as in sensor.range=500 or target.speed=[2,4]"


def parse_changes(changes: list[str] | None) -> dict[str, Any]:
    """Nested settings from texts of the form ``group.key=value``, whose values are YAML."""
    import yaml

    from sb3_uwsn.scenario.settings import merge
    from sb3_uwsn.scenario.yaml_files import MAX_DEPTH, parse_yaml

    settings: dict[str, Any] = {}
    for change in sorted(changes or (), key=lambda change: change.partition("=")[0].count(".")):  # groups go first
        path, equals, text = change.partition("=")
        keys = path.strip().split(".")
        option = f"--set {change:.80}"
        if not (equals and all(keys)):
            raise InputError(f"{option}: {_EXPECTED}")
        if len(keys) > MAX_DEPTH:
            raise InputError(f"{option}: it is nested more than {MAX_DEPTH} levels deep")
        try:
            value = parse_yaml(text)
        except yaml.YAMLError as error:
            raise InputError(f"{option}: {getattr(error, 'problem', 'it is not text')}; {_EXPECTED}") from None
        if keys[0] in ("scenario", "env_id", "path"):
            raise InputError(f"{option}: {keys[0]} is no setting; see --help for the option that names it")
        for key in reversed(keys):
            value = {key: value}
        settings = merge(settings, value)
    return settings


def scheduler_files(scheduler: str) -> list[Path]:
    """The files that a scheduler's text may name: a model, with or without its suffix, or the one in a run's folder."""
    path = without_options(scheduler)
    return [Path(scheduler), Path(path), Path(f"{path}.zip"), Path(path, "model.zip")]


def load_scenario(env_id: str, file: Path | None, changes: list[str] | None) -> "Scenario":
    """The scenario that ``--env``, ``--scenario`` and ``--set`` describe."""
    from sb3_uwsn.scenario.presets import resolve

    return resolve(env_id, file, **parse_changes(changes))
