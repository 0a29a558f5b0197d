import numpy as np
import pytest
from scipy.optimize import brentq

from sb3_uwsn import Scenario, compare
from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation.modems import is_idealised
from sb3_uwsn.evaluation.verdict import verdict
from sb3_uwsn.schedulers.one_step import Greedy

STEEP = {"cluster_size": [0, 3], "reward": {"energy_weight": 8}}
"""Here DP's energy falls tenfold between two neighbouring values of the usual sweep."""


def alone(scheduler, **arguments):
    passes = compare({"it": scheduler}, baseline=None, **arguments).runs["it"].passes
    return {"energy": passes["energy"].mean(), "rmse": np.sqrt(passes["squared_error"].mean() / 30)}


@pytest.fixture(scope="module")
def steep_change():
    """The change at equal energy, from a root finder over plain runs."""
    greedy = alone("greedy", **STEEP)
    weight = brentq(lambda x: alone(f"dp:weight={x}", **STEEP)["energy"] - greedy["energy"], 0.01, 0.9, xtol=2e-4)
    return 100 * (greedy["rmse"] / alone(f"dp:weight={weight}", **STEEP)["rmse"] - 1)


@pytest.mark.parametrize("sweep", [False, "quick", {"dp": [0.01, 0.99]}])
def test_a_match_on_a_steep_frontier_equals_a_run_at_that_energy(steep_change, sweep):
    results = compare(["greedy"], sweep=sweep, real_modems=False, **STEEP)
    assert results.matched("greedy", "dp")["percent"] == pytest.approx(steep_change, abs=2)
    assert results.equal_terms.loc["greedy", "percent"] == results.matched("greedy", "dp")["percent"]


def test_far_points_give_no_match():
    schedulers = ["greedy", "dp:weight=0.01", "dp"]
    results = compare(schedulers, n_episodes=20, sweep={"dp": [0.01, 0.6]}, equal_terms=False, **STEEP)
    for along in ("dp", schedulers[1:]):
        assert not results.reaches("greedy", along)
        with pytest.raises(InputError, match="too far apart"):
            results.matched("greedy", along)
    assert np.isnan(results.equal_terms.loc["greedy", "percent"])
    assert not any(sentence.startswith("At equal energy, greedy") for sentence in verdict(results))


def test_a_plain_comparison_leads_at_equal_energy_for_a_few_more_runs():
    results = compare(["greedy", "nearest", "random"])
    assert verdict(results)[0].startswith("At equal energy, greedy against dp: ")
    assert str(results).splitlines()[1].split()[:4] == ["%", "at", "equal", "energy"]
    assert results.equal_terms.loc["nearest", "percent_low"] > 0
    assert "above a frontier that spans only" in results.equal_terms.loc["random", "withheld"]
    assert not results.sweeps and list(results.probes) == ["dp"] and len(results.probes["dp"]) <= 8


def test_a_baseline_without_a_trade_off_is_matched_by_the_other():
    turned = compare(["greedy"], baseline="nearest", n_episodes=50)
    row = turned.equal_terms.loc["greedy"]
    matched = turned.matched("nearest", "greedy")
    assert row["retuned"] == "greedy"
    assert row["percent"] == pytest.approx(100 * (matched["frontier"] / matched["value"] - 1))
    assert row["percent_low"] < row["percent"] < row["percent_high"] < 0


def test_equal_energies_need_no_further_run():
    results = compare(["greedy"], modem="micromodem", sweep=False, real_modems=True)
    assert not results.probes and not results.modem_rows
    assert results.equal_terms.loc["greedy", "percent"] == results.table.loc["greedy", "rmse_percent"]


def test_lives_are_compared_at_equal_error():
    results = compare(["battery"], "UWSNLifetime-v0", n_episodes=20, n_steps=10, battery={"capacity": 3})
    row = results.equal_terms.loc["battery"]
    assert (row["metric"], row["at"]) == ("life", "rmse")
    assert verdict(results)[0].startswith("At equal RMSE, battery against dp: ")


def test_real_modems_are_measured():
    modems = compare(["greedy"], n_episodes=40, sweep="quick").modems.xs("greedy", level="scheduler")
    assert modems.index.tolist() == ["controlled", "micromodem", "nm3", "evologics"]
    for modem, steps in {"micromodem": {}, "nm3": {"step_time": 4, "n_steps": 8}}.items():
        direct = compare(["greedy"], n_episodes=40, modem=modem, **steps).table.loc["greedy"]
        assert modems.loc[modem, "rmse_percent"] == pytest.approx(direct["rmse_percent"])
    cheapest = compare(["dp:weight=0"], n_episodes=40, equal_terms=False).table["energy_percent"].min()
    assert modems.loc["controlled", "avoidable"] == pytest.approx(-cheapest / 100, abs=0.01)
    assert modems["avoidable"].iloc[1:].max() < 0.01


def test_a_modem_that_cannot_span_the_array_is_left_out():
    wide = {"field_size": 20_000, "sensor": {"range": 7000}, "target": {"source_level_db": 160}}
    results = compare(["greedy"], n_episodes=5, real_modems=True, modem={"range": 14_000}, **wide)
    assert "range of 2,000 m is less than the nodes' spacing" in results.modems.loc[("nm3", ""), "withheld"]


@pytest.mark.parametrize(
    ("modem", "idealised"),
    [
        ("controlled", True),
        ({"range": 3000}, True),
        ("micromodem", False),
        ({"preset": "evologics", "range": 900}, False),
    ],
)
def test_the_idealised_modem_is_known_by_its_powers(modem, idealised):
    assert is_idealised(Scenario(modem=modem).modem) == idealised


def test_a_scheduler_that_cannot_be_retuned_is_compared_as_it_is():
    class Fixed(Greedy):
        is_quick = True

        def __init__(self, env, factor=3):
            super().__init__(env, price=0.04 * factor)

    results = compare({"nearest": "nearest", "fixed": Fixed}, n_episodes=20, baseline="fixed")
    assert "another trade-off" in results.equal_terms.loc["nearest", "withheld"]
