"""The reproduction, end to end on a tiny budget."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from sb3_uwsn.cli import app
from sb3_uwsn.evaluation.tally import PASS
from sb3_uwsn.reproduction.tables import rank_correlation


def test_one_command_makes_the_figures_and_tables_that_match_the_sweep(tmp_path):
    line = f"reproduce --out {tmp_path} --seeds 2 --episodes 3 --effort 0.005 --jobs 1"
    done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert done.exit_code == 0
    assert sorted(path.name for path in tmp_path.glob("*.svg")) == ["fig3.svg", "fig4.svg", "fig5.svg"]

    tables, cells = (tmp_path / "tables.md").read_text(), pd.read_csv(tmp_path / "paper" / "cells.csv")
    assert all(f"| {name} |" in tables for name in cells["name"])
    rmse = cells.pivot(index="seed", columns="name", values="rmse")
    assert f"| printed | rollout | {100 * (rmse['printed'] / rmse['rollout'] - 1).mean():+.1f} (" in tables
    assert "| Lower RMSE than DP | not reproduced here | not reproduced here |" in tables  # nothing was learnt


def test_passes_are_ranked_by_their_means_and_silent_ones_are_left_out():
    passes = np.zeros(5, PASS)
    passes["steps"], passes["reported"] = 10, [10, 1, 10, 10, 0]
    passes["mock_distance"], passes["squared_error"] = [10, 2, 30, 40, 0], [1, 2, 4, 3, 99]
    assert rank_correlation(passes) == pytest.approx(1 - 6 * 2 / (4 * (4**2 - 1)))
