"""MkDocs hooks: tables that the code defines, and docstrings that are written for Sphinx.

A page asks for a whole table with ``<!-- table: NAME, from PATH -->``. With ``<!-- columns: NAME, from PATH -->`` above
a table of its own, it asks for columns of values: those of the names that stand in each row's first cell. So the page
gives the reason for a default, and the code gives the default.
"""

import inspect
import re
from collections.abc import Callable, Iterable
from functools import partial, reduce
from importlib import import_module
from typing import Any

from stable_baselines3.common.utils import LinearSchedule

from sb3_uwsn.d3qn_per.hyperparameters import DEFAULTS, VECTOR_DEFAULTS
from sb3_uwsn.envs import features
from sb3_uwsn.envs.recommended import (
    LinearDecay,
    recommended_for_traffic,
    recommended_for_watch,
    recommended_hyperparameters,
)
from sb3_uwsn.scenario.groups import MODEMS, Modem
from sb3_uwsn.scenario.presets import DEFAULT_ID, TRAFFIC_ID, WATCH_ID, resolve
from sb3_uwsn.schedulers import SCHEDULERS, TRAFFIC_SCHEDULERS, Scheduler
from sb3_uwsn.schedulers.watch.rules import Duty, Sentry
from sb3_uwsn.traffic.posing import CONTEXT_COLUMNS, GOAL_COLUMNS, NODE_COLUMNS
from sb3_uwsn.watch.inputs import COLUMNS

_ROLE = re.compile(r":(?:attr|class|data|func|meth|mod):<code>(?:~[\w.]*\.)?")
_TABLE = re.compile(r"<!-- table: ([\w ]+), from .*-->")
_COLUMNS = re.compile(r"<!-- columns: ([\w ]+), from .*-->\n\n((?:\|.*\n)+)")


def shown(value: Any) -> str:
    """A default, as a reader would write it."""
    match value:
        case bool() | str() | None:
            return f"`{value}`"
        case int() | float():
            return f"{value:,.10g}"
        case (low, high) if isinstance(value, tuple):
            return shown(low) if low == high else f"{shown(low)} to {shown(high)}"
        case LinearDecay():
            return f"{value.start} falling to 0"
        case LinearSchedule():
            return f"{value.start} falling to {value.end}"
    return f"`{value}`"


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def meanings(header: str, by_name: Iterable[tuple[str, str]]) -> str:
    return table([header, "Meaning"], ([f"`{name}`", text[0].upper() + text[1:]] for name, text in by_name))


def observation_part(header: str, part: int) -> str:
    """The rows (0) or the context (1) of the ``health`` observation. A matrix's entries share a line."""
    names: dict[str, list[str]] = {}
    for name, meaning in features.named_columns(features.item_layout(2, with_health=True))[part]:
        names.setdefault(meaning, []).append(name)
    return meanings(header, (("`, `".join(each), meaning) for meaning, each in names.items()))


def watch_parameters() -> str:
    rows = []
    for name, parameter in (Duty.parameters | Sentry.parameters).items():
        owners = [rule.name for rule in (Duty, Sentry) if name in rule.parameters]
        rows.append([f"`{name}`", f"`{owners[0]}`" if len(owners) == 1 else "All three", parameter.meaning])
    return table(["Option", "Rule", "Meaning"], rows)


def traffic_features() -> str:
    groups = {"Node": NODE_COLUMNS, "Goal": GOAL_COLUMNS, "Context": CONTEXT_COLUMNS}
    rows = ([owner, f"`{name}`", text] for owner, columns in groups.items() for name, text in columns.items())
    return table(["Part", "Feature", "Meaning"], rows)


