"""``enjoy``: watching a model that ``train`` saved, with the flags of the zoo's script of that name.

That script unpickles every model, runs the Python in a run's YAML files, and may download. It offers no way to stop
this, so the loop is here, around the zoo's functions that find a model and build its environment.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch as th
from rl_zoo3 import ALGOS, create_test_env
from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.utils import EnvironmentName, get_model_path
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv
from tqdm import trange

from sb3_uwsn.d3qn_per.storage import load_policy, read_description
from sb3_uwsn.errors import InputError
from sb3_uwsn.integrations.zoo_envs import FUNCTIONS, MASKED_ALGORITHMS, SCENARIO_FILE, ScenarioFlags
from sb3_uwsn.integrations.zoo_flags import DEFAULT_ALGORITHM, add_env_flags, check_env
from sb3_uwsn.integrations.zoo_trust import check_entry, read_run_file, untrusted
from sb3_uwsn.schedulers.model_files import open_model

Predict = Callable[..., tuple[np.ndarray, Any]]


def enjoy(arguments: Sequence[str], scenario_flags: ScenarioFlags, trust: bool) -> None:
    """Play a run's model in the environment that it was trained in, and print each episode's return."""
    flags = _parser().parse_args(arguments)
    check_env(flags)
    env_name = EnvironmentName(flags.env)
    which = (flags.load_best, flags.load_checkpoint, flags.load_last_checkpoint)
    try:
        _, model_file, run = get_model_path(flags.exp_id, flags.folder, flags.algo, env_name, *which)
    except (AssertionError, ValueError) as error:
        raise InputError(f"{error}. Train a model first: none is downloaded") from None
    print(f"Loading {model_file}")
    set_random_seed(flags.seed)
    if flags.num_threads > 0:
        th.set_num_threads(flags.num_threads)

    settings = Path(run, env_name)
    config = read_run_file(settings / "config.yml", trust)
    normalize = config.get("normalize", False)
    if normalize and not (settings / "vecnormalize.pkl").is_file():
        raise InputError(f"{run} was trained with VecNormalize, but {settings / 'vecnormalize.pkl'} is missing")
    if trust:
        predict = _unpickle(model_file, flags)
    else:
        check_entry(config, settings / "config.yml")
        predict = _open_without_pickle(model_file, flags, config)

    trained_with = read_run_file(settings / "args.yml", trust).get("env_kwargs") or config.get("env_kwargs", {})
    if (settings / SCENARIO_FILE).is_file():  # it holds the result of all the settings that training was given
        trained_with = {key: trained_with[key] for key in trained_with.keys() & set(FUNCTIONS)}
        trained_with["scenario"] = settings / SCENARIO_FILE
    env = create_test_env(
        flags.env,
        flags.n_envs,
        stats_path=str(settings),
        seed=flags.seed,
        log_dir=flags.reward_log,
        should_render=not flags.no_render,
        hyperparams=config | {"normalize": trust and bool(normalize), "normalize_kwargs": normalize},
        env_kwargs=scenario_flags.apply(flags.env, trained_with | flags.env_kwargs),
    )
    with closing(env):
        _report(_play(predict, env, flags), flags.verbose)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("sb3-uwsn enjoy")
    add_env_flags(parser)
    add = parser.add_argument
    add("--algo", default=DEFAULT_ALGORITHM, choices=list(ALGOS), help="The algorithm")
    add("-f", "--folder", default="logs", help="The folder of the runs")
    add("--exp-id", type=int, default=0, help="The run's number. 0 is the latest, and -1 is the algorithm's folder")
    add("--load-best", action="store_true", help="Take the best model of the evaluations")
    add("--load-checkpoint", type=int, help="Take the checkpoint of this step")
    add("--load-last-checkpoint", action="store_true", help="Take the last checkpoint")
    add("-n", "--n-timesteps", type=int, default=1000, help="How many steps to play")
    add("--n-envs", type=int, default=1, help="How many environments play at once")
    add("--seed", type=int, default=0, help="The seed of the episodes")
    add("--deterministic", action="store_true", help="Take the best action, also in Atari and MiniGrid")
    add("--stochastic", action="store_true", help="Sample the actions")
    add("--no-render", action="store_true", help="Open no window")
    add("--reward-log", help="A folder for the episodes' log")
    add("--num-threads", type=int, default=-1, help="PyTorch's threads")
    add("--device", default="auto", help="PyTorch's device")
    add("--verbose", type=int, default=1, help="0 prints no returns")
    add("-P", "--progress", action="store_true", help="Show a progress bar")
    add("--norm-reward", "--custom-objects", action="store_true", help="Taken, and without effect, as in the zoo")
    return parser


def _unpickle(file: str, flags: argparse.Namespace) -> Predict:
    """SB3's loader. What only training needs is left out, and a replay buffer gets no memory."""
    unused = {"learning_rate": 0.0, "lr_schedule": lambda _: 0.0, "clip_range": lambda _: 0.0}
    no_buffer: dict[str, Any] = {
        "buffer_size": 1,
        "replay_buffer_class": None,
        "replay_buffer_kwargs": {},
        "optimize_memory_usage": False,
    }
    return ALGOS[flags.algo].load(file, custom_objects=unused | no_buffer, device=flags.device, seed=flags.seed).predict


