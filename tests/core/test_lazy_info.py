"""A lazy info cannot be told from the plain dict that it stands for."""

import copy
import json
import pickle
from collections import OrderedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sb3_uwsn import make_batched_env
from sb3_uwsn.envs.lazy_info import Pending

OWED = {"energy": 1.5, "head": 3}
AT_HAND = {"truncated": False}

BY_KEY = [
    lambda info, key: info[key],
    lambda info, key: info.get(key),
    lambda info, key: info.get(key, 7),
    lambda info, key: key in info,
    lambda info, key: info.pop(key),
    lambda info, key: info.pop(key, 7),
    lambda info, key: info.setdefault(key, 7),
    lambda info, key: info.__setitem__(key, 8),
    lambda info, key: info.__delitem__(key),
    lambda info, key: info.update({key: 9}),
    lambda info, key: info | {key: 2},
    lambda info, key: {key: 2} | info,
    lambda info, key: info.copy().get(key),
]
WHOLE = [
    len,
    bool,
    dict,
    sorted,
    copy.copy,
    copy.deepcopy,
    lambda info: info.clear(),
    lambda info: {**info},
    lambda info: dict(OrderedDict(info)),
    lambda info: sorted(info.items()),
    lambda info: sorted(info.values()),
    lambda info: next(reversed(info), None) in info,
    lambda info: json.loads(json.dumps(info)),
    lambda info: pickle.loads(pickle.dumps(info)),
    lambda info: type(info)(info.items()).copy(),
    lambda info: (info == OWED | AT_HAND, info != OWED | AT_HAND, info == OWED | AT_HAND, info == info.copy()),
    lambda info: len(repr(info)),
]
USES = st.sampled_from(WHOLE).map(lambda use: (use,)) | st.tuples(
    st.sampled_from(BY_KEY), st.sampled_from([*OWED, *AT_HAND, "other"])
)


def lazy():
    return Pending(OWED.keys(), lambda: [{}, dict(OWED)]).infos(2, AT_HAND)[1]


def result(info, use, *arguments):
    try:
        return use(info, *arguments)
    except KeyError:
        return KeyError


@pytest.mark.parametrize("first", [(use,) for use in WHOLE] + [(use, "energy") for use in BY_KEY])
def test_every_first_use_gives_what_a_dict_does(first):
    assert result(lazy(), *first) == result(OWED | AT_HAND, *first)


@given(st.lists(USES, max_size=5))
def test_any_series_of_uses_gives_what_a_dict_does(uses):
    info, plain = lazy(), OWED | AT_HAND
    for use in uses:
        assert result(info, *use) == result(plain, *use)
    assert info == plain


def test_a_training_makes_no_entries_and_a_late_reader_gets_those_of_its_step(monkeypatch):
    env, twin = (make_batched_env(n_envs=2, seed=0, n_steps=3) for _ in range(2))
    env.reset(), twin.reset()
    env.step([0, 0]), twin.step([0, 0])
    made = []
    make = env.core.infos
    monkeypatch.setattr(env.core, "infos", lambda step: made.append(step) or make(step))
    kept = [env.step([0, 0])[3][1] for _ in range(5)]
    assert [info.get("episode") is not None for info in kept] == [False, True, False, False, True]
    assert not made
    assert [info["energy"] for info in kept] == [twin.step([0, 0])[3][1]["energy"] for _ in range(5)]
