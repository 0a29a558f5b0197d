from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sb3_uwsn.subsets import ItemLayout, ScoreLayout, SubsetSpace


@st.composite
def shapes(draw, most_items):
    n = draw(st.integers(1, most_items))
    most = draw(st.integers(1, n))
    return n, draw(st.integers(0, most)), most


def listed(n, least, most):
    return [subset for size in range(least, most + 1) for subset in combinations(range(n), size)]


@given(shapes(9))
def test_actions_follow_itertools(shape):
    space, subsets = SubsetSpace(shape[0], shape[1:]), listed(*shape)
    assert [space.decode(action) for action in range(space.n)] == subsets
    assert [space.encode(reversed(subset)) for subset in subsets] == list(range(len(subsets)))
    assert [tuple(np.flatnonzero(column)) for column in space.incidence.T] == subsets


def test_a_large_space_encodes_its_whole_table():
    space = SubsetSpace(30, 4)
    assert space.encode_rows(space.table.copy()).tolist() == list(range(27_405))


@given(shapes(6))
def test_masks_allow_what_is_available_or_else_the_least_waste(shape):
    n, least, most = shape
    patterns = list(product((False, True), repeat=n))
    for pattern, mask in zip(patterns, SubsetSpace(n, (least, most)).masks(np.array(patterns)), strict=True):
        present = set(np.flatnonzero(pattern))
        if len(present) >= least:
            assert mask.tolist() == [present >= set(subset) for subset in listed(*shape)]
        else:
            assert mask.tolist() == [len(subset) == least and present <= set(subset) for subset in listed(*shape)]
        assert mask.any()


@pytest.mark.parametrize("items", [(0, 1), (0, 1, 1), (0, 1, 10), (-1, 0, 1), (0, 1, 2, 3)])
def test_encode_refuses_what_is_no_action(items):
    with pytest.raises(ValueError, match=r"3 different items in 0\.\.9"):
        SubsetSpace(10, 3).encode(items)


@pytest.mark.parametrize("action", [-1, 120])
def test_decode_refuses_what_is_no_action(action):
    with pytest.raises(ValueError, match=r"in 0\.\.119"):
        SubsetSpace(10, 3).decode(action)


@pytest.mark.parametrize("layout", [None, ScoreLayout(), ItemLayout(3, 6, 3, 5)])
def test_a_space_survives_json(layout):
    space = SubsetSpace(6, (1, 3), layout)
    rebuilt = SubsetSpace.from_json(space.to_json())
    assert (rebuilt.n_items, rebuilt.min_size, rebuilt.max_size, rebuilt.layout) == (6, 1, 3, layout)
    assert rebuilt == space != SubsetSpace(6, (0, 3), layout)


def test_spaces_of_one_size_may_differ():
    assert SubsetSpace(10, 3) != SubsetSpace(10, 7)
