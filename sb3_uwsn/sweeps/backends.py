"""Where cells run: in this process, on this machine's cores, or on a Dask cluster.

Each backend yields every cell with its outcome, as soon as there is one.
"""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from tempfile import TemporaryDirectory

from sb3_uwsn.sweeps.cells import Cell, Failure, Outcome
from sb3_uwsn.sweeps.work import run_cell
from sb3_uwsn.sweeps.workers import ProcessDiedError, Processes

Outcomes = Generator[tuple[Cell, Outcome], None, None]


class Bench:
    """One machine's part in a sweep: a copy of the input files, and the processes that run cells.

    :param files: The content of each input file, by its name in the cells.
    :param parent: Where to keep the copy. By default the system's temporary folder.
    """

    def __init__(self, files: dict[str, bytes], parent: str | None = None) -> None:
        self._temporary = TemporaryDirectory(prefix="sb3_uwsn-", dir=parent)
        self._processes = Processes()
        self.folder = Path(self._temporary.name).resolve()
        self.closed = False
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content)

    def run(self, cell: Cell) -> Outcome:
        """Run a cell in another process. Several threads may call this at once."""
        try:
            return self._processes.call(run_cell, cell, self.folder)
        except ProcessDiedError as error:
            return Failure(str(error))

    def close(self) -> None:
        """Stop the processes and remove the copy."""
        self.closed = True
        self._processes.close()
        self._temporary.cleanup()


def run_locally(cells: Sequence[Cell], files: dict[str, bytes], n_jobs: int) -> Outcomes:
    """Run ``n_jobs`` cells at a time, each in a process of its own."""
    bench = Bench(files)
    threads = ThreadPoolExecutor(n_jobs)
    try:
        waiting = {threads.submit(bench.run, cell): cell for cell in cells}
        for future in as_completed(waiting):
            yield waiting.pop(future), future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        bench.close()


def run_here(cells: Sequence[Cell], files: dict[str, bytes]) -> Outcomes:
    """Run one cell after another in this process, where a debugger can follow them."""
    bench = Bench(files)
    try:
        for cell in cells:
            yield cell, run_cell(cell, bench.folder)
    finally:
        bench.close()
