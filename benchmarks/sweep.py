"""What a sweep gains from more cores: the wall time of the whole command, start-up included.

Run it on an idle machine: python benchmarks/sweep.py
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd


def seconds(sweep, out, jobs):
    line = [sys.executable, "-m", "sb3_uwsn", "sweep", sweep, "--out", out, "--jobs", str(jobs)]
    start = time.perf_counter()
    subprocess.run(line, check=True, capture_output=True)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--cells", type=int, default=4)
    parser.add_argument("--steps", type=int, default=20_000)
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, with a load of {os.getloadavg()[0]:.1f} before the start")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        text = "{{seeds: {}, algorithms: {{d3qn_per: {{hyperparameters: {{n_timesteps: {}}}}}}}}}"
        sweep = folder / "sweep.yaml"
        sweep.write_text(text.format(1, 100))
        seconds(sweep, folder / "warm-up", 1)  # compiles the kernels, if they are not cached
        sweep.write_text(text.format(options.cells, options.steps))
        serial = seconds(sweep, folder / "one", 1)
        parallel = seconds(sweep, folder / "many", options.jobs)
        rerun = seconds(sweep, folder / "many", options.jobs)
        one, many = (pd.read_csv(folder / out / "cells.csv")[["rmse", "energy"]] for out in ("one", "many"))
    print(f"{options.cells} cells of {options.steps:,} training steps; identical numbers: {one.equals(many)}")
    print(f"1 job: {serial:.1f} s; {options.jobs} jobs: {parallel:.1f} s; gain {serial / parallel:.2f}")
    print(f"a rerun with nothing to do: {rerun:.1f} s")


if __name__ == "__main__":
    main()
