"""The functions that give views, and those that give a view or a copy according to the layout."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from ...graph.node import Shape
from . import layout, values
from .operands import as_tracer
from .recorder import current, refusal
from .stand_in import concrete, rule
from .tracer import Tracer
from .views import Broadcast, Reshape, Sliding, Window


def as_shape(shape: Any) -> Shape:
    shape = concrete(shape)
    return tuple(map(operator.index, shape)) if np.iterable(shape) else (operator.index(shape),)


def arranged(array: Tracer, axes: Sequence[int | None]) -> Tracer:
    """A view with these axes of the array; None is a new axis, and those left out have one element."""
    if array.is_scalar and not axes:
        return array
    return array.viewed(Window.arranging(array.shape, axes))


def laid_along(vector: Tracer, axis: int, rank: int) -> Tracer:
    return arranged(vector, [0 if place == axis else None for place in range(rank)])


def along(array: Tracer, axis: int, index: Any) -> Tracer:
    part: Tracer = array[(*[slice(None)] * axis, index, ...)]
    return part


def copied(array: Tracer, order: Sequence[int] | None, layout_sources: int = 0) -> Tracer:
    """A copy costs no node: it is the same value in a new storage."""
    if (known := array.known) is None or order is None:
        return Tracer.holding(array.read(), order, layout_sources)
    copy = Tracer.of(known.transpose(order).copy().transpose(np.argsort(order)))
    copy.storage.uniform = array.storage.uniform and array.steps is not None
    return copy


def view_or_copy(array: Tracer, is_view: bool | None, finish: Callable[[Tracer], Tracer]) -> Tracer:
    """Apply `finish` to the array or to a copy in C order, where NumPy chooses by the layout.

    `is_view` is None when the layout is not known.
    """
    result = finish(array if is_view else copied(array, range(array.ndim)))
    if is_view is None:
        array.storage.may_share(
            result.storage,
            "NumPy makes a view or a copy here according to a memory layout that tracing cannot tell, and a "
            "write makes the difference matter.",
            "Call .copy() before reshaping, and write through only one of the two arrays.",
        )
    if sources := array.storage.layout_sources:
        current().layout_choices += [
            (sources, each.storage, each.storage.version) for each in (array, result)
        ]
    return result


def is_contiguous(array: Tracer) -> bool | None:
    return None if array.layout is None else layout.is_dense(array.shape, array.layout, array.itemsize)


def _reading_order(array: Tracer, order: str | None) -> list[int]:
    """The axes, slowest first, in which `reshape` or `ravel` reads the elements."""
    axes, order = list(range(array.ndim)), (order or "C").upper()
    if order == "C" or array.ndim <= 1:
        return axes
    if order == "F":
        return axes[::-1]
    if array.layout is None or any(
        n > 1 and not step for n, step in zip(array.shape, array.layout, strict=True)
    ):
        raise refusal(f"order={order!r} needs a memory layout that tracing cannot tell.", "Use 'C' or 'F'.")
    current().fixed_layouts |= array.storage.layout_sources
    if order == "K":
        return list(layout.kept_order(array.layout))
    return axes[::-1] if is_contiguous(array.T) and not is_contiguous(array) else axes


@rule(np.reshape, view=True)
def _reshape(
    a: Any, shape: Any = None, order: str = "C", *, newshape: Any = None, copy: bool | None = None
) -> Any:
    array = as_tracer(a)
    wanted = np.broadcast_to(False, array.shape).reshape(as_shape(newshape if shape is None else shape)).shape
    axes = _reading_order(array, order)
    if axes != sorted(axes) or (order == "F" and len(wanted) > 1):
        return _reshape(array.T, wanted[::-1], copy=copy).T
    if array.is_scalar and not wanted:
        return array
    step = Reshape(wanted)
    if copy:
        return copied(array, axes).viewed(step)
    if layout.only_splits(array.shape, wanted):
        return array.viewed(step)
    is_view = None if array.layout is None else step.strides(array.shape, array.layout) is not None
    if copy is False and is_view is False:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    return view_or_copy(array, is_view, lambda source: source.viewed(step))


@rule(np.ravel, view=True)
def _ravel(a: Any, order: str = "C") -> Tracer:
    array = as_tracer(a)
    array = arranged(array, _reading_order(array, order))
    return view_or_copy(array, is_contiguous(array), lambda source: source.viewed(Reshape((array.size,))))


def flattened(array: Tracer) -> Tracer:
    """The elements in C order, only to be read."""
    return Tracer.holding(values.reshape(array.read(), (array.size,)), None)


@rule(np.transpose, view=True)
def _transpose(a: Any, axes: Any = None) -> Tracer:
    array = as_tracer(a)
    order = range(array.ndim)[::-1] if axes is None else normalize_axis_tuple(as_shape(axes), array.ndim)
    if len(order) != array.ndim:
        raise ValueError("axes don't match array")
    return arranged(array, order)


@rule(np.swapaxes, view=True)
def _swapaxes(a: Any, axis1: Any, axis2: Any) -> Tracer:
    array = as_tracer(a)
    axes = list(range(array.ndim))
    first, second = (normalize_axis_index(concrete(axis), array.ndim) for axis in (axis1, axis2))
    axes[first], axes[second] = second, first
    return arranged(array, axes)


@rule(np.matrix_transpose, np.linalg.matrix_transpose, view=True)
def _matrix_transpose(x: Any) -> Tracer:
    return _swapaxes(x, -1, -2)


def _moving_axes(function: Callable[..., Any]) -> None:
    """Learn from NumPy where a function puts each axis, by giving it an array whose extents name them."""

    @rule(function, view=True)
    def move(a: Any, *args: Any, **kwargs: Any) -> Tracer:
        array = as_tracer(a)
        probe = np.broadcast_to(False, range(array.ndim))
        options = {name: concrete(item) for name, item in kwargs.items()}
        return arranged(array, function(probe, *concrete(args), **options).shape)


_moving_axes(np.moveaxis)
_moving_axes(np.rollaxis)


@rule(np.expand_dims, view=True)
def expand_dims(a: Any, axis: Any) -> Tracer:
    array, added = as_tracer(a), as_shape(axis)
    rank = array.ndim + len(added)
    new, old = normalize_axis_tuple(added, rank), iter(range(array.ndim))
    return arranged(array, [None if place in new else next(old) for place in range(rank)])


@rule(np.squeeze, view=True)
def _squeeze(a: Any, axis: Any = None) -> Tracer:
    array = as_tracer(a)
    ones = [place for place, extent in enumerate(array.shape) if extent == 1]
    dropped = ones if axis is None else normalize_axis_tuple(as_shape(axis), array.ndim)
    if not set(dropped) <= set(ones):
        raise ValueError("cannot select an axis to squeeze out which has size not equal to one")
    return arranged(array, [place for place in range(array.ndim) if place not in dropped])


def at_least(item: Any, rank: int) -> Tracer:
    array = as_tracer(item)
    if array.ndim >= rank:
        return array
    if rank == 3 and array.ndim:
        return arranged(array, (None, 0, None) if array.ndim == 1 else (0, 1, None))
    return arranged(array, [*[None] * (rank - array.ndim), *range(array.ndim)])


def _at_least_rule(rank: int) -> Callable[..., Any]:
    return lambda *items: (
        at_least(items[0], rank) if len(items) == 1 else tuple(at_least(x, rank) for x in items)
    )


rule(np.atleast_1d, view=True)(_at_least_rule(1))
rule(np.atleast_2d, view=True)(_at_least_rule(2))
rule(np.atleast_3d, view=True)(_at_least_rule(3))


@rule(np.broadcast_to, view=True)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Tracer:
    source = as_tracer(array)
    return source.viewed(
        Broadcast(np.broadcast_to(np.broadcast_to(False, source.shape), as_shape(shape)).shape)
    )


@rule(sliding_window_view, view=True)
def _sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Tracer:
    if writeable:
        raise refusal("Windows overlap, so a writeable view of them cannot be traced.", "Write to slices.")
    array, axis = as_tracer(x), None if axis is None else as_shape(axis)
    shape = sliding_window_view(np.broadcast_to(False, array.shape), as_shape(window_shape), axis).shape
    axes = range(array.ndim) if axis is None else normalize_axis_tuple(axis, array.ndim, allow_duplicate=True)
    return array.viewed(Sliding(shape, tuple(axes)))


@rule(np.broadcast_arrays)
def _broadcast_arrays(*items: Any, subok: bool = False) -> tuple[Tracer, ...]:
    arrays = [as_tracer(each) for each in items]
    shape = np.broadcast_shapes(*(each.shape for each in arrays))
    return tuple(broadcast_to(each, shape) for each in arrays)


@rule(np.flip, view=True)
def _flip(m: Any, axis: Any = None) -> Any:
    array = as_tracer(m)
    axes = range(array.ndim) if axis is None else normalize_axis_tuple(as_shape(axis), array.ndim)
    return array[tuple(slice(None, None, -1 if place in axes else None) for place in range(array.ndim))]


rule(np.flipud, view=True)(lambda m: _flip(m, 0))
rule(np.fliplr, view=True)(lambda m: _flip(m, 1))


@rule(np.rot90, view=True)
def _rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    array = as_tracer(m)[...]
    first, second = normalize_axis_tuple(as_shape(axes), array.ndim)
    for _ in range(concrete(k) % 4):
        array = _swapaxes(_flip(array, second), first, second)
    return array


@rule(np.array_split, view=True)
def _array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Tracer]:
    array, cuts = as_tracer(ary), concrete(indices_or_sections)
    axis = normalize_axis_index(concrete(axis), array.ndim)
    if np.ndim(cuts) == 0:
        sizes = [len(part) for part in np.array_split(np.broadcast_to(False, array.shape[axis]), cuts)]
        cuts = np.cumsum(sizes[:-1])
    bounds = zip([0, *cuts], [*cuts, None], strict=True)
    return [along(array, axis, slice(start, stop)) for start, stop in bounds]


@rule(np.split, view=True)
def _split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Tracer]:
    cuts = concrete(indices_or_sections)
    if np.ndim(cuts) == 0 and as_tracer(ary).shape[axis] % cuts:
        raise ValueError("array split does not result in an equal division")
    return _array_split(ary, cuts, axis)


rule(np.vsplit, view=True)(lambda ary, indices_or_sections: _split(ary, indices_or_sections, 0))
rule(np.hsplit, view=True)(
    lambda ary, indices_or_sections: _split(ary, indices_or_sections, min(ary.ndim - 1, 1))
)
rule(np.dsplit, view=True)(lambda ary, indices_or_sections: _split(ary, indices_or_sections, 2))

if hasattr(np, "unstack"):
    rule(np.unstack, view=True)(lambda x, axis=0: tuple(np.moveaxis(x, axis, 0)))


def shape_of(item: Any) -> Shape:
    return as_tracer(item).shape


rule(np.shape, view=True)(lambda a: shape_of(a))
rule(np.ndim, view=True)(lambda a: len(shape_of(a)))
rule(np.size, view=True)(lambda a, axis=None: math.prod(shape_of(a)) if axis is None else shape_of(a)[axis])
