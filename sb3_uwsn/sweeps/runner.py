"""Running the cells that a sweep still lacks."""

import hashlib
import logging
import platform
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from joblib import cpu_count
from tqdm import tqdm

from sb3_uwsn.errors import InputError, ScenarioError
from sb3_uwsn.extras import require
from sb3_uwsn.files import claimed
from sb3_uwsn.sweeps.backends import Outcomes, run_here, run_locally
from sb3_uwsn.sweeps.cells import Cell, Failure
from sb3_uwsn.sweeps.fingerprint import our_code
from sb3_uwsn.sweeps.inputs import Inputs
from sb3_uwsn.sweeps.plan import plan
from sb3_uwsn.sweeps.results import SweepResults
from sb3_uwsn.sweeps.spec import Sweep
from sb3_uwsn.sweeps.store import Store

logger = logging.getLogger(__name__)


def run_sweep(
    sweep: str | Path | dict[str, Any],
    out: str | Path,
    n_jobs: int | None = None,
    cluster: str | None = None,
    progress_bar: bool = False,
    trust: bool = False,
) -> SweepResults:
    """Run each cell that ``out`` does not hold yet, store it as soon as it ends, and write the tables.

    A cell that fails is listed in the result's ``failures``, and the others go on.

    :param sweep: A sweep file, whose paths are relative to its folder, or a dict of the same form.
    :param out: The folder of the results. While the sweep runs, another one is refused there.
    :param n_jobs: How many cells run at a time on this machine; by default one for each core. With 1 they run in this
        process.
    :param cluster: The address of a Dask scheduler, to run them there instead.
    :param progress_bar: Whether to show one.
    :param trust: Whether a model file may run pickled code, and an algorithm may come from any installed package.
    """
    if n_jobs is not None and (n_jobs < 1 or cluster):
        raise InputError("the number of jobs is for this machine alone: give 1 or more, and none with a cluster")
    if cluster:
        require("dask", "distributed")
    spec, cells, inputs = _read(sweep, trust)
    with claimed(out) as folder:
        store = Store(folder)
        records = {cell.key: store.read(cell) for cell in cells}
        n_reused = sum(records[cell.key] is not None for cell in cells)
        missing = list({cell.key: cell for cell in cells if records[cell.key] is None}.values())
        logger.info("%d cells: %d stored, %d to run.", len(cells), n_reused, len(cells) - n_reused)

        causes = {}
        if missing:
            if n_others := store.n_from_other_code(set(records), our_code()):
                logger.info("%d stored cells come from other versions of the code. They are kept, not used.", n_others)
            with closing(_start(missing, inputs.contents, n_jobs, cluster, folder)) as outcomes:
                bar = tqdm(outcomes, total=len(missing), unit="cell", disable=not progress_bar, leave=False)
                for cell, outcome in bar:
                    if isinstance(outcome, Failure):
                        causes[cell.key] = outcome.message
                        report = store.write_failure(cell, outcome)
                        logger.warning("%s failed: %s (see %s)", cell, outcome.message, report)
                    else:
                        records[cell.key] = store.write(cell, outcome)

        finished = [(cell, record) for cell in cells if (record := records[cell.key])]
        failures = {str(cell): causes[cell.key] for cell in cells if cell.key in causes}
        results = SweepResults(store, spec.reference_name, finished, failures, n_reused)
        results.write(folder)
    return results


def _read(sweep: str | Path | dict[str, Any], trust: bool) -> tuple[Sweep, list[Cell], Inputs]:
    if isinstance(sweep, dict):
        spec = Sweep(**sweep)
        inputs = Inputs(Path.cwd(), trust)
        source = "the sweep"
    else:
        spec = Sweep.from_yaml(sweep)
        inputs = Inputs(Path(sweep).expanduser().resolve().parent, trust)
        source = str(sweep)
    try:
        return spec, plan(spec, inputs), inputs
    except ScenarioError as error:
        raise ScenarioError(f"{source}: {error}") from None


def _start(
    cells: Sequence[Cell], files: dict[str, bytes], n_jobs: int | None, cluster: str | None, out: Path
) -> Outcomes:
    if cluster:
        from sb3_uwsn.sweeps.cluster import run_on_cluster

        name = hashlib.sha256(f"{platform.node()} {out.resolve()}".encode()).hexdigest()[:16]
        return run_on_cluster(cells, files, cluster, f"sb3_uwsn-{name}")
    return run_here(cells, files) if n_jobs == 1 else run_locally(cells, files, n_jobs or cpu_count())
