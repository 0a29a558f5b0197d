"""Look-ahead over several steps on the predicted track, with greedy as the base policy."""

import math
from typing import NamedTuple

import numpy as np

from sb3_uwsn.envs.task import build_task, priced_cost
from sb3_uwsn.jit import borrow, inner, kernel
from sb3_uwsn.models.slots import propagation
from sb3_uwsn.network import cycle
from sb3_uwsn.network.cluster import form_cluster
from sb3_uwsn.network.memory import Networks, one
from sb3_uwsn.physics import symmetric
from sb3_uwsn.physics.motion import X, Y, Z
from sb3_uwsn.physics.symmetric import ZERO
from sb3_uwsn.planning.objective import Objective, good_subsets, losses, packed_row
from sb3_uwsn.planning.problem import Problem
from sb3_uwsn.schedulers.base import EnvLike, Scheduler
from sb3_uwsn.schedulers.one_step import checked, counted
from sb3_uwsn.subsets import NO_ITEM
from sb3_uwsn.tracking.angles import sight
from sb3_uwsn.tracking.information import information
from sb3_uwsn.tracking.linearisation import in_rows, propagate
from sb3_uwsn.tracking.predictor import move_mean
from sb3_uwsn.tracking.state import HEARD, n_states, position_covariance

MAX_DEPTH = 100
ENTRIES_PER_PART = 2_000_000
"""A large batch is decided in parts whose work arrays hold about this many numbers."""


class _Forecast(NamedTuple):
    """The present step and those ahead, as the base policy would meet them."""

    n_available: np.ndarray  # (steps, batch)
    priors: np.ndarray  # (steps, batch, 6) the information about the position before the step, 1/m²
    information: np.ndarray  # (steps, batch, n_candidates, 6) 1/m²
    costs: np.ndarray  # (steps, batch, n_candidates) as the reward charges them
    plan: np.ndarray  # (steps, batch, most members) the base policy's choices


@inner
def _absorb(net: Networks, informations: np.ndarray, subset: np.ndarray, slopes: np.ndarray) -> float:
    """Shrink the covariance as the subset's reports would, and return the position's spread in m."""
    dimensions = net.model.dimensions
    covariance = net.covariance
    prior = position_covariance(net)
    added = ZERO
    for i in range(len(subset)):
        if subset[i] != NO_ITEM:
            added = symmetric.add(added, packed_row(informations, subset[i]))
    known = symmetric.inverse(prior, dimensions)
    posterior = symmetric.inverse(symmetric.add(known, added), dimensions)
    removed = symmetric.add(prior, symmetric.scale(posterior, -1.0))
    for s in range(n_states(net)):  # each state follows the position by its regression on it
        shared = covariance[s, X], covariance[s, Y], covariance[s, Z] if dimensions == 3 else 0.0
        slopes[s, 0], slopes[s, 1], slopes[s, 2] = symmetric.times(known, shared)
    for s in range(n_states(net)):
        change = symmetric.times(removed, (slopes[s, 0], slopes[s, 1], slopes[s, 2]))
        for t in range(n_states(net)):
            covariance[s, t] -= symmetric.dot(change, (slopes[t, 0], slopes[t, 1], slopes[t, 2]))
    return math.sqrt(max(symmetric.trace(posterior), 0.0))


@inner
def _implied_source_level(net: Networks) -> float:
    """The mean of the source levels that the candidates' levels imply at the estimated ranges, dB."""
    total = 0.0
    n = net.status.n_candidates
    for c in range(n):
        candidate = net.candidates[c]
        total += candidate.level + propagation(net.model).loss(sight(net.model, net.mean, net.nodes[candidate.node]))
    return total / max(n, 1)


