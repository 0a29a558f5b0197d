import errno
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import pandas as pd
import pytest
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from sb3_uwsn import D3QNPER, Scenario, cli, compare
from sb3_uwsn.cli import main
from sb3_uwsn.evaluation import Results
from sb3_uwsn.files import claimed

QUICK = "--episodes 2 --frontier none"


def contents(folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def raises(error):
    def fail(*arguments, **options):
        raise error

    return fail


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


@pytest.mark.filterwarnings("error:The number of environments")
def test_the_demo_of_the_paper_keeps_to_its_target_interval(run, no_report, monkeypatch):
    monkeypatch.setattr("sb3_uwsn.cli.demo._rivals", lambda scenario: [])
    assert run("demo --env UWSNTrackPaper-v0 --steps 60 --episodes 2 --out here") == 0
    model = D3QNPER.load("here/model.zip")
    assert model.target_update_interval % model.n_envs == 0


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


def test_an_interrupted_demo_leaves_the_earlier_results_and_keeps_its_model_apart(
    run, no_report, monkeypatch, tmp_path, capsys
):
    assert run(f"compare dp {QUICK} --out here") == 0
    earlier = contents("here")
    with monkeypatch.context() as patch:
        patch.setattr(D3QNPER, "learn", raises(KeyboardInterrupt))
        assert run("demo --out here --overwrite") != 0
    assert contents("here") == earlier
    monkeypatch.setattr(D3QNPER, "learn", lambda *arguments, **options: None)
    monkeypatch.setattr(Results, "__init__", raises(KeyboardInterrupt))
    monkeypatch.setattr("sb3_uwsn.cli.demo._rivals", lambda scenario: [])
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert run("demo --episodes 1 --out here --overwrite") != 0
    assert contents("here") == earlier
    (model,) = tmp_path.glob("sb3-uwsn-demo-*/model.zip")
    assert str(model) in capsys.readouterr().err and D3QNPER.load(model)


def test_a_full_disk_leaves_the_earlier_results(run, no_report, monkeypatch):
    assert run(f"compare dp {QUICK} --out here") == 0
    earlier = contents("here")
    monkeypatch.setattr(Results, "to_html", raises(OSError(errno.ENOSPC, "No space left on device")))
    assert "No space left" in run(f"compare greedy {QUICK} --out here --overwrite")
    assert contents("here") == earlier


def test_only_the_earlier_runs_own_files_go(run, no_report, monkeypatch):
    def one_figure(results, folder, format):
        folder.mkdir()
        (folder / f"scene.{format}").touch()

    monkeypatch.setattr(Results, "save_figures", one_figure)
    monkeypatch.setattr(Results, "save_animation", lambda results, path: path.touch())
    assert run(f"compare dp {QUICK} --out fresh") == 0
    assert run(f"compare dp {QUICK} --out here --latex --figures pdf --animation") == 0
    mine = {"notes.txt", "figures/mine.pdf", "model.zip", "track.csv"}
    for name in mine:
        Path("here", name).write_text("mine")
    assert run(f"compare dp {QUICK} --out here --overwrite --figures png") == 0
    assert set(contents("here")) == {*contents("fresh"), *mine, "figures/scene.png"}
    Path("here/results.tex").write_text("my paper")
    assert run(f"compare dp {QUICK} --out here --overwrite") == 0
    assert set(contents("here")) == {*contents("fresh"), *mine, "results.tex"}


@pytest.mark.parametrize("model", ["here", "here/model.zip", "mine=here/model:price_factor=2", "greedy"])
def test_a_demos_model_goes_with_its_results_unless_it_is_compared(run, no_report, monkeypatch, model):
    monkeypatch.setattr(D3QNPER, "learn", lambda *arguments, **options: None)
    monkeypatch.setattr("sb3_uwsn.cli.demo._rivals", lambda scenario: [])
    assert run("demo --episodes 2 --out here") == 0
    assert run(f"compare {model} {QUICK} --out here --overwrite") == 0
    assert Path("here/model.zip").exists() == (model != "greedy")


@pytest.mark.parametrize("command", ["compare dp --out here", "demo --out here", "export pretrained --out here/a.onnx"])
def test_a_second_run_on_one_place_is_refused(run, command):
    with claimed("here"), claimed("here", "a.onnx"):
        assert "another run is writing" in run(f"{command} --overwrite")
    assert contents("here") == {}


def test_a_target_that_nobody_hears_gets_no_ranking(run, no_report, capsys):
    assert run("compare greedy --episodes 2 --frontier none --set target.source_level_db=60") == 0
    printed = capsys.readouterr().out
    assert "seldom heard the target: 0.00 woke" in printed and "Lowest error" not in printed


def test_the_users_scenario_file_is_never_written_over(run, no_report):
    Path("scenario.yaml").write_text("n_steps: 10  # mine")
    command = f"compare dp {QUICK} --scenario scenario.yaml --out . --overwrite"
    assert run(command) == 0
    assert "is your input" in run(f"{command} --set n_steps=12")
    assert Path("scenario.yaml").read_text() == "n_steps: 10  # mine"
    assert run(f"compare dp {QUICK} --out . --overwrite") == 0
    assert Path("scenario.kept-1.yaml").read_text() == "n_steps: 10  # mine"


def test_a_run_from_an_earlier_runs_scenario_records_its_own_and_keeps_that_one(run, no_report):
    assert run(f"compare dp {QUICK} --out here") == 0
    given = Path("here/scenario.yaml").read_bytes()
    for _ in range(2):
        assert run(f"compare dp {QUICK} --scenario here/scenario.yaml --set n_steps=10 --out here --overwrite") == 0
        assert Scenario.from_yaml("here/scenario.yaml") == Results.load("here/results.npz").scenario
        assert [file.read_bytes() for file in Path("here").glob("scenario.kept*")] == [given]


def test_a_pickled_model_is_opened_only_with_trust(run, no_report):
    DQN("MlpPolicy", gym.make("UWSNTrack-v0"), buffer_size=10).save("dqn.zip")
    assert "add --trust" in run(f"compare dqn.zip {QUICK}")
    assert "cannot be exported" in run("export dqn.zip")
    assert run(f"compare dqn.zip {QUICK} --trust") == 0


@pytest.mark.parametrize("error", [ValueError("a bug"), OSError("a bug"), FileNotFoundError(2, "gone", cli.__file__)])
def test_an_error_that_is_not_the_users_keeps_its_traceback(run, monkeypatch, error):
    monkeypatch.setattr(Results, "__init__", raises(error))
    with pytest.raises(type(error)):
        run(f"compare dp {QUICK}")


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("demo --episodes 0", "n_episodes"),
        ("demo --seed -1", "seed"),
        ("demo --passes-per-day 1e6", "passes_per_day"),
        ("demo --env UWSNTrackPaper-v0 --set n_candidates=100 --set cluster_size=8", "actions"),
        ("demo --out taken", "is a file"),
        ("demo --episodes 100 --set n_steps=1e7", "1,000,000,000 steps"),
        ("compare dp --set n_steps=1e7", "1,000,000,000 steps"),
        ("pretrain track taken/policy.zip", "cannot write to taken: Not a directory"),
        ("export none.zip", "no such model file or folder: none.zip"),
        ("compare dp --scenario none.yaml", "none.yaml"),
        ("compare dp --set self=1", "self"),
        ("compare dp --set cls=1", "cls"),
        ("compare dp --set sensor={1:2}", "sensor"),
        ("compare dp --set sensor={[1]:2}", "sensor"),
        ("compare dp --out taken/below", "cannot write to"),
        ("compare dp dp", "twice"),
        ("compare taken", "not a model"),
        ("compare dp --reward math:pi", "not your own code"),
    ],
)
def test_bad_input_ends_in_one_line_before_any_training(run, monkeypatch, command, reason):
    monkeypatch.setattr(D3QNPER, "learn", lambda *arguments, **options: pytest.fail("it trained"))
    Path("taken").touch()
    error = run(command)
    assert reason in error and "\n" not in error
    assert not list(Path().glob("results/*"))


