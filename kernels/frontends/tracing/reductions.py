"""Reductions over any axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...graph.node import DType
from .operands import as_tracer, converted, deliver, in_c_order_if_all_are
from .recorder import current, refusal
from .shaping import as_shape, broadcast_to
from .stand_in import call, concrete, rule
from .tracer import Tracer

_UFUNCS: dict[str, Any] = {
    "sum": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "any": np.logical_or,
    "all": np.logical_and,
}


def _axes(array: Tracer, axis: Any) -> tuple[int, ...]:
    if axis is None or (array.ndim == 0 and as_shape(axis) in ((0,), (-1,))):
        return tuple(range(array.ndim))
    return tuple(sorted(normalize_axis_tuple(as_shape(axis), array.ndim)))


def _reduce(op: str, array: Tracer, axis: Any, dtype: DType, keepdims: Any, **attrs: Any) -> Tracer:
    axes = _axes(array, axis)
    if op in ("min", "max", "argmin", "argmax") and any(array.shape[each] == 0 for each in axes):
        raise ValueError(f"zero-size array to reduction operation {op} which has no identity")
    extents = enumerate(array.shape)
    shape = tuple(1 if place in axes else n for place, n in extents if keepdims or place not in axes)
    value = current().add(op, [array.read()], shape, dtype, {"axes": axes, **attrs})
    result = in_c_order_if_all_are(value, [array])
    result.is_scalar = not shape
    return result


def _scalar(item: Any, dtype: DType) -> Tracer:
    return Tracer.result(converted(item, dtype), ())


def _chosen(array: Tracer, where: Any, other: Any) -> Tracer:
    if where is True:
        return array
    return as_tracer(call(np.where, broadcast_to(where, array.shape), array, _scalar(other, array.dtype)))


def _fold(
    op: str, a: Any, axis: Any, dtype: Any, out: Any, keepdims: Any, initial: Any, where: Any
) -> Tracer:
    """A reduction by a ufunc."""
    array, ufunc = as_tracer(a), _UFUNCS[op]
    if dtype is None and out is not None and op in ("sum", "prod"):
        dtype = np.result_type(out.dtype, array.dtype)
    dtype = ufunc.reduce(np.zeros(1, array.dtype), dtype=dtype).dtype
    neutral = ufunc.identity
    if neutral is None:
        if where is not True and initial is None:
            raise ValueError(f"{op} has no identity, so to use a where mask one has to specify 'initial'")
        neutral = initial
        if initial is not None and any(array.shape[each] == 0 for each in _axes(array, axis)):
            shape = _reduce("any", array, axis, np.dtype(bool), keepdims).shape
            return deliver(Tracer.result(broadcast_to(_scalar(initial, dtype), shape).read(), None), out)
    result = _reduce(op, _chosen(array, where, neutral), axis, dtype, keepdims)
    return deliver(result if initial is None else call(ufunc, result, _scalar(initial, dtype)), out)


def _register_fold(op: str, *functions: Any) -> None:
    def with_dtype(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tracer:
        return _fold(op, a, axis, dtype, out, keepdims, initial, where)

    def without_dtype(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tracer:
        return _fold(op, a, axis, None, out, keepdims, initial, where)

    def as_method(array: Any, axis: Any = 0, dtype: Any = None, out: Any = None, **options: Any) -> Tracer:
        return with_dtype(array, axis, dtype, out[0] if isinstance(out, tuple) else out, **options)

    rule(*functions)(with_dtype if op in ("sum", "prod") else without_dtype)
    rule(_UFUNCS[op].reduce)(as_method)


_register_fold("sum", np.sum)
_register_fold("prod", np.prod)
_register_fold("min", np.min, np.amin)
_register_fold("max", np.max, np.amax)
_register_fold("any", np.any)
_register_fold("all", np.all)


def _float_dtype(array: Tracer, dtype: Any = None) -> DType:
    if dtype is None:
        return array.dtype if array.dtype.kind in "fc" else np.dtype(np.float64)
    chosen: DType = np.dtype(dtype)
    if chosen.kind not in "fc":
        raise refusal(
            "A mean or a variance in an integer dtype is not supported.", "Cast the result instead."
        )
    return chosen


@rule(np.mean)
def _mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Tracer:
    array = as_tracer(a)
    dtype = _float_dtype(array, dtype)
    if where is True:
        return deliver(_reduce("mean", array, axis, dtype, keepdims), out)
    wide = np.result_type(dtype, np.float32)
    total = _reduce("sum", _chosen(array, where, 0), axis, wide, keepdims)
    count = _reduce("sum", broadcast_to(where, array.shape), axis, np.dtype(np.int64), keepdims)
    return deliver(call(np.divide, total, count, dtype=wide).astype(dtype), out)


def _register_spread(op: str, function: Any) -> None:
    @rule(function)
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: Any = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
    ) -> Tracer:
        array = as_tracer(a)
        ddof = np.asarray(concrete(ddof if correction is None else correction)).item()
        dtype = _float_dtype(array, dtype)
        if where is True and mean is None:
            return deliver(_reduce(op, array, axis, dtype, keepdims, ddof=ddof), out)
        wide = np.result_type(dtype, np.float32)
        centre = _mean(array, axis, wide, keepdims=True, where=where) if mean is None else mean
        squares = call(np.square, call(np.subtract, array, centre, dtype=wide))
        if where is not True:
            current().restrict([squares.read()], as_tracer(where).read())
        total = _reduce("sum", _chosen(squares, where, 0), axis, wide, keepdims)
        count = _reduce("sum", broadcast_to(where, array.shape), axis, np.dtype(np.int64), keepdims)
        variance = call(np.divide, total, call(np.maximum, count - ddof, 0), dtype=wide)
        return deliver((call(np.sqrt, variance) if op == "std" else variance).astype(dtype), out)


def _register_position(op: str, function: Any) -> None:
    @rule(function)
    def position(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Tracer:
        if isinstance(axis, tuple):
            raise TypeError("'tuple' object cannot be interpreted as an integer")
        return deliver(_reduce(op, as_tracer(a), axis, np.dtype(np.intp), keepdims), out)


_register_spread("var", np.var)
_register_spread("std", np.std)
_register_position("argmin", np.argmin)
_register_position("argmax", np.argmax)


@rule(np.linalg.vector_norm)
def _vector_norm(x: Any, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    array, ord = as_tracer(x), concrete(ord)
    dtype = _float_dtype(array)
    if ord in (None, 2):
        return _reduce("norm", array, axis, dtype, keepdims)
    if isinstance(ord, str):
        raise ValueError(f"Invalid norm order '{ord}' for vectors")
    if ord == 0:
        return _reduce("sum", array != 0, axis, dtype, keepdims)
    sizes = abs(array.astype(dtype))
    if math.isinf(ord):
        empty = ord > 0 and any(array.shape[each] == 0 for each in _axes(array, axis))
        return _reduce("sum" if empty else "max" if ord > 0 else "min", sizes, axis, dtype, keepdims)
    if ord == 1:
        return _reduce("sum", sizes, axis, dtype, keepdims)
    return _reduce("sum", sizes ** float(ord), axis, dtype, keepdims) ** (1 / float(ord))


@rule(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    array, ord = as_tracer(x), concrete(ord)
    axes = tuple(range(array.ndim)) if axis is None else normalize_axis_tuple(as_shape(axis), array.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return _vector_norm(array, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    if ord in (None, "fro", "f"):
        return _vector_norm(array, axis=axes, keepdims=keepdims)
    if ord not in (1, -1, np.inf, -np.inf):
        raise refusal(
            f"The matrix norm of order {ord!r} needs singular values, which are not supported.",
            "Use the Frobenius norm, or order 1 or inf.",
        )
    sums = _vector_norm(array, axis=axes[0] if abs(ord) == 1 else axes[1], keepdims=True, ord=1)
    return _reduce("max" if ord > 0 else "min", sums, axes, sums.dtype, keepdims)


@rule(np.linalg.matrix_norm)
def _matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return _norm(x, ord, (-2, -1), keepdims)


@rule(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Tracer:
    return _reduce("sum", as_tracer(a).astype(bool), axis, np.dtype(np.intp), keepdims)


@rule(np.ptp)
def _ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    array = as_tracer(a)
    return call(np.subtract, array.max(axis, keepdims=keepdims), array.min(axis, keepdims=keepdims), out=out)
