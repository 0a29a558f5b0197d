"""``sb3-uwsn demo``."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sb3_uwsn.cli.options import Changes, EnvId, Out, Overwrite, PassesPerDay, ScenarioFile, load_scenario
from sb3_uwsn.cli.output import RESULTS, print_results, write_results
from sb3_uwsn.cli.pretrain import train_as_recommended
from sb3_uwsn.cli.run_folder import run_folder

if TYPE_CHECKING:
    from sb3_uwsn.d3qn_per import D3QNPER
    from sb3_uwsn.scenario.settings import Scenario

DECISIONS = 9000
"""By default each scheduler makes about this many decisions, which takes ``ga`` ten seconds or less."""
LEAST_EPISODES = 10
MOST_EPISODES = 300
N_COPIES = 64
PAPER_COPIES = 30
"""The paper's recipe renews its target network every 30 transitions, so one step of all copies may give no more."""
STEPS = 25_000
WATCH_STEPS = 500_000
WATCH_EPISODES = 40
TRAFFIC_STEPS = 40_000
TRAFFIC_EPISODES = 24
TUNING_PER_TRAINING = 3
"""The watch's rules simulate this many times the learner's steps in their tuning, which costs far less for each."""


def demo(
    env: EnvId = "UWSNTrack-v0",
    scenario: ScenarioFile = None,
    changes: Changes = None,
    out: Out = None,
    overwrite: Overwrite = False,
    steps: Annotated[
        int | None,
        typer.Option(min=1, help="How long to train: 25,000 steps; 500,000 on the watch, and 40,000 on traffic."),
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(help="How many each scheduler plays; by default 300, or fewer of long ones.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Seeds the training, and chooses the set of episodes.")] = 0,
    passes_per_day: PassesPerDay = None,
) -> None:
    """Train D3QNPER, compare it with the task's rules, such as DP and GA, and write a report."""
    import torch

    from sb3_uwsn.evaluation.battery import checked_passes_per_day
    from sb3_uwsn.evaluation.episodes import check_length, episode_seeds

    torch.set_num_threads(1)  # the network is too small to gain from more
    chosen = load_scenario(env, scenario, changes)
    episode_seeds(1 if episodes is None else episodes, seed)
    check_length(chosen, episodes or LEAST_EPISODES)
    checked_passes_per_day(chosen, passes_per_day)
    with run_folder("demo", out, overwrite, [*RESULTS, "model.zip"], chosen, scenario) as run:
        typer.echo("Preparing the simulator. The first run compiles it, which takes a minute or two.", err=True)
        if chosen.task == "watch":
            results = _on_watch(chosen, steps or WATCH_STEPS, episodes or WATCH_EPISODES, seed, run.new)
        elif chosen.task == "traffic":
            results = _on_traffic(chosen, steps or TRAFFIC_STEPS, episodes or TRAFFIC_EPISODES, seed, run.new)
        else:
            results = _on_clusters(env, chosen, steps or STEPS, episodes, seed, passes_per_day, run.new)
    print_results(results, run.folder)


def _on_clusters(
    env: str,
    chosen: "Scenario",
    steps: int,
    episodes: int | None,
    seed: int,
    passes_per_day: float | None,
    folder: Path,
) -> Any:
    from sb3_uwsn import D3QNPER, compare, make_batched_env, make_scheduler
    from sb3_uwsn.evaluation.episodes import held_out
    from sb3_uwsn.evaluation.learning import LearningCurve, episode_length

    n_copies = PAPER_COPIES if chosen.observation == "paper" else N_COPIES
    model = D3QNPER("MlpPolicy", make_batched_env(env, n_copies, scenario=chosen), seed=seed, device="cpu")
    rivals = {name: make_scheduler(name, held_out(chosen)) for name in _rivals(chosen)}
    episodes = episodes or min(max(round(DECISIONS / episode_length(chosen)), LEAST_EPISODES), MOST_EPISODES)
    baseline = "dp" if _has_few_subsets(chosen) else "greedy"
    learning = LearningCurve(chosen, steps, baseline)

    typer.echo(f"Training for {steps:,} steps.", err=True)
    model.learn(steps, learning, progress_bar=True)
    with _rescuing(model):
        model.save(folder / "model.zip")
        everyone = {"d3qn": model, **rivals}
        results = compare(everyone, chosen, episodes, seed, baseline=baseline, sweep="quick", progress_bar=True)
        write_results(results, folder, passes_per_day, learning.curve)
    return results


def _on_watch(chosen: "Scenario", steps: int, episodes: int, seed: int, folder: Path) -> Any:
    from sb3_uwsn import make_scheduler
    from sb3_uwsn.evaluation.episodes import held_out
    from sb3_uwsn.evaluation.watch.comparison import check_size

    check_size(chosen, episodes)
    names = ("pretrained", "sentry", "duty", "awake")
    rivals = {name: make_scheduler(name, held_out(chosen), budget=TUNING_PER_TRAINING * steps) for name in names}
    return _train_and_compare("UWSNWatch-v0", chosen, rivals, steps, episodes, seed, folder)


def _on_traffic(chosen: "Scenario", steps: int, episodes: int, seed: int, folder: Path) -> Any:
    from sb3_uwsn import make_scheduler
    from sb3_uwsn.evaluation.episodes import held_out
    from sb3_uwsn.evaluation.traffic.comparison import check_size

    check_size(chosen, episodes)
    names = ("pretrained", "greedy", "nearest", "random", "all")
    rivals = {name: make_scheduler(name, held_out(chosen)) for name in names}
    return _train_and_compare("UWSNTraffic-v0", chosen, rivals, steps, episodes, seed, folder)


def _train_and_compare(
    env: str, chosen: "Scenario", rivals: dict[str, Any], steps: int, episodes: int, seed: int, folder: Path
) -> Any:
    from sb3_uwsn import compare

    typer.echo(f"Training for {steps:,} steps.", err=True)
    model = train_as_recommended(env, steps, seed, progress_bar=True, scenario=chosen)
    with _rescuing(model):
        model.save(folder / "model.zip")
        results = compare({"d3qn": model, **rivals}, chosen, episodes, seed, progress_bar=True)
        write_results(results, folder, None)
    return results


@contextmanager
def _rescuing(model: "D3QNPER") -> Iterator[None]:
    """Keep a trained model if the rest fails, but not in the run's folder, where it would pass for another run's."""
    try:
        yield
    except BaseException:
        file = Path(tempfile.mkdtemp(prefix="sb3-uwsn-demo-"), "model.zip")
        model.save(file)
        typer.echo(f"The demo did not finish. Its trained model is {file}", err=True)
        raise


def _has_few_subsets(scenario: "Scenario") -> bool:
    """If not, ``dp`` and ``ga`` would take too long."""
    from sb3_uwsn.subsets import can_be_numbered

    return can_be_numbered(scenario.n_candidates, scenario.sizes)


def _rivals(scenario: "Scenario") -> list[str]:
    batteries_matter = scenario.ends_at != "last_pass" or scenario.reward.battery_exponent > 0
    rules = ["battery"] * batteries_matter + ["health"] * (scenario.faults.biased_share > 0)
    papers = ["dp", "ga"] * _has_few_subsets(scenario)
    return [*papers, "greedy", *rules, "nearest", "random"]
