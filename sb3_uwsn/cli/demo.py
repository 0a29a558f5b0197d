"""``sb3-uwsn demo``."""

from typing import TYPE_CHECKING, Annotated

import typer

from sb3_uwsn.cli.options import Changes, EnvId, Overwrite, ScenarioFile, load_scenario
from sb3_uwsn.cli.output import Out, PassesPerDay, remove_results, results_folder, write_results, write_scenario

if TYPE_CHECKING:
    from sb3_uwsn.scenario.settings import Scenario

DECISIONS, LEAST_EPISODES, MOST_EPISODES = 30_000, 10, 1000
"""By default each scheduler makes about this many decisions, which takes ``ga`` half a minute or less."""


def demo(
    env: EnvId = "UWSNTrack-v0",
    scenario: ScenarioFile = None,
    changes: Changes = None,
    out: Out = None,
    overwrite: Overwrite = False,
    steps: Annotated[int, typer.Option(min=1, help="How long to train.")] = 50_000,
    episodes: Annotated[
        int | None, typer.Option(help="How many each scheduler plays; by default 1,000, or fewer if they are long.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Seeds the training, and chooses the set of episodes.")] = 0,
    passes_per_day: PassesPerDay = None,
) -> None:
    """Train D3QNPER, compare it with DP, GA and simple rules, and write a report."""
    import gymnasium as gym
    import torch

    from sb3_uwsn import D3QNPER, compare, make_scheduler
    from sb3_uwsn.evaluation.comparison import check_length, episode_seeds, held_out
    from sb3_uwsn.evaluation.learning import LearningCurve, episode_length
    from sb3_uwsn.evaluation.results import checked_passes_per_day

    torch.set_num_threads(1)  # the network is too small to gain from more
    chosen = load_scenario(env, scenario, changes)
    episode_seeds(1 if episodes is None else episodes, seed)
    check_length(chosen, episodes or LEAST_EPISODES)
    checked_passes_per_day(chosen, passes_per_day)
    with results_folder(out, "demo", overwrite, "model.zip") as folder:
        typer.echo("Preparing the simulator. The first run compiles it, which takes about half a minute.", err=True)
        model = D3QNPER("MlpPolicy", gym.make(env, scenario=chosen), seed=seed, device="cpu")
        rivals = {name: make_scheduler(name, held_out(chosen)) for name in _rivals(chosen)}
        episodes = episodes or min(max(round(DECISIONS / episode_length(chosen)), LEAST_EPISODES), MOST_EPISODES)
        learning = LearningCurve(chosen, steps)

        typer.echo(f"Training for {steps:,} steps.", err=True)
        model.learn(steps, learning, progress_bar=True)
        remove_results(folder)  # if the comparison is cut short, they would pass for this model's
        model.save(folder / "model.zip")
        write_scenario(chosen, folder, scenario)
        results = compare({"d3qn": model, **rivals}, chosen, episodes, seed, sweep="quick", progress_bar=True)
        write_results(results, folder, passes_per_day, learning.curve)


def _rivals(scenario: "Scenario") -> list[str]:
    batteries_matter = scenario.ends_at != "last_pass" or scenario.reward.battery_exponent > 0
    rules = ["battery"] * batteries_matter + ["health"] * (scenario.faults.biased_share > 0)
    return ["dp", "ga", "greedy", *rules, "nearest", "random"]
