"""What ``--optimize`` searches.

The zoo's own ranges start at a discount of 0.97 and at large networks. A choice of sensors matters for a few steps
only, so this package's environments get ranges of their own.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from optuna import Trial
from rl_zoo3 import hyperparams_opt as stock

from sb3_uwsn import ENV_IDS
from sb3_uwsn.errors import InputError

Values = dict[str, Any]


class Search(NamedTuple):
    """How to draw a trial's hyperparameters, and how to get them back from what Optuna stored of the trial."""

    sample: Callable[..., Values]
    convert: Callable[[Values], Values]


def search_for(algorithm: str, env_id: str) -> Search:
    """This package's search for an algorithm on an environment, or else the zoo's."""
    if own := _own_searches(env_id).get(algorithm):
        return own
    if algorithm not in stock.HYPERPARAMS_SAMPLER:
        raise InputError(f"RL Zoo has no ranges to search for {algorithm}")
    return Search(stock.HYPERPARAMS_SAMPLER[algorithm], stock.HYPERPARAMS_CONVERTER[algorithm])


def _own_searches(env_id: str) -> dict[str, Search]:
    if env_id not in ENV_IDS:
        return {
            "d3qn_per": Search(_sample_general_d3qn, stock.convert_offpolicy_params),
            "maskable_ppo": Search(stock.sample_ppo_params, stock.convert_onpolicy_params),
        }
    samplers = {"d3qn_per": _sample_d3qn, "dqn": _sample_dqn, "qrdqn": _sample_qrdqn, "maskable_ppo": _sample_ppo}
    return {name: Search(sample, _convert) for name, sample in samplers.items()}


def _sample_general_d3qn(trial: Trial, *context: Any) -> Values:
    return stock.sample_dqn_params(trial, *context) | {"per_alpha": trial.suggest_float("per_alpha", 0.2, 0.9)}


def _suggest_common(trial: Trial) -> None:
    trial.suggest_float("learning_rate", 1e-4, 1e-2, log=True)
    trial.suggest_float("one_minus_gamma", 0.01, 0.9, log=True)
    trial.suggest_categorical("batch_size", [64, 128, 256])
    trial.suggest_categorical("width", [32, 64, 128, 256])


def _sample_dqn(trial: Trial, *context: Any) -> Values:
    _suggest_common(trial)
    trial.suggest_int("target_update_interval", 200, 5000, log=True)
    trial.suggest_float("exploration_fraction", 0.05, 0.8)
    trial.suggest_float("exploration_final_eps", 0.01, 0.3)
    return _convert(trial.params)


def _sample_d3qn(trial: Trial, *context: Any) -> Values:
    trial.suggest_float("per_alpha", 0.2, 0.9)
    return _sample_dqn(trial)


def _sample_qrdqn(trial: Trial, *context: Any) -> Values:
    trial.suggest_int("n_quantiles", 4, 50, log=True)
    return _sample_dqn(trial)


def _sample_ppo(trial: Trial, *context: Any) -> Values:
    _suggest_common(trial)
    trial.suggest_categorical("n_steps", [16, 32, 64, 128])
    trial.suggest_categorical("n_epochs", [2, 4, 10])
    trial.suggest_float("gae_lambda", 0.3, 1.0)
    trial.suggest_float("ent_coef", 1e-4, 0.05, log=True)
    return _convert(trial.params)


def _convert(sampled: Values) -> Values:
    values = dict(sampled)
    values["gamma"] = 1 - values.pop("one_minus_gamma")
    values["policy_kwargs"] = {"net_arch": [values.pop("width")] * 2}
    if "n_quantiles" in values:
        values["policy_kwargs"]["n_quantiles"] = values.pop("n_quantiles")
    return values