@pytest.mark.parametrize("returned", ["state.levels[:, None] / 100", "state.velocity"])
def test_an_observation_by_import_path_reaches_the_zoo_and_compare(run, no_report, returned):
    Path("mine.py").write_text(f"def seen(state): return {returned}")
    train = "train -n 60 --eval-freq 60 --eval-episodes 1 -params n_envs:1 --env-kwargs observation_fn:'mine.py:seen'"
    assert not run(train)
    assert not run("enjoy --no-render -n 30")
    command = f"compare mine=logs/d3qn_per/UWSNTrack-v0_1 {QUICK} --out out"
    assert "observation of your own (seen)" in run(command)
    assert not run(f"{command} --observation mine.py:seen")
    assert pd.read_csv("out/equal_terms.csv")["scheduler"].tolist() == ["mine"]


def test_a_broken_track_is_told_once(run, no_report, capsys):
    assert not run(f"compare greedy {QUICK} --set n_steps=600")
    assert capsys.readouterr().out.count("No verdict") == 1


def test_a_bare_model_is_exported_with_its_statistics(run):
    env = VecNormalize(make_vec_env("CartPole-v1", seed=0))
    D3QNPER("MlpPolicy", env, buffer_size=50, seed=0).learn(50).save("model.zip")
    assert not run("export model.zip")
    assert "VecNormalize" in Path("policy.json").read_text()
