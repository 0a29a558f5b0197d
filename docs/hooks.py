"""MkDocs hooks: tables that the code defines, and docstrings that are written for Sphinx."""

import re

from sb3_uwsn.schedulers.watch.rules import Duty, Sentry
from sb3_uwsn.traffic.posing import CONTEXT_COLUMNS, GOAL_COLUMNS, NODE_COLUMNS
from sb3_uwsn.watch.inputs import COLUMNS

_ROLE = re.compile(r":(?:attr|class|data|func|meth|mod):<code>(?:~[\w.]*\.)?")


def _table(header: str, meanings: dict[str, str]) -> str:
    return "\n".join(
        [f"| {header} | Meaning |", "|---|---|", *(f"| {key} | {text} |" for key, text in meanings.items())]
    )


def _watch_parameters() -> dict[str, str]:
    rows = {}
    for name, parameter in (Duty.parameters | Sentry.parameters).items():
        owners = [rule.name for rule in (Duty, Sentry) if name in rule.parameters]
        rows[f"`{name}` ({owners[0]})" if len(owners) == 1 else f"`{name}`"] = parameter.meaning
    return rows


def _traffic_features() -> dict[str, str]:
    groups = {"Node": NODE_COLUMNS, "Goal": GOAL_COLUMNS, "Context": CONTEXT_COLUMNS}
    return {f"{owner}: `{name}`": text for owner, columns in groups.items() for name, text in columns.items()}


def on_page_markdown(markdown: str, **_: object) -> str:
    tables = {
        "watch inputs": _table("Input", {f"`{name}`": meaning for name, meaning in COLUMNS.items()}),
        "watch parameters": _table("Option", _watch_parameters()),
        "traffic features": _table("Feature", _traffic_features()),
    }
    return re.sub(r"<!-- table: ([\w ]+), from .*-->", lambda marker: tables[marker[1]], markdown)


def on_page_content(html: str, **_: object) -> str:
    """The docstrings use Sphinx's roles and ``::``, as Stable-Baselines3's do; show them plainly."""
    return _ROLE.sub("<code>", html).replace("::</p>", ":</p>")
