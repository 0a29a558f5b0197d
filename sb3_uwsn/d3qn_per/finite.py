"""Finding NaN and infinity in what an environment gives. It runs several times in every step."""

from typing import Any

import numpy as np


def first_non_finite(values: Any) -> tuple[int, ...] | None:
    """The index of the first NaN or infinity in an array, a list or a number. None if there is none."""
    array = np.asarray(values)
    if array.dtype.kind != "f" or np.count_nonzero(finite := np.isfinite(array)) == array.size:
        return None
    return tuple(np.argwhere(~np.atleast_1d(finite))[0].tolist())
