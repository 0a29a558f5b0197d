"""Time read_tracks against a bare pandas.read_csv with date parsing, on the same generated AIS files.

Usage: python benchmarks/readers.py [--rows 1000000] [--repeats 3]
"""

import argparse
import logging
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from sb3_uwsn import read_tracks

DANISH_FORMAT = "%d/%m/%Y %H:%M:%S"


def traffic(rows, interval):
    """Interleaved fixes of vessels that report every ``interval`` seconds; a third are moored, and a few are wild."""
    rng = np.random.default_rng(0)
    each = min(1000, rows // 10)
    vessels = rows // each
    seconds = rng.uniform(0, 20_000, (vessels, 1)) + np.cumsum(rng.uniform(0.8, 1.2, (vessels, each)), 1) * interval
    speed = rng.uniform(2, 10, (vessels, 1)) * (rng.random((vessels, 1)) > 1 / 3)
    heading = rng.uniform(0, 6.28, (vessels, 1)) + np.cumsum(rng.normal(0, 0.05, (vessels, each)), 1)
    path = np.cumsum(speed * interval * np.exp(1j * heading), 1) + rng.normal(0, 3, (vessels, each))
    fixes = pd.DataFrame(
        {
            "time": pd.Timestamp("2024-03-15") + pd.to_timedelta(seconds.ravel().round(3), "s"),
            "mmsi": np.repeat(219_000_000 + np.arange(vessels), each),
            "lat": (rng.uniform(55, 57, (vessels, 1)) + path.real / 111e3).ravel().round(5),
            "lon": (rng.uniform(9, 12, (vessels, 1)) + path.imag / 62e3).ravel().round(5),
            "sog": np.repeat(speed * 1.94, each).round(1),
            "cog": (np.degrees(heading) % 360).ravel().round(1),
        }
    )
    fixes.loc[rng.random(len(fixes)) < 1e-3, "lon"] += 20
    return fixes.sort_values("time")


def solent(rows):
    fixes = traffic(rows, 10)
    fixes["time"] = fixes.time.dt.round("ms")
    names = ["Time", "MMSI", "Latitude_degrees", "Longitude_degrees", "SOG_knots", "COG_degrees"]
    return fixes.set_axis(names, axis=1), {"parse_dates": ["Time"]}


def marine_cadastre(rows):
    fixes = traffic(rows, 70)
    fixes["time"] = fixes.time.to_numpy("datetime64[s]").astype("U19")
    fixes = fixes.set_axis(["BaseDateTime", "MMSI", "LAT", "LON", "SOG", "COG"], axis=1)
    details = {"Heading": 511, "VesselName": "SEA STAR", "IMO": "IMO9000001", "CallSign": "WDA1234", "VesselType": 70}
    return fixes.assign(**details, Status=0, Length=120, Width=20, Draft=6.5), {"parse_dates": ["BaseDateTime"]}


def danish(rows):
    fixes = traffic(rows, 10)
    codes, moments = pd.factorize(fixes.time.dt.floor("s"))
    fixes["time"] = moments.strftime(DANISH_FORMAT)[codes]
    fixes = fixes.set_axis(["# Timestamp", "MMSI", "Latitude", "Longitude", "SOG", "COG"], axis=1)
    details = {"Type of mobile": "Class A", "Navigational status": "Under way using engine", "Name": "SEA STAR"}
    return fixes.assign(**details), {"parse_dates": ["# Timestamp"], "date_format": DANISH_FORMAT}


def cpu_time(job):
    start = time.process_time()
    job()
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    logging.getLogger("sb3_uwsn").setLevel(logging.ERROR)
    print(f"{'form':<16}{'read_csv, s':>12}{'read_tracks, s':>16}{'ratio':>7}")
    for form in (solent, marine_cadastre, danish):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "ais.csv"
            fixes, options = form(arguments.rows)
            fixes.to_csv(path, index=False)
            jobs = partial(pd.read_csv, path, **options), partial(read_tracks, path)
            bare, ours = np.min([[cpu_time(job) for job in jobs] for _ in range(arguments.repeats)], axis=0)
        print(f"{form.__name__:<16}{bare:>12.3f}{ours:>16.3f}{ours / bare:>7.2f}")


if __name__ == "__main__":
    main()
