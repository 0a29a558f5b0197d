import sys
from pathlib import Path

import pandas as pd
import pytest

from sb3_uwsn import D3QNPER, Scenario, compare
from sb3_uwsn.cli import main
from sb3_uwsn.evaluation import Results


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in an empty folder, and returns its error, or 0."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(command):
        monkeypatch.setattr(sys, "argv", ["sb3-uwsn", *command.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code

    return run


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(Results, "to_html", lambda self, path, *rest: path.touch())


def test_the_demo_writes_a_model_that_gives_its_results(run, capsys):
    assert run("demo --steps 1100 --episodes 3 --seed 2 --set n_steps=10") == 0
    folder = Path("results/demo-1")
    table = pd.read_csv(folder / "results.csv", index_col="scheduler")
    assert list(table.index) == ["d3qn", "dp", "ga", "greedy", "nearest", "random"]
    again = compare({"d3qn": folder}, scenario=folder / "scenario.yaml", n_episodes=3, seed=2)
    assert again.summary.loc["d3qn", "rmse"] == pytest.approx(table.loc["d3qn", "rmse"])
    assert "d3qn against dp" in capsys.readouterr().out
    assert "<h2>Learning</h2>" in (folder / "report.html").read_text(encoding="utf-8")


def test_compare_takes_a_users_scheduler_and_reward(run):
    Path("mine.py").write_text("def rule(state): return state.candidates[:3]\ndef pay(state, outcome): return 1")
    options = (
        "--reward mine.py:pay --env UWSNLifetime-v0 --set battery.capacity=3 --set n_steps=10 --episodes 3 --latex"
    )
    assert run(f"compare loud=mine.py:rule greedy:price=0.5 --out here {options}") == 0
    table = pd.read_csv("here/results.csv", index_col="scheduler")
    assert list(table.index) == ["loud", "greedy:price=0.5", "dp"]
    assert table["return"].tolist() == pytest.approx((10 * table["life"]).tolist())
    assert "loud &" in Path("here/results.tex").read_text()
    assert "Life of the network" in Path("here/report.html").read_text(encoding="utf-8")
    assert Scenario.from_yaml("here/scenario.yaml") == Results.load("here/results.npz").scenario


def test_earlier_results_are_replaced_only_when_asked(run, no_report):
    assert run("compare dp --episodes 2") == run("compare nearest --episodes 2") == 0
    first = Path("results/compare-1/results.csv")
    before = first.read_bytes()
    assert b"nearest" not in before and Path("results/compare-2/results.csv").exists()
    for command in ("compare greedy", "demo"):
        assert "--overwrite" in run(f"{command} --out results/compare-1")
    assert first.read_bytes() == before
    assert run("compare greedy --episodes 2 --frontier none --out results/compare-1 --overwrite") == 0
    assert b"greedy" in first.read_bytes() and not first.with_name("frontier.csv").exists()


def test_an_interrupted_demo_keeps_its_model_apart_from_earlier_results(run, no_report, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    assert run("compare dp --episodes 2 --frontier none --out here") == 0
    earlier = set(Path("here").iterdir())
    with monkeypatch.context() as patch:
        patch.setattr(D3QNPER, "learn", interrupt)
        assert run("demo --out here --overwrite") != 0
    assert set(Path("here").iterdir()) == earlier
    monkeypatch.setattr(D3QNPER, "learn", lambda *arguments, **options: None)
    monkeypatch.setattr(Results, "__init__", interrupt)
    monkeypatch.setattr("sb3_uwsn.cli.demo._rivals", lambda scenario: [])
    assert run("demo --episodes 1 --out here --overwrite") != 0
    assert {file.name for file in Path("here").iterdir()} == {"model.zip", "scenario.yaml"}


def test_a_target_that_nobody_hears_gets_no_ranking(run, no_report, capsys):
    assert run("compare greedy --episodes 2 --frontier none --set target.source_level_db=60") == 0
    printed = capsys.readouterr().out
    assert "seldom heard the target: 0.00 woke" in printed and "Lowest error" not in printed


def test_the_users_scenario_file_is_never_written_over(run, no_report):
    Path("scenario.yaml").write_text("n_steps: 10  # mine")
    assert run("compare dp --episodes 2 --scenario scenario.yaml --out . --overwrite") == 0
    assert Path("scenario.yaml").read_text() == "n_steps: 10  # mine"


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("demo --episodes 0", "n_episodes"),
        ("demo --seed -1", "seed"),
        ("demo --passes-per-day 1e6", "passes_per_day"),
        ("demo --set n_candidates=100 --set cluster_size=8", "actions"),
        ("demo --out taken", "is a file"),
        ("demo --episodes 100 --set n_steps=1e7", "1,000,000,000 steps"),
        ("compare dp --set n_steps=1e7", "1,000,000,000 steps"),
        ("pretrain track taken/policy.zip", "cannot write to taken: Not a directory"),
        ("export none.zip", "No such model file: none.zip"),
        ("compare dp --scenario none.yaml", "none.yaml"),
        ("compare dp dp", "twice"),
        ("compare taken", "not a model"),
        ("compare dp --reward math:pi", "should be a function"),
    ],
)
def test_bad_input_ends_in_one_line_before_any_training(run, monkeypatch, command, reason):
    monkeypatch.setattr(D3QNPER, "learn", lambda *arguments, **options: pytest.fail("it trained"))
    Path("taken").touch()
    error = run(command)
    assert reason in error and "\n" not in error
    assert not list(Path().glob("results/*"))
