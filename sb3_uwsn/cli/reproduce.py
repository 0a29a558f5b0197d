"""``reproduce``: the paper's experiment."""

from pathlib import Path
from typing import Annotated

import typer

from sb3_uwsn.cli.sweep import Cluster, Jobs


def reproduce(
    out: Annotated[Path, typer.Option(help="The folder of the results.")] = Path("results/reproduction"),
    seeds: Annotated[int | None, typer.Option(min=1, help="How many seeds, if not five.")] = None,
    episodes: Annotated[int | None, typer.Option(min=2, help="Evaluation episodes for each seed.")] = None,
    effort: Annotated[float, typer.Option(help="Multiplies the length of every training.")] = 1.0,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Remake the paper's Figs. 3, 4 and 5, test its claims, and run the ablation. A rerun goes on where it stopped."""
    from sb3_uwsn import reproduction

    typer.echo(reproduction.reproduce(out, seeds, episodes, effort, n_jobs=jobs, cluster=cluster, progress_bar=True))
    typer.echo(f"The figures and tables are in {out}.")
