"""A procedural scene, ray traced in NumPy: glossy balls that cast shadows on a chequered slab."""

from __future__ import annotations

from functools import lru_cache, reduce

import numpy as np

from .workload import Array

BOUNDS = np.array([[-1, -1, -0.2], [1, 1, 0.9]], np.float32)
"""The lowest and the highest corner of a box round the scene. Outside it all is white."""

_SLAB = np.array([[-0.9, -0.9, -0.12], [0.9, 0.9, 0]], np.float32)
_BALLS = (  # x, y, radius and colour
    (0.05, 0.1, 0.4, (0.9, 0.2, 0.15)),
    (-0.5, -0.45, 0.25, (0.15, 0.4, 0.9)),
    (0.55, -0.4, 0.2, (0.95, 0.75, 0.1)),
    (-0.5, 0.55, 0.17, (0.2, 0.7, 0.3)),
)
_LIGHT = np.array([0.48, -0.36, 0.8], np.float32)
_DISTANCE, _FIELD = 4.0, 0.66
"""From a camera to the scene's middle, and the width of its picture at a distance of 1."""


def camera(azimuth: float, elevation: float) -> Array:
    """Four vectors: its place, the way to its picture's middle, and the picture's width and height."""
    level = np.cos(elevation)
    back = np.array([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)])
    right = np.array([-np.sin(azimuth), np.cos(azimuth), 0])
    rows = _DISTANCE * back + (0, 0, 0.05), -back, _FIELD * right, _FIELD * np.cross(right, back)
    return np.array(rows, np.float32)


def orbit(count: int) -> Array:
    """Cameras on a circle round the scene."""
    return np.array([camera(0.4 + 2 * np.pi * k / count, 0.45) for k in range(count)])


def directions(cameras: Array, across: Array, down: Array) -> Array:
    """Of the rays through points of a picture, whose coordinates go from 0 to 1."""
    ways = cameras[..., 1, :] + (across - 0.5) * cameras[..., 2, :] + (down - 0.5) * cameras[..., 3, :]
    unit: Array = ways / np.sqrt(1 + _FIELD**2 * ((across - 0.5) ** 2 + (down - 0.5) ** 2))
    return unit


def crossing(origins: Array, ways: Array, box: Array) -> tuple[Array, Array]:
    """How far along each ray it enters and leaves a box. If it misses, the two are equal."""
    safe = np.where(np.abs(ways) < 1e-6, 1e-6, ways)
    low, high = (box[0] - origins) / safe, (box[1] - origins) / safe
    near = reduce(np.maximum, np.split(np.minimum(low, high), 3, axis=-1))
    far = reduce(np.minimum, np.split(np.maximum(low, high), 3, axis=-1))
    return near, np.maximum(far, near)


@lru_cache(maxsize=2)
def views(count: int, pixels: int) -> tuple[Array, Array]:
    """Cameras on a spiral round the scene, and their pictures."""
    cameras = np.array([camera(2.39996 * k, 0.2 + (k + 0.5) / count) for k in range(count)])
    return cameras, np.array([photograph(each, pixels) for each in cameras])


def photograph(camera: Array, pixels: int) -> Array:
    """With four rays to a pixel."""
    down, across = (np.indices((2 * pixels, 2 * pixels), np.float32).reshape(2, -1, 1) + 0.5) / (2 * pixels)
    colours = _trace(camera[0], directions(camera, across, down))
    picture: Array = colours.reshape(pixels, 2, pixels, 2, 3).mean(axis=(1, 3))
    return picture


def _trace(origin: Array, ways: Array) -> Array:
    near, far = crossing(origin, ways, _SLAB)
    distances = np.column_stack([np.where(far > near, near, np.inf), *_to_balls(origin, ways)])
    colours, hits = np.ones_like(ways), np.isfinite(distances).any(axis=1)
    ways, distances = ways[hits], distances[hits]
    shapes, points = distances.argmin(axis=1), origin + distances.min(axis=1, keepdims=True) * ways

    is_dark = np.floor(points[:, :2] / 0.45 * 0.999).sum(axis=1, keepdims=True) % 2 == 1
    paints = np.where(is_dark, (0.4, 0.45, 0.5), (0.85, 0.8, 0.7)).astype(np.float32)
    normals = (points > _SLAB[1] - 1e-4).astype(np.float32) - (points < _SLAB[0] + 1e-4)
    for number, (x, y, radius, paint) in enumerate(_BALLS, 1):
        on = shapes == number
        paints[on], normals[on] = paint, (points[on] - (x, y, radius)) / radius

    is_lit = np.isinf(_to_balls(points + 1e-3 * normals, _LIGHT)).all(axis=0)
    facing = normals @ _LIGHT
    gloss = np.maximum((ways * (_LIGHT - 2 * facing[:, None] * normals)).sum(axis=1), 0) ** 12
    diffuse, highlight = 0.45 + 0.55 * is_lit * np.maximum(facing, 0), 0.35 * is_lit * (shapes > 0) * gloss
    colours[hits] = np.minimum(paints * diffuse[:, None] + highlight[:, None], 1)
    return colours


def _to_balls(origins: Array, ways: Array) -> list[Array]:
    """The distance along the rays to each ball; infinite for those that miss it."""
    distances = []
    for x, y, radius, _ in _BALLS:
        to_centre = np.array([x, y, radius], np.float32) - origins
        along = np.einsum("...k,...k", to_centre, ways)
        inside = radius**2 + along**2 - np.einsum("...k,...k", to_centre, to_centre)
        distances.append(np.where((inside > 0) & (along > 0), along - np.sqrt(np.abs(inside)), np.inf))
    return distances
