"""Conversions, copies and constructors, and the questions that need only a dtype."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np

from . import layout, methods, values
from .operands import as_operand, as_tracer, converted, destination, sample, value_for
from .recorder import require_supported
from .scalars import HostScalar, on_host
from .shaping import arranged, as_shape, at_least, copied, is_contiguous, view_or_copy
from .stand_in import are_knowable, call, concrete, rule, stand_ins
from .tracer import Tracer
from .values import BOOL


def _order(like: Tracer, order: str | None) -> tuple[Sequence[int] | None, int]:
    """The order of a new array made like another, and the arguments whose layouts decide it."""
    axes, order = range(like.ndim), (order or "K").upper()
    if order in "CF":
        return (axes if order == "C" else axes[::-1]), 0
    sources = like.storage.layout_sources
    if like.layout is None:
        return None, sources
    if is_contiguous(like):
        return axes, sources
    if order == "K":
        return layout.kept_order(like.layout), sources
    return (axes[::-1] if is_contiguous(like.T) else axes), sources


@rule(np.copy)
def _copy(a: Any, order: str = "K", subok: bool = False) -> Tracer:
    array = as_tracer(a)
    return copied(array, *_order(array, order))


@rule(methods.astype, np.astype)
def _astype(
    x: Any, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Any:
    array, dtype = as_tracer(x), np.dtype(dtype)
    require_supported(dtype)
    if not np.can_cast(array.dtype, dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {array.dtype} to {dtype} according to the rule {casting!r}"
        )
    if dtype == array.dtype and not copy:
        return _in_order(array, order)
    result = Tracer.holding(values.cast(array.read(), dtype), *_order(array, order))
    result.is_scalar = array.is_scalar
    return result


def _in_order(array: Tracer, order: str | None) -> Any:
    """The array itself if it has this order, otherwise a copy that has."""
    if order == "F":
        flipped = array.T
        return view_or_copy(
            flipped, is_contiguous(flipped), lambda each: array if each is flipped else each.T
        )
    return view_or_copy(array, is_contiguous(array), lambda each: each) if order == "C" else array


@rule(np.array)
def _array(
    object: Any,
    dtype: Any = None,
    *,
    copy: Enum | bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Tracer:
    if isinstance(copy, Enum):  # NumPy's `_CopyMode`, which SciPy passes
        copy = {"ALWAYS": True, "NEVER": False}.get(copy.name)
    if isinstance(object, HostScalar) and dtype is not None:
        object = on_host("convert", [object], np.dtype(dtype))
    array = as_tracer(object)
    if array.is_scalar:
        array = Tracer.holding(array.read(), ())
    array = _astype(array, array.dtype if dtype is None else dtype, order or "K", copy=bool(copy))
    missing = ndmin - array.ndim
    return arranged(array, [*[None] * missing, *range(array.ndim)]) if missing > 0 else array


@rule(np.asarray, np.asanyarray)
def _asarray(a: Any, dtype: Any = None, order: str | None = None, *, copy: bool | None = None) -> Tracer:
    return _array(a, dtype, copy=copy, order=order)


rule(np.ascontiguousarray)(lambda a, dtype=None: at_least(_asarray(a, dtype, "C"), 1))
rule(np.asfortranarray)(lambda a, dtype=None: at_least(_asarray(a, dtype, "F"), 1))


def scalar_of_type(kind: type, item: Any) -> Any:
    """`np.float32(x)` and the like."""
    if isinstance(item, HostScalar):
        return on_host("convert", [item], np.dtype(kind))
    array = as_tracer(item)
    return (
        _astype(array, kind, copy=False)
        if array.ndim
        else Tracer.result(converted(array, np.dtype(kind)), ())
    )


@rule(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C") -> Any:
    if all(each.is_known for each in stand_ins([fill_value])):
        return NotImplemented
    shape = as_shape(shape)
    axes = range(len(shape))
    dtype = as_tracer(fill_value).dtype if dtype is None else dtype
    return _filled(shape, fill_value, np.dtype(dtype), axes[::-1] if order == "F" else axes, 0)


def _filled(
    shape: tuple[int, ...], fill: Any, dtype: Any, order: Sequence[int] | None, sources: int
) -> Tracer:
    value = converted(fill, dtype)
    if np.broadcast_shapes(value.shape, shape) != shape:
        raise ValueError(f"could not broadcast an array from shape {value.shape} into shape {shape}")
    return Tracer.holding(values.broadcast(value, shape) if shape else value, order, sources)


@rule(np.full_like)
def _full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Tracer:
    like = as_tracer(a)
    shape = like.shape if shape is None else as_shape(shape)
    axes = range(len(shape))
    placed = _order(like, order) if len(shape) == like.ndim else (axes[::-1] if order == "F" else axes, 0)
    return _filled(shape, fill_value, like.dtype if dtype is None else np.dtype(dtype), *placed)


rule(np.zeros_like, np.empty_like)(lambda a, *args, **kwargs: _full_like(a, 0, *args, **kwargs))
rule(np.ones_like)(lambda a, *args, **kwargs: _full_like(a, 1, *args, **kwargs))


@rule(np.linspace)
def _linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    """Rounds as NumPy does, since the points are often compared with data."""
    if are_knowable(start, stop):
        return NotImplemented
    if (num := operator.index(concrete(num))) < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    ends = [as_operand(start), as_operand(stop)]
    inexact = np.result_type(*map(sample, ends), 1.0)
    first, last = (Tracer.result(converted(each, inexact), None) for each in ends)
    span, intervals = last - first, num - 1 if endpoint else num
    places = np.arange(num, dtype=inexact).reshape(num, *[1] * span.ndim)
    if intervals > 0:
        step = span / intervals
        # NumPy's choice for a step that underflows. It also keeps the product out of a fused multiply-add.
        points = call(np.where, (step == 0).any(), places / intervals * span, places * step) + first
    else:
        step, points = np.nan, places * span + first
    if endpoint and num > 1:
        points[-1] = last
    if dtype is not None and np.dtype(dtype).kind in "iu":
        points = np.floor(points)
    points = np.moveaxis(points.astype(inexact if dtype is None else dtype), 0, axis)
    return (points, step) if retstep else points


@rule(np.copyto)
def _copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    target, source = destination(dst), as_operand(src)
    kind = sample(source)
    if not np.can_cast(
        kind if isinstance(kind, np.dtype) else np.result_type(kind, target.dtype), target.dtype, casting
    ):
        raise TypeError(f"Cannot cast the source to {target.dtype} according to the rule {casting!r}")
    if where is True:
        target[...] = source
        return
    mask = value_for(as_operand(where), BOOL)
    target.write(values.select(mask, converted(source, target.dtype), target.read(), target.dtype))


@rule(np.putmask)
def _putmask(a: Any, mask: Any, values: Any) -> Any:
    if np.shape(values) not in ((), a.shape):
        return NotImplemented
    chosen = as_tracer(mask)
    if chosen.size != a.size:
        raise ValueError("putmask: mask and data must be the same size")
    _copyto(a, values, "unsafe", chosen.reshape(a.shape))
    return None


def _about_types(function: Any) -> None:
    """Answer by asking NumPy about an empty array, or a scalar, of the same type."""

    def like(item: Any) -> Any:
        if isinstance(item, Tracer):
            return item.dtype.type(0) if item.is_scalar else np.empty((0,) * item.ndim, item.dtype)
        return item.example if isinstance(item, HostScalar) else item

    @rule(function, view=True)
    def ask(*args: Any, **kwargs: Any) -> Any:
        return function(*map(like, args), **kwargs)


for _function in (
    np.result_type,
    np.can_cast,
    np.common_type,
    np.isscalar,
    np.iterable,
    np.iscomplexobj,
    np.isrealobj,
):
    _about_types(_function)
