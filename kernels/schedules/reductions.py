"""Each of NumPy's reductions as plain combinations over a row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph.node import DType, Node
from .builder import BOOL, INT64, Builder
from .index import Index
from .ir import Reduction, Value

_COMBINE = {
    "sum": "add",
    "prod": "multiply",
    "min": "minimum",
    "max": "maximum",
    "any": "logical_or",
    "all": "logical_and",
}


def identity(combine: str, dtype: DType) -> Any:
    if combine not in ("minimum", "maximum"):
        return int(combine in ("multiply", "logical_and"))
    if dtype.kind == "b":
        return combine == "minimum"
    low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return high if combine == "minimum" else low


def reduce_terms(builder: Builder, node: Node, terms: Sequence[Value], fused: bool) -> Value:
    """A mean or a plain reduction, written out. With `fused`, a sum takes its products unrounded."""
    wide = np.dtype(np.float32) if node.dtype == np.float16 else node.dtype
    op = _COMBINE.get(node.op, "add")
    total, *others = (
        builder.cast(term if node.op == "mean" else builder.cast(term, node.dtype), wide) for term in terms
    )
    for term in others:
        if fused and op == "add" and term.op == "multiply" and wide.kind == "f":
            total = builder.apply("fma", *term.args, total)
        else:
            total = builder.apply(op, total, term)
    if node.op == "mean":
        total = builder.apply("divide", total, builder.literal(len(terms), wide))
    return builder.cast(total, node.dtype)


def reduce_row(builder: Builder, node: Node, element: Value | None, column: Index, extent: int) -> Value:
    """A reduction node's value, given the element at `column` of a row; an empty row has none."""

    def combine(op: str, value: Value) -> Value:
        neutral = identity(op, value.dtype)
        if extent <= 1:
            return value if extent else builder.literal(neutral, value.dtype)
        reduction = Reduction(op, neutral, extent)
        return builder.make("reduce", (value,), value.dtype, detail=reduction, bound=column.variables)

    def average(value: Value, count: float) -> Value:
        return builder.apply("divide", combine("add", value), builder.literal(count, value.dtype))

    element = element or builder.literal(0, node.dtype)
    if node.op in ("argmin", "argmax"):
        # The first position that holds the extreme. If there is a NaN, the extreme is NaN.
        found = builder.apply("equal", element, combine(_COMBINE[node.op[3:]], element), dtype=BOOL)
        if element.dtype.kind == "f":
            found = builder.apply("logical_or", found, builder.apply("isnan", element, dtype=BOOL))
        dtype = np.dtype(np.int32) if extent < 2**31 else INT64
        position = builder.cast(builder.position(column), dtype)
        first = combine(
            "minimum", builder.apply("where", found, position, builder.literal(extent - 1, dtype))
        )
        return builder.cast(first, node.dtype)

    wide = np.dtype(np.float32) if node.dtype == np.float16 else node.dtype
    if node.op in _COMBINE:
        return builder.cast(
            combine(_COMBINE[node.op], builder.cast(builder.cast(element, node.dtype), wide)), node.dtype
        )
    element = builder.cast(element, wide)
    if node.op == "mean" and wide.kind != "f":
        total = builder.cast(combine("add", element), np.dtype(np.float64))
        result = builder.apply("divide", total, builder.literal(extent, total.dtype))
    elif node.op == "mean":
        result = average(element, extent)
    elif node.op == "norm":
        result = builder.apply("sqrt", combine("add", builder.apply("multiply", element, element)))
    else:
        deviation = builder.apply("subtract", element, average(element, extent))
        result = average(builder.apply("multiply", deviation, deviation), max(extent - node.attrs["ddof"], 0))
        if node.op == "std":
            result = builder.apply("sqrt", result)
    return builder.cast(result, node.dtype)
