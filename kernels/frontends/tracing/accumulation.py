"""Running sums and products, and sums by index."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from . import values
from .indexing import inverse, result_axes
from .operands import as_operand, as_tracer, converted, deliver, destination, in_c_order_if_all_are, sample
from .recorder import current, refusal
from .shaping import at_least, flattened
from .stand_in import call, concrete, rule
from .subscripts import parse
from .tracer import Tracer


def _register_scan(op: str, ufunc: np.ufunc, function: Any, standard: str) -> None:
    def scan(array: Tracer, axis: Any, dtype: Any, out: Any, include_initial: bool = False) -> Tracer:
        axis = normalize_axis_index(concrete(axis), array.ndim)
        out = None if out is None else destination(out[0] if isinstance(out, tuple) else out)
        probe = None if out is None else np.zeros(1, out.dtype)
        if dtype is None and probe is not None:
            dtype = np.result_type(probe.dtype, array.dtype)
        dtype = ufunc.accumulate(np.zeros(1, array.dtype), dtype=dtype).dtype
        value = values.cast(array.read(), dtype)
        if include_initial:
            before = tuple(int(place == axis) for place in range(array.ndim))
            shape = tuple(map(operator.add, array.shape, before))
            value = values.padded(value, before, shape, ufunc.identity)
        value = current().add(op, [value], value.shape, dtype, {"axis": axis})
        return deliver(in_c_order_if_all_are(value, [array]), out)

    @rule(function)
    def classic(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Tracer:
        array = at_least(a, 1)
        if axis is None:
            array, axis = (array if array.ndim == 1 else flattened(array)), 0
        return scan(array, axis, dtype, out)

    @rule(ufunc.accumulate)
    def accumulate(array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Tracer:
        if not np.ndim(array):
            raise TypeError("cannot accumulate on a scalar")
        if axis is None and np.ndim(array) > 1:
            raise ValueError("accumulate does not allow multiple axes")
        return scan(as_tracer(array), 0 if axis is None else axis, dtype, out)

    def cumulative(
        x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: bool = False
    ) -> Tracer:
        if axis is None and np.ndim(x) > 1:
            raise ValueError("For arrays which have more than one dimension ``axis`` argument is required.")
        return scan(at_least(x, 1), 0 if axis is None else axis, dtype, out, include_initial)

    if hasattr(np, standard):
        rule(getattr(np, standard))(cumulative)


_register_scan("cumsum", np.add, np.cumsum, "cumulative_sum")
_register_scan("cumprod", np.multiply, np.cumprod, "cumulative_prod")


def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any, /) -> None:
    array, operand = destination(a), as_operand(b)
    if array.is_scalar:
        raise TypeError("first operand must be array")
    given = np.asarray(sample(operand)).dtype if not hasattr(operand, "dtype") else operand.dtype
    loop = ufunc.resolve_dtypes((array.dtype, given, None))[-1]
    if array.dtype.kind != "f" and loop.kind not in ("b" if array.dtype.kind == "b" else "iu"):
        raise refusal(
            f"np.{ufunc.__name__}.at of {given} into {array.dtype} rounds after every step, so its result "
            "depends on their order.",
            "Give both arrays the same dtype.",
        )
    subscript = parse(indices, array.shape)
    view = array.viewed(subscript.window)
    if not subscript.arrays or subscript.mask is not None:  # No element is met twice.
        array[indices] = call(ufunc, array[indices], operand)
        return
    indexed = [axis for axis, _ in subscript.arrays]
    order = (*indexed, *(axis for axis in range(view.ndim) if axis not in indexed))
    base = values.transpose(view.read(), order)
    positions = [each.read() for _, each in subscript.arrays]
    gathered = values.gathered_shape(base, positions)
    axes = result_axes(len(gathered), len(gathered) - view.ndim + len(indexed), subscript)
    selection = tuple(gathered[axis] for axis in axes)
    value = converted(operand if array.dtype.kind == "f" else as_tracer(operand), array.dtype)
    if np.broadcast_shapes(value.shape, selection) != selection:
        raise ValueError("array is not broadcastable to correct shape")
    if ufunc is np.subtract:
        value = values.elementwise("negative", [value], (value.dtype,), value.dtype)
    value = values.transpose(values.spread(value, selection), inverse(axes))
    view.write(values.transpose(values.scatter_add(base, value, positions), inverse(order)))


rule(np.add.at)(partial(_at, np.add))
rule(np.subtract.at)(partial(_at, np.subtract))


@rule(np.bincount)
def _bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    bins, length = as_tracer(x), operator.index(concrete(minlength))
    if not np.can_cast(bins.dtype, np.intp, "same_kind"):
        raise TypeError(f"Cannot cast array data from {bins.dtype} to int64 according to the rule 'safe'")
    if bins.ndim != 1 or length < 0:
        raise ValueError("bincount takes a 1-d array, and a minlength that is not negative")
    if weights is not None and np.shape(weights) != bins.shape:
        raise ValueError("The weights and list don't have the same length.")
    if bins.is_knowable:
        length = len(np.bincount(bins.concrete(), minlength=length))
    elif not length:
        raise refusal(
            "The length of np.bincount's result depends on the data.",
            "Give the number of bins as minlength=.",
        )
    if bins.dtype.kind == "b":
        bins = bins.astype(np.intp)
    elif bins.dtype.kind == "i" and not bins.is_knowable:  # A negative bin is an error, and must not wrap.
        bins = bins.astype(np.intp)
        bins = call(np.where, bins < 0, length, bins)
    dtype = np.dtype(np.intp if weights is None else np.float64)
    zeros = values.broadcast(values.literal(0, dtype), (length,))
    amounts = values.spread(converted(1 if weights is None else weights, dtype), bins.shape)
    return Tracer.holding(values.scatter_add(zeros, amounts, [bins.read()]), None)