def recommendations() -> str:
    """Side by side, for the 64 copies on which the shipped policies were trained."""
    for_members = partial(recommended_hyperparameters, n_copies=64, own_reward=False, is_flat=False)
    cases = {
        "Usual": for_members(resolve()),
        "Your reward": for_members(resolve(), own_reward=True),
        "Over 100,000 subsets": for_members(resolve(n_nodes=600, n_candidates=100, cluster_size=8)),
        "Flat network": for_members(resolve(), is_flat=True),
        "Paper": for_members(resolve("UWSNTrackPaper-v0")),
        "Watch": recommended_for_watch(64, is_flat=False),
        "Traffic": recommended_for_traffic(64),
    }
    for values in cases.values():
        values |= {f"policy_kwargs.{name}": value for name, value in values.pop("policy_kwargs").items()}
    names = sorted({name for values in cases.values() for name in values})
    with_defaults = [DEFAULTS | values for values in cases.values()]
    rows = ([f"`{name}`", *(shown(each[name]) if name in each else "" for each in with_defaults)] for name in names)
    return table(["Argument", *cases], rows)


def options(classes: dict[str, str], name: str) -> str:
    """A scheduler's options. One that follows from the scenario has no default to show."""
    module, _, kind = classes[name].rpartition(".")
    scheduler = getattr(import_module(f"sb3_uwsn.schedulers.{module}"), kind)
    if scheduler.__init__ is Scheduler.__init__:
        return ""
    _, *listed = inspect.signature(scheduler).parameters.values()
    return ", ".join(f"`{each.name}`" if each.default is None else f"`{each.name}={each.default}`" for each in listed)


def setting(env_id: str, key: str) -> str:
    return shown(reduce(getattr, key.split("."), resolve(env_id)))


def modem_setting(modem: str, key: str) -> str:
    settings = Modem.model_validate(modem)
    return shown(settings.receive_power if getattr(settings, key) is None else getattr(settings, key))


TABLES: dict[str, Callable[[], str]] = {
    "observation rows": partial(observation_part, "Column of a row", 0),
    "observation context": partial(observation_part, "Column of the context", 1),
    "recommendations": recommendations,
    "watch inputs": lambda: meanings("Input", COLUMNS.items()),
    "watch parameters": watch_parameters,
    "traffic features": traffic_features,
}

COLUMN_SETS: dict[str, dict[str, Callable[[str], str]]] = {
    "defaults": {"Default": partial(setting, DEFAULT_ID)},
    "watch defaults": {"Default": partial(setting, WATCH_ID)},
    "traffic defaults": {"Default": partial(setting, TRAFFIC_ID)},
    "presets": {f"`{each}`": partial(setting, each) for each in (DEFAULT_ID, "UWSNLifetime-v0", "UWSNFaulty-v0")},
    "modems": {f"`{modem}`": partial(modem_setting, modem) for modem in MODEMS},
    "scheduler options": {"Options": partial(options, SCHEDULERS)},
    "traffic options": {"Options": partial(options, TRAFFIC_SCHEDULERS)},
    "learner defaults": {"Default": lambda name: shown(DEFAULTS[name])},
    "vector defaults": {
        "Vector default": lambda name: shown(VECTOR_DEFAULTS[name]),
        "Otherwise": lambda name: shown(DEFAULTS[name]),
    },
}


def with_columns(marker: re.Match[str]) -> str:
    columns = COLUMN_SETS[marker[1]]
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in marker[2].splitlines())
    for row in rows:
        names = re.findall(r"`([\w.]+)`", row[0])
        row[1:1] = ["; ".join(map(value, names)) for value in columns.values()]
    return table([header[0], *columns, *header[1:]], rows)


def on_page_markdown(markdown: str, **_: object) -> str:
    return _TABLE.sub(lambda marker: TABLES[marker[1]](), _COLUMNS.sub(with_columns, markdown))


def on_page_content(html: str, **_: object) -> str:
    """The docstrings use Sphinx's roles and ``::``, as Stable-Baselines3's do; show them plainly."""
    return _ROLE.sub("<code>", html).replace("::</p>", ":</p>")
