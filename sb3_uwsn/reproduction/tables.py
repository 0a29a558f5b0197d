"""The reproduction's tables, in Markdown. Every interval is Student's over the seeds."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from sb3_uwsn.evaluation import export
from sb3_uwsn.sweeps import SweepResults
from sb3_uwsn.sweeps.results import mean_interval

SCENARIO = "default"
RIVALS = ("dp", "ga", "greedy", "rollout")
READINGS = ("plain target", "settlement / 1000", "settlement / 1000, plain target")
LADDER = (
    *("printed", "more steps", "small settlement", "our reward", "node features", "our hyperparameters"),
    *("shared weights", "ours"),
)
REMOVALS = ("no dueling", "no double target", "no priorities", "printed reward", "printed length", "no training")
SETTLED_AFTER = 130 / 200
"""The share of its training after which the paper's reward is said to stay high."""

_TRADE_OFF = ("rmse_percent", "energy_percent")
_COST = ("cost_percent",)


def markdown(arms: SweepResults, passes: SweepResults, dp_return: float) -> str:
    """All the tables, each under a heading.

    :param arms: The sweep of ``paper.yaml``.
    :param passes: The sweep of ``mock_data.yaml``.
    :param dp_return: DP's mean return under the paper's reward.
    """
    sections = {
        "Claims": _claims(arms),
        "Standings": _standings(arms),
        "Against each rival": _rivals(arms),
        "Training": _training(arms, dp_return),
        "Readings": _ablation(arms, dict.fromkeys(READINGS, "printed"), "printed"),
        "From the printed recipe to ours": _ablation(
            arms, {arm: above for above, arm in pairwise(LADDER)}, "the row above"
        ),
        "One change each": _ablation(arms, dict.fromkeys(REMOVALS, "shared weights"), "shared weights"),
        "Mock data": _mock_data(arms, passes),
    }
    return "\n".join(f"## {heading}\n\n{table}" for heading, table in sections.items())


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def _figures(arms: SweepResults, name: str, reference: str, columns: Sequence[str]) -> list[str]:
    row = arms.against(reference).loc[SCENARIO, name]
    return [cell.value + _interval(cell.interval) for cell in (export.cell(row, column) for column in columns)]


def _interval(text: str) -> str:
    return f" ({text})" if text else ""


def _over_seeds(values: Sequence[float], form: str) -> str:
    mean, low, high = mean_interval(values)
    return f"{mean:{form}}" + _interval(f"{low:{form}} to {high:{form}}" if np.isfinite(low) else "")


def _claims(arms: SweepResults) -> str:
    def verdict(name: str, rival: str, metric: str) -> str:
        high = arms.against(rival).loc[(SCENARIO, name), f"{metric}_percent_high"]
        return "too few seeds" if np.isnan(high) else "holds" if high < 0 else "not reproduced here"

    rows = [
        [f"Lower {title} than {rival.upper()}", *(verdict(name, rival, metric) for name in ("printed", "ours"))]
        for metric, title in (("rmse", "RMSE"), ("energy", "energy"))
        for rival in ("dp", "ga")
    ]
    return _table(["Claim", "Printed recipe", "Ours"], rows)


def _standings(arms: SweepResults) -> str:
    columns = ("rmse", "energy")
    names = ("printed", "ours", *RIVALS, "nearest", "random")
    rows = ([name, *_figures(arms, name, "dp", columns)] for name in names)
    return _table(["Scheduler", *(export.title(column, "dp") for column in columns)], rows)


def _rivals(arms: SweepResults) -> str:
    rows = (
        [name, rival, *_figures(arms, name, rival, _TRADE_OFF + _COST)]
        for name in ("printed", "ours")
        for rival in RIVALS
    )
    return _table(["Learner", "Against", "RMSE (%)", "Energy (%)", "Cost (%)"], rows)


def _training(arms: SweepResults, dp_return: float) -> str:
    curves = [table["return"].to_numpy() for _, table in arms.curves.xs("printed", level="name").groupby("seed")]
    n_episodes = len(curves[0])
    settled = int(SETTLED_AFTER * n_episodes)
    spans = [(start, end) for start, end in pairwise((0, settled // 2, settled, n_episodes)) if end > start]
    rows = [
        [
            f"{start + 1} to {end}",
            _over_seeds([curve[start:end].mean() for curve in curves], ".0f"),
            _over_seeds([curve[start:end].std() for curve in curves], ".0f"),
        ]
        for start, end in spans
    ]
    return _table(["Episodes", "Mean return", "Its standard deviation"], [*rows, ["DP", f"{dp_return:.0f}", ""]])


def _ablation(arms: SweepResults, parents: dict[str, str], parent_title: str) -> str:
    """The first parent, and then each arm against DP and against the arm from which it differs by one change."""
    steps = {cell.name: record["training"]["steps"] for cell, record in arms.finished if cell.trains}
    rows = [
        [
            name,
            f"{steps[name]:,}",
            *_figures(arms, name, "dp", _TRADE_OFF),
            *(_figures(arms, name, parents[name], _COST) if name in parents else [""]),
        ]
        for name in (next(iter(parents.values())), *parents)
    ]
    return _table(["Arm", "Steps", "RMSE vs DP (%)", "Energy vs DP (%)", f"Cost vs {parent_title} (%)"], rows)


def _mock_data(arms: SweepResults, passes: SweepResults) -> str:
    correlations: dict[str, list[float]] = {}
    for scenario, name, seed in passes.cells.index:
        (run,) = passes.results(scenario, name, seed).runs.values()
        correlations.setdefault(f"DP's passes, {scenario}", []).append(rank_correlation(run.passes))
    correlations["The schedulers and arms of this page, healthy"] = [
        _spearman(table["mock_distance"], table["rmse"]) for _, table in arms.cells.groupby("seed")
    ]
    rows = ([name, _over_seeds(values, ".2f")] for name, values in correlations.items())
    return _table(["What is ranked", "Spearman correlation"], rows)


def rank_correlation(passes: np.ndarray) -> float:
    """Spearman's correlation between the mean distance of eq. (8) and the true RMSE, over the passes with a report."""
    heard = passes[passes["reported"] > 0]
    return _spearman(heard["mock_distance"] / heard["reported"], heard["squared_error"] / heard["steps"])


def _spearman(first: np.ndarray | pd.Series, second: np.ndarray | pd.Series) -> float:
    return float(spearmanr(first, second).statistic)
