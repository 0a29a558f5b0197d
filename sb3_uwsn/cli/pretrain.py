"""``sb3-uwsn pretrain``: the recipe of the shipped policies."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from sb3_uwsn.cli.options import Overwrite
from sb3_uwsn.cli.replacement import refuse_existing, replacing

if TYPE_CHECKING:
    from sb3_uwsn.d3qn_per import D3QNPER

Task = Literal["track", "lifetime", "faulty", "watch_nm3", "watch_micromodem", "watch_evologics", "traffic"]

STEPS = 150_000
WATCH_STEPS = 5_000_000
TRAFFIC_STEPS = 200_000


def pretrain(
    task: Annotated[Task, typer.Argument(help="Which shipped policy.")],
    out: Annotated[Path, typer.Argument(help="The .zip file to write.")],
    steps: Annotated[int | None, typer.Option(min=1, help="How long to train; by default as the shipped one.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="The training seed.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train one of the shipped policies again, and write its weights."""
    out = out if out.suffix else out.with_suffix(".zip")
    with replacing(out.parent, out.name) as replacement:
        refuse_existing([out], overwrite)
        _train(task, steps, seed, replacement.new / out.name)
    typer.echo(f"Wrote {out}")


def _train(task: str, steps: int | None, seed: int, file: Path) -> None:
    from sb3_uwsn.d3qn_per.storage import save_policy
    from sb3_uwsn.scenario.presets import TRAFFIC_ID, WATCH_ID
    from sb3_uwsn.schedulers.learned import SHIPPED

    if task in SHIPPED:
        model = train_shipped(SHIPPED[task], steps or STEPS, seed, progress_bar=True)
    elif task == "traffic":
        model = train_as_recommended(TRAFFIC_ID, steps or TRAFFIC_STEPS, seed, progress_bar=True)
    else:
        modem = task.removeprefix("watch_")
        model = train_as_recommended(WATCH_ID, steps or WATCH_STEPS, seed, progress_bar=True, modem=modem)
    save_policy(model.policy, file, model.metadata)


def train_shipped(env_id: str, steps: int, seed: int, progress_bar: bool = False, **settings: Any) -> "D3QNPER":
    """Train in 16 copies, with an update for each step of them all.

    The network has no joint term. These rewards gain nothing from one, and the policy decides faster without.

    :param settings: Changes to the id's scenario.
    """
    import torch

    from sb3_uwsn import D3QNPER, make_batched_env
    from sb3_uwsn.envs.recommended import LinearDecay

    torch.set_num_threads(1)  # the network is too small to gain from more
    env = make_batched_env(env_id, n_envs=16, **settings)
    recipe: dict[str, Any] = {"learning_rate": LinearDecay(5e-3), "train_freq": 1, "policy_kwargs": {"set_arch": []}}
    return D3QNPER("MlpPolicy", env, seed=seed, device="cpu", **recipe).learn(steps, progress_bar=progress_bar)


def train_as_recommended(env_id: str, steps: int, seed: int, progress_bar: bool = False, **settings: Any) -> "D3QNPER":
    """Train on 64 copies, with the environment's own recommendations.

    :param settings: The arguments of ``gym.make``.
    """
    import torch

    from sb3_uwsn import D3QNPER, make_batched_env

    torch.set_num_threads(1)  # the network is too small to gain from more
    env = make_batched_env(env_id, n_envs=64, **settings)
    return D3QNPER("MlpPolicy", env, seed=seed, device="cpu").learn(steps, progress_bar=progress_bar)
