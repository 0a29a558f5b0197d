"""Sweeps: scenarios x schedulers or algorithms x seeds, on local cores or on a Dask cluster."""

from sb3_uwsn.sweeps.results import SweepResults
from sb3_uwsn.sweeps.runner import run_sweep

__all__ = ["SweepResults", "run_sweep"]
