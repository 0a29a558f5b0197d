"""The columns of a log that tell several targets apart."""

import numpy as np
import pandas as pd

from sb3_uwsn.readers.cells import listing, pasted
from sb3_uwsn.readers.columns import CALL_TYPE, VAGUE_NAMES, Column, squash
from sb3_uwsn.readers.tables import Table


def check_one_target(table: Table, nodes: np.ndarray | None) -> None:
    """Refuse a log in which a column tells several targets apart.

    :param nodes: In a long table, each row's node.
    """
    for column, targets in table.groups("target").items():
        if _splits(table, column, nodes):
            raise table.mixed_error("targets", "target", {column: targets})


def read_targets(table: Table, nodes: np.ndarray | None) -> pd.Categorical | None:
    """Each row's target, or None if there is only one. The values of several columns are joined, as ``fin / 12``."""
    for column, values in table.groups("target").items():
        if not _is_plain(table, column) and _splits(table, column, nodes):
            raise table.error(
                f"{column.label!r} is {listing(sorted(values), 8)}, which may be several targets; set columns: "
                f"{{target: {pasted(column)}}} for a track of each, or columns: {{target: null}} for one of them all"
            )
    names = {column: table.names(column) for column in table.candidates["target"] if _is_plain(table, column)}
    names = {column: own for column, own in names.items() if len(own.categories) > 1 and _splits(table, column, nodes)}
    if not names:
        return None
    labels = tuple(map(str, names))
    table.roles["target"] = labels[0] if len(labels) == 1 else labels
    first, *others = (pd.Series(own, dtype="str") for own in names.values())
    if not others:
        return pd.Categorical(first)
    joined = first.str.cat(others, sep=" / ", na_rep="").str.strip(" /")
    return pd.Categorical(joined.where(joined != ""))


def _is_plain(table: Table, column: Column) -> bool:
    """Whether a column surely names targets. One animal makes calls of several types, and an id may be anything's."""
    return "target" in table.named or not (squash(column) in VAGUE_NAMES or CALL_TYPE.rank(column.label) is not None)


def _splits(table: Table, column: Column, nodes: np.ndarray | None) -> bool:
    if column.label == table.roles.get("node"):
        return False
    if squash(column) in VAGUE_NAMES and "target" not in table.named:
        # Such a column may instead name nodes, which keep one name, or calls, which a node hears once.
        pairs = pd.DataFrame({"node": nodes, "target": table.names(column)}).dropna(subset="target")
        return bool(pairs.duplicated().mean() >= 0.25 and pairs.drop_duplicates().duplicated("node").any())
    return True
