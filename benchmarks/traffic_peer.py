"""Our tracker against Stone Soup's JPDA, on the same reports of ten targets. Usage: traffic_peer.py N_EPISODES

The reports are those of `greedy` on eight nodes. With *given births*, each tracker is cued when a target is first
heard. Only Stone Soup's is told when it has left.

Stone Soup's is its exact JPDA with an extended Kalman filter, which takes one node after
another; it is told which tracks each node can hear, and its detection probability and gate are tuned on other episodes.
With *true associations*, our tracker is told which bearing is whose, and finds its own births.
"""

import timing  # noqa: F401, I001 (it must come before NumPy)

import sys
import time
from datetime import datetime, timedelta
from itertools import product

import numba
import numpy as np
from results import SEED, table
from stonesoup.dataassociator.probability import JPDAwithEHM2
from stonesoup.functions import gm_reduce_single
from stonesoup.hypothesiser.probability import PDAHypothesiser
from stonesoup.models.measurement.nonlinear import Cartesian2DToBearing
from stonesoup.models.transition.linear import CombinedLinearGaussianTransitionModel, ConstantVelocity
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.types.angle import Bearing
from stonesoup.types.array import StateVectors
from stonesoup.types.detection import Detection
from stonesoup.types.state import GaussianState
from stonesoup.types.track import Track
from stonesoup.updater.kalman import ExtendedKalmanUpdater

from sb3_uwsn import OnlineTracker, make_scheduler
from sb3_uwsn.envs.traffic.simulator import TrafficSimulator
from sb3_uwsn.evaluation import episode_seeds, gospa
from sb3_uwsn.live.nodes import Nodes
from sb3_uwsn.live.traffic import kernels
from sb3_uwsn.scenario.outline import distances_beyond
from sb3_uwsn.scenario.presets import TRAFFIC_ID, resolve
from sb3_uwsn.sweeps.results import mean_interval
from sb3_uwsn.traffic import fusion, memory
from sb3_uwsn.traffic.state import TrafficState

SCENARIO = resolve(TRAFFIC_ID, traffic={"n_targets": 10}, cluster_size=8, n_steps=100)
DT = SCENARIO.step_time
CUE = np.diag([20.0, 20.0, 2.0, 2.0]) ** 2
START = datetime(2020, 1, 1)


def record(seed):
    """The nodes, the field's edges and, for each step, the reports, the births, who is about and who is inside."""
    simulator = TrafficSimulator(SCENARIO)
    greedy = make_scheduler("greedy", SCENARIO)
    generator = np.random.default_rng(seed)
    simulator.seed([seed])
    observations = simulator.reset()
    known = set()
    steps = []
    for _ in range(SCENARIO.n_steps):
        crowd = simulator.crowds.targets[0, : simulator.crowds.census["n_targets"][0]].copy()
        step = simulator.step(greedy.decide(observations))
        observations = step.observations
        members = step.members[0, : step.outcomes["n_members"][0]].tolist()
        reports = {node: step.reports[0, i, :n] for i, (node, n) in enumerate(members) if n >= 0}
        heard = {source for report in reports.values() for source in report["source"].tolist()} - known
        known |= heard
        states = {serial: state for serial, *state in crowd[["episode", "east", "north", "vx", "vy"]].tolist()}
        births = {serial: generator.multivariate_normal(states[serial], CUE) for serial in sorted(heard - {-1})}
        steps.append((reports, births, set(states), step.targets["position"][0, : step.outcomes["n_targets"][0]]))
    return simulator.state().node_positions, simulator.site.edges, steps


def score(episode, estimates):
    _, edges, steps = episode
    points = (np.reshape(each, (-1, 2)) for each in estimates)
    inside = (each[distances_beyond(edges, each) <= 0] for each in points)
    return np.mean([gospa(step[3], each, SCENARIO.cutoff).total for step, each in zip(steps, inside, strict=True)])


def stone_soup(episode, detection=0.8, gate=0.999):
    nodes, _, steps = episode
    motion = CombinedLinearGaussianTransitionModel([ConstantVelocity(SCENARIO.target.process_noise)] * 2)
    predictor, updater = KalmanPredictor(motion), ExtendedKalmanUpdater(None)
    clutter = SCENARIO.traffic.false_alarms / (2 * np.pi)
    hypothesiser = PDAHypothesiser(predictor, updater, clutter, prob_detect=detection, prob_gate=gate)
    associator = JPDAwithEHM2(hypothesiser)
    noise_level = TrafficSimulator(SCENARIO).networks.model["noise_level"][0]
    order = [0, 2, 1, 3]
    tracks = {}
    yield
    for number, (reports, births, about, _) in enumerate(steps):
        now = START + timedelta(seconds=number * DT)
        tracks = {
            serial: Track(predictor.predict(own, timestamp=now)) for serial, own in tracks.items() if serial in about
        }
        tracks |= {
            serial: Track(GaussianState(cue[order], CUE[order][:, order], now)) for serial, cue in births.items()
        }
        for node, report in reports.items():
            place = nodes[node, :2]
            near = {
                own for own in tracks.values() if np.hypot(*(own.mean[[0, 2], 0] - place)) < 1.1 * SCENARIO.sensor.range
            }
            detections = set()
            for azimuth, level, _ in report.tolist():
                variance = np.radians(2) ** 2 + np.radians(10) ** 2 / 10 ** ((level - 2 - noise_level) / 10)
                model = Cartesian2DToBearing(4, (0, 2), np.array([[1.2 * variance]]), translation_offset=place[:, None])
                detections.add(Detection([Bearing(np.pi / 2 - azimuth)], timestamp=now, measurement_model=model))
            for own, hypotheses in associator.associate(near, detections, now).items() if near and detections else ():
                states = [updater.update(each) if each else each.prediction for each in hypotheses]
                means = StateVectors([state.state_vector for state in states])
                covariances = np.stack([state.covar for state in states], axis=2)
                weights = np.array([each.probability for each in hypotheses], float)
                own.append(GaussianState(*gm_reduce_single(means, covariances, weights), now))
        yield [own.mean[[0, 2], 0] for own in tracks.values()]


