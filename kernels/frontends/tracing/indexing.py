"""Reading and assigning through an index."""

from __future__ import annotations

import math
import operator
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...graph.node import Shape
from . import known, masked, values
from .operands import as_tracer, converted, deliver, destination, in_c_order_if_all_are
from .recorder import Value, refusal
from .scalars import HostScalar
from .shaping import flattened, laid_along
from .stand_in import are_knowable, call, concrete, rule, stand_ins
from .subscripts import Subscript, parse
from .tracer import Tracer


@rule(operator.getitem, view=True)
def _getitem(a: Any, index: Any) -> Any:
    array = as_tracer(a)
    subscript = parse(index, array.shape, run_time_integers=not array.is_known)
    picks_element = subscript.gives_scalar and not subscript.window.axes
    is_known = array.is_known and all(
        each.is_known or (isinstance(each, HostScalar) and each.is_knowable) for each in stand_ins([index])
    )
    if is_known and (subscript.arrays or picks_element or array.storage.closed_over):
        return known.run(operator.getitem, (a, index), {})
    view = array.viewed(subscript.window)
    if subscript.mask is not None:
        return masked.Masked.selecting(view, subscript)
    if not subscript.arrays:
        return Tracer.result(view.read(), ()) if picks_element else view

    value = _gather(view.read(), subscript)
    indices = [each for _, each in subscript.arrays]
    leading = [axis for axis, _ in subscript.arrays] == list(range(len(indices)))
    result = in_c_order_if_all_are(value, [view, *indices]) if leading else Tracer.holding(value, None)
    result.is_scalar = subscript.gives_scalar and not value.shape
    if not result.is_scalar and all(each.is_scalar for each in indices):
        array.storage.may_share(
            result.storage,
            "Indexing with a traced integer gives a view in NumPy, and a write makes that matter.",
            "Call .copy() on the indexed part, and write `x[i] = x[i] + y` for `x[i] += y`.",
        )
    return result


def _gather(view: Value, subscript: Subscript) -> Value:
    indexed = [axis for axis, _ in subscript.arrays]
    rest = [axis for axis in range(view.ndim) if axis not in indexed]
    base = values.transpose(view, (*indexed, *rest))
    picked = values.gather(base, [array.read() for _, array in subscript.arrays])
    return values.transpose(picked, result_axes(picked.ndim, picked.ndim - len(rest), subscript))


def result_axes(rank: int, picked_rank: int, subscript: Subscript) -> tuple[int, ...]:
    """Where NumPy puts the axes of a gather's result: those of the indices go where the indices stood."""
    before = picked_rank + (subscript.arrays[0][0] if subscript.together else 0)
    return (*range(picked_rank, before), *range(picked_rank), *range(before, rank))


@rule(operator.setitem)
def _setitem(a: Any, index: Any, item: Any) -> Any:
    if all(each.is_known for each in stand_ins([a, item])) and are_knowable(index):
        return NotImplemented
    array = destination(a)
    subscript = parse(index, array.shape)
    if array.is_scalar:
        raise TypeError(f"'numpy.{array.dtype}' object does not support item assignment")
    view = array.viewed(subscript.window)
    mask = subscript.mask
    if mask is not None and (isinstance(item, masked.Masked) or not mask.is_knowable or np.ndim(item) == 0):
        masked.Masked.selecting(view, subscript).assign(view, item)
    elif mask is not None:
        _setitem(array, concrete(index), item)
    elif not all(array.is_knowable for _, array in subscript.arrays):
        _assign_at_traced_place(view, subscript, item)
    elif subscript.arrays:
        _scatter(view, subscript, item)
    elif not _is_write_back(view, item):
        view.write(_fitted(converted(item, view.dtype), view.ndim))
    return None


def _is_write_back(view: Tracer, item: Any) -> bool:
    """Python ends `a[i] += x` by assigning the view, already updated, to itself."""
    return (
        isinstance(item, Tracer)
        and item.storage is view.storage
        and item.steps == view.steps
        and item.storage.last_writer is item
    )


def _fitted(value: Value, rank: int) -> Value:
    """Assignment ignores surplus leading axes of one element."""
    surplus = value.ndim - rank
    return (
        values.reshape(value, value.shape[surplus:]) if set(value.shape[: max(surplus, 0)]) == {1} else value
    )


