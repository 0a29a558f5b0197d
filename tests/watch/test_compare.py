"""The watch's schedulers, their tuning, and their comparison."""

import json
import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

from sb3_uwsn import InputError, WatchScheduler, compare, make_scheduler
from sb3_uwsn.cli import app
from sb3_uwsn.evaluation import Results, WatchResults, episode_seeds
from sb3_uwsn.scenario.presets import WATCH_ID, resolve
from sb3_uwsn.schedulers.adapters import as_scheduler
from sb3_uwsn.schedulers.watch import tuning
from sb3_uwsn.schedulers.watch.base import INPUTS
from sb3_uwsn.watch.memory import LEDGER

LINE = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "watch_line.py")
SMALL = {"n_nodes": 25, "field_size": 750, "n_steps": 300, "watch": {"quiet_time": 60}}
USUAL = {"sentry": "sentry:quiet=7", "duty": "duty:sleep=2", "awake": "awake:limit=-0.9"}
"""An option turns the tuning off."""


@pytest.fixture(scope="module")
def results():
    return compare(USUAL, WATCH_ID, 12, **SMALL)


def test_the_figures_are_those_of_plain_episodes(results):
    env = gym.make(WATCH_ID, **SMALL)
    scheduler = make_scheduler("sentry", env, quiet=7)
    infos, returns, spent, delays = [], [], [], []
    for seed in episode_seeds(12):
        observation, _ = env.reset(seed=seed)
        returns.append(0.0)
        is_new = True
        for _ in range(300):
            observation, reward, _, _, info = env.step(scheduler.predict(observation)[0])
            infos.append(info)
            returns[-1] += reward
            if info["target_present"] and is_new:
                delays.append(0)
                is_new, is_found = False, False
            if info["target_present"]:
                is_found |= info["held"]
                delays[-1] += 4 * (not is_found)
            is_new |= np.isinf(info["true_position"][0])
        spent.append(675_000 - env.unwrapped.state.batteries)
    steps = pd.DataFrame(infos)
    row = results.summary.loc["sentry"]
    assert row["held"] == pytest.approx(steps["held"].sum() / steps["target_present"].sum())
    assert row["power"] == pytest.approx(steps["energy"].mean() / 4) == pytest.approx(row[list(LEDGER)].sum())
    assert row["return"] == pytest.approx(np.mean(returns))
    assert row["delay"] == pytest.approx(np.mean(delays))
    assert row["days"] == pytest.approx(0.99 * 675_000 / (np.mean(spent, 0).max() / 1200) / 86_400)
    assert results.n_targets == len(delays)
    powers = results.episodes.loc["sentry", "power"]
    assert (row["power_high"] - row["power_low"]) / 2 == pytest.approx(2.2 * powers.sem(), rel=0.15)


def test_at_the_promise_each_has_the_power_of_the_thrift_that_keeps_it(results):
    equal = results.equal_terms
    assert_allclose(equal["held"], 0.95)
    assert equal["power"].is_monotonic_increasing and results.baseline == "awake"
    for name, text in USUAL.items():
        again = compare(
            [f"{text},thrift={equal['thrift'][name]}"], WATCH_ID, 12, baseline=None, equal_terms=False, **SMALL
        )
        assert again.summary["held"].item() == pytest.approx(0.95, abs=0.025)
        assert again.summary["power"].item() == pytest.approx(equal["power"][name], rel=0.04)
    assert results.verdict[-1].startswith(f"Recommended: {equal['days'].idxmax()}")
    gap = results.difference("sentry", "duty", at_promise=True).loc["power"]
    assert gap["diff_low"] < gap["diff"] == pytest.approx(equal["power"]["sentry"] - equal["power"]["duty"])


def test_tuned_sentries_need_under_half_the_power_of_a_tuned_duty_cycle():
    tuned = compare(["sentry", "duty"], WATCH_ID, 12, baseline="duty")
    assert tuned.difference("sentry", "duty", at_promise=True).loc["power", "percent_high"] < -50


def test_results_are_stored_whole_and_names_stay_text(tmp_path):
    name = "=1+<b>$x$</b>"
    results = compare({name: USUAL["sentry"], "random": "random"}, WATCH_ID, 3, baseline="random", **SMALL)
    results.save(tmp_path / "results.npz")
    for kind in (Results, WatchResults):
        loaded = kind.load(tmp_path / "results.npz")
        pd.testing.assert_frame_equal(loaded.equal_terms, results.equal_terms)
        assert str(loaded) == str(results)
    loaded.to_html(tmp_path / "report.html")
    loaded.to_csv(tmp_path / "results.csv")
    assert "<b>" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"'{name}" in (tmp_path / "results.csv").read_text(encoding="utf-8")
    assert r"\textless{}b" in loaded.to_latex()
    with pytest.raises(InputError, match=r"Results\.load"):
        WatchResults.load(Path(__file__).parents[1] / "evaluation" / "data" / "results_v1.npz")


