"""Each copy's ``info`` as a dict whose entries are made when they are first read.

SB3 wants a dict for every copy in every step, and a training reads almost nothing from them. To build them all takes a
quarter as long as the step itself, under Python's lock, so a second core cannot help with it.
"""

from collections.abc import Callable, Container
from functools import cached_property
from itertools import repeat
from typing import Any


class Pending:
    """The entries that one step still owes to the infos of its copies.

    :param keys: Their keys.
    :param make: Makes them, as a dict for each copy. It is called at most once.
    """

    def __init__(self, keys: Container[str], make: Callable[[], list[dict[str, Any]]]) -> None:
        self.keys = keys
        self._make = make

    @cached_property
    def entries(self) -> list[dict[str, Any]]:
        return self._make()

    def infos(self, n_copies: int, at_hand: dict[str, Any]) -> list[dict[str, Any]]:
        """Each copy's info, which starts with the entries ``at_hand``."""
        infos: list[Any] = list(map(LazyInfo, repeat(at_hand, n_copies)))
        for index, info in enumerate(infos):
            info.pending = self
            info.index = index
        return infos


def _when_whole(method: Any) -> Any:
    """A method of ``dict`` that needs all entries."""
    return lambda info, *arguments: method(info.whole(), *arguments)


def _when_asked(method: Any) -> Any:
    """A method of ``dict`` that needs the entry of one key."""

    def call(info: "LazyInfo", key: Any, *default: Any) -> Any:
        return method(info.whole() if info.pending and key in info.pending.keys else info, key, *default)

    return call


class LazyInfo(dict[str, Any]):
    """A dict in every respect. An entry that was set before the others were made keeps its value."""

    __slots__ = ("index", "pending")  # one more object for each copy would wake the garbage collector far more often
    pending: Pending | None
    index: int

    def whole(self) -> "LazyInfo":
        """Itself, with all of its entries."""
        if pending := self.pending:
            self.pending = None
            self.update({**pending.entries[self.index], **dict(dict.items(self))})
        return self

    def copy(self) -> "LazyInfo":
        twin = LazyInfo(dict.items(self))
        twin.pending, twin.index = self.pending, self.index
        return twin

    def __getattr__(self, name: str) -> None:
        """One that a library makes, as ``type(info)(items)``, is owed nothing."""
        if name not in self.__slots__:
            raise AttributeError(name)

    def __eq__(self, other: object) -> bool:
        return dict(self) == other

    def __ne__(self, other: object) -> bool:
        return dict(self) != other

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return dict, (dict(self),)

    get = _when_asked(dict.get)
    setdefault = _when_asked(dict.setdefault)
    __getitem__ = _when_asked(dict.__getitem__)
    __contains__ = _when_asked(dict.__contains__)

    keys = _when_whole(dict.keys)
    values = _when_whole(dict.values)
    items = _when_whole(dict.items)
    pop = _when_whole(dict.pop)
    popitem = _when_whole(dict.popitem)
    clear = _when_whole(dict.clear)
    __iter__ = _when_whole(dict.__iter__)  # with this overridden, dict(info) and **info ask for the keys too
    __delitem__ = _when_whole(dict.__delitem__)
    __reversed__ = _when_whole(dict.__reversed__)
    __len__ = _when_whole(dict.__len__)
    __repr__ = _when_whole(dict.__repr__)
