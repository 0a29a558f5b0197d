"""The names and meanings of an exported policy's input columns."""

from sb3_uwsn.envs.features import named_columns
from sb3_uwsn.envs.observation import observation_kind
from sb3_uwsn.subsets import ItemLayout, ScoreLayout, Subsets, SubsetSpace
from sb3_uwsn.teams import TeamSpace
from sb3_uwsn.watch.inputs import COLUMNS


def describe_columns(actions: object, n_columns: int) -> tuple[list[str], dict[str, str]]:
    """Each column's name, and the meaning of each kind of column. Only this package's observations have names."""
    if isinstance(actions, TeamSpace) and n_columns == len(COLUMNS):
        return list(COLUMNS), dict(COLUMNS)
    if not isinstance(actions, Subsets):
        return [f"x{column}" for column in range(n_columns)], {}
    layout = actions.layout
    if isinstance(layout, ScoreLayout) and isinstance(actions, SubsetSpace):
        names = [f"score_{action}" for action in range(actions.n)] + ["elapsed"]
        meanings = {"score": "the action's psi, or -1 if it is invalid", "elapsed": "the share of the pass gone"}
        return (names, meanings) if len(names) == n_columns else describe_columns(None, n_columns)
    if not isinstance(layout, ItemLayout) or observation_kind(layout) is None:
        return describe_columns(None, n_columns)

    row, context = named_columns(layout)
    names = [f"candidate_{place}.{column.name}" for place in range(actions.n_items) for column in row]
    return names + [column.name for column in context], dict(row + context)
