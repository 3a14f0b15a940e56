"""NumPy functions that are a few others put together."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .operands import as_operand, as_tracer, deliver, sample
from .shaping import arranged, as_shape, flattened, laid_along
from .stand_in import call, concrete, rule
from .tracer import Tracer


@rule(np.divmod)
def _divmod(x1: Any, x2: Any) -> tuple[Any, Any]:
    return call(np.floor_divide, x1, x2), call(np.remainder, x1, x2)


@rule(np.modf)
def _modf(x: Any) -> tuple[Any, Any]:
    array = as_tracer(x)
    array = array.astype(np.result_type(array.dtype, np.float16))
    whole = call(np.trunc, array)
    return call(np.copysign, call(np.where, call(np.isinf, array), 0, array - whole), array), whole


def ufunc_outer(ufunc: np.ufunc, first: Any, second: Any, options: dict[str, Any]) -> Any:
    rows, columns = as_tracer(first), as_tracer(second)
    return call(ufunc, arranged(rows, [*range(rows.ndim), *[None] * columns.ndim]), columns, **options)


@rule(np.outer)
def _outer(a: Any, b: Any, out: Any = None) -> Any:
    return deliver(ufunc_outer(np.multiply, flattened(as_tracer(a)), flattened(as_tracer(b)), {}), out)


rule(np.fix)(lambda x, out=None: call(np.trunc, x, out=out))
rule(np.isposinf)(lambda x: call(np.equal, x, np.inf))
rule(np.isneginf)(lambda x: call(np.equal, x, -np.inf))


@rule(np.nan_to_num)
def _nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    array = as_tracer(x)
    result = call(np.copy, array) if copy or array.is_scalar else array
    if array.dtype.kind == "f":
        limits = np.finfo(array.dtype)
        replacements = [
            (call(np.isnan, array), nan),
            (array == np.inf, limits.max if posinf is None else posinf),
            (array == -np.inf, limits.min if neginf is None else neginf),
        ]
        for mask, replacement in replacements:
            call(np.copyto, result, replacement, where=mask)
    return result if result.ndim else result[()]


@rule(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = as_operand(a), as_operand(b)
    if isinstance(b, Tracer):
        b = b.astype(np.result_type(b.dtype, 1.0))
    close = (abs(a - b) <= atol + rtol * abs(b)) & call(np.isfinite, b) | (a == b)
    return close | (call(np.isnan, a) & call(np.isnan, b)) if equal_nan else close


rule(np.allclose)(lambda a, b, *args, **kwargs: call(np.all, _isclose(a, b, *args, **kwargs)))


@rule(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    choices = [as_operand(each) for each in choicelist]
    dtype = np.result_type(*map(sample, [*choices, as_operand(default)]))
    result = call(np.asarray, default, dtype)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = call(np.where, condition, choice, result)
    return result


@rule(np.sinc)
def _sinc(x: Any) -> Any:
    angle = np.pi * as_tracer(x)
    angle = call(np.where, angle == 0, np.finfo(angle.dtype).eps, angle)
    return call(np.sin, angle) / angle


@rule(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    result = call(np.zeros_like, as_tracer(x))
    for coefficient in as_tracer(p):
        result = result * x + coefficient
    return result


@rule(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    array = as_tracer(a)
    if weights is None:
        return array.mean(axis, keepdims=keepdims)
    scale = as_tracer(weights)
    if scale.shape != array.shape:
        if scale.ndim != 1 or axis is None or len(as_shape(axis)) != 1:
            return NotImplemented
        (chosen,) = normalize_axis_tuple(as_shape(axis), array.ndim)
        scale = laid_along(scale, chosen, array.ndim)
    dtype = np.result_type(array.dtype, scale.dtype, *([] if array.dtype.kind == "f" else [np.float64]))
    total = call(np.multiply, array, scale, dtype=dtype).sum(axis, keepdims=keepdims)
    return total / scale.sum(axis, dtype, keepdims=keepdims)


@rule(np.nansum)
def _nansum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return call(np.sum, a, axis, dtype, out, keepdims, where=a == a)


@rule(np.nanmean)
def _nanmean(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return call(np.mean, a, axis, dtype, out, keepdims, where=a == a)


def _ignoring_nan(function: Any, neutral: float) -> Any:
    def extreme(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
        array = as_tracer(a)
        if array.dtype.kind != "f" or array.size == 0:
            return call(function, array, axis, out, keepdims)
        valid = array == array
        found = call(function, array, axis, None, keepdims, neutral, valid)
        return deliver(call(np.where, valid.any(axis, keepdims=keepdims), found, np.nan)[()], out)

    return extreme


rule(np.nanmax)(_ignoring_nan(np.max, -np.inf))
rule(np.nanmin)(_ignoring_nan(np.min, np.inf))


def _triangle(m: Any, k: Any, *, lower: bool) -> Any:
    array = as_tracer(m)
    rows, columns = array.shape[-2:] if array.ndim > 1 else array.shape * 2
    diagonal = np.greater_equal if lower else np.less_equal
    row_numbers = Tracer.holding(as_tracer(np.arange(rows)[:, None] + concrete(k)).read(), None)
    return call(np.where, call(diagonal, row_numbers, np.arange(columns)), array, array.dtype.type(0))


rule(np.tril)(lambda m, k=0: _triangle(m, k, lower=True))
rule(np.triu)(lambda m, k=0: _triangle(m, k, lower=False))