@kernel
def _foresee(task: np.ndarray, future: Networks, source_levels: np.ndarray, forecast: _Forecast, step: int) -> None:
    """Take copies of the networks to ``step`` by the plan, hearing levels without noise, and describe that step."""
    heard = np.empty(future.nodes.shape[1], HEARD)
    slopes = np.empty((future.mean.shape[1], 3))
    for b in range(len(source_levels)):
        net = one(future, b)
        if step == 0:
            source_levels[b] = _implied_source_level(net)
        else:
            chosen = borrow(forecast.plan)[step - 1, b]
            n_heard = 0
            cycle.wake_members(net, chosen)
            _absorb(net, borrow(forecast.information)[step - 1, b], chosen, borrow(slopes))
            cycle.wait(net, net.model.step_time)
            for i in range(len(net.nodes)):
                line = sight(net.model, net.mean, net.nodes[i])
                if line.flat <= net.model.sensing_range:
                    heard[n_heard].node = i
                    heard[n_heard].level = source_levels[b] - propagation(net.model).loss(line)
                    n_heard += 1
            form_cluster(net, borrow(heard)[:n_heard])
        forecast.n_available[step, b] = net.status.n_candidates
        prior = symmetric.inverse(position_covariance(net), net.model.dimensions)
        for entry in range(len(prior)):
            forecast.priors[step, b, entry] = prior[entry]
        for c in range(net.status.n_candidates):
            candidate = net.candidates[c]
            forecast.costs[step, b, c] = priced_cost(task[0], net, candidate)
            matrix = information(net, candidate, sight(net.model, net.mean, net.nodes[candidate.node]))
            for entry in range(len(matrix)):
                forecast.information[step, b, c, entry] = matrix[entry]


@kernel
def _spreads_ahead(
    networks: Networks, scratch: Networks, forecast: _Forecast, n_steps: np.ndarray, options: np.ndarray
) -> np.ndarray:
    """The spread in m (batch, n_options), summed over the steps, of taking each option now and the plan afterwards."""
    totals = np.zeros((len(options), options.shape[1]))
    slopes = np.empty((scratch.mean.shape[1], 3))
    n = networks.model[0].n_motion
    motions = np.empty((len(forecast.plan), 2 * n + 1, n))
    for b in range(len(totals)):
        now = one(networks, b)
        net = one(scratch, b)
        net.status.n_slots = 0  # the nodes' biases and drifts are in the forecast's information already
        net.status.pass_time = now.status.pass_time
        for s in range(n):
            net.mean[s] = now.mean[s]
        motions[:] = 0.0
        for j in range(totals.shape[1]):
            for s in range(n):
                for t in range(n):
                    net.covariance[s, t] = now.covariance[s, t]
            for step in range(n_steps[b]):
                if step > 0:
                    linear = in_rows(borrow(motions)[step])
                    if j == 0:  # the mean takes the same way under every option
                        move_mean(net, net.model.step_time, linear)
                    propagate(net.covariance, n, n, linear)
                subset = borrow(forecast.plan)[step, b] if step else borrow(options)[b, j]
                totals[b, j] += _absorb(net, borrow(forecast.information)[step, b], subset, borrow(slopes))
    return totals


@kernel
def _neighbours(subsets: np.ndarray, n_available: np.ndarray, n_candidates: int, min_size: int) -> np.ndarray:
    """Each subset, followed by those that differ from it in one member (batch, n, size). Spare rows repeat it."""
    batch, width = subsets.shape
    result = np.empty((batch, 1 + width * (n_candidates + 1), width), np.int64)
    for b in range(batch):
        size = 0
        for i in range(width):
            size += subsets[b, i] != NO_ITEM
            for row in range(result.shape[1]):
                result[b, row, i] = subsets[b, i]
        for place in range(NO_ITEM if size > min_size else 0, n_available[b]):
            held = False
            for i in range(size):
                held |= subsets[b, i] == place
            for i in range(0 if held else min(size + 1, width)):
                result[b, 1 + (place + 1) * width + i, i] = place
    return result


