"""Running cells on an existing Dask cluster, which shares no disk with this machine."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import cast

from distributed import Client, Reschedule, Worker, WorkerPlugin, as_completed, get_worker

from sb3_uwsn.sweeps.backends import Bench, Outcomes
from sb3_uwsn.sweeps.cells import Cell, Failure, Outcome

logger = logging.getLogger(__name__)


class BenchPlugin(WorkerPlugin):
    """Carries the input files to each worker, also to one that joins later."""

    def __init__(self, files: dict[str, bytes]) -> None:
        self.files = files

    def setup(self, worker: Worker) -> None:
        self.bench = Bench(self.files, worker.local_directory)
        self.files = {}  # they are on disk now

    def teardown(self, worker: Worker) -> None:
        self.bench.close()


def run_on_worker(cell: Cell, plugin: str) -> Outcome:
    """The task for one cell. It takes one of the worker's threads."""
    bench = cast(BenchPlugin, get_worker().plugins[plugin]).bench
    outcome = bench.run(cell)
    if isinstance(outcome, Failure) and bench.closed:  # the worker is leaving, and the cell is not at fault
        raise Reschedule
    return outcome


def run_on_cluster(cells: Sequence[Cell], files: dict[str, bytes], address: str, name: str) -> Outcomes:
    """Run the cells on a cluster. Dask gives those of a lost worker to another.

    :param name: Stands for the sweep on the workers. A rerun under that name clears what a killed run left there.
    """
    with Client(address, set_as_default=False) as client:
        client.register_plugin(BenchPlugin(files), name=name)
        try:
            if not client.nthreads():
                logger.info("The cluster has no workers yet. The cells will start when one joins.")
            waiting = {client.submit(run_on_worker, cell, name, pure=False): cell for cell in cells}
            for future in as_completed(waiting, loop=client.loop):
                try:
                    outcome = future.result()
                except Exception as error:
                    outcome = Failure(f"the cluster lost it: {type(error).__name__}: {error}")
                yield waiting.pop(future), outcome
                future.release()
        finally:
            if client.status == "running":
                with suppress(OSError):
                    client.unregister_worker_plugin(name)