def test_a_promise_that_even_awake_cannot_keep_is_out_of_reach():
    results = compare(USUAL, WATCH_ID, 4, hold_radius=8, **SMALL)
    best = results.equal_terms["held"].max()
    assert results.recommended is None and 0.2 < best < 0.95
    assert "out of reach" in results.verdict[-1] and f"{100 * best:.1f}%" in results.verdict[-1]


def test_a_scheduler_that_breaks_the_promise_is_not_recommended_for_its_long_life():
    results = compare({"random": "random", "awake": USUAL["awake"]}, WATCH_ID, 4, hold_share=0.9, **SMALL)
    assert results.equal_terms["days"].idxmax() == "random" and results.recommended == "awake"
    assert any(sentence.startswith("random does not keep the promise") for sentence in results.verdict)


def test_episodes_without_a_target_give_no_verdict(tmp_path):
    results = compare(USUAL, WATCH_ID, 2, **SMALL | {"n_steps": 20})
    results.to_html(tmp_path / "report.html")
    assert results.recommended is None and "No target came" in results.verdict[-1] and "n/a" in str(results)


def test_the_search_finds_a_way_to_keep_a_promise_that_its_start_breaks(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "EPISODE_STEPS", 600)
    scenario = LINE["line_scenario"](tmp_path)
    state = np.random.get_state()[1].copy()
    results = compare({"tuned": "sentry:budget=1500000", "start": USUAL["sentry"]}, scenario, 20, baseline=None)
    assert_array_equal(np.random.get_state()[1], state)
    assert results.equal_terms["keeps_promise"].tolist() == [True, False]
    assert results.summary["held"]["tuned"] == pytest.approx(0.81, abs=0.02)
    assert 1 < results.equal_terms["power"]["tuned"] / LINE["optimum"]().power < 1.6  # listening alone is 2.7


def tuned_thrift():
    return as_scheduler(f"{tuning.SHIPPED.with_name('watch_nm3.zip')}:budget=1", WATCH_ID).values["thrift"]


@pytest.mark.parametrize("edge", np.geomspace(0.1, 10, 13) * 1.01)
def test_a_tuned_thrift_stays_short_of_a_cliff(edge, monkeypatch):
    def totals(_, candidates, budget):
        missed = np.where(candidates["thrift"] < edge, 10.0, 400.0).reshape(-1, 1, 1)
        return tuning.Totals(np.ones_like(missed), np.full_like(missed, 1000), missed)

    monkeypatch.setattr(tuning._Episodes, "totals", totals)
    assert edge / 1.6 < tuned_thrift() < edge


def test_vessels_that_differ_widen_the_margin_of_a_tuning(monkeypatch):
    def thrift_for(shares):
        def totals(_, candidates, budget):
            missed = candidates["thrift"].reshape(-1, 1, 1) * np.tile(1e4 * np.array(shares), (8, 1))
            return tuning.Totals(np.ones_like(missed), np.full_like(missed, 1e4), missed)

        monkeypatch.setattr(tuning._Episodes, "totals", totals)
        return tuned_thrift()

    assert thrift_for([0.05] * 4) == pytest.approx(1, rel=0.01)
    # Each vessel is 0.03 from the mean, so the standard error is 0.03 / sqrt(4), or 30% of the share.
    assert thrift_for([0.02, 0.08] * 2) == pytest.approx(1 / 1.3, rel=0.01)


def test_tuning_and_training_never_meet_the_vessels_of_a_comparison(tmp_path, monkeypatch):
    seconds = np.arange(0, 400, 10.0)
    ways = [
        pd.DataFrame({"name": f"v{i}", "time (s)": seconds, "x": 6 * seconds - 1200, "y": 50.0 * i}) for i in range(6)
    ]
    pd.concat(ways).to_csv(tmp_path / "tracks.csv", index=False)
    played = []
    play = tuning.play
    monkeypatch.setattr(tuning, "play", lambda *arguments: played.append(arguments[1].vessels) or play(*arguments))
    results = compare(["sentry:budget=1"], WATCH_ID, 3, baseline=None, tracks=tmp_path / "tracks.csv", **SMALL)
    assert set(played) == {"train"} and results.scenario.vessels == "test" and results.n_vessels == 3


