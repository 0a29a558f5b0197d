"""``sb3-uwsn export``."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sb3_uwsn.cli.options import Changes, Overwrite, ScenarioFile, load_scenario
from sb3_uwsn.cli.output import make_writable
from sb3_uwsn.errors import InputError
from sb3_uwsn.extras import require

if TYPE_CHECKING:
    from sb3_uwsn.d3qn_per import D3QNPolicy
    from sb3_uwsn.scenario.settings import Scenario

_ENV = "The id to export for. By default a model keeps its own sizes, and pretrained has those of UWSNTrack-v0."


def export(
    model: Annotated[str, typer.Argument(help="A file that D3QNPER saved, or 'pretrained'.")],
    out: Annotated[Path, typer.Option(help="The file to write. Its description goes beside it.")] = Path("policy.onnx"),
    env: Annotated[str | None, typer.Option(help=_ENV)] = None,
    scenario: ScenarioFile = None,
    changes: Changes = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a policy as ONNX, with its mask and a description of its inputs. No pickled code runs."""
    require("onnx", "onnx", "onnxscript")
    if out.suffix.lower() != ".onnx":
        raise InputError(f"--out: expected a file that ends in .onnx, got {out}")
    described = out.with_suffix(".json")
    if not overwrite and (earlier := [path for path in (out, described) if path.exists()]):
        raise InputError(f"{earlier[0]} exists: choose another --out, or add --overwrite")

    from sb3_uwsn.d3qn_per import load_policy
    from sb3_uwsn.files import atomic_write
    from sb3_uwsn.integrations.onnx import export_onnx
    from sb3_uwsn.scenario.presets import DEFAULT_ID
    from sb3_uwsn.schedulers.learned import shipped_policy

    chosen, is_shipped = load_scenario(env or DEFAULT_ID, scenario, changes), model.lower() == "pretrained"
    file = shipped_policy(chosen) if is_shipped else Path(model)
    policy = load_policy(file)
    if is_shipped or env or scenario or changes:
        policy = _resized(file, policy, chosen)
    make_writable(out.parent)
    description = export_onnx(policy, out)
    with atomic_write(described) as opened:
        opened.write(json.dumps(description, indent=2).encode())
    n_columns, n_actions = description["inputs"]["observation"]["shape"][1], policy.action_space.n
    typer.echo(f"Wrote {out}: {n_columns} columns in, one of {n_actions} actions out. {described} describes them.")


def _resized(file: Path, policy: "D3QNPolicy", scenario: "Scenario") -> "D3QNPolicy":
    """The policy for a scenario's sizes, on the kind of observation that it was trained on."""
    from sb3_uwsn.d3qn_per import load_policy
    from sb3_uwsn.envs.observation import Observer, observation_kind
    from sb3_uwsn.envs.task import Scale

    kind = observation_kind(getattr(policy.action_space, "layout", None))
    if kind is None:
        raise InputError(
            f"{file} was not trained on this package's observations: leave out --env, --scenario and --set"
        )
    if kind != scenario.observation:
        typer.echo(f"This policy reads other observations than the scenario's: those of observation={kind}.")
    observer = Observer(scenario.replace(observation=kind), Scale(1.0, 1.0))  # the spaces do not depend on the units
    return load_policy(file, observer.observation_space, observer.action_space)
