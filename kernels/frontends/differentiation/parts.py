"""The gradient of a value, from the parts that its readers contribute."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import TypeAlias

from ...graph.node import DType, Shape
from ..tracing.recorder import Value
from .algebra import Algebra, carried, changed


@dataclass(frozen=True)
class Placed:
    """The gradient of a slice."""

    value: Value
    starts: Shape
    steps: Shape


@dataclass(frozen=True)
class Scattered:
    """The gradient of a gather."""

    value: Value
    indices: tuple[Value, ...]


Part: TypeAlias = Value | Placed | Scattered
"""A plain value need only broadcast to the shape."""


def total(algebra: Algebra, parts: Sequence[Part], shape: Shape, dtype: DType) -> Value:
    """The sum of the parts. It broadcasts to the shape."""
    terms = sorted(
        (part for part in parts if isinstance(part, Value)), key=lambda value: value.shape == shape
    )
    terms += _assembled(algebra, [part for part in parts if isinstance(part, Placed)], shape, dtype)
    if scattered := [part for part in parts if isinstance(part, Scattered)]:
        table = algebra.zeros(shape, carried(dtype))
        for part in scattered:
            inputs = [table, algebra.cast(part.value, table.dtype), *part.indices]
            table = algebra.node("scatter_add", inputs, shape, table.dtype)
        terms.append(algebra.cast(table, dtype))
    return _sum(algebra, terms, dtype)


def _sum(algebra: Algebra, terms: Iterable[Value], dtype: DType) -> Value:
    return reduce(lambda first, second: algebra.arithmetic("add", dtype, first, second), terms)


def _assembled(algebra: Algebra, parts: list[Placed], shape: Shape, dtype: DType) -> list[Value]:
    """Terms of the full shape: one, if the slices lie side by side."""
    regions: dict[tuple[Shape, Shape, Shape], list[Value]] = {}
    for part in (_ascending(algebra, part) for part in parts):
        regions.setdefault((part.starts, part.steps, part.value.shape), []).append(part.value)
    parts = [
        Placed(algebra.cast(algebra.spread(_sum(algebra, terms, dtype), sizes), dtype), starts, steps)
        for (starts, steps, sizes), terms in sorted(regions.items(), key=lambda item: item[0])
    ]
    if len(parts) > 1 and (joined := _side_by_side(algebra, parts, shape)) is not None:
        parts = [joined]
    return [_alone(algebra, part, shape) for part in parts]


def _ascending(algebra: Algebra, part: Placed) -> Placed:
    value, starts = part.value, part.starts
    for axis, step in enumerate(part.steps):
        if step < 0:
            value = algebra.flip(value, axis)
            starts = changed(starts, axis, starts[axis] + step * (value.shape[axis] - 1))
    return Placed(value, starts, tuple(map(abs, part.steps)))


def _side_by_side(algebra: Algebra, parts: list[Placed], shape: Shape) -> Placed | None:
    """Slices that differ along one axis and do not overlap, as one."""
    first = parts[0]
    axes = [
        axis
        for axis in range(len(shape))
        if len({(part.starts[axis], part.steps[axis], part.value.shape[axis]) for part in parts}) > 1
    ]
    axis = axes[0]
    spans = [(part.starts[axis], part.starts[axis] + part.value.shape[axis]) for part in parts]
    if len(axes) > 1 or any(part.steps[axis] != 1 for part in parts):
        return None
    gaps = [start - end for (_, end), (start, _) in pairwise(spans)]
    if min(gaps) < 0:
        return None
    pieces, dtype = [first.value], first.value.dtype
    for gap, part in zip(gaps, parts[1:], strict=True):
        pieces += [algebra.zeros(changed(first.value.shape, axis, gap), dtype)] if gap else []
        pieces.append(part.value)
    sizes = changed(first.value.shape, axis, spans[-1][1] - spans[0][0])
    return Placed(algebra.node("concatenate", pieces, sizes, dtype, axis=axis), first.starts, first.steps)


def _alone(algebra: Algebra, part: Placed, shape: Shape) -> Value:
    if set(part.steps) <= {1}:
        return algebra.pad(part.value, part.starts, shape)
    region = {"starts": part.starts, "steps": part.steps, "sizes": part.value.shape}
    return algebra.update(algebra.zeros(shape, part.value.dtype), part.value, region)
