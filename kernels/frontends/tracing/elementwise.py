"""Ufuncs, `where`, `clip` and casts."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from ...graph.node import DType
from ...graph.ops import ELEMENTWISE
from . import special, values
from .operands import as_operand, as_tracer, deliver, destination, laid_out_like, sample, value_for
from .recorder import Value, current, refusal, require_supported
from .scalars import HostScalar, on_host
from .stand_in import StandIn, call, concrete, rule
from .tracer import Tracer
from .values import BOOL

_COMPARISONS = frozenset({np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal})
_POWERS = {2: "square", 1: "positive", 0.5: "sqrt", -1: "reciprocal"}
_INT64 = np.dtype(np.int64)
_ABSENT: Any = object()


def rule_for(ufunc: np.ufunc) -> Callable[..., Any] | None:
    name = ufunc.__name__
    is_numpys = getattr(np, name, None) is ufunc  # another library may use the same name
    if is_numpys:
        return partial(_ufunc, ufunc, None) if name in ELEMENTWISE else None
    formula = special.formula_for(ufunc)
    return None if formula is None else partial(_ufunc, ufunc, formula)


def _ufunc(
    ufunc: np.ufunc,
    formula: Callable[..., Any] | None,
    /,
    *inputs: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    subok: bool = True,
) -> Any:
    operands = [as_operand(each) for each in inputs]
    if (
        formula is None
        and out is None
        and where is True
        and dtype is None
        and not any(isinstance(each, Tracer) for each in operands)
    ):
        return on_host(f"numpy.{ufunc.__name__}", operands)
    target = None if out is None else destination(out[0] if isinstance(out, tuple) else out)
    *loop, result = _resolve(
        ufunc,
        tuple(_kind(each) for each in operands),
        None if target is None else target.dtype,
        None if dtype is None else np.dtype(dtype),
        casting,
    )
    start = len(current().values)
    if formula is not None:
        inner = (values.cast(value_for(each, result), result) for each in operands)
        value = formula(*(Tracer.result(each, None) for each in inner)).read()
    elif ufunc is np.power:
        value = _power(operands, (*loop,), result)
    else:
        if ufunc in _COMPARISONS:
            operands, loop = _widened_for_comparison(operands, loop)
        value = _node(ufunc.__name__, operands, (*loop,), result)
    if target is None:  # what `where=` leaves out is then undefined, so it may as well be computed
        return laid_out_like(value, operands)
    if where is not True:
        mask = value_for(as_operand(where), BOOL)
        current().restrict([value] if formula is None else current().values[start:], mask)
        value = values.select(mask, values.cast(value, target.dtype), target.read(), target.dtype)
    target.write(value)
    return target


def _kind(operand: Any) -> Any:
    """An operand as `ufunc.resolve_dtypes` takes it."""
    found = sample(operand)
    if isinstance(found, np.dtype):
        return found.str
    return "bool" if type(found) is bool else type(found)


@cache
def _resolve(
    ufunc: np.ufunc, kinds: tuple[Any, ...], out: DType | None, dtype: DType | None, casting: Any
) -> tuple[DType, ...]:
    given = tuple(np.dtype(kind) if isinstance(kind, str) else kind for kind in kinds)
    options: dict[str, Any] = {} if dtype is None else {"signature": (*[None] * len(kinds), dtype)}
    loop = ufunc.resolve_dtypes((*given, out), casting=casting, **options)
    for each in loop:
        require_supported(each)
    return loop


def _node(
    op: str, operands: list[Any], loop: tuple[DType, ...], dtype: DType, stem: str | None = None
) -> Value:
    inputs = [value_for(operand, each) for operand, each in zip(operands, loop, strict=True)]
    return values.elementwise(op, inputs, loop, dtype, stem)


def _widened_for_comparison(operands: list[Any], loop: list[DType]) -> tuple[list[Any], list[DType]]:
    """NumPy compares an integer array rightly with a Python int that its dtype cannot hold."""
    for place, operand in enumerate(operands):
        if loop[place].kind not in "iu" or type(sample(operand)) is not int:
            continue
        limits = np.iinfo(loop[place])
        if not isinstance(operand, HostScalar):
            if not limits.min <= operand <= limits.max:
                beyond = np.inf if operand > 0 else -np.inf
                return [beyond if each is operand else each for each in operands], [np.dtype(np.float32)] * 2
        elif not operand.is_knowable:  # It changes with the steps of a loop.
            return operands, loop if loop[place] == np.uint64 else [_INT64] * 2
        elif not (operand >= limits.min) & (operand <= limits.max):
            operands = [operand.concrete() if each is operand else each for each in operands]
            return _widened_for_comparison(operands, loop)
    return operands, loop


def _power(operands: list[Any], loop: tuple[DType, ...], dtype: DType) -> Value:
    base, exponent = operands
    if dtype.kind == "i":
        fixed = exponent.known if isinstance(exponent, Tracer) else exponent
        fixed = None if isinstance(fixed, HostScalar) and not fixed.is_knowable else fixed
        if fixed is not None and (fixed < 0 if isinstance(fixed, HostScalar) else np.any(fixed < 0)):
            raise ValueError("Integers to negative integer powers are not allowed.")
    if not isinstance(exponent, StandIn) and exponent in _POWERS:
        return _node(_POWERS[exponent], [base], loop[:1], dtype, stem="power")
    return _node("power", operands, loop, dtype)


@rule(operator.pow)
def _squared(base: Tracer, two: int) -> Tracer:
    """`x ** 2`, which for bools has another dtype than `np.power(x, 2)`."""
    dtype = (np.ones(1, base.dtype) ** two).dtype
    return laid_out_like(_node("square", [base], (dtype,), dtype, stem="power"), [base])


@rule(np.where)
def _where(condition: Any, x: Any = _ABSENT, y: Any = _ABSENT) -> Any:
    if x is _ABSENT or y is _ABSENT:
        if as_tracer(condition).is_knowable:
            return NotImplemented
        raise refusal(
            "The shape of np.where(mask) depends on the data.",
            "Index with the mask itself, or choose with np.where(mask, a, b).",
        )
    operands = [as_operand(each) for each in (condition, x, y)]
    dtype = np.result_type(*map(sample, operands[1:]))
    for place in (1, 2):
        if (
            type(operands[place]) is int
        ):  # whether one out of range wraps or raises depends on NumPy's version
            operands[place] = np.where(True, operands[place], dtype.type(0))[()]
    result = laid_out_like(_node("where", operands, (BOOL, dtype, dtype), dtype), operands)
    result.is_scalar = False
    return result


@rule(np.clip)
def _clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    array = as_tracer(a)
    if array.dtype.kind in "iu":  # a Python int beyond the dtype's range clips nothing
        limits = np.iinfo(array.dtype)
        low, high = _bounded("max", low, limits.min), _bounded("min", high, limits.max)
    if low is None and high is None:
        return call(np.positive, array, out=out)
    if low is None or high is None:
        return (
            call(np.minimum, array, high, out=out) if low is None else call(np.maximum, array, low, out=out)
        )
    operands = [array, as_operand(low), as_operand(high)]
    dtype = np.result_type(*map(sample, operands))
    if out is not None and not np.can_cast(dtype, out.dtype, "same_kind"):
        raise TypeError(f"Cannot cast the output of clip from {dtype} to {out.dtype} with rule 'same_kind'")
    return deliver(laid_out_like(_node("clip", operands, (dtype,) * 3, dtype), operands), out)


def _bounded(choice: str, bound: Any, limit: int) -> Any:
    if type(bound) is int:
        return max(bound, limit) if choice == "max" else min(bound, limit)
    if isinstance(bound, HostScalar) and type(bound.example) is int:
        return on_host(f"builtins.{choice}", [bound, limit])
    return bound


@rule(np.round, np.around)
def _round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    array, decimals = as_tracer(a), concrete(decimals)
    if array.dtype.kind in "iu" and decimals >= 0:
        return deliver(array.copy("K"), out)
    if decimals == 0:
        return call(np.rint, array, out=out)
    scale = 10.0 ** abs(decimals)
    rounded = np.rint(array * scale) / scale if decimals > 0 else np.rint(array / scale) * scale
    return deliver(rounded.astype(array.dtype, copy=False), out)
