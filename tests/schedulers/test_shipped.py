"""The quality of the shipped policies, on episodes that played no part in training or choosing them."""

from functools import cache

import pytest

from sb3_uwsn import D3QNPER, compare
from sb3_uwsn.d3qn_per.storage import read_description
from sb3_uwsn.scenario.presets import resolve
from sb3_uwsn.schedulers.learned import SHIPPED, WEIGHTS
from sb3_uwsn.schedulers.training_reward import recorded_reward

SEED = 7201
EPISODES = {"track": 300, "lifetime": 20, "faulty": 30}
RULES = {"track": "greedy", "lifetime": "battery", "faulty": "health"}
LEAST_SHARE = 0.75


@cache
def summary(task, scheduler):
    results = compare({"it": scheduler}, SHIPPED[task], EPISODES[task], SEED, baseline=None, equal_terms=False)
    return results.summary.loc["it"]


def share_of_the_rules_gain(task, scheduler):
    """0 at DP's return, and 1 at that of the task's rule."""
    own, dp, rule = (summary(task, each)["return"] for each in (scheduler, "dp", RULES[task]))
    assert rule > dp
    return (own - dp) / (rule - dp)


@pytest.mark.parametrize("task", SHIPPED)
def test_a_shipped_policy_gains_about_as_much_over_dp_as_the_rule(task):
    assert share_of_the_rules_gain(task, "pretrained") > LEAST_SHARE


@pytest.mark.parametrize("task", SHIPPED)
def test_a_shipped_policy_tracks_about_as_well_as_the_rule(task):
    """The return knows only the filter's own spread, so the true error is checked as well."""
    assert summary(task, "pretrained")["rmse"] < 1.04 * summary(task, RULES[task])["rmse"]


@pytest.mark.parametrize("task", SHIPPED)
def test_an_untrained_network_falls_behind_dp(task):
    assert share_of_the_rules_gain(task, D3QNPER("MlpPolicy", SHIPPED[task], seed=0)) < 0


@pytest.mark.parametrize(("task", "other"), [("track", "faulty"), ("faulty", "track"), ("faulty", "lifetime")])
def test_another_tasks_policy_falls_short(task, other):
    assert share_of_the_rules_gain(task, f"pretrained:task={other}") < LEAST_SHARE


@pytest.mark.parametrize("task", SHIPPED)
def test_each_file_was_trained_on_its_own_tasks_reward(task):
    """The observation prices scarce energy, so returns alone cannot tell the track and lifetime policies apart."""
    metadata = read_description(WEIGHTS / f"{task}.zip")["metadata"]
    assert recorded_reward(metadata) == resolve(SHIPPED[task]).reward
