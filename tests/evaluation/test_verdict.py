from dataclasses import replace

import pytest

from sb3_uwsn import compare
from sb3_uwsn.evaluation.verdict import verdict

RANKINGS = ("Lowest error", "Least energy", "Best balance", "Longest life")


def rankings(results):
    return [sentence for sentence in verdict(results) if sentence.startswith(RANKINGS)]


def with_mean(results, names, **means):
    """The results as if these schedulers had had other means in each step."""
    runs = dict(results.runs)
    for name in names:
        runs[name] = replace(runs[name], passes=runs[name].passes.copy())
        for column, mean in means.items():
            runs[name].passes[column] = mean * runs[name].passes["steps"]
    return replace(results, runs=runs)


@pytest.mark.parametrize("settings", [{}, {"n_nodes": 8}, {"n_candidates": 3}])
@pytest.mark.parametrize("baseline", ["dp", "everyone"])
def test_waking_everyone_never_wins(settings, baseline):
    schedulers = {"everyone": "all", "greedy": "greedy", "nearest": "nearest"}
    results = compare(schedulers, n_episodes=30, baseline=baseline, **settings)
    results = with_mean(results, results.runs, nees=2)
    assert len(rankings(results)) == 3
    assert not any("everyone" in sentence for sentence in rankings(results))
    assert not any("everyone against" in sentence for sentence in verdict(results))


@pytest.mark.parametrize(
    ("settings", "symptom", "cure"),
    [
        ({"n_steps": 300}, "of the tracks were lost", "lower n_steps"),
        ({"faults": {"miss_rate": 1.0}}, "of the tracks were lost", "faults.miss_rate"),
        ({"faults": {"biased_share": 0.2}}, "the filter is inconsistent", "tracker=calibrating"),
        ({"faults": {"outlier_rate": 0.2}, "dimensions": 3}, "where 3 is honest", "tracker=calibrating"),
        ({"target": {"source_level_db": 60}}, "seldom heard", "target.source_level_db"),
        ({"battery": {"capacity": 0.2}, "n_passes": 15}, "seldom heard", "battery.capacity"),
    ],
)
def test_a_broken_track_gets_its_cause_and_no_verdict(settings, symptom, cure):
    results = compare(["greedy"], n_episodes=20, **settings)
    (sentence,) = verdict(results)
    assert sentence.startswith("No verdict: ") and symptom in sentence and cure in sentence
    assert " ".join(str(results).split()).startswith(sentence)
    assert sentence in results.to_latex()
    assert results.equal_terms["percent"].isna().all() and not results.probes


@pytest.mark.parametrize(
    ("dimensions", "nees", "n_rankings"), [(2, 2.4, 3), (2, 4.7, 0), (3, 4.7, 3), (3, 7, 0), (2, 0.3, 2)]
)
def test_consistency_is_judged_by_the_dimensions(dimensions, nees, n_rankings):
    results = compare(["greedy"], n_episodes=50, dimensions=dimensions, equal_terms=False)
    assert len(rankings(with_mean(results, results.runs, nees=nees))) == n_rankings


def test_one_broken_scheduler_leaves_the_others_their_verdict():
    results = with_mean(compare(["nearest", "greedy"], n_episodes=30), ["nearest"], nees=20, energy=0)
    assert verdict(results)[0].startswith("No verdict on nearest: ")
    assert verdict(results)[1].startswith("At equal energy, greedy against dp")
    assert len(rankings(results)) == 3 and not any("nearest" in sentence for sentence in rankings(results))


def test_one_member_is_not_taken_for_silence():
    results = compare(["greedy"], n_episodes=30, cluster_size=1, n_nodes=25, equal_terms=False)
    assert len(rankings(with_mean(results, results.runs, members=0.97, nees=2))) == 3


def test_lives_at_the_cap_are_not_ranked():
    results = compare(["battery"], "UWSNLifetime-v0", n_episodes=5, battery={"capacity": 2000}, n_passes=3)
    first, *rest = verdict(results)
    assert "alive at the cap of 3 passes (100% with battery, 100% with dp)" in first and "n_passes" in first
    assert rest and not any("life" in sentence for sentence in rest)


@pytest.mark.parametrize(
    "settings",
    [
        {"layout": "line"},
        {"n_nodes": 400, "field_size": 100, "sensor": {"bearing_floor_deg": 8}},
        {"n_nodes": 9, "field_size": 50},
        {"sensor": {"range": 1e5}, "modem": {"range": 2e5}},
    ],
)
def test_tracks_that_are_held_are_not_lost_in_any_layout(settings):
    assert compare(["greedy"], n_episodes=40, baseline=None, **settings).summary["lost"].item() <= 0.1


@pytest.mark.parametrize("scale", [0.01, 100])
def test_the_same_tracks_are_lost_at_any_scale(scale):
    def lost(scale):
        settings = {
            "field_size": 1000 * scale,
            "step_time": scale,
            "sensor": {"range": 350 * scale},
            "target": {"process_noise": 0.25 / scale},
            "filter": {"cue_position_sd": 20 * scale},
            "modem": {"bit_rate": 1e6},
            "faults": {"miss_rate": 1.0},
        }
        return compare(["nearest"], n_episodes=20, baseline=None, **settings).episodes["lost"].tolist()

    assert 0 < sum(lost(scale)) < 20 and lost(scale) == lost(1)
