"""The derivatives of views, movements and contractions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...graph.node import DType, Shape
from ..tracing import values
from ..tracing.indexing import inverse
from ..tracing.recorder import Value
from .algebra import HALF, SINGLE, Algebra, carried, changed
from .parts import Part, Placed, Scattered, total

Rule: TypeAlias = Callable[[Algebra, Value, Value, int, DType], Part]
"""From a node and its gradient, which broadcasts to its shape, to the part that one input gets. That input's
gradient is kept in the given dtype."""

_PLACE = np.dtype(np.int32)


def _reshape(algebra: Algebra, node: Value, g: Value, place: int, dtype: DType) -> Part:
    shape = node.inputs[0].shape
    return g if not g.shape or shape == node.shape else algebra.reshape(algebra.spread(g, node.shape), shape)


def _transpose(algebra: Algebra, node: Value, g: Value, place: int, dtype: DType) -> Part:
    return algebra.transpose(algebra.spread(g, node.shape), inverse(node.attrs["axes"])) if g.shape else g


def _slice(algebra: Algebra, node: Value, g: Value, place: int, dtype: DType) -> Part:
    return Placed(algebra.spread(g, node.shape), node.attrs["starts"], node.attrs["steps"])


def _broadcast(algebra: Algebra, node: Value, g: Value, place: int, dtype: DType) -> Part:
    return algebra.summed_to(g, node.shape, node.inputs[0].shape, dtype)


def _window(algebra: Algebra, node: Value, g: Value, place: int, dtype: DType) -> Part:
    """Element i gets the sum over j of element j of window i - j. Those lie on a diagonal of the windows of
    the padded gradient."""
    g, rank = algebra.spread(g, node.shape), node.inputs[0].ndim
    with algebra.unit():
        for within, axis in enumerate(node.attrs["axes"], rank):
            size, count = g.shape[within], g.shape[axis]
            if size == 1:
                continue
            before, shape = changed((0,) * g.ndim, axis, size - 1), changed(g.shape, axis, count + size - 1)
            g = algebra.pad(g, before, changed(g.shape, axis, count + 2 * (size - 1)))
            g = algebra.node("window", [g], (*shape, size), g.dtype, axes=(axis,))
            g = algebra.transpose(g, (*range(within + 1), len(shape), *range(within + 1, len(shape))))
            g = algebra.reshape(g, changed(shape, within, size * size))
            g = algebra.along(g, within, size - 1, size, size - 1)
        return algebra.reduce("sum", g, range(rank, g.ndim), carried(g.dtype, dtype), keep=False)


def _update(algebra: Algebra, node: Value, g: Value, place: int, dtype: DType) -> Part:
    if place == 0:
        return algebra.update(algebra.spread(g, node.shape), values.literal(0, g.dtype), node.attrs)
    starts, steps, sizes = (node.attrs[key] for key in ("starts", "steps", "sizes"))
    part = algebra.slice(algebra.spread(g, node.shape), starts, steps, sizes) if g.shape else g
    return algebra.summed_to(part, sizes, node.inputs[1].shape, dtype)


def _concatenate(algebra: Algebra, node: Value, g: Value, place: int, dtype: DType) -> Part:
    axis = node.attrs["axis"]
    start = sum(part.shape[axis] for part in node.inputs[:place])
    size = node.inputs[place].shape[axis]
    return algebra.along(algebra.spread(g, node.shape), axis, start, size) if g.shape else g


def _pad(algebra: Algebra, node: Value, g: Value, place: int, dtype: DType) -> Part:
    g, shape, before = algebra.spread(g, node.shape), node.inputs[0].shape, tuple(node.attrs["before"])
    region: Mapping[str, Any] = {"starts": before, "steps": (1,) * g.ndim, "sizes": shape}
    if place == 1:
        return algebra.summed_to(algebra.update(g, values.literal(0, g.dtype), region), g.shape, (), dtype)
    if node.attrs["mode"] == "constant":
        return algebra.slice(g, **region)
    for axis, extent in enumerate(shape):
        widths = before[axis], node.shape[axis] - extent - before[axis]
        if any(widths):
            sources = np.pad(np.arange(extent), widths, node.attrs["mode"])
            parts = list(_folded(algebra, g, axis, sources, dtype))
            g = total(algebra, parts, changed(g.shape, axis, extent), dtype)
    return g


def _folded(algebra: Algebra, g: Value, axis: int, sources: Any, dtype: DType) -> Iterator[Placed]:
    """Each run of places along an axis whose sources are neighbours, or one element, back at its source."""
    strides, start = np.diff(sources), 0
    while start < len(sources):
        step = int(strides[start]) if start < len(strides) and abs(strides[start]) <= 1 else 1
        size = 1 + int(np.argmax(np.append(strides[start:] != step, True)))
        run = algebra.along(g, axis, start, size)
        if step == 0:
            run = algebra.reduce("sum", run, [axis], carried(dtype))
        starts = changed((0,) * g.ndim, axis, int(sources[start]))
        yield Placed(run, starts, changed((1,) * g.ndim, axis, step or 1))
        start += size


def _roll(algebra: Algebra, node: Value, g: Value, place: int, dtype: DType) -> Part:
    if not g.shape:
        return g
    shifts = tuple(-shift % extent for shift, extent in zip(node.attrs["shifts"], node.shape, strict=True))
    return algebra.node("roll", [algebra.spread(g, node.shape)], node.shape, g.dtype, shifts=shifts)


def _gather(algebra: Algebra, node: Value, g: Value, place: int, dtype: DType) -> Part:
    """One element of each row, as a label picks it, needs no scatter: each row is filled by itself."""
    shape, indices = node.inputs[0].shape, node.inputs[1:]
    axis = _picked_axis(shape, indices)
    if axis is None:
        return Scattered(algebra.spread(g, node.shape), indices)
    rows, lone = changed(shape, axis, 1), (1,) * (len(shape) - len(indices))
    with algebra.unit():
        places = values.constant(np.arange(shape[axis], dtype=_PLACE))
        # A gather, so that a negative index wraps and one that is out of range is reported.
        picked = algebra.node("gather", [places, indices[axis]], indices[axis].shape, _PLACE)
        picked = algebra.spread(picked, node.shape[: node.ndim - len(lone)])
        operands = [
            algebra.reshape(picked, (*rows[: len(indices)], *lone)),
            algebra.reshape(places, changed((1,) * len(shape), axis, shape[axis])),
        ]
        chosen = algebra.apply("equal", operands, [_PLACE, _PLACE], values.BOOL)
        g = algebra.reshape(algebra.spread(g, node.shape), rows)
        return algebra.apply("where", [chosen, g, 0], [values.BOOL, dtype, dtype], dtype)


def _picked_axis(shape: Shape, indices: Sequence[Value]) -> int | None:
    """The axis along which a gather takes one element of each row, if its other indices count the rows."""
    picks = np.broadcast_shapes(*(index.shape for index in indices))
    for axis in reversed(range(len(indices))) if len(indices) > 1 else ():
        rows = changed(shape[: len(indices)], axis, 1)
        if math.prod(rows) == math.prod(picks) and all(
            index.op == "constant" and (np.broadcast_to(index.example, picks).reshape(rows) == counted).all()
            for other, (index, counted) in enumerate(zip(indices, np.indices(rows, sparse=True), strict=True))
            if other != axis
        ):
            return axis
    return None


def _scatter_add(algebra: Algebra, node: Value, g: Value, place: int, dtype: DType) -> Part:
    if place == 0 or not g.shape:
        return g
    return algebra.node(
        "gather", [algebra.spread(g, node.shape), *node.inputs[2:]], node.inputs[1].shape, g.dtype
    )


def _matmul(algebra: Algebra, node: Value, g: Value, place: int, dtype: DType) -> Part:
    other = node.inputs[1 - place]
    g = algebra.spread(algebra.cast(g, other.dtype), node.shape)
    other = algebra.transpose(other, (*range(node.ndim - 2), node.ndim - 1, node.ndim - 2))
    summed = SINGLE if g.dtype == HALF and dtype != HALF else g.dtype
    return algebra.node("matmul", [other, g] if place else [g, other], node.inputs[place].shape, summed)


STRUCTURAL: Mapping[str, Rule] = {
    "reshape": _reshape,
    "transpose": _transpose,
    "slice": _slice,
    "broadcast": _broadcast,
    "window": _window,
    "update": _update,
    "concatenate": _concatenate,
    "pad": _pad,
    "roll": _roll,
    "gather": _gather,
    "scatter_add": _scatter_add,
    "matmul": _matmul,
}
