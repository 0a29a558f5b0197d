"""``sb3-uwsn export``."""

import io
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sb3_uwsn.cli.options import Changes, Overwrite, ScenarioFile, load_scenario
from sb3_uwsn.cli.replacement import refuse_existing, replacing
from sb3_uwsn.errors import InputError
from sb3_uwsn.extras import require

if TYPE_CHECKING:
    from sb3_uwsn.d3qn_per import D3QNPolicy
    from sb3_uwsn.d3qn_per.normalization import Normalization
    from sb3_uwsn.scenario.settings import Scenario

_ENV = "The id to export for. By default a model keeps its own sizes, and pretrained has those of UWSNTrack-v0."


def export(
    model: Annotated[str, typer.Argument(help="A file that D3QNPER saved, a run folder, or 'pretrained'.")],
    out: Annotated[Path, typer.Option(help="The file to write. Its description goes beside it.")] = Path("policy.onnx"),
    env: Annotated[str | None, typer.Option(help=_ENV)] = None,
    scenario: ScenarioFile = None,
    changes: Changes = None,
    overwrite: Overwrite = False,
    thrift: Annotated[float, typer.Option(min=1e-3, help="For the watch: the thrift that compare recommends.")] = 1.0,
) -> None:
    """Write a policy as ONNX, with its mask and a description of its inputs. No pickled code runs."""
    require("onnx", "onnx", "onnxscript")
    if out.suffix.lower() != ".onnx":
        raise InputError(f"--out: expected a file that ends in .onnx, got {out}")
    described = out.with_suffix(".json")
    with replacing(out.parent, out.name) as replacement:
        refuse_existing([out, described], overwrite)

        from sb3_uwsn.d3qn_per.team_actions import TeamActions
        from sb3_uwsn.integrations.onnx import NO_GOALS, export_onnx
        from sb3_uwsn.scenario.presets import DEFAULT_ID
        from sb3_uwsn.schedulers.learned import shipped_policy
        from sb3_uwsn.schedulers.watch.learned import PretrainedWatch, shipped_watch_policy

        chosen = load_scenario(env or DEFAULT_ID, scenario, changes)
        if chosen.task == "traffic":
            raise InputError(NO_GOALS)
        is_shipped = model.lower() == "pretrained"
        is_watch = chosen.task == "watch"
        shipped = shipped_watch_policy if is_watch else shipped_policy
        policy, normalization = _open(shipped(chosen) if is_shipped else Path(model).expanduser())
        is_team = isinstance(policy.actions, TeamActions)
        if is_watch and not is_team:
            raise InputError(f"{model} was not trained on the watch")
        if is_team:
            factor = PretrainedWatch(chosen, thrift).values["thrift"] if is_shipped else thrift
            policy.q_net.get_buffer("price").div_(factor)
        elif thrift != 1:
            raise InputError("--thrift is for a policy of the watch")
        elif is_shipped or env or scenario or changes:
            policy = _resized(model, policy, chosen)
        description = export_onnx(policy, replacement.new / out.name, normalization)
        (replacement.new / described.name).write_text(json.dumps(description, indent=2))
    n_columns = len(description["inputs"]["observation"]["columns"])
    actions = policy.action_space
    chosen_one = f"a list of {actions.shape[0]} choices" if actions.shape else f"one of {actions.n} actions"
    chosen_one = "one node's choice" if is_team else chosen_one
    typer.echo(f"Wrote {out}: {n_columns} columns in, {chosen_one} out. {described} describes them.")
    if normalization is not None:
        typer.echo("The run's VecNormalize statistics are in the graph, so give it raw observations.")


def _open(path: Path) -> tuple["D3QNPolicy", "Normalization | None"]:
    from sb3_uwsn.schedulers.model_files import open_model

    try:
        return open_model(path)
    except InputError as error:
        if "--trust" in str(error):  # that advice is for other commands: no pickled model could be exported
            raise InputError(f"{path} was not saved by D3QNPER with its own layers, so it cannot be exported") from None
        raise


def _resized(name: str, policy: "D3QNPolicy", scenario: "Scenario") -> "D3QNPolicy":
    """The policy for a scenario's sizes, on the kind of observation that it was trained on."""
    from sb3_uwsn.d3qn_per.storage import load_policy, save_policy
    from sb3_uwsn.envs.observation import Observer, observation_kind
    from sb3_uwsn.envs.task import Scale

    kind = observation_kind(getattr(policy.action_space, "layout", None))
    if kind is None:
        raise InputError(
            f"{name} was not trained on this package's observations: leave out --env, --scenario and --set"
        )
    if kind != scenario.observation:
        typer.echo(f"This policy reads other observations than the scenario's: those of observation={kind}.")
    observer = Observer(scenario.replace(observation=kind), Scale(1.0, 1.0))  # the spaces do not depend on the units
    archive = io.BytesIO()
    save_policy(policy, archive)
    try:
        return load_policy(archive, observer.observation_space, observer.action_space)
    except InputError:
        raise InputError(
            f"the weights of {name} do not fit {scenario.cluster_size} of {scenario.n_candidates} candidates in "
            f"{scenario.dimensions}-D: leave out --env, --scenario and --set"
        ) from None
