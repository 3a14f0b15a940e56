"""Resize. Each axis in turn is a gather, or a weighted sum of gathers, by tables that are made here."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .shaping import along
from .table import MAX_FOLDED, Array, Unsupported, cast, check_size, choice, indexed, operator, widened

_COORDINATES = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
    "tf_half_pixel_for_nn", "tf_crop_and_resize",
)  # fmt: skip
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda place: np.ceil(place - 0.5),
    "round_prefer_ceil": lambda place: np.floor(place + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _sources(mode: str, old: int, new: int, scale: float, start: float, end: float) -> Array:
    """Where each element of a resized axis lies on the original one."""
    place = np.arange(new, dtype=np.float64)
    if mode in ("asymmetric", "tf_half_pixel_for_nn"):
        return (place if mode == "asymmetric" else place + 0.5) / scale
    if mode == "tf_crop_and_resize":
        if new == 1:
            return place + (start + end) * (old - 1) / 2
        return start * (old - 1) + place * (end - start) * (old - 1) / (new - 1)
    if mode == "align_corners" or (mode == "pytorch_half_pixel" and new == 1):
        return place * (old - 1) / max(new - 1, 1)
    offset = old / 2 * (1 - new / (old * scale)) if mode == "half_pixel_symmetric" else 0
    return offset + (place + 0.5) / scale - 0.5


def _snapped(places: Array, precision: float) -> Array:
    """A place that only rounding keeps off an element, or off the middle between two, is put there."""
    halves = np.rint(2 * places) / 2
    return np.where(np.abs(places - halves) <= precision * (np.abs(places) + 1), halves, places)


def _cubic(distance: Array, a: float) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _picked(x: Array, axis: int, places: Array) -> Array:
    return indexed(x, along(axis, np.clip(places, 0, x.shape[axis] - 1).astype(np.int32)))


def _blended(
    x: Array, axis: int, places: Array, reach: int, weight: Callable[[Array], Array], inside_only: bool
) -> Array:
    check_size([2 * reach, len(places)], MAX_FOLDED)
    taps = np.floor(places) + np.arange(1 - reach, reach + 1)[:, None]
    weights = weight(np.abs(taps - places))
    if inside_only:
        weights = weights * ((taps >= 0) & (taps < x.shape[axis]))
    totals = weights.sum(0)
    weights = (weights / np.where(totals == 0, 1, totals)).astype(x.dtype)
    weights = weights.reshape(*weights.shape, *[1] * (x.ndim - axis - 1))
    if reach > 2:
        return np.sum(_picked(x, axis, taps) * weights, axis)
    first, *others = (_picked(x, axis, tap) * share for tap, share in zip(taps, weights, strict=True))
    return sum(others, first)


def _targets(
    extents: Sequence[int], scales: list[float] | None, sizes: list[int] | None, policy: str
) -> list[tuple[int, float]]:
    """The new size and the scale of each axis."""
    if bool(sizes) == bool(scales):
        raise ValueError("it needs either scales or sizes")
    if len(sizes or scales or ()) != len(extents):
        raise ValueError(f"it needs a scale or a size for each of {len(extents)} axes")
    if scales:  # The product is a float32, as runtimes have it: 10 * 0.7 is then 7.
        return [(math.floor(np.float32(old * by)), by) for old, by in zip(extents, scales, strict=True)]
    targets = [(new, new / old) for old, new in zip(extents, sizes or (), strict=True)]
    if choice("keep_aspect_ratio_policy", policy, "stretch", "not_larger", "not_smaller") == "stretch":
        return targets
    scale = (min if policy == "not_larger" else max)(by for _, by in targets)
    return [(int(old * scale + 0.5), scale) for old in extents]


@operator("Resize", fixed="roi scales sizes", grows=True)
def _resize(
    x: Array,
    roi: list[float] | None = None,
    scales: list[float] | None = None,
    sizes: list[int] | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    axes: list[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
    antialias: int = 0,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
) -> Array:
    if choice("mode", mode, "nearest", "linear", "cubic") != "nearest" and x.dtype.kind != "f":
        raise Unsupported("interpolation of integers")
    coordinates = choice("coordinate_transformation_mode", coordinate_transformation_mode, *_COORDINATES)
    rounded = _ROUNDINGS[choice("nearest_mode", nearest_mode, *_ROUNDINGS)]
    chosen, dtype = normalize_axis_tuple(axes or range(x.ndim), x.ndim), x.dtype
    targets = _targets([x.shape[axis] for axis in chosen], scales, sizes, keep_aspect_ratio_policy)
    crops = coordinates == "tf_crop_and_resize"
    corners = roi if crops and roi else [0.0] * len(chosen) + [1.0] * len(chosen)
    for axis, (new, scale), start, end in zip(
        chosen, targets, corners[: len(chosen)], corners[len(chosen) :], strict=True
    ):
        old = x.shape[axis]
        if (new, scale, start, end) == (old, 1, 0, 1):
            continue
        check_size([new], MAX_FOLDED)
        places = _sources(coordinates, old, new, scale, start, end)
        if mode == "nearest":
            x = _picked(x, axis, rounded(_snapped(places, 2.0**-24 if scales else 2.0**-48)))
        else:
            stretch = min(scale, 1) if antialias else 1

            def weight(distance: Array, stretch: float = stretch) -> Array:
                scaled = distance * stretch
                return np.maximum(1 - scaled, 0) if mode == "linear" else _cubic(scaled, cubic_coeff_a)

            reach = math.ceil((1 if mode == "linear" else 2) / stretch)
            x = _blended(widened(x), axis, places, reach, weight, bool(exclude_outside))
        if crops and (outside := (places < 0) | (places > old - 1)).any():
            x = np.where(
                outside.reshape(new, *[1] * (x.ndim - axis - 1)), x.dtype.type(extrapolation_value), x
            )
    return cast(x, dtype)
