"""Running RL Zoo's own scripts with this package's algorithms, configs and environments.

The zoo has no plug-in system. So each function swaps a few of its names, runs the script, and puts them back.
"""

import argparse
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn
from unittest.mock import patch

import rl_zoo3
from rl_zoo3.hyperparams_opt import HYPERPARAMS_CONVERTER, HYPERPARAMS_SAMPLER
from rl_zoo3.utils import StoreDict
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3.common.vec_env import VecEnv

from sb3_uwsn import ENV_IDS
from sb3_uwsn.errors import InputError
from sb3_uwsn.integrations.zoo_entries import ALGORITHMS, algorithm_class
from sb3_uwsn.integrations.zoo_manager import (
    MASKED_ALGORITHMS,
    SCENARIO_FILE,
    FairEvalCallback,
    FairTrialEvalCallback,
    Manager,
    ScenarioFlags,
)
from sb3_uwsn.integrations.zoo_search import searches
from sb3_uwsn.scenario.presets import DEFAULT_ID

logger = logging.getLogger(__name__)

_DEFAULTS = ("--algo", "d3qn_per", "--env", DEFAULT_ID)
_SEA_DEFAULTS = ("--eval-episodes", "100", "--num-threads", "1")
PLOTS = {"train": "plot_train", "all": "all_plots", "from-file": "plot_from_file"}


def train(arguments: Sequence[str], scenario: Path | None = None, changes: dict[str, Any] | None = None) -> None:
    """Run the zoo's ``train`` script.

    :param arguments: Its flags.
    :param scenario: A scenario's file, or the name of a shipped example.
    :param changes: Single settings, which override the scenario.
    """
    env_id = _peek(arguments).env
    search = searches(env_id)
    manager = partial(Manager, flags=ScenarioFlags(scenario, changes or {}))
    with (
        _running("train", [*_DEFAULTS, *(_SEA_DEFAULTS if env_id in ENV_IDS else ()), *arguments]),
        patch.multiple("rl_zoo3.train", ExperimentManager=manager, StoreDict=_StoreExpressions),
        patch.multiple("rl_zoo3.exp_manager", EvalCallback=FairEvalCallback, TrialEvalCallback=FairTrialEvalCallback),
        patch.dict(HYPERPARAMS_SAMPLER, {name: entry.sample for name, entry in search.items()}),
        patch.dict(HYPERPARAMS_CONVERTER, {name: entry.convert for name, entry in search.items()}),
    ):
        import_module("rl_zoo3.train").train()


def enjoy(arguments: Sequence[str], scenario: Path | None = None, changes: dict[str, Any] | None = None) -> None:
    """Run the zoo's ``enjoy`` script on a local model, in the scenario that it was trained in.

    :param arguments: Its flags.
    :param scenario: Another scenario's file, or the name of a shipped example.
    :param changes: Single settings, which override the scenario.
    """
    given = _peek(arguments)
    with _running("enjoy", [*_DEFAULTS, "--folder", "logs", *arguments]):
        show = _Show(given.algo, ScenarioFlags(scenario, changes or {}), given.env_kwargs)
        with patch.multiple(
            "rl_zoo3.enjoy",
            ALGOS=dict.fromkeys(rl_zoo3.ALGOS, show),
            create_test_env=show.create_env,
            download_from_hub=_refuse_download,
            StoreDict=_StoreExpressions,
        ):
            import_module("rl_zoo3.enjoy").enjoy()


def plot(kind: str, arguments: Sequence[str], save: Path | None = None) -> None:
    """Run one of the zoo's plotting scripts.

    :param kind: One of ``PLOTS``.
    :param arguments: Its flags.
    :param save: Write the figures to this file, numbered from the second on, and open no window.
    """
    from matplotlib import pyplot

    if kind not in PLOTS:
        raise InputError(f"unknown plot {kind!r}: the plots are {', '.join(PLOTS)}")
    with pyplot.rc_context(), _running(f"zoo-plot {kind}", arguments):  # importing the scripts restyles Matplotlib
        script = getattr(import_module("rl_zoo3.plots"), PLOTS[kind])
        if save is None:
            return script()
        earlier = set(pyplot.get_fignums())
        with patch.object(pyplot, "show"):
            script()
        save.parent.mkdir(parents=True, exist_ok=True)
        for index, number in enumerate(sorted(set(pyplot.get_fignums()) - earlier), 1):
            pyplot.figure(number).savefig(save if index == 1 else save.with_stem(f"{save.stem}-{index}"))
            pyplot.close(number)


@contextmanager
def _running(command: str, arguments: Sequence[str]) -> Iterator[None]:
    """Give the zoo its command line and the algorithms. It checks input with ``assert``, which becomes an error."""
    with (
        patch.object(sys, "argv", [f"sb3-uwsn {command}", *arguments]),
        patch.dict(rl_zoo3.ALGOS, {name: algorithm_class(name) for name in ALGORITHMS}),
    ):
        try:
            yield
        except AssertionError as error:
            if not error.args:
                raise
            raise InputError(str(error)) from error


class _StoreExpressions(StoreDict):
    """The zoo's ``key:expression`` flags, with a message where the zoo would give a traceback."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        try:
            super().__call__(parser, namespace, values, option_string)
        except (NameError, SyntaxError) as error:
            raise InputError(
                f"{option_string} {' '.join(values)}: expected key:value, where the value is Python. "
                "Text needs quotes of its own, as in \"tracker:'plain'\""
            ) from error


def _peek(arguments: Sequence[str]) -> argparse.Namespace:
    """The few flags that matter before the zoo has read them."""
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    parser.add_argument("--algo")
    parser.add_argument("--env")
    parser.add_argument("--env-kwargs", nargs="+", action=_StoreExpressions, default={})
    try:
        return parser.parse_known_args([*_DEFAULTS, *arguments])[0]
    except argparse.ArgumentError as error:
        raise InputError(str(error)) from None


class _Show:
    """Makes the environment for ``enjoy``, and then a model that sees that environment's action masks."""

    env: VecEnv

    def __init__(self, algorithm: str, flags: ScenarioFlags, given_kwargs: dict[str, Any]) -> None:
        self.algorithm, self.flags, self.given_kwargs = algorithm, flags, given_kwargs

    def create_env(self, env_id: str, stats_path: str | None, env_kwargs: dict[str, Any], **options: Any) -> VecEnv:
        if stats_path and (saved := Path(stats_path) / SCENARIO_FILE).is_file():
            reward = {"reward_fn": env_kwargs["reward_fn"]} if "reward_fn" in env_kwargs else {}
            env_kwargs = {"scenario": saved} | reward | self.given_kwargs
        env_kwargs = self.flags.apply(env_id, env_kwargs)
        self.env = rl_zoo3.create_test_env(env_id, stats_path=stats_path, env_kwargs=env_kwargs, **options)
        return self.env

    def load(self, path: str, **options: Any) -> Any:
        logger.warning("This uses SB3's loader, which runs pickled code: enjoy only runs that you trust.")
        model: Any = rl_zoo3.ALGOS[self.algorithm].load(path, **options)
        if self.algorithm in MASKED_ALGORITHMS and is_masking_supported(self.env):
            predict = model.predict
            model.predict = lambda *args, **kwargs: predict(*args, action_masks=get_action_masks(self.env), **kwargs)
        return model


def _refuse_download(algo: str, env_name: str, folder: str, **_: Any) -> NoReturn:
    raise InputError(f"{folder} holds no {algo} model for {env_name}, and none is downloaded. Train one first")
