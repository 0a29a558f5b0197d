"""The outline of a field, as the edges that ``physics.geometry.beyond`` takes, and tracks' visits to it."""

import numpy as np

_COMPASS = np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.0, -1.0]])
_OCTAGON = np.vstack([_COMPASS, (_COMPASS + np.roll(_COMPASS, 1, axis=0)) / np.sqrt(2)])


def rectangle(centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    """(4, 3)."""
    return np.column_stack([_COMPASS, _COMPASS @ centre + np.abs(_COMPASS) @ size / 2])


def hull(points: np.ndarray, margin: float) -> np.ndarray:
    """(n_edges, 3) the convex hull of points (n, 2), widened by about ``margin``. They may lie in a line."""
    from scipy.spatial import ConvexHull

    equations = ConvexHull((points[:, None] + margin * _OCTAGON).reshape(-1, 2)).equations
    return equations * [1, 1, -1]


def corners(edges: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """(n_edges, 2) in their order around the field, given a point inside it."""
    from scipy.spatial import HalfspaceIntersection

    points = HalfspaceIntersection(edges * [1, 1, -1], inside).intersections
    return points[np.argsort(np.arctan2(*(points - inside).T))]


def distances_beyond(edges: np.ndarray, points: np.ndarray) -> np.ndarray:
    """How far points (..., 2 or 3) lie beyond the farthest edge, m. Inside, it is negative."""
    return (points[..., :2] @ edges[:, :2].T - edges[:, 2]).max(-1)


def visits(
    samples: np.ndarray, edges: np.ndarray, earshot: float, near_enough: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Cut a track (n, 3) into visits: the stretches within ``earshot`` of the field that also come ``near_enough``.

    :return: The samples, with NaN after each visit, and the index of each visit's first.
    """
    distances = np.append(distances_beyond(edges, samples), np.inf)
    is_near = distances <= earshot
    firsts, ends = np.flatnonzero(np.diff(is_near, prepend=False)).reshape(-1, 2).T
    n_inside = np.append(0, np.cumsum(distances <= near_enough))
    enters = (n_inside[ends] > n_inside[firsts]) & (ends - firsts > 1)
    return np.where(is_near[:, None], np.pad(samples, [(0, 1), (0, 0)]), np.nan), firsts[enters]
