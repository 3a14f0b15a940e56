"""The derivatives of reductions and scans."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...graph.node import DType
from ..tracing.indexing import inverse
from ..tracing.recorder import Value
from .algebra import Algebra, carried
from .elementwise import Symbol
from .structural import Rule


class _Rows:
    """A reduction's operand `x`, result `y` and gradient `g`, as symbols that broadcast together."""

    def __init__(self, algebra: Algebra, node: Value, g: Value, dtype: DType) -> None:
        self.algebra, self.axes, self.dtype = algebra, node.attrs["axes"], carried(node.dtype, dtype)
        operand = node.inputs[0]
        self.count = math.prod(operand.shape[axis] for axis in self.axes)
        kept = tuple(1 if axis in self.axes else n for axis, n in enumerate(operand.shape))

        def aligned(value: Value) -> Any:
            fits = not value.shape or node.shape == kept[len(kept) - node.ndim :]
            return self.symbol(value if fits else algebra.reshape(algebra.spread(value, node.shape), kept))

        self.x, self.y, self.g = self.symbol(operand), aligned(node), aligned(g)

    def symbol(self, value: Value) -> Any:
        return Symbol(self.algebra, value, self.dtype)

    def counted(self, less: float = 0) -> Any:
        return self.symbol(self.algebra.count(max(self.count - less, 0), self.dtype))

    def reduce(self, op: str, symbol: Symbol) -> Any:
        return self.symbol(self.algebra.reduce(op, symbol.value, self.axes, self.dtype))


def _extreme(rows: _Rows, node: Value) -> Any:
    """Ties share the gradient evenly."""
    chosen = rows.x == rows.y
    return np.where(chosen, rows.g / rows.reduce("sum", chosen), 0)


def _spread(rows: _Rows, node: Value) -> Any:
    scale = rows.g * 2 if node.op == "var" else rows.g / rows.y
    return scale / rows.counted(node.attrs["ddof"]) * (rows.x - rows.reduce("mean", rows.x))


def _prod(rows: _Rows, node: Value) -> Any:
    """The product of all before each element and of all after it, so that a zero is no special case."""
    algebra, x = rows.algebra, rows.x.value
    if rows.count == 1:
        return rows.g
    order = (*(axis for axis in range(x.ndim) if axis not in rows.axes), *rows.axes)
    moved, axis = algebra.transpose(algebra.cast(x, rows.dtype), order), x.ndim - len(rows.axes)
    flat = algebra.reshape(moved, (*moved.shape[:axis], rows.count))
    before = algebra.scan("cumprod", algebra.shift(flat, axis, 1, 1), axis)
    after = algebra.scan("cumprod", algebra.shift(flat, axis, -1, 1), axis, backwards=True)
    others = algebra.reshape(algebra.arithmetic("multiply", rows.dtype, before, after), moved.shape)
    return rows.g * rows.symbol(algebra.transpose(others, inverse(order)))


_FORMULAS: Mapping[str, Callable[[_Rows, Value], Any]] = {
    "sum": lambda rows, node: rows.g,
    "mean": lambda rows, node: rows.g / rows.counted(),
    "norm": lambda rows, node: rows.g / rows.y * rows.x,
    "prod": _prod,
    "min": _extreme,
    "max": _extreme,
    "var": _spread,
    "std": _spread,
}


def _reduction(algebra: Algebra, node: Value, g: Value, place: int, dtype: DType) -> Value:
    found: Symbol = _FORMULAS[node.op](_Rows(algebra, node, g, dtype), node)
    return found.value


def _cumsum(algebra: Algebra, node: Value, g: Value, place: int, dtype: DType) -> Value:
    g = algebra.spread(algebra.cast(g, dtype), node.shape)
    return algebra.scan("cumsum", g, node.attrs["axis"], backwards=True)


def _cumprod(algebra: Algebra, node: Value, g: Value, place: int, dtype: DType) -> Value:
    """Divides each factor out again, except the first zero of a row, which has a product of its own.

    It is right at zeros, but its own derivative is not: see `cumprod_without_division`.
    """
    axis, dtype = node.attrs["axis"], carried(dtype)

    def symbol(value: Value) -> Any:
        return Symbol(algebra, value, dtype)

    def scan(op: str, of: Any, backwards: bool = False) -> Any:
        return symbol(algebra.scan(op, algebra.cast(of.value, dtype), axis, backwards=backwards))

    x, weight = symbol(node.inputs[0]), symbol(g)
    zeros_so_far = scan("cumsum", x == 0)
    is_first = (x == 0) & (zeros_so_far == 1)
    beyond: Any = np.where(zeros_so_far > 0, weight * scan("cumprod", np.where(is_first, 1, x)), 0)
    at_first = symbol(algebra.reduce("sum", beyond.value, [axis], dtype))
    y = symbol(node) if node.dtype == dtype else scan("cumprod", x)
    elsewhere = scan("cumsum", weight * y, backwards=True) / np.where(x == 0, 1, x)
    found: Any = np.where(is_first, at_first, elsewhere)
    result: Value = found.value
    return result


def cumprod_without_division(algebra: Algebra, node: Value, g: Value, place: int, dtype: DType) -> Value:
    """A polynomial, right to any order. It solves `s[i] = g[i] + x[i + 1] * s[i + 1]` by doubling."""
    axis, dtype = node.attrs["axis"], carried(dtype)
    sums = algebra.spread(algebra.cast(g, dtype), node.shape)
    factors, distance = algebra.shift(node.inputs[0], axis, -1, 0), 1
    while distance < node.shape[axis]:
        later = algebra.arithmetic("multiply", dtype, factors, algebra.shift(sums, axis, -distance, 0))
        sums = algebra.arithmetic("add", dtype, sums, later)
        factors = algebra.arithmetic("multiply", dtype, factors, algebra.shift(factors, axis, -distance, 0))
        distance *= 2
    return algebra.arithmetic("multiply", dtype, algebra.shift(node, axis, 1, 1), sums)


OVER_AXES: Mapping[str, Rule] = {
    **dict.fromkeys(_FORMULAS, _reduction),
    "cumsum": _cumsum,
    "cumprod": _cumprod,
}
