"""The progress bar of a comparison. It is for one run at a time, since matching decides their number."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

Advance = Callable[[float], None]


@contextmanager
def progress_of_runs(is_shown: bool) -> Iterator[Callable[[str], Advance]]:
    """A function that begins a run under a label. It returns one that is to be told the share that is done."""
    with tqdm(total=1, disable=None if is_shown else True, bar_format="{l_bar}{bar}|", leave=False) as bar:

        def advance(share: float) -> None:
            bar.update(share - bar.n)

        def begin(label: str) -> Advance:
            bar.reset()
            bar.set_description(f"Running {label}")
            return advance

        yield begin
