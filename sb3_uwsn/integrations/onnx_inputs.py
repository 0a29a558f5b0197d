"""The names and meanings of an exported policy's input columns."""

from sb3_uwsn.envs import features as f
from sb3_uwsn.envs.observation import observation_kind
from sb3_uwsn.subsets import AVAILABLE, COST, GAIN, ItemLayout, SubsetSpace

_FEATURES = {
    AVAILABLE: ("available", "1 if the place holds a candidate; an empty place is all zeros"),
    GAIN: ("gain", "log(1 + the trace of its information times the prior's total variance)"),
    COST: ("cost", "the price that the reward puts on waking it"),
    f.RANGE: ("range", "its slant range to the estimate, over the sensing range"),
    f.CLOSING: ("closing", "five times the share of that range by which the target nears it in a step, within -2..2"),
    f.DEFICIT: ("deficit", "the mean battery less its own, as a share of the capacity"),
    f.SUSPICION: ("suspicion", "1 less its health"),
    f.DOUBT: ("doubt", "the share of its bearing's variance that is doubt about its compass bias"),
}
_EXTRAS = {
    f.ENERGY: ("energy", "what waking it costs it and the head, in the scenario's unit of energy"),
    f.HEAD_ENERGY: ("head_energy", "the head's part of that"),
    f.DRAIN: ("drain", "the same two costs, each over the share of its payer's battery that is left"),
}
_CONTEXT = {
    f.LOG_SPREAD: ("log_spread", "the log of the root of the prior's total variance, in the scenario's unit of spread"),
    f.TIME_LEFT: ("time_left", f"steps left in the pass over {f.HORIZON}, at most 1; 1 on an open-ended track"),
    f.CARRY: ("carry", "the share by which the velocity's error grows the prior's total variance in a step"),
    f.MEAN_USED: ("mean_used", "the share of the mean battery that is spent"),
    f.HEAD_DEFICIT: ("head_deficit", "the mean battery less the head's, as a share of the capacity"),
}
_PACKED = ("xx", "xy", "yy", "xz", "yz", "zz")
_FRAME = "scaled to unit trace, with x along the major axis of the prior's ellipse"


def describe_columns(actions: object, n_columns: int) -> tuple[list[str], dict[str, str]]:
    """Each column's name, and the meaning of each kind of column. Only this package's observations have names."""
    if not isinstance(actions, SubsetSpace) or actions.layout is None:
        return [f"x{column}" for column in range(n_columns)], {}
    layout = actions.layout
    if not isinstance(layout, ItemLayout):
        names = [f"score_{action}" for action in range(actions.n)] + ["elapsed"]
        meanings = {"score": "the action's psi, or -1 if it is invalid", "elapsed": "the share of the pass gone"}
        return (names, meanings) if len(names) == n_columns else describe_columns(None, n_columns)
    if observation_kind(layout) is None:
        return describe_columns(None, n_columns)

    packed = _PACKED[: layout.n_packed]
    row = dict([*(_FEATURES[i] for i in range(layout.n_features)), *(_EXTRAS[i] for i in range(layout.n_extras))])
    row |= {f"direction_{entry}": f"its information matrix, {_FRAME}" for entry in packed}
    context = dict(_CONTEXT[i] for i in range(layout.n_context))
    context |= {f"prior_{entry}": f"the prior's covariance, {_FRAME}" for entry in packed}
    names = [f"candidate_{place}.{name}" for place in range(actions.n_items) for name in row]
    return [*names, *context], row | context
