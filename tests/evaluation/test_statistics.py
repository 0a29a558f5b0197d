import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sb3_uwsn import Scenario
from sb3_uwsn.evaluation import Results
from sb3_uwsn.evaluation.statistics import along_curve
from sb3_uwsn.evaluation.tally import PASS, STEP, Run
from sb3_uwsn.evaluation.verdict import verdict


def results_of(energies, vessels=-1, n_passes=1, lost=False):
    """Results in which each scheduler spent the given energy in each pass."""
    runs = {}
    for name, energy in energies.items():
        passes = np.zeros(len(energy), PASS)
        passes["episode"], passes["number"] = np.divmod(np.arange(len(energy)), n_passes)
        passes["energy"], passes["vessel"], passes["lost"] = energy, vessels, lost
        passes["steps"], passes["members"], passes["complete"], passes["squared_error"] = 30, 90, True, 1.0
        runs[name] = Run(passes, np.zeros(30, STEP), np.zeros(64), np.zeros(1), np.ones(3), np.zeros((1, 3), int))
    return Results(Scenario(n_passes=n_passes), range(len(energy) // n_passes), next(iter(runs)), runs)


def width(row, column):
    return row[f"{column}_high"] - row[f"{column}_low"]


@pytest.mark.parametrize("n", [8, 100, 5000])
def test_intervals_agree_with_students(n):
    generator = np.random.default_rng(n)
    first = generator.normal(100, 10, n)
    second = first + generator.normal(1, 1, n)
    results = results_of({"a": first, "b": second})
    alone, paired = (
        stats.ttest_1samp(first, 0).confidence_interval(),
        stats.ttest_rel(second, first).confidence_interval(),
    )
    assert width(results.summary.loc["a"], "energy") == pytest.approx(np.ptp(alone), rel=0.1)
    row = results.difference("b").loc["energy"]
    assert [row["diff_low"], row["diff_high"]] == pytest.approx(paired, abs=0.1 * np.ptp(paired))
    assert row["percent"] == pytest.approx(100 * (second.mean() / first.mean() - 1))
    assert results.difference("a", "b").loc["energy", "diff"] == pytest.approx(-row["diff"])


@pytest.mark.parametrize("n_passes", [1, 4])
def test_many_passes_of_few_vessels_count_as_few(n_passes):
    levels, vessels = np.random.default_rng(1).normal(100, 10, 12), np.arange(2400) % 12
    row = results_of({"a": levels[vessels]}, vessels, n_passes).summary.loc["a"]
    assert width(row, "energy") == pytest.approx(np.ptp(stats.ttest_1samp(levels, 0).confidence_interval()), rel=0.1)


def test_no_lost_track_still_has_an_interval():
    row = results_of({"a": np.ones(100)}).summary.loc["a"]
    wilson = stats.binomtest(0, 100).proportion_ci(method="wilson")
    assert [row["lost_low"], row["lost_high"]] == pytest.approx(wilson)


def test_one_episode_has_no_interval_and_no_winner():
    results = results_of({"a": [1.0], "b": [2.0]})
    assert np.isnan(results.summary.loc["a", "energy_low"])
    assert not any("clearly." in sentence for sentence in verdict(results))


def test_only_a_clear_difference_is_called_a_win():
    noise = np.random.default_rng(0).normal(0, 1, 50)
    base = 100 + noise
    text = "\n".join(verdict(results_of({"dp": base, "mine": 0.9 * base, "twin": 0.9 * base[::-1] + 0.01})))
    assert "mine against dp: no clear difference in RMSE" in text
    assert "energy 10.0% lower" in text
    assert "Least energy as set: mine, but not clearly ahead of twin." in text


@given(st.lists(st.integers(0, 1000), min_size=2, max_size=8, unique=True), st.floats(0, 1), st.booleans())
def test_a_frontier_is_interpolated_linearly(places, share, backwards):
    xs = np.sort(places).astype(float)
    ys, x, order = 1 / (1 + xs), xs[0] + share * np.ptp(xs), slice(None, None, -1 if backwards else 1)
    assert along_curve(xs[order, None], ys[order, None], np.array([x]), False) == pytest.approx(np.interp(x, xs, ys))


def test_a_frontier_that_doubles_back_counts_at_its_best():
    xs, ys, x = np.array([[0.0], [2], [0]]), np.array([[0.0], [2], [4]]), np.ones(1)
    assert (along_curve(xs, ys, x, more_is_better=False), along_curve(xs, ys, x, more_is_better=True)) == (1, 3)
