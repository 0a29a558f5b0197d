"""Traffic's results in words and as tables of text."""

import math

from sb3_uwsn.evaluation.export import Grid, cell, grid, number
from sb3_uwsn.evaluation.traffic.tables import TrafficTables
from sb3_uwsn.traffic.memory import LEDGER

LEAST_TRACKED = 0.5
"""Below this share, the best scheduler is said to miss most of the traffic."""


def main_grid(results: TrafficTables) -> Grid:
    """The difference at equal energy, and then each scheduler as it was set."""
    titles = {
        "percent": f"GOSPA vs {results.baseline} (% at equal energy)",
        "gospa": "GOSPA (m)",
        "position": "Position (m)",
        "missed": "Missed (m)",
        "false": "False (m)",
        "switches": "Switches (per target)",
        "energy": "Energy (J per step)",
    }
    table = results.summary.join(results.equal_terms[["percent", "percent_low", "percent_high"]])
    return grid(table, titles, results.baseline)


def details_grid(results: TrafficTables) -> Grid:
    """The further figures, as each was set."""
    titles = {"tracked": "Tracked (% of time)", "false_tracks": "False (% of tracks)", "woken": "Woken (nodes)"}
    return grid(results.summary, titles, results.baseline)


def accounts_grid(results: TrafficTables) -> Grid:
    """The energy of each account."""
    return grid(results.summary, {account: f"{account.capitalize()} (J)" for account in LEDGER}, results.baseline)


def method(results: TrafficTables) -> str:
    """The episodes, the metric and the intervals."""
    scenario = results.scenario
    n = len(results.seeds)
    text = (
        f"{n:,} paired episode{'s' * (n != 1)} of {scenario.n_steps:,} steps, with {results.targets_at_once:.1f} "
        f"targets in the field at once. GOSPA has a cut-off of {number(scenario.cutoff)} m; "
        f"{'95% intervals' if n > 1 else 'no intervals'}."
    )
    if scenario.tracks is None:
        return text
    span = {"all": "one scene", "train": "the earlier half of one scene"}.get(
        scenario.vessels, "one scene's later half"
    )
    return f"{text} All episodes are from {span}, so the intervals do not cover other traffic."


def verdict(results: TrafficTables) -> list[str]:
    """What the comparison shows."""
    if not results.targets_at_once:
        return ["No target came into the field, so there is nothing to compare: play more or longer episodes."]
    table = results.summary
    base = table.loc[results.baseline]
    sentences = [
        f"{results.baseline} tracks targets for {100 * base['tracked']:.1f}% of their time in the field, with a "
        f"GOSPA of {number(base['gospa'])} m on {number(base['energy'])} J a step."
    ]
    if table["tracked"].max() < LEAST_TRACKED:
        sentences.append(
            "Every scheduler misses most of the traffic. A track needs traffic.least_nodes that hear its target, and "
            "must lie within traffic.cutoff: check those, sensor.range and reward.energy_weight."
        )
    for name, row in results.equal_terms.iterrows():
        if math.isnan(row["percent"]):
            sentences.append(
                f"{name} has {number(row['gospa'] / base['gospa'])} times that GOSPA on "
                f"{number(row['energy'] / base['energy'])} times the energy, and was not compared at equal energy."
            )
            continue
        figure = cell(row, "percent")
        how = "lower" if row["percent_high"] < 0 else "higher" if row["percent_low"] > 0 else "not clearly different"
        interval = f"; {figure.interval}" if figure.interval else ""
        sentences.append(f"At equal energy, the GOSPA of {name} is {how} ({figure.value}%{interval}).")
    return sentences
