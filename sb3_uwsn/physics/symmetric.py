"""Symmetric matrices over (east, north, down), packed as xx, xy, yy, xz, yz, zz. In 2-D the last three are zero."""

import numpy as np

from sb3_uwsn.jit import inner

Vector = tuple[float, float, float]
Symmetric = tuple[float, float, float, float, float, float]

ZERO: Symmetric = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
UNPACKED = np.array([[0, 1, 3], [1, 2, 4], [3, 4, 5]])
"""Indexing a packed matrix by this, or by its upper left 2 by 2, gives the square one."""


@inner
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inner
def add_vector(a: Vector, b: Vector, weight: float) -> Vector:
    return a[0] + weight * b[0], a[1] + weight * b[1], a[2] + weight * b[2]


@inner
def outer(v: Vector, weight: float) -> Symmetric:
    x, y, z = v[0] * weight, v[1] * weight, v[2] * weight
    return x * v[0], x * v[1], y * v[1], x * v[2], y * v[2], z * v[2]


@inner
def add(a: Symmetric, b: Symmetric) -> Symmetric:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4], a[5] + b[5]


@inner
def scale(m: Symmetric, factor: float) -> Symmetric:
    return m[0] * factor, m[1] * factor, m[2] * factor, m[3] * factor, m[4] * factor, m[5] * factor


@inner
def times(m: Symmetric, v: Vector) -> Vector:
    return dot((m[0], m[1], m[3]), v), dot((m[1], m[2], m[4]), v), dot((m[3], m[4], m[5]), v)


@inner
def trace(m: Symmetric) -> float:
    return m[0] + m[2] + m[5]


@inner
def adjugate(m: Symmetric, dimensions: int) -> tuple[Symmetric, float]:
    """The adjugate and the determinant."""
    xx, xy, yy, xz, yz, zz = m
    if dimensions == 2:
        return (yy, -xy, xx, 0.0, 0.0, 0.0), xx * yy - xy * xy
    a = yy * zz - yz * yz
    b = xz * yz - xy * zz
    c = xy * yz - xz * yy
    return (a, b, xx * zz - xz * xz, c, xy * xz - xx * yz, xx * yy - xy * xy), xx * a + xy * b + xz * c


@inner
def inverse(m: Symmetric, dimensions: int) -> Symmetric:
    """The inverse of a positive definite matrix. It stays finite for one that rounding has made singular."""
    adjugated, determinant = adjugate(m, dimensions)
    size = trace(m)
    return scale(adjugated, 1 / max(determinant, 1e-12 * size * size * (size if dimensions == 3 else 1.0), 1e-300))


@inner
def rotate(m: Symmetric, cos: float, sin: float) -> Symmetric:
    """The same matrix in axes that are turned anticlockwise about the vertical."""
    xx, xy, yy, xz, yz, zz = m
    mixed = 2 * cos * sin * xy
    return (
        cos * cos * xx + mixed + sin * sin * yy,
        cos * sin * (yy - xx) + (cos * cos - sin * sin) * xy,
        sin * sin * xx - mixed + cos * cos * yy,
        cos * xz + sin * yz,
        cos * yz - sin * xz,
        zz,
    )