class Rollout(Scheduler):
    """Chooses by the reward that the coming steps would bring: their spreads, plus the price of this step's energy.

    Greedy is first run along the predicted track, with the clusters that would form there. Then each subset on a
    shortlist takes the place of its first choice, and the covariance is carried through the rest of its plan. The
    look-ahead stops where the pass ends. Nothing is enumerated.

    :param energy_weight: Multiplies the reward's price of energy. By default it is the scenario's.
    :param depth: The steps to look at after this one.
    :param shortlist: How many subsets to try: greedy's, and the best of those that differ from it in one member.
    :param base_price: Multiplies the price at which greedy strikes the reward's balance, in the base policy.
    """

    trade_off = "energy_weight"

    def __init__(
        self,
        env: EnvLike,
        energy_weight: float | None = None,
        depth: int = 8,
        shortlist: int = 8,
        base_price: float = 1.0,
    ) -> None:
        super().__init__(env)
        scenario = self.scenario
        scale = self.observer.scale
        weight = scenario.reward.energy_weight if energy_weight is None else energy_weight
        self.energy_weight = checked("energy_weight", weight, 1000)
        self.base_price = checked("base_price", base_price)
        self.depth = counted("depth", depth, 0, MAX_DEPTH)
        self.shortlist = counted("shortlist", shortlist)
        self._task = build_task(scenario.replace(reward={"energy_weight": self.energy_weight}), scale)

    def choose(self, problem: Problem) -> np.ndarray:
        networks = problem.networks
        entries = self.scenario.n_candidates * (self.sizes[1] ** 2 + 7 * (self.depth + 1))
        entries += sum(field[0].nbytes for field in networks[1:]) // 8
        n_rows = max(ENTRIES_PER_PART // entries, 1)
        firsts = range(0, len(networks.status), n_rows)
        return np.concatenate([self._choose_part(networks.rows(slice(first, first + n_rows))) for first in firsts])

    def _choose_part(self, networks: Networks) -> np.ndarray:
        rows = np.arange(len(networks.status))
        n_candidates = self.scenario.n_candidates
        steps_left = networks.status["pass_length"] - networks.status["step"]
        n_steps = np.clip(steps_left, 1, self.depth + 1)
        future = networks.rows(rows)
        forecast = self._forecast(future, n_steps.max())

        neighbours = _neighbours(forecast.plan[0], forecast.n_available[0], n_candidates, self.sizes[0])
        scores = losses(self._base_objective(forecast, 0), neighbours)
        scores[:, 1:][scores[:, 1:] == scores[:, :1]] = np.inf  # repeats
        options = neighbours[rows[:, None], scores.argsort(kind="stable")[:, : self.shortlist]]

        costs = np.where(options == NO_ITEM, 0, forecast.costs[0][rows[:, None, None], options]).sum(2)
        spreads = _spreads_ahead(networks, future, forecast, n_steps, options)
        return options[rows, (spreads / self.observer.scale.spread + costs).argmin(1)]

    def _forecast(self, future: Networks, n_steps: int) -> _Forecast:
        """Run the base policy on networks that may be changed."""
        shape = (n_steps, len(future.status))
        n_candidates = self.scenario.n_candidates
        forecast = _Forecast(
            np.empty(shape, np.int64),
            np.empty((*shape, 6)),
            np.zeros((*shape, n_candidates, 6)),
            np.zeros((*shape, n_candidates)),
            np.empty((*shape, self.sizes[1]), np.int64),
        )
        source_levels = np.empty(len(future.status))
        for step in range(n_steps):
            _foresee(self._task, future, source_levels, forecast, step)
            forecast.plan[step] = good_subsets(self._base_objective(forecast, step), *self.sizes)
        return forecast

    def _base_objective(self, forecast: _Forecast, step: int) -> Objective:
        scale = self.observer.scale
        n_available = forecast.n_available[step]
        costs = forecast.costs[step] * (self.base_price * scale.greedy_price / scale.price)
        weight = np.full(len(costs), 1 / scale.spread)
        offset = np.zeros(len(costs))
        matrices = forecast.priors[step], forecast.information[step]
        return Objective(False, self.scenario.dimensions, n_available, *matrices, costs, weight, offset)
