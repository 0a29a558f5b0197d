"""The watch's results in words and as tables of text."""

import math

import pandas as pd

from sb3_uwsn.evaluation.battery import SHELF_YEARS
from sb3_uwsn.evaluation.export import Grid, cell, grid, number
from sb3_uwsn.evaluation.watch.tables import WatchTables
from sb3_uwsn.watch.memory import LEDGER

FEW_TARGETS = 30


def _grid(table: pd.DataFrame, baseline: str) -> Grid:
    titles = {
        "held": "Held (%)",
        "power": "Power (W)",
        "power_percent": f"Power vs {baseline} (%)",
        "days": "Busiest node (days)",
        "average_days": "Average node (days)",
        "delay": "Delay (s)",
        "awake": "Listening (% of nodes)",
    }
    return grid(table, titles, baseline)


def as_set_grid(results: WatchTables) -> Grid:
    """Each scheduler as it was set."""
    return _grid(results.table, results.baseline)


def promise_grid(results: WatchTables) -> Grid:
    """Each scheduler at the promised share, or as near to it as it came."""
    return _grid(results.equal_terms, results.baseline)


def accounts_grid(results: WatchTables) -> Grid:
    """The power of each account at the promised share."""
    return grid(results.equal_terms, {account: f"{account.capitalize()} (W)" for account in LEDGER}, results.baseline)


def promise(results: WatchTables) -> str:
    """The promise, as the end of a sentence."""
    scenario = results.scenario
    return f"within {scenario.hold_radius:g} m for {100 * scenario.hold_share:g}% of their time in the field"


def method(results: WatchTables) -> str:
    """One sentence on the episodes and the intervals."""
    n = len(results.seeds)
    hours = results.scenario.n_steps * results.scenario.step_time / 3600
    text = f"{n:,} paired episode{'s' * (n != 1)} of {hours:.3g} h, with {results.n_targets:,} targets"
    if results.n_vessels:
        text += f" from {results.n_vessels}{' held-out' * (results.scenario.vessels == 'test')} vessel(s)"
    return text + ("; 95% intervals." if n > 1 else "; no intervals.")


def recommended(results: WatchTables) -> str | None:
    """Of the schedulers that keep the promise, the one whose busiest node lasts longest."""
    table = results.equal_terms
    return str(table["days"][table["keeps_promise"]].idxmax()) if table["keeps_promise"].any() else None


def verdict(results: WatchTables) -> list[str]:
    """What the comparison shows. The last sentence is the recommendation, or says that there is none."""
    if not results.n_targets:
        return ["No target came into the field, so nothing is known of the promise: play more or longer episodes."]
    table = results.equal_terms
    sentences = [f"Only {results.n_targets} targets came, so the shares are rough."] * (results.n_targets < FEW_TARGETS)
    if (best := recommended(results)) is None:
        most = str(table["held"].idxmax())
        is_everyone = table["awake"].max() > 0.99 and any(len(runs) > 1 for runs in results.runs.values())
        opening = (
            "The promise is out of reach, even with every node listening"
            if is_everyone
            else "No scheduler kept the promise"
        )
        return [
            *sentences,
            f"{opening}: targets are not held {promise(results)}. The best that was had is "
            f"{100 * table['held'][most]:.1f}%, by {most}, for {number(table['days'][most])} days. Widen hold_radius, "
            "lower hold_share, shorten the steps, or add nodes.",
        ]

    for name, row in table[~table["keeps_promise"]].iterrows():
        sentences.append(f"{name} does not keep the promise: it holds at most {100 * row['held']:.1f}%.")
    row = table.loc[best]
    if best != results.baseline and table["keeps_promise"][results.baseline]:
        base = table.loc[results.baseline]
        sentences.append(
            f"{best} needs {number(row['power'])} W where {results.baseline} needs {number(base['power'])} W, and its "
            f"busiest node lasts {number(row['days'] / base['days'])} times as long."
        )
    if row["days"] > SHELF_YEARS * 365:
        sentences.append(f"Batteries also age by themselves, which this does not count: expect {SHELF_YEARS} years.")
    setting = "" if math.isclose(row["thrift"], 1.0, abs_tol=0.005) else f" with thrift={row['thrift']:.2f}"
    days = cell(row, "days")
    return [
        *sentences,
        f"Recommended: {best}{setting}. It holds targets {promise(results)}, and the first battery runs out after "
        f"{days.value} days{f' ({days.interval})' if days.interval else ''}.",
    ]
