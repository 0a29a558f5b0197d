"""Conversion between WGS 84 degrees and a flat local frame in metres.

The frame is east and north in the tangent plane at the origin, with distances from the origin measured along the
surface. Unlike in the bare tangent plane, the far side of the Earth stays far away, and the conversion has an inverse.
"""

import numpy as np
import pymap3d
from numpy.typing import ArrayLike

Origin = tuple[float, float]

_RADIUS = 6_371_008.8  # of the sphere that touches the ellipsoid at the origin, in metres


def to_local(lat: ArrayLike, lon: ArrayLike, origin: Origin) -> tuple[np.ndarray, np.ndarray]:
    """Project points to metres east and north of an origin.

    :param lat: Latitudes in degrees.
    :param lon: Longitudes in degrees, positive east.
    :param origin: Latitude and longitude of the frame's origin.
    """
    east, north, up = pymap3d.geodetic2enu(np.asarray(lat, float), np.asarray(lon, float), 0.0, *origin, 0.0)
    flat = np.maximum(np.sqrt(east**2 + north**2), 1e-9)
    stretch = _RADIUS * np.arctan2(flat, _RADIUS + up) / flat
    return east * stretch, north * stretch


def to_geographic(east: ArrayLike, north: ArrayLike, origin: Origin) -> tuple[np.ndarray, np.ndarray]:
    """Latitudes and longitudes (from -180 to 180) of local points: the inverse of :func:`to_local`.

    :param east: Metres east of the origin.
    :param north: Metres north of the origin.
    :param origin: Latitude and longitude of the frame's origin.
    """
    east, north = np.asarray(east, float), np.asarray(north, float)
    arc = np.hypot(east, north) / _RADIUS
    reach = _RADIUS
    for _ in range(4):  # Slide along the ray from the sphere's centre until it meets the ellipsoid.
        shrink = reach * np.sinc(arc / np.pi) / _RADIUS
        up = reach * np.cos(arc) - _RADIUS
        lat, lon, height = pymap3d.enu2geodetic(east * shrink, north * shrink, up, *origin, 0.0)
        reach = reach - height
    return np.asarray(lat), np.asarray(lon)


def centre(lat: np.ndarray, lon: np.ndarray) -> Origin:
    """The median latitude and longitude, which wild points and the 180th meridian do not disturb."""
    angles = np.radians(lon, dtype=np.float32)  # enough to tell which side of the Earth they are on
    rough = float(np.degrees(np.arctan2(np.median(np.sin(angles)), np.median(np.cos(angles)))))
    return float(np.median(lat)), float(_wrap(rough + np.median(_wrap(lon - rough))))


def _wrap(degrees: np.ndarray) -> np.ndarray:
    return degrees - 360 * np.round(degrees / 360)
