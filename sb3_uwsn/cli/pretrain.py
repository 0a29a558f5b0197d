"""``sb3-uwsn pretrain``: the recipe of the shipped policies."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from sb3_uwsn.cli.options import Overwrite
from sb3_uwsn.cli.replacement import refuse_existing, replacing

if TYPE_CHECKING:
    from sb3_uwsn.d3qn_per import D3QNPER


def pretrain(
    task: Annotated[Literal["track", "lifetime", "faulty"], typer.Argument(help="Which shipped policy.")],
    out: Annotated[Path, typer.Argument(help="The .zip file to write.")],
    steps: Annotated[int, typer.Option(min=1, help="How long to train.")] = 150_000,
    seed: Annotated[int, typer.Option(min=0, help="The training seed.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train one of the shipped policies again, and write its weights."""
    out = out if out.suffix else out.with_suffix(".zip")
    with replacing(out.parent, out.name) as replacement:
        refuse_existing([out], overwrite)
        _train(task, steps, seed, replacement.new / out.name)
    typer.echo(f"Wrote {out}")


def _train(task: str, steps: int, seed: int, file: Path) -> None:
    from sb3_uwsn.d3qn_per.storage import save_policy
    from sb3_uwsn.schedulers.learned import SHIPPED

    model = train_shipped(SHIPPED[task], steps, seed, progress_bar=True)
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
