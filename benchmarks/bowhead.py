"""The track starter on real bowhead whale calls: how well does a fix predict a bearing that it has not seen?

    python benchmarks/bowhead.py FOLDER

The folder holds three files of github.com/fpetersma/bowhead_whale_ASCR (MIT), under these names:

    layout_dasar.tsv             DASARs.txt
    bearings_dasar_bowhead.csv   bearings_31-08-2010_successful-loc.csv
    levels_dasar_bowhead.csv     received_levels_31-08-2010_successful-loc.csv

Each bearing of each call that four or more recorders heard is left out in turn, with its level. Every second call
was used to design the starter and to set the ``bowhead`` scenario; the others are held out.
"""

import argparse
from pathlib import Path

import numpy as np

from sb3_uwsn import read_bearings, read_layout
from sb3_uwsn.live import locate
from sb3_uwsn.live.replay import robust_sigma
from sb3_uwsn.scenario.presets import resolve


def least_squares(positions, bearings):
    """The point with the least sum of squared distances to the lines of bearing."""
    heard = np.isfinite(bearings)
    normals = np.column_stack([np.cos(bearings[heard]), -np.sin(bearings[heard])])
    return np.linalg.lstsq(normals, (normals * positions[heard, :2]).sum(1))[0]


def left_out_errors(fix, positions, bearings, levels):
    """One call's errors in rad."""
    errors = []
    for node in np.flatnonzero(np.isfinite(bearings)):
        others = np.arange(len(bearings)) != node
        place = fix(np.where(others, bearings, np.nan), np.where(others, levels, np.nan))
        errors.append(bearings[node] - np.arctan2(*(place - positions[node, :2])))
    return np.array(errors)


def summarise(calls):
    """The robust sigma, with a 95% interval from resampling whole calls."""
    generator = np.random.default_rng(0)
    draws = [generator.integers(len(calls), size=len(calls)) for _ in range(300)]
    low, high = np.percentile([robust_sigma(np.concatenate([calls[i] for i in draw])) for draw in draws], (2.5, 97.5))
    return f"{robust_sigma(np.concatenate(calls)):5.2f}° ({low:.1f} to {high:.1f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    source = {"path": folder / "layout_dasar.tsv", "where": {"year": 2010, "site": 5}, "positive_west": True}
    scenario, layout = resolve(scenario="bowhead", layout=source, tracker="calibrating"), read_layout(**source)
    log = read_bearings(folder / "bearings_dasar_bowhead.csv", levels_path=folder / "levels_dasar_bowhead.csv")
    log = log.for_layout(layout)
    rows = np.flatnonzero(np.isfinite(log.bearings).sum(1) >= 4)

    fixes = {
        "starter": lambda bearings, levels: locate(scenario, bearings, levels).estimate,
        "starter, no levels": lambda bearings, levels: locate(scenario, bearings).estimate,
        "least squares": lambda bearings, levels: least_squares(layout.positions, bearings),
    }
    print(f"{len(rows):,} calls, {np.isfinite(log.bearings[rows]).sum():,} left-out bearings")
    print(f"{'':20}{'held out':24}{'tuning':24}{'all':24}calls without a fix")
    for name, fix in fixes.items():
        calls = [left_out_errors(fix, layout.positions, log.bearings[row], log.levels[row]) for row in rows]
        figures = "".join(f"{summarise(part):24}" for part in (calls[1::2], calls[::2], calls))
        print(f"{name:20}{figures}{sum(not np.isfinite(errors).all() for errors in calls)}")


if __name__ == "__main__":
    main()