def _open_without_pickle(file: str, flags: argparse.Namespace, config: dict[str, Any]) -> Predict:
    """A ``D3QNPER``'s policy, which does to observations what ``VecNormalize`` did in training."""
    if flags.algo != "d3qn_per" or "custom_part" in (description := read_description(file)):
        raise untrusted(f"{file} is not a plain D3QNPER model, so opening it runs pickled code")
    exploration_rate = description.get("hyperparameters", {}).get("exploration_final_eps", 0.0)
    predict = partial(load_policy(file, device=flags.device).predict, exploration_rate=exploration_rate)
    if not config.get("normalize"):
        return predict
    if config.keys() & {"frame_stack", "env_wrapper", "vec_env_wrapper"}:
        raise untrusted(f"{file} was trained with VecNormalize among other wrappers, which needs pickled code")
    _, normalize = open_model(Path(file))
    if normalize is None:  # only the rewards were normalised
        return predict
    return lambda observations, **options: predict(normalize(observations), **options)


class Episode(NamedTuple):
    """A finished episode. Only some environments say whether it was a success."""

    total_reward: float
    length: int
    is_success: bool | None


def _play(predict: Predict, env: VecEnv, flags: argparse.Namespace) -> Iterator[Episode]:
    is_atari = ExperimentManager.is_atari(flags.env)
    needs_chance = is_atari or ExperimentManager.is_minigrid(flags.env)
    deterministic = not (flags.stochastic or (needs_chance and not flags.deterministic))
    uses_masks = flags.algo in MASKED_ALGORITHMS and is_masking_supported(env)

    observations = env.reset()
    memory = None
    dones = np.ones(env.num_envs, bool)
    totals = np.zeros(env.num_envs)
    lengths = np.zeros(env.num_envs, int)
    for _ in trange(flags.n_timesteps, disable=not flags.progress):
        masks = {"action_masks": get_action_masks(env)} if uses_masks else {}
        actions, memory = predict(observations, state=memory, episode_start=dones, deterministic=deterministic, **masks)
        observations, rewards, dones, infos = env.step(actions)
        if not flags.no_render:
            env.render("human")
        totals += rewards
        lengths += 1
        for index in np.flatnonzero(dones):
            if not is_atari:
                yield Episode(totals[index], lengths[index], infos[index].get("is_success"))
            elif game := infos[index].get("episode"):  # Atari's wrappers clip the score, and end at each lost life
                yield Episode(game["r"], game["l"], None)
        totals[dones] = 0
        lengths[dones] = 0


def _report(episodes: Iterator[Episode], verbose: int) -> None:
    """Print each episode as it ends, and the means at the end or at Ctrl-C."""
    finished = []
    with suppress(KeyboardInterrupt):
        for episode in episodes:
            if verbose > 0:
                finished.append(episode)
                print(f"Episode Reward: {episode.total_reward:.2f}\nEpisode Length {episode.length}")
    if not finished:
        return
    totals, lengths, outcomes = zip(*finished, strict=True)
    if successes := [outcome for outcome in outcomes if outcome is not None]:
        print(f"Success rate: {np.mean(successes):.2%}")
    print(f"{len(finished)} Episodes")
    print(f"Mean reward: {np.mean(totals):.2f} +/- {np.std(totals):.2f}")
    print(f"Mean episode length: {np.mean(lengths):.2f} +/- {np.std(lengths):.2f}")