def _assign_at_traced_place(view: Tracer, subscript: Subscript, item: Any) -> None:
    """With one integer for each indexed axis, every element can ask whether it is the one that is meant."""
    if any(array.ndim for _, array in subscript.arrays):
        raise refusal(
            "Assignment through arrays of indices that depend on an array argument is not supported.",
            "Assign one index at a time, or through a mask. For counts or sums by index, use np.add.at. "
            "Indices that are the same in every call can be named in static=.",
        )
    indices = dict(subscript.arrays)
    selection = tuple(extent for axis, extent in enumerate(view.shape) if axis not in indices)
    value = _fitted(converted(item, view.dtype), len(selection))
    _check_fit(value, selection)
    if value.ndim:
        shape = tuple(1 if axis in indices else extent for axis, extent in enumerate(view.shape))
        value = values.reshape(values.spread(value, selection), shape)
    hits = []
    for axis, index in indices.items():
        places = values.constant(np.arange(view.shape[axis]))
        # A gather, so that a negative index wraps and one that is out of range is reported.
        meant = Tracer.holding(values.gather(places, [index.read()]), ())
        hits.append(laid_along(Tracer.holding(places, None), axis, view.ndim) == meant)
    view.write(values.select(reduce(operator.and_, hits).read(), value, view.read(), view.dtype))


def _check_fit(value: Value, selection: Shape) -> None:
    if np.broadcast_shapes(value.shape, selection) != selection:
        raise ValueError(f"could not broadcast a value of shape {value.shape} to the selection's {selection}")


def _scatter(view: Tracer, subscript: Subscript, item: Any) -> None:
    """With known indices, each element of the target can look up which value, if any, lands on it."""
    indexed = [axis for axis, _ in subscript.arrays]
    rest = [axis for axis in range(view.ndim) if axis not in indexed]
    indices = tuple(array.concrete() for _, array in subscript.arrays)
    picked = np.broadcast_shapes(*(np.shape(each) for each in indices))
    gathered = (*picked, *(view.shape[axis] for axis in rest))
    arrangement = result_axes(len(gathered), len(picked), subscript)
    selection = tuple(gathered[axis] for axis in arrangement)
    value = _fitted(converted(item, view.dtype), len(selection))
    _check_fit(value, selection)
    count = math.prod(picked)
    if count == 0:
        return

    source = np.full([view.shape[axis] for axis in indexed], -1)
    source[indices] = np.arange(count).reshape(picked)  # of repeated indices the last wins, as in NumPy
    if value.ndim:
        rows = values.transpose(values.broadcast(value, selection), inverse(arrangement))
        rows = values.reshape(rows, (count, *gathered[len(picked) :]))
        value = values.transpose(values.gather(rows, [values.constant(source)]), inverse((*indexed, *rest)))
    hit = (source >= 0).reshape([extent if axis in indexed else 1 for axis, extent in enumerate(view.shape)])
    view.write(values.select(values.constant(hit), value, view.read(), view.dtype))


def inverse(permutation: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))


@rule(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> Any:
    if a.ndim != 2 or wrap:
        return NotImplemented
    places = np.arange(min(a.shape))
    a[places, places] = val
    return None


@rule(np.take)
def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise") -> Any:
    array, positions = as_tracer(a), as_tracer(indices)
    if axis is None:
        array, axis = (array if array.ndim == 1 else flattened(array)), 0
    axis = normalize_axis_index(concrete(axis), array.ndim)
    extent = array.shape[axis]
    if positions.dtype.kind == "b" or (positions.is_known and positions.size == 0):
        positions = positions.astype(np.intp)
    if mode == "clip":
        positions = call(np.clip, positions, 0, extent - 1)
    elif mode == "wrap":
        positions = positions % np.int64(extent) if positions.dtype != np.uint64 else positions % extent
    elif mode != "raise":
        raise ValueError("clipmode must be one of 'clip', 'raise', or 'wrap'")
    subscript = parse((*[slice(None)] * axis, call(np.asarray, positions)), array.shape)
    value = _gather(array.read(), subscript)
    return deliver(Tracer.result(value, range(value.ndim)), out)


@rule(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    array, positions = as_tracer(arr), as_tracer(indices)
    if axis is None:
        array, axis = flattened(array), 0
    if array.ndim != positions.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    index: list[Any] = list(np.indices(array.shape, sparse=True))
    index[normalize_axis_index(concrete(axis), array.ndim)] = positions
    return _getitem(array, tuple(index))


@rule(np.ix_)
def _ix(*args: Any) -> Any:
    arrays = [as_tracer(each) for each in args]
    if any(each.ndim != 1 for each in arrays):
        raise ValueError("Cross index must be 1 dimensional")
    if all(each.is_knowable for each in arrays):
        return NotImplemented
    arrays = [each if each.size else each.astype(np.intp) for each in arrays]
    arrays = [call(np.flatnonzero, each) if each.dtype.kind == "b" else each for each in arrays]
    return tuple(laid_along(each, axis, len(arrays)) for axis, each in enumerate(arrays))


def _from_shape(function: Any) -> None:
    @rule(function)
    def indices(arr: Any, *args: Any, **kwargs: Any) -> Any:
        return known.run(function, (np.broadcast_to(False, np.shape(arr)), *args), kwargs)


for _function in (np.diag_indices_from, np.tril_indices_from, np.triu_indices_from):
    _from_shape(_function)
