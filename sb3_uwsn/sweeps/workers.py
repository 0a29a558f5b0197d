"""The processes in which cells run, on this machine or beside a Dask worker.

A process runs one cell at a time, on one thread. So cells share no random numbers, results do not depend on the
number of cores, and a crash takes one cell with it. The standard pools give up all their work when one process dies,
and Dask's workers may not start them, hence the plain pipes.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
_READY = b"sb3_uwsn: the replies start here\n"
"""Python may print while it starts, as a cluster's ``sitecustomize`` does. What comes before this line is no reply."""


class ProcessDiedError(RuntimeError):
    """A process ended without answering."""


class Processes:
    """A pool that grows to the number of threads which call it at once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._started: list[subprocess.Popen[bytes]] = []
        self._idle: list[subprocess.Popen[bytes]] = []
        self._closed = False

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The result of a function that raises nothing. If its process dies, a new one tries once more."""
        for retry in (False, True):
            process = self._take(fresh=retry)
            assert process.stdin and process.stdout
            try:
                pickle.dump((function, arguments), process.stdin)
                process.stdin.flush()
                result = pickle.load(process.stdout)
            except (OSError, EOFError, ValueError, pickle.UnpicklingError):
                _stop(process)
            else:
                self._idle.append(process)
                return result
        status = process.returncode
        how = (
            f"was killed by signal {-status} (9 often means too little memory)" if status < 0 else f"exited ({status})"
        )
        raise ProcessDiedError(f"its process {how}, also on a second try")

    def close(self) -> None:
        """Stop every process, busy or not."""
        with self._lock:
            self._closed = True
        for process in self._started:
            _stop(process)

    def _take(self, fresh: bool) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._closed:
                raise ProcessDiedError("the sweep was stopped")
            if self._idle and not fresh:
                return self._idle.pop()
            settings = dict.fromkeys(_THREAD_LIMITS, "1") | {"PYTHONPATH": os.pathsep.join(sys.path)}
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | settings,
                start_new_session=True,  # Ctrl-C is for the parent, which then stops its processes
            )
            self._started.append(process)
        _pass_on_greetings(process)
        return process


def _pass_on_greetings(process: subprocess.Popen[bytes]) -> None:
    """Wait until a new process is ready or has ended, and show what it printed on the way."""
    assert process.stdout
    with suppress(ValueError):  # the pipe is closed if the sweep is stopped meanwhile
        for line in process.stdout:
            sys.stderr.write(line.removesuffix(_READY).decode(errors="replace"))
            if line.endswith(_READY):
                break


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()
    for pipe in filter(None, (process.stdin, process.stdout)):
        with suppress(OSError):
            pipe.close()


def serve() -> None:
    """Answer calls until the parent goes, however it goes. What a cell prints goes to standard error."""
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    replies.write(_READY)
    replies.flush()
    calls: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(requests))
        except EOFError:
            os._exit(0)
        except BaseException as error:
            calls.put(error)

    threading.Thread(target=listen, daemon=True).start()
    while not isinstance(call := calls.get(), BaseException):
        function, arguments = call
        pickle.dump(function(*arguments), replies)
        replies.flush()
        sys.stdout.flush()
    raise call
