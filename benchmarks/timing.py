"""The benchmarks' timer. Import it before NumPy and PyTorch: it holds them to one thread.

Times are CPU seconds. Contenders take turns, so a change in the machine's load falls on all of them alike, and only
ratios within one run mean anything.
"""

import os
import statistics
import subprocess
import sys
import time

for _name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[_name] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
os.environ["JAX_PLATFORMS"] = "cpu"


def seconds_per_call(work, seconds=0.5):
    """Call ``work()`` for about ``seconds``, and at least once."""
    if isinstance(work, Remote):
        return work.seconds_per_call(seconds)
    calls, batch, start = 0, 1, time.process_time()
    while True:
        for _ in range(batch):
            work()
        calls += batch
        spent = time.process_time() - start
        if spent >= seconds:
            return spent / calls
        batch = calls // 4 + 1  # reading the clock costs more than the quickest work


def race(contenders, seconds=0.5, rounds=5):
    """Median seconds per call for each entry of ``{name: work}``, after one round to warm up."""
    times = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, work in contenders.items():
            times[name].append(seconds_per_call(work, seconds))
    return {name: statistics.median(values[1:]) for name, values in times.items()}


class Remote:
    """Work in another interpreter, for a peer with its own dependencies. The command must call :func:`serve`."""

    def __init__(self, *command):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
        self.status = self.process.stdout.readline().strip() or "it failed to start"

    def seconds_per_call(self, seconds):
        print(seconds, file=self.process.stdin)
        return float(self.process.stdout.readline())

    def close(self):
        self.process.communicate()


def serve(make_work):
    """Time ``make_work()``'s result whenever a :class:`Remote` asks."""
    replies, sys.stdout = sys.stdout, sys.stderr
    try:
        work = make_work()
    except ModuleNotFoundError as error:
        print(f"{error.name} is not installed", file=replies, flush=True)
        return
    print("ready", file=replies, flush=True)
    for line in sys.stdin:
        print(seconds_per_call(work, float(line)), file=replies, flush=True)


def race_with_peers(contenders, peer_commands, **options):
    """:func:`race`, joined by ``{name: command}`` in other interpreters. A peer that cannot run is skipped."""
    peers = {name: Remote(*command) for name, command in peer_commands.items()}
    try:
        for name, peer in peers.items():
            if peer.status != "ready":
                print(f"Skipped {name}: {peer.status}. See --peers-python.")
        return race(contenders | {name: peer for name, peer in peers.items() if peer.status == "ready"}, **options)
    finally:
        for peer in peers.values():
            peer.close()