@pytest.mark.parametrize("modem", ["nm3", "micromodem", "evologics"])
def test_the_shipped_schedulers_keep_the_promise_on_a_fraction_of_the_power(modem):
    summary = compare(["pretrained", "sentry"], WATCH_ID, 16, baseline=None, equal_terms=False, modem=modem).summary
    listening = 100 * ({"nm3": 0.0125, "micromodem": 0.158, "evologics": 0.8}[modem] + 0.01)
    assert (summary["held_high"] > 0.95).all() and (summary["power"] < listening / 5).all()


def test_a_rule_of_the_users_own_is_a_function_or_a_class():
    def naps(nodes):
        return np.where(nodes["hears"], 0, 4), nodes["hears"]

    class Naps(WatchScheduler):
        def choose(self, nodes, values):
            return naps(nodes)

    summary = compare([naps, Naps], WATCH_ID, 2, baseline=None, **SMALL).summary
    assert_array_equal(*summary.to_numpy())
    nodes = np.zeros(10_000, INPUTS)
    nodes["awake"] = 1
    nodes["dice"] = np.random.default_rng(0).uniform(-1, 1, len(nodes))
    choices, _ = Naps(WATCH_ID).predict(nodes.view(np.float32))
    sleeps = np.array(resolve(WATCH_ID).watch.sleeps)[choices // 2]
    assert set(sleeps) == {3, 5} and sleeps.mean() == pytest.approx(4, abs=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_scheduler("greedy", WATCH_ID), "another task: here the names are awake"),
        (lambda: make_scheduler("sentry", "UWSNTrack-v0"), "another task: here the names are dp"),
        (lambda: make_scheduler("sentry", WATCH_ID, quite=3), "no option 'quite'"),
        (lambda: make_scheduler("duty", WATCH_ID, thrift=0), "above 0"),
        (lambda: compare([lambda nodes: 3], WATCH_ID, 1, baseline=None), r"\(sleeps, reports\)"),
        (lambda: compare([lambda nodes: ([1, 2], 0)], WATCH_ID, 1, baseline=None), "each of 100 nodes"),
        (lambda: compare([make_scheduler("random", WATCH_ID)], WATCH_ID, 1, modem="micromodem"), "other settings"),
        (lambda: compare(["random"], gym.wrappers.ClipReward(gym.make(WATCH_ID), 0, 1)), "wrappers"),
        (lambda: compare(["random"], WATCH_ID, 200_000), "at most 10,000,000"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def run(*words):
    result = CliRunner().invoke(app, " ".join(words).split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return " ".join(result.output.split())


def test_the_demo_takes_files_a_modem_and_a_promise_and_ends_with_a_life_in_days(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tuning, "EPISODE_STEPS", 300)
    row, column = np.divmod(np.arange(12), 4)
    pd.DataFrame({"name": [f"M{i}" for i in range(12)], "x": 150 * column, "y": 150 * row}).to_csv(
        "nodes.csv", index=False
    )
    seconds = np.arange(0, 400, 10.0)
    ways = [
        pd.DataFrame({"name": f"v{i}", "time (s)": seconds, "x": 6 * seconds - 1000, "y": 60.0 * i}) for i in range(6)
    ]
    pd.concat(ways).to_csv("ais.csv", index=False)
    changes = "layout=nodes.csv tracks=ais.csv modem=micromodem hold_radius=40 hold_share=0.9 n_steps=400"
    output = run(
        f"demo --env {WATCH_ID} --steps 2500 --episodes 3 --out out", *(f"--set {each}" for each in changes.split())
    )
    assert "Recommended: " in output and "within 40 m for 90%" in output
    assert output.rpartition("runs out after ")[2].split()[1] == "days"
    assert set(pd.read_csv("out/results.csv")["scheduler"]) == {"d3qn", "pretrained", "sentry", "duty", "awake"}
    assert "3 held-out vessel" in run(
        "compare out --baseline out --scenario out/scenario.yaml --episodes 3 --figures png"
    )


def test_the_shipped_policy_is_exported_with_its_tuned_price(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(f"export pretrained --env {WATCH_ID} --thrift 1.2")
    assert len(json.loads(Path("policy.json").read_text())["inputs"]["observation"]["columns"]) == 20
    session = onnxruntime.InferenceSession("policy.onnx")
    env = gym.make(WATCH_ID)
    scheduler = make_scheduler("pretrained", env, thrift=1.2)
    observation, _ = env.reset(seed=0)
    agree = []
    for _ in range(300):
        rows = observation.reshape(100, -1)
        action, _ = scheduler.predict(observation)
        agree += list((session.run(["action"], {"observation": rows})[0] == action)[rows[:, 0] > 0])
        observation, *_ = env.step(action)
    assert np.mean(agree) > 0.999  # rounding may tip a draw
