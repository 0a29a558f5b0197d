"""Two sweeps, and the figures and tables that are made from them."""

import math
from pathlib import Path
from typing import Any

from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation import compare
from sb3_uwsn.evaluation.export import write_text
from sb3_uwsn.files import claimed
from sb3_uwsn.reproduction import figures, tables
from sb3_uwsn.scenario.yaml_files import read_yaml
from sb3_uwsn.sweeps import SweepResults, run_sweep

MONTE_CARLO_RUNS = 100
"""The paper's number of runs in Fig. 5."""
FIGURE_SEED = 1_000_000
"""The figures' episodes are not among those of the tables."""
BASELINE_EPISODES = 10_000
"""For DP's mean return under the paper's reward, whose settlement varies widely."""


def reproduce(
    out: str | Path,
    seeds: int | None = None,
    episodes: int | None = None,
    effort: float = 1.0,
    **running: Any,
) -> str:
    """Write ``tables.md`` and our Figs. 3, 4 and 5 to a folder, and return the tables. A rerun trains nothing twice.

    :param out: The folder.
    :param seeds: How many seeds, if not five.
    :param episodes: How many evaluation episodes for each, if not the published numbers.
    :param effort: Multiplies the length of every training.
    :param running: ``n_jobs``, ``cluster`` and ``progress_bar``, as for :func:`~sb3_uwsn.sweeps.run_sweep`.
    """
    if not 0 < effort < math.inf:
        raise InputError(f"effort should be a number above 0, got {effort}")
    changes = {key: n for key, n in (("seeds", seeds), ("episodes", episodes)) if n is not None}
    with claimed(out) as folder:
        arms = _run("paper", folder, changes, effort, running)
        passes = _run("mock_data", folder, changes, effort, running)
        return _write(arms, passes, folder)


def _write(arms: SweepResults, passes: SweepResults, out: Path) -> str:
    models = {name: arms.cells["model"].xs(name, level="name").tolist() for name in ("printed", "ours")}
    learners = [path for paths in models.values() for path in paths]
    runs = compare(["dp", "ga", *learners], n_episodes=MONTE_CARLO_RUNS, seed=FIGURE_SEED, equal_terms=False)
    dp_return = compare(["dp"], "UWSNTrackPaper-v0", BASELINE_EPISODES, FIGURE_SEED).summary.loc["dp", "return"]
    figures.save(figures.scene(models["printed"][0], runs.seeds[0]), out / "fig3.svg")
    figures.save(figures.training(arms.curves.xs("printed", level="name"), dp_return), out / "fig4.svg")
    figures.save(figures.accuracy_and_energy(runs, {"dp": ["dp"], "ga": ["ga"], **models}), out / "fig5.svg")

    text = tables.markdown(arms, passes, dp_return)
    write_text(text, out / "tables.md")
    return text


def _run(name: str, out: Path, changes: dict[str, Any], effort: float, running: dict[str, Any]) -> SweepResults:
    sweep = read_yaml(Path(__file__).with_name(f"{name}.yaml")) | changes
    for arm in sweep.get("algorithms", {}).values():
        steps = math.ceil(arm["hyperparameters"]["n_timesteps"] * effort)
        arm["hyperparameters"] = arm["hyperparameters"] | {"n_timesteps": steps}
    results = run_sweep(sweep, out / name, **running)
    if results.failures:
        cell, cause = next(iter(results.failures.items()))
        raise RuntimeError(f"{len(results.failures)} cells failed, such as {cell}: {cause}. A rerun keeps the others")
    return results
