"""The filter and the smoother of ``sb3-uwsn track``: on a sea trial, and on simulated buoys.

    python benchmarks/field.py trial LOG TRUTH     the sea trial, with a declination of 11.7°
    python benchmarks/field.py coverage            simulated logs with errors of several sizes

The trial is Data/DIFAR_single_buoy_308.csv of github.com/TaikiSan21/SonoBuoy, up to its 15th playback. LOG has its
columns Buoy, UTC, DIFARBearing, SignalAmplitude, BuoyLat and BuoyLong, and TRUTH has UTC, BoatLat and BoatLong.
"""

import argparse
from pathlib import Path

import numpy as np
from simulated_buoys import Errors, hop, simulate

from sb3_uwsn import read_bearings
from sb3_uwsn.live.log_track import track_log
from sb3_uwsn.live.truth import read_truth, true_positions
from sb3_uwsn.scenario.sources import TracksFile

FIRST_SEED = 1000
"""Lower seeds served to design the method."""

CASES = {
    "Small errors": {"errors": Errors(2, 1, 30, 2, 0.02)},
    "Usual errors": {},
    "Large errors": {"errors": Errors(10, 8, 200, 8, 0.15)},
    "Long-lasting errors": {"errors": Errors(3, 6, 600, 5, 0.1)},
    "No persistent error": {"errors": Errors(4, 0, 30, 4, 0.05)},
    "Sensors 50 m astray": {"errors": Errors(stray=50)},
    "A boat that stops and goes": {"move": hop},
    "3 buoys": {"n_buoys": 3},
    "7 buoys on a ring of 5 km": {"n_buoys": 7, "radius": 5000},
    "No silences": {"n_bursts": 1, "n_calls": 400},
    "Silences of hours": {"silence": 10_000, "n_bursts": 10},
    "Each buoy misses half the bursts": {"deaf": 0.5},
    "Far buoys miss most calls": {"reach": 1600, "errors": Errors(4, 7, 800, 6, 0.05, 25)},
}


def trial(log, truth):
    track = track_log(read_bearings(log, declination_deg=11.7))
    recording = track.recording
    pieces = read_truth(TracksFile(path=truth), recording.log, recording.layout.origin)
    print(track.scores(true_positions(pieces, recording.log)).round(3), track.nodes.round(2).to_string(), sep="\n")


def coverage(n_seeds):
    print("Case | RMS error: filter, smoothed (m) | Held: filter, smoothed (% ± standard error) | Biases held (%)")
    for name, settings in CASES.items():
        rows = []
        for seed in range(FIRST_SEED, FIRST_SEED + n_seeds):
            simulated = simulate(seed, **settings)
            track = track_log(read_bearings(simulated.log, time_unit="s"))
            scores = track.scores(simulated.truth_at(track.times))
            low, high = track.nodes["bias_low_deg"], track.nodes["bias_high_deg"]
            has_bias = np.mean((low < simulated.biases) & (simulated.biases < high))
            rows.append([*scores["rmse"], *100 * scores["held"], 100 * has_bias])
        means = np.mean(rows, axis=0)
        errors = np.std(rows, axis=0, ddof=1) / np.sqrt(n_seeds)
        held = ", ".join(f"{mean:.1f} ± {error:.1f}" for mean, error in zip(means[2:4], errors[2:4], strict=True))
        print(f"{name} | {means[0]:.0f}, {means[1]:.0f} | {held} | {means[4]:.0f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["trial", "coverage"])
    parser.add_argument("files", type=Path, nargs="*")
    parser.add_argument("--seeds", type=int, default=12)
    arguments = parser.parse_args()
    {"trial": trial, "coverage": lambda: coverage(arguments.seeds)}[arguments.part](*arguments.files)


if __name__ == "__main__":
    main()
