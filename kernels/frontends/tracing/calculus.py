"""Derivatives and integrals of sampled functions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .operands import as_operand, as_tracer
from .shaping import along, as_shape, laid_along
from .stand_in import call, concrete, rule
from .tracer import Tracer


def _part(array: Tracer, axis: int, start: int | None, stop: int | None) -> Any:
    return along(array, axis, slice(start, stop))


@rule(np.gradient)
def _gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    array, order = as_tracer(f), concrete(edge_order)
    axes = range(array.ndim) if axis is None else normalize_axis_tuple(as_shape(axis), array.ndim)
    steps = [as_operand(each) for each in spacings or (1.0,)]
    if len(steps) == 1 and np.ndim(steps[0]) == 0:
        steps *= len(axes)
    if len(steps) != len(axes):
        raise TypeError("invalid number of arguments")
    if order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    if order not in (1, 2):
        return NotImplemented
    if any(array.shape[each] <= order for each in axes):
        raise ValueError("Shape of array too small to calculate a numerical gradient")
    array = _without_wrapping(array)
    slopes = [
        (_slopes_at if np.ndim(step) else _even_slopes)(array, each, step, order)
        for each, step in zip(axes, steps, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _without_wrapping(array: Tracer) -> Tracer:
    return array.astype(np.float64) if array.dtype.kind in "iu" else array


def _slopes_at(array: Tracer, axis: int, coordinates: Tracer, order: int) -> Any:
    """NumPy takes coordinates that are exactly even for one spacing. That changes more than the rounding: a
    central difference then ignores a NaN at its centre."""
    if coordinates.ndim != 1:
        raise ValueError("distances must be either scalars or 1d")
    if len(coordinates) != array.shape[axis]:
        raise ValueError("when 1d, distances must match the length of the corresponding dimension")
    gaps = call(np.diff, _without_wrapping(coordinates))
    is_even = (gaps == gaps[0]).all()
    if gaps.is_known and is_even:
        return _even_slopes(array, axis, gaps[0], order)
    uneven = _uneven_slopes(array, axis, laid_along(gaps, axis, array.ndim), order)
    if gaps.is_known:
        return uneven
    return call(np.where, is_even, _even_slopes(array, axis, gaps[0], order), uneven)


def _even_slopes(array: Tracer, axis: int, step: Any, order: int) -> Any:
    if order == 1:
        first, last = _rise(array, axis, 0) / step, _rise(array, axis, -2) / step
    else:
        first = _weighted(array, axis, 0, 1, (-1.5 / step, 2.0 / step, -0.5 / step))
        last = _weighted(array, axis, array.shape[axis] - 3, 1, (0.5 / step, -2.0 / step, 1.5 / step))
    inner = (_part(array, axis, 2, None) - _part(array, axis, None, -2)) / (2.0 * step)
    return call(np.concatenate, [first, inner, last], axis, dtype=array.dtype)


def _uneven_slopes(array: Tracer, axis: int, gaps: Tracer, order: int) -> Any:
    """The slopes of the parabola through each three neighbours."""
    count = array.shape[axis] - 2
    left, right = _part(gaps, axis, None, -1), _part(gaps, axis, 1, None)
    span = left + right
    divisors = left * span, left * right, right * span

    def slopes(start: int, length: int, *numerators: Any) -> Any:
        pairs = zip(numerators, divisors, strict=True)
        weights = tuple(_part(top / bottom, axis, start, start + length) for top, bottom in pairs)
        return _weighted(array, axis, start, length, weights)

    if order == 1:
        first = _rise(array, axis, 0) / _part(gaps, axis, 0, 1)
        last = _rise(array, axis, -2) / _part(gaps, axis, -1, None)
    else:
        first = slopes(0, 1, -(2.0 * left + right), span, -left)
        last = slopes(count - 1, 1, right, -span, 2.0 * right + left)
    inner = slopes(0, count, -right, right - left, left)
    return call(np.concatenate, [first, inner, last], axis, dtype=array.dtype)


def _rise(array: Tracer, axis: int, start: int) -> Any:
    return _part(array, axis, start + 1, start + 2 or None) - _part(array, axis, start, start + 1)


def _weighted(array: Tracer, axis: int, start: int, length: int, weights: tuple[Any, ...]) -> Any:
    a, b, c = (weight * _part(array, axis, at, at + length) for at, weight in enumerate(weights, start))
    return a + b + c


@rule(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    array, axis = as_tracer(y), concrete(axis)
    place = normalize_axis_index(axis, array.ndim)
    if x is None:
        widths = as_operand(dx)
    elif (points := as_tracer(x)).ndim == 1:
        widths = laid_along(call(np.diff, points), place, array.ndim)
    else:
        widths = call(np.diff, points, axis=axis)
    return (widths * (_part(array, place, 1, None) + _part(array, place, None, -1)) / 2.0).sum(axis)
