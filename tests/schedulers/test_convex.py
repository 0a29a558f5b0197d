import numpy as np
import pytest
from scipy import optimize

from sb3_uwsn import make_scheduler
from sb3_uwsn.planning.objective import losses
from sb3_uwsn.schedulers.convex import relax

from .problems import LARGE, SCENARIOS, posed, under_way


def relaxed_loss(weights, state, scale, price):
    """The loss and its gradient."""
    total, costs = np.linalg.inv(state.covariance) + np.tensordot(weights, state.information, 1), state.costs
    loss = price * weights @ costs / scale.energy - np.linalg.slogdet(total)[1] / (2 * state.dimensions)
    gains = np.einsum("ij,nji", np.linalg.inv(total), state.information) / (2 * state.dimensions)
    return loss, price * costs / scale.energy - gains


@pytest.mark.parametrize("price", [0, 0.07, 1])
@pytest.mark.parametrize("case", [*SCENARIOS, "large"])
def test_the_relaxation_matches_scipy(case, price):
    scenario = SCENARIOS.get(case, LARGE)
    simulator = under_way(scenario, 2 if case == "large" else 8)[0]
    problem = simulator.observer.pose(simulator.networks)
    least, most = scenario.sizes
    for b, weights in enumerate(relax(simulator.observer.spread_objective(problem, price), least, most)):
        state = simulator.state(b)
        n, arguments = len(state.candidates), (state, simulator.observer.scale, price)
        assert not weights[n:].any() and -1e-12 <= weights.min() <= weights.max() <= 1 + 1e-12
        assert min(least, n) - 1e-9 <= weights.sum() <= most + 1e-9
        if n > least:
            size, start = optimize.LinearConstraint(np.ones(n), least, most), np.full(n, least / n)
            best = optimize.minimize(
                relaxed_loss, start, arguments, "SLSQP", True, bounds=[(0, 1)] * n, constraints=size, tol=1e-10
            )
            assert relaxed_loss(weights[:n], *arguments)[0] == pytest.approx(best.fun, abs=1e-5)


@pytest.mark.parametrize("case", SCENARIOS)
def test_rounding_and_swaps_all_but_reach_the_exact_optimum(case):
    scenario = SCENARIOS[case]
    problem, greedy = posed(scenario, 300), make_scheduler("greedy", scenario)
    found, exact = (
        losses(greedy.objective(problem), scheduler.choose(problem)[:, None])
        for scheduler in (make_scheduler("convex", scenario), greedy)
    )
    assert np.isclose(found, exact).mean() > 0.97
    assert found.mean() < 1.0005 * exact.mean()
