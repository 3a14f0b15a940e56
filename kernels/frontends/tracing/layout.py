"""The strides that NumPy's arrays would have, which decide whether a reshape is a view or a copy.

Strides are in bytes. None stands for a layout that only NumPy's internals know.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from ...graph.node import Shape

Strides: TypeAlias = tuple[int, ...]
Order: TypeAlias = tuple[int, ...]
"""Axes from the slowest to the fastest."""


def dense(shape: Shape, itemsize: int, order: Sequence[int] | None = None) -> Strides:
    """The strides of a new array; in C order by default."""
    strides = [0] * len(shape)
    step = itemsize
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def is_dense(shape: Shape, strides: Strides, itemsize: int) -> bool:
    """NumPy's C_CONTIGUOUS flag."""
    steps = zip(shape, strides, dense(shape, itemsize), strict=True)
    return 0 in shape or all(extent == 1 or step == wanted for extent, step, wanted in steps)


def kept_order(strides: Strides) -> Order:
    """The order that `order="K"` gives to a copy."""
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))


def common_order(rank: int, operands: Iterable[tuple[Shape, Strides | None]]) -> Order | None:
    """The order of a ufunc's result. None if the operands disagree: then it depends even on their size."""
    orders = []
    for shape, strides in operands:
        if strides is None:
            if sum(extent > 1 for extent in shape) > 1:
                return None
            continue
        moving = [axis for axis in kept_order(strides) if shape[axis] > 1 and strides[axis]]
        orders.append([axis + rank - len(shape) for axis in moving])
    if all(order == sorted(order) for order in orders):
        return tuple(range(rank))
    longest = max(orders, key=len)
    if len(longest) == rank and all(order == [axis for axis in longest if axis in order] for order in orders):
        return tuple(longest)
    return None


def reshaped(shape: Shape, strides: Strides, new_shape: Shape) -> Strides | None:
    """The strides of a view with the same elements in C order; None if there is no such view."""
    if math.prod(shape) <= 1:
        return (0,) * len(new_shape)
    runs: list[tuple[int, int]] = []  # evenly spaced elements: how many, and how far apart
    for extent, step in zip(shape, strides, strict=True):
        if extent == 1:
            continue
        if runs and runs[-1][1] == extent * step:
            extent *= runs.pop()[0]
        runs.append((extent, step))
    found = []
    left, step = 1, 0
    for extent in reversed(new_shape):
        if left == 1 and extent > 1:
            left, step = runs.pop()
        if left % extent:
            return None
        found.append(step)
        left, step = left // extent, step * extent
    return tuple(reversed(found))


def only_splits(shape: Shape, new_shape: Shape) -> bool:
    """Whether a reshape merges no axes, so that it is a view in every layout."""
    unmergeable = tuple(range(1, len(shape) + 1))
    return reshaped(shape, unmergeable, new_shape) is not None