def ours(episode, has_births=False, has_levels=True):
    """Through `OnlineTracker`. With given births it expects no others, and is not told of deaths."""
    nodes, _, steps = episode
    scenario = SCENARIO.replace(traffic={"n_targets": 0}) if has_births else SCENARIO
    tracker = OnlineTracker(scenario, "all", nodes)
    yield
    for number, (reports, births, *_) in enumerate(steps):
        for cue in births.values() if has_births else ():
            tracker.cue(number * DT, cue[:2], cue[2:], CUE)
        bearings = {node: report["azimuth"] for node, report in reports.items()}
        levels = {node: report["level"] for node, report in reports.items()} if has_levels else None
        yield tracker.accept(number * DT, bearings, levels).tracks.positions


@numba.njit
def _fuse_labelled(networks, owners, index, azimuths, levels, sources):
    """The tracker's own phases, with the truth in place of `associate`. `owners` has the source of each track."""
    net = memory.one(networks, 0)
    room = fusion.make_room(networks, len(sources))
    sightings = fusion.weigh(net, net.nodes[index], azimuths, levels, room)
    end = net.status.n_tracks
    for j, source in enumerate(sources):
        is_new = source >= 0 and source not in owners[:end]
        room.bearings[0, j], room.bearings[1, j] = 0.99, is_new
        for i in range(len(sightings)):
            room.pairings[0, i, j] = owners[sightings[i].track] == source
        if is_new:
            owners[end] = source
            end += 1
    fusion.absorb(net, index, azimuths, levels, sightings, room)


def ours_with_true_associations(episode):
    nodes, _, steps = episode
    networks = kernels.deployed(Nodes(SCENARIO.replace(layout=nodes, traffic={"least_nodes": 2})))
    tracks = networks.tracks[0]
    owners = np.zeros(len(tracks), np.int64)
    nobody = np.array([(0.0, -1, *[np.nan] * 4)], kernels.ARRIVAL)
    for reports, *_ in steps:
        for node, report in reports.items():
            _fuse_labelled(networks, owners, node, *(report[field].copy() for field in ("azimuth", "level", "source")))
        tracks["n_opened"] = owners  # which moves with a track, as the list is closed up
        kernels.take_in(networks, -1e-9, nobody, False)  # a moment passes, and the tracks are reviewed
        yield TrafficState(networks).tracks.positions
        kernels.take_in(networks, -DT, nobody, False)
        owners[:] = tracks["n_opened"]


def run(tracker, episodes, **options):
    """Each episode's GOSPA, and the CPU seconds of a step. The set-up before a tracker's first answer is not timed."""
    scores = []
    seconds = 0.0
    for episode in episodes:
        answers = tracker(episode, **options)
        if tracker is not ours_with_true_associations:
            next(answers)
        start = time.process_time()
        estimates = list(answers)
        seconds += time.process_time() - start
        scores.append(score(episode, estimates))
    return np.array(scores), seconds / len(episodes) / SCENARIO.n_steps


if __name__ == "__main__":
    tuning = [record(seed) for seed in episode_seeds(2, 7001)]
    tried = [{"detection": detection, "gate": gate} for detection, gate in product((0.6, 0.9), (0.99, 0.9999))]
    best = min(tried, key=lambda options: run(stone_soup, tuning, **options)[0].mean())
    episodes = [record(seed) for seed in episode_seeds(int(sys.argv[1]), SEED)]
    run(ours, episodes[:1], has_births=True)  # which loads the kernels
    runs = {
        f"Stone Soup, given births, {best}": run(stone_soup, episodes, **best),
        "Ours, given births": run(ours, episodes, has_births=True),
        "Ours, given births, no levels": run(ours, episodes, has_births=True, has_levels=False),
        "Ours": run(ours, episodes),
        "Ours, true associations": run(ours_with_true_associations, episodes),
    }
    (peer, peer_seconds), *_, (told, _) = runs.values()
    rows = []
    for name, (scores, seconds) in runs.items():
        figures = [
            "{:.3g} ({:.3g} to {:.3g})".format(*mean_interval(each)) for each in (scores, scores / peer, scores / told)
        ]
        rows.append([name, *figures, f"{1e3 * seconds:.3g}", f"{peer_seconds / seconds:.0f}"])
    table(
        ["Tracker", "GOSPA, m", "over Stone Soup's", "over that with true associations", "ms a step", "Times as fast"],
        rows,
    )
