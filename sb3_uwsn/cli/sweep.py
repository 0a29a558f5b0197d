"""``sweep``: run a sweep file."""

from pathlib import Path
from typing import Annotated

import typer

Jobs = Annotated[int | None, typer.Option(min=1, help="Cells at a time on this machine. By default one for each core.")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run the cells on this Dask scheduler's workers.")]


def sweep(
    file: Annotated[Path, typer.Argument(help="The sweep's YAML file.")],
    out: Annotated[
        Path | None, typer.Option(help="The folder of the results. By default results/<file's name>.")
    ] = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    trust: Annotated[
        bool, typer.Option("--trust", help="Let model files run pickled code, and algorithms come from any package.")
    ] = False,
) -> None:
    """Run scenarios x schedulers or algorithms x seeds. A rerun does only the cells that are missing or changed."""
    from sb3_uwsn.sweeps import run_sweep

    out = out or Path("results", file.stem)
    results = run_sweep(file, out, jobs, cluster, progress_bar=True, trust=trust)
    typer.echo(f"{results}\n\nThe tables and the figure are in {out}.")
    if results.failures:
        raise typer.Exit(1)
