"""Linear least squares in which each equation touches a few neighbouring unknowns, and perhaps some shared ones.

With the shared unknowns last, the normal matrix is ``[[A, C], [C', D]]`` and ``A`` is a band. SciPy factorises ``A``,
and the shared unknowns follow from the Schur complement ``D - C' A⁻¹ C``. Time and memory are linear in the band's
length.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cho_solve_banded, cholesky_banded

from sb3_uwsn.jit import kernel


class Equations(NamedTuple):
    """Rows of ``sum(slopes * unknowns[columns]) = residuals``, each scaled so that its error has unit variance."""

    columns: np.ndarray  # (rows, k)
    slopes: np.ndarray  # (rows, k)
    residuals: np.ndarray  # (rows,)


class Shape(NamedTuple):
    """The size of a problem."""

    n_banded: int
    bandwidth: int  # the farthest apart that two banded unknowns of one equation lie
    n_shared: int


class Posterior:
    """The Gaussian over the unknowns that some equations imply.

    :param tilt: A further gradient of the log density, with an entry for each unknown.
    """

    def __init__(self, shape: Shape, equations: Sequence[Equations], tilt: np.ndarray | float = 0.0) -> None:
        self._equations = equations
        n = shape.n_banded
        band = np.zeros((n, shape.bandwidth + 1))
        border = np.zeros((shape.n_shared, n + shape.n_shared))
        pull = np.zeros(n + shape.n_shared) + tilt
        for group in equations:
            _accumulate(*group, band, border, pull)
        self._factor = cholesky_banded(band.T, overwrite_ab=True, lower=True, check_finite=False)
        coupling = border[:, :n]
        self._leverage = self._solve_band(coupling.T)  # A⁻¹ C
        self._schur = cho_factor(border[:, n:] - coupling @ self._leverage)
        shared = cho_solve(self._schur, pull[n:] - pull[:n] @ self._leverage)
        self.mean = np.concatenate([self._solve_band(pull[:n]) - self._leverage @ shared, shared])

    @property
    def misfit(self) -> float:
        """The sum of the squared residuals that the mean leaves."""
        return sum(_misfit(*group, self.mean) for group in self._equations)

    @property
    def log_determinant(self) -> float:
        """That of the normal matrix."""
        return 2 * float(np.log(self._factor[0]).sum() + np.log(self._schur[0].diagonal()).sum())

    @cached_property
    def shared_covariance(self) -> np.ndarray:
        """(n_shared, n_shared)."""
        return cho_solve(self._schur, np.eye(self._leverage.shape[1]))

    def covariances(self, columns: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """(rows, k) the covariance of each of ``unknowns[columns]`` with the row's ``sum(slopes * unknowns[columns])``.

        The banded columns of a row must fit in the band.
        """
        return _covariances(columns, slopes, *self._inverse, self.shared_covariance)

    @cached_property
    def _inverse(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariance within the band, and that between the banded unknowns and the shared ones."""
        leverage = np.ascontiguousarray(self._leverage)
        across = -leverage @ self.shared_covariance
        within = _invert_within_band(self._factor.T)
        _add_shared_part(within, leverage, across)
        return within, across

    def _solve_band(self, right: np.ndarray) -> np.ndarray:
        return cho_solve_banded((self._factor, True), right, check_finite=False)


@kernel
def _accumulate(
    columns: np.ndarray,
    slopes: np.ndarray,
    residuals: np.ndarray,
    band: np.ndarray,
    border: np.ndarray,
    pull: np.ndarray,
) -> None:
    """Add equations to the normal ones. ``band[j, d]`` is ``A[j + d, j]``, and ``border`` is ``[C', D]``."""
    n = len(band)
    for row in range(len(residuals)):
        for a in range(columns.shape[1]):
            i = columns[row, a]
            if slopes[row, a] == 0:
                continue
            pull[i] += slopes[row, a] * residuals[row]
            for b in range(columns.shape[1]):
                j = columns[row, b]
                if i >= n:
                    border[i - n, j] += slopes[row, a] * slopes[row, b]
                elif j <= i:
                    band[j, i - j] += slopes[row, a] * slopes[row, b]


@kernel
def _misfit(columns: np.ndarray, slopes: np.ndarray, residuals: np.ndarray, unknowns: np.ndarray) -> float:
    total = 0.0
    for row in range(len(residuals)):
        left = residuals[row]
        for a in range(columns.shape[1]):
            left -= slopes[row, a] * unknowns[columns[row, a]]
        total += left * left
    return total


@kernel
def _invert_within_band(factor: np.ndarray) -> np.ndarray:
    """The entries of ``Z = A⁻¹`` that lie in the band, from Cholesky's ``L``, by Takahashi's recurrence::

    Z[i, j] = (delta(i, j) / L[j, j] - sum over k > j of L[k, j] Z[i, k]) / L[j, j]        for i >= j
    """
    n, width = factor.shape
    inverse = np.zeros((n, width))
    for j in range(n - 1, -1, -1):
        reach = min(width, n - j)
        for i in range(reach - 1, -1, -1):
            total = 1 / factor[j, 0] if i == 0 else 0.0
            for k in range(1, reach):
                total -= factor[j, k] * inverse[j + min(i, k), abs(i - k)]
            inverse[j, i] = total / factor[j, 0]
    return inverse


@kernel
def _add_shared_part(within: np.ndarray, leverage: np.ndarray, across: np.ndarray) -> None:
    """Add the covariance that doubt about the shared unknowns gives to the banded ones."""
    n, width = within.shape
    for j in range(n):
        for d in range(min(width, n - j)):
            total = 0.0
            for s in range(leverage.shape[1]):
                total += leverage[j + d, s] * across[j, s]
            within[j, d] -= total


@kernel
def _covariances(
    columns: np.ndarray, slopes: np.ndarray, within: np.ndarray, across: np.ndarray, shared: np.ndarray
) -> np.ndarray:
    n = len(within)
    result = np.zeros(columns.shape)
    for row in range(len(columns)):
        for a in range(columns.shape[1]):
            for b in range(columns.shape[1]):
                low = min(columns[row, a], columns[row, b])
                high = max(columns[row, a], columns[row, b])
                if high < n:
                    covariance = within[low, high - low]
                elif low < n:
                    covariance = across[low, high - n]
                else:
                    covariance = shared[low - n, high - n]
                result[row, a] += slopes[row, b] * covariance
    return result
