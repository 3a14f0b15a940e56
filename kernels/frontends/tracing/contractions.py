"""`@`, `dot`, `tensordot` and their kin."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...graph.node import DType, Shape
from . import values
from .operands import as_tracer, deliver, destination, in_c_order_if_all_are
from .products import Term, contract, matmul, window_sources
from .recorder import Value, require_supported
from .shaping import as_shape, expand_dims, flattened
from .stand_in import call, concrete, rule
from .tracer import Tracer


def _loop_dtype(ufunc: np.ufunc, a: Tracer, b: Tracer, out: Any, dtype: Any, casting: Any) -> DType:
    options: dict[str, Any] = {} if dtype is None else {"signature": (None, None, np.dtype(dtype))}
    given = a.dtype, b.dtype, None if out is None else out.dtype
    found: DType = ufunc.resolve_dtypes(given, casting=casting, **options)[-1]
    require_supported(found)
    return found


def _target(out: Any) -> Tracer | None:
    return None if out is None else destination(out[0] if isinstance(out, tuple) else out)


def _check_rank(name: str, operand: int, array: Tracer, least: int) -> None:
    if array.ndim < least:
        raise ValueError(
            f"{name}: Input operand {operand} does not have enough dimensions "
            f"(has {array.ndim}, requires {least})"
        )


def _check_inner(name: str, first: int, second: int) -> None:
    if first != second:
        raise ValueError(
            f"{name}: Input operand 1 has a mismatch in its core dimension (size {second} is different "
            f"from {first})"
        )


def _finished(value: Value, arrays: list[Tracer], out: Tracer | None) -> Tracer:
    """The result of a generalised ufunc, whose leading axes follow the layout of the operands."""
    if max(each.ndim for each in arrays) <= 2:
        return deliver(Tracer.result(value, range(value.ndim)), out)
    result = in_c_order_if_all_are(value, arrays)
    result.is_scalar = not value.shape
    return deliver(result, out)


def _rows_by_matrix(a: Value, b: Value, dtype: DType) -> Value:
    """`[..., K]` by `[K, ...]`, as one product of two matrices."""
    if a.ndim == b.ndim == 1:
        return contract([Term(a, ("k",)), Term(b, ("k",))], (), dtype)
    return _flat_product(a, a.shape[:-1], b, b.shape[1:], b.shape[0], dtype)


def _flat_product(a: Value, rows: Shape, b: Value, columns: Shape, inner: int, dtype: DType) -> Value:
    left = values.reshaped(a, (math.prod(rows), inner))
    right = values.reshaped(b, (inner, math.prod(columns)))
    return values.reshaped(matmul(left, right, dtype), (*rows, *columns))


@rule(np.matmul, np.linalg.matmul)
def _matmul(
    x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind", subok: bool = True
) -> Tracer:
    a, b, out = as_tracer(x1), as_tracer(x2), _target(out)
    dtype = _loop_dtype(np.matmul, a, b, out, dtype, casting)
    _check_rank("matmul", 0, a, 1)
    _check_rank("matmul", 1, b, 1)
    _check_inner("matmul", a.shape[-1], b.shape[-min(b.ndim, 2)])
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    left, right = a.read(), b.read()
    if set(b.shape[:-2]) <= {1}:
        value = _rows_by_matrix(left, values.reshaped(right, b.shape[-2:]), dtype)
    elif a.ndim == 1:
        swapped = values.transpose(right, (*range(b.ndim - 2), b.ndim - 1, b.ndim - 2))
        value = _rows_by_matrix(swapped, left, dtype)
    else:
        left, right = (values.spread(each, (*batch, *each.shape[-2:])) for each in (left, right))
        value = matmul(left, right, dtype)
    shape = (*batch, *a.shape[-2:-1], *(b.shape[-1:] if b.ndim > 1 else ()))
    return _finished(values.reshaped(value, shape), [a, b], out)


def _core(array: Tracer, core: str) -> Term:
    """The leading axes are numbered from the last, so that they broadcast."""
    return Term(array.read(), (*range(len(core) - array.ndim, 0), *core))


def _register_vector_product(name: str, first: str, second: str) -> None:
    ufunc = getattr(np, name)

    @rule(ufunc)
    def product(
        x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
    ) -> Tracer:
        a, b, out = as_tracer(x1), as_tracer(x2), _target(out)
        dtype = _loop_dtype(ufunc, a, b, out, dtype, casting)
        _check_rank(name, 0, a, len(first))
        _check_rank(name, 1, b, len(second))
        terms = [_core(a, first), _core(b, second)]
        _check_inner(name, terms[0].extents["k"], terms[1].extents["k"])
        batch = np.broadcast_shapes(a.shape[: -len(first)], b.shape[: -len(second)])
        value = contract(terms, (*range(-len(batch), 0), *(first + second).replace("k", "")), dtype)
        return _finished(value, [a, b], out)


for _name, _first, _second in (("matvec", "mk", "k"), ("vecmat", "k", "kn")):
    if hasattr(np, _name):
        _register_vector_product(_name, _first, _second)


@rule(np.vecdot, np.linalg.vecdot)
def _vecdot(
    x1: Any,
    x2: Any,
    /,
    out: Any = None,
    *,
    axis: Any = -1,
    keepdims: bool = False,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Tracer:
    a, b, out, axis = as_tracer(x1), as_tracer(x2), _target(out), concrete(axis)
    dtype = _loop_dtype(np.vecdot, a, b, out, dtype, casting)
    _check_rank("vecdot", 0, a, 1)
    _check_rank("vecdot", 1, b, 1)
    a, b = (call(np.moveaxis, each, axis, -1) for each in (a, b))
    _check_inner("vecdot", a.shape[-1], b.shape[-1])
    batch = np.broadcast_shapes(a.shape[:-1], b.shape[:-1])
    value = contract([_core(a, "k"), _core(b, "k")], tuple(range(-len(batch), 0)), dtype)
    result = in_c_order_if_all_are(value, [a, b])
    result.is_scalar = not value.shape
    return deliver(expand_dims(result, axis) if keepdims else result, out)


def _over_axes(a: Tracer, b: Tracer, first: Shape, second: Shape) -> Value:
    dtype = np.result_type(a.dtype, b.dtype)
    if sources := window_sources(a.read()):
        order = sorted(range(len(first)), key=lambda place: sources[first[place]])
        first, second = (tuple(axes[place] for place in order) for axes in (first, second))
    rows = tuple(axis for axis in range(a.ndim) if axis not in first)
    columns = tuple(axis for axis in range(b.ndim) if axis not in second)
    left, right = values.transpose(a.read(), (*rows, *first)), values.transpose(b.read(), (*second, *columns))
    if not first or not (rows or columns):
        labels = tuple(range(len(rows) + right.ndim))
        terms = [Term(left, labels[: left.ndim]), Term(right, labels[len(rows) :])]
        return contract(terms, () if first else labels, dtype)
    inner = math.prod(right.shape[: len(second)])
    return _flat_product(left, left.shape[: len(rows)], right, right.shape[len(second) :], inner, dtype)


def _aligned(a: Tracer, b: Tracer, axis: int) -> Tracer:
    """The product over the last axis of `a` and one axis of `b`."""
    if not a.ndim or not b.ndim:
        product: Tracer = call(np.multiply, a, b)
        return product
    if a.shape[-1] != b.shape[axis]:
        raise ValueError(
            f"shapes {a.shape} and {b.shape} not aligned: {a.shape[-1]} (dim {a.ndim - 1}) != "
            f"{b.shape[axis]} (dim {axis})"
        )
    value = _over_axes(a, b, (a.ndim - 1,), (axis,))
    return Tracer.result(value, range(value.ndim))


@rule(np.dot)
def _dot(a: Any, b: Any, out: Any = None) -> Tracer:
    second = as_tracer(b)
    result = _aligned(as_tracer(a), second, max(second.ndim - 2, 0))
    if out is not None and destination(out).dtype != result.dtype:
        raise ValueError("output array is not acceptable (must have the right datatype)")
    return deliver(result, out)


@rule(np.inner)
def _inner(a: Any, b: Any, /) -> Tracer:
    second = as_tracer(b)
    return _aligned(as_tracer(a), second, second.ndim - 1)


@rule(np.vdot)
def _vdot(a: Any, b: Any, /) -> Tracer:
    return _aligned(flattened(as_tracer(a)), flattened(as_tracer(b)), 0)


@rule(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Tracer:
    a, b, axes = as_tracer(a), as_tracer(b), concrete(axes)
    first, second = map(as_shape, axes if np.iterable(axes) else (range(-axes, 0), range(axes)))
    if len(first) != len(second) or any(a.shape[i] != b.shape[j] for i, j in zip(first, second, strict=True)):
        raise ValueError("shape-mismatch for sum")
    first = tuple(normalize_axis_index(axis, a.ndim) for axis in first)
    second = tuple(normalize_axis_index(axis, b.ndim) for axis in second)
    if len(set(first)) < len(first) or len(set(second)) < len(second):
        raise ValueError("duplicate axes are not allowed in tensordot")
    value = _over_axes(a, b, first, second)
    return Tracer.holding(value, range(value.ndim))


@rule(np.linalg.outer)
def _outer_of_vectors(x1: Any, x2: Any, /) -> Any:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError("Input arrays must be one-dimensional")
    return call(np.outer, x1, x2)


@rule(np.linalg.multi_dot)
def _multi_dot(arrays: Any, *, out: Any = None) -> Tracer:
    factors = [as_tracer(each) for each in arrays]
    if len(factors) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(factors) == 2:
        return _dot(factors[0], factors[1], out)
    last = len(factors)
    labels: list[tuple[int, ...]] = [(place, place + 1) for place in range(last)]
    labels[0] = labels[0][-1:] if factors[0].ndim == 1 else labels[0]
    labels[-1] = labels[-1][:1] if factors[-1].ndim == 1 else labels[-1]
    for factor, own in zip(factors, labels, strict=True):
        if factor.ndim != len(own):
            raise np.linalg.LinAlgError(
                f"{factor.ndim}-dimensional array given. Array must be two-dimensional"
            )
    for a, b in pairwise(factors):
        if a.shape[-1] != b.shape[0]:
            raise ValueError(f"shapes {a.shape} and {b.shape} not aligned")
    terms = [Term(factor.read(), own) for factor, own in zip(factors, labels, strict=True)]
    dtype = np.result_type(*(factor.dtype for factor in factors))
    value = contract(terms, (*labels[0][:-1], *labels[-1][1:]), dtype)
    return deliver(Tracer.result(value, range(value.ndim)), out)
