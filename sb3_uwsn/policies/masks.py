"""The valid actions of a subset space, read from its observations."""

import torch as th
from gymnasium import spaces
from torch import nn

from sb3_uwsn.errors import InputError
from sb3_uwsn.subsets import Rows, Subsets, SubsetSpace
from sb3_uwsn.subsets.spaces import valid_entries, valid_subsets


def best_valid(scores: th.Tensor, valid: th.Tensor | None) -> th.Tensor:
    """The valid column (batch,) of highest score in each row."""
    return (scores if valid is None else th.where(valid, scores, -th.inf)).argmax(dim=1)


def check_layout(actions: Subsets, observations: spaces.Space) -> None:
    """Refuse observations that do not have the layout which an action space states."""
    layout = actions.layout
    shape = observations.shape or ()
    if isinstance(layout, Rows):
        flat = (layout.size(actions.n_items),)
        fits = shape == flat or (layout.context_size == 0 and shape == (actions.n_items, layout.row_size))
        expected = f"{actions.n_items} rows of {layout.row_size} and a context of {layout.context_size}"
    else:
        assert isinstance(actions, SubsetSpace)
        fits = len(shape) == 1 and shape[0] >= int(actions.n)
        expected = f"a score for each of {actions.n} actions"
    if not fits:
        raise InputError(
            f"Observations of shape {observations.shape} do not have the layout from which the action space reads "
            f"its valid actions: {expected}. Remove any wrapper that reshapes or stacks them, or pass "
            'policy_kwargs={"reads_layout": False} to D3QNPER.'
        )


class SubsetMask(nn.Module):
    """The action masks of a batch of raw observations.

    :param space: An action space with a layout.
    """

    incidence: th.Tensor
    sizes: th.Tensor

    def __init__(self, space: Subsets) -> None:
        super().__init__()
        self.space = space
        if isinstance(space, SubsetSpace):
            self.register_buffer("incidence", th.tensor(space.incidence), persistent=False)
            self.register_buffer("sizes", self.incidence.sum(0), persistent=False)

    def forward(self, observations: th.Tensor) -> th.Tensor:
        space = self.space
        if not isinstance(space.layout, Rows):
            return observations[:, : len(self.sizes)] >= 0
        available = space.layout.available(space.layout.split(observations)[0])
        if isinstance(space, SubsetSpace):
            if not th.compiler.is_compiling() and available.all():  # as in most steps; a graph cannot branch
                return available.new_ones(len(available), int(space.n))
            return valid_subsets(available.float(), self.incidence, self.sizes, space.min_size)
        return valid_entries(available, space.min_size, space.max_size)
