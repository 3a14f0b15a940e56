"""Sums of products over labelled axes, as `matmul` nodes and free views."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ...graph.node import DType
from . import values
from .recorder import Value, current

Labels: TypeAlias = tuple[Hashable, ...]
Pair: TypeAlias = tuple[int, int]

_HALF, _SINGLE = np.dtype(np.float16), np.dtype(np.float32)
_FEW_ROWS = 128
"""So many may be the features of a layer, and say nothing about which operand holds the batch."""
_SEARCHED = 5
"""Up to this many operands, every order is tried."""


@dataclass(frozen=True)
class Term:
    """A value with a label for each axis."""

    value: Value
    labels: Labels

    @property
    def extents(self) -> dict[Hashable, int]:
        return dict(zip(self.labels, self.value.shape, strict=True))

    def count(self, labels: Labels) -> int:
        return math.prod(self.extents[label] for label in labels)

    def ordered(self, labels: Labels) -> Value:
        return values.transpose(self.value, tuple(map(self.labels.index, labels)))

    def over(self, labels: Labels) -> Value:
        """Arranged to broadcast over an array with these labels."""
        value = self.ordered(tuple(label for label in labels if label in self.labels))
        shown = itertools.dropwhile(lambda label: label not in self.labels, labels)
        return values.reshaped(value, tuple(self.extents.get(label, 1) for label in shown))


def matmul(a: Value, b: Value, dtype: DType) -> Value:
    """`[..., M, K]` by `[..., K, N]`, with equal leading axes, in any dtype."""
    if dtype.kind not in "fc":
        batch = tuple(range(a.ndim - 2))
        return contract([Term(a, (*batch, *"mk")), Term(b, (*batch, *"kn"))], (*batch, *"mn"), dtype)
    if not (a.dtype == b.dtype == _HALF and dtype == _SINGLE):
        a, b = values.cast(a, dtype), values.cast(b, dtype)
    return current().add("matmul", [a, b], (*a.shape[:-1], b.shape[-1]), dtype)


def window_sources(value: Value) -> tuple[int, ...]:
    """For a view of sliding windows, the axis of the array that each of its axes moves along; else nothing.
    A sum that takes its axes in that order reads neighbouring elements."""
    axes = tuple(range(value.ndim))
    while value.op in ("transpose", "slice"):
        axes = tuple(value.attrs["axes"][axis] for axis in axes) if value.op == "transpose" else axes
        value = value.inputs[0]
    if value.op != "window":
        return ()
    sources = (*range(value.inputs[0].ndim), *value.attrs["axes"])
    return tuple(sources[axis] for axis in axes)


def contract(terms: Sequence[Term], wanted: Labels, dtype: DType) -> Value:
    """The product of the terms, summed over every label that is not wanted. An extent of 1 broadcasts."""
    terms = [_diagonal(term) for term in terms]
    extents = {label: 1 for term in terms for label in term.labels}
    extents |= {label: n for term in terms for label, n in term.extents.items() if n != 1}
    terms = [_without_repeats(term, extents) for term in terms]
    for place, term in enumerate(terms):
        terms[place] = _summed(term, _needed([each.labels for each in terms], {place}, wanted), dtype)
    for pair in _order([term.labels for term in terms], wanted, extents)[1]:
        kept = _needed([term.labels for term in terms], pair, wanted)
        joined = _product(terms[pair[0]], terms[pair[1]], kept, dtype)
        terms = [joined, *(term for place, term in enumerate(terms) if place not in pair)]
    return values.cast(terms[0].ordered(wanted), dtype)


def _diagonal(term: Term) -> Term:
    """With one axis for each label."""
    for label in dict.fromkeys(term.labels):
        if (times := term.labels.count(label)) > 1:
            extent, others = term.extents[label], tuple(each for each in term.labels if each != label)
            axes = sorted(range(len(term.labels)), key=lambda axis: term.labels[axis] == label)
            value = values.transpose(term.value, tuple(axes))
            outer = value.shape[: len(others)]
            step = sum(extent**power for power in range(times)) if extent > 1 else 1
            value = values.reshape(value, (*outer, extent**times))
            value = values.sliced(value, (0,) * value.ndim, (*[1] * len(outer), step), (*outer, extent))
            term = Term(value, (*others, label))
    return term


def _without_repeats(term: Term, extents: dict[Hashable, int]) -> Term:
    """Without the axes along which it is broadcast."""
    labels = tuple(label for label, extent in term.extents.items() if extent == extents[label])
    return Term(values.reshaped(term.value, tuple(extents[label] for label in labels)), labels)


def _needed(operands: Sequence[Labels], used: Collection[int], wanted: Labels) -> Labels:
    """The labels of some operands that the result or another operand has; those of the result first."""
    own = dict.fromkeys(label for place in used for label in operands[place])
    elsewhere = {label for place, labels in enumerate(operands) if place not in used for label in labels}
    later = (label for label in own if label in elsewhere and label not in wanted)
    return (*(label for label in wanted if label in own), *later)


def _summed(term: Term, kept: Labels, dtype: DType) -> Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in kept)
    if not axes:
        return term
    labels = tuple(label for label in term.labels if label in kept)
    shape = tuple(term.extents[label] for label in labels)
    op = "any" if dtype.kind == "b" else "sum"
    return Term(current().add(op, [term.value], shape, dtype, {"axes": axes}), labels)


def _product(a: Term, b: Term, kept: Labels, dtype: DType) -> Term:
    inner = tuple(label for label in a.labels if label not in kept)
    batch = tuple(label for label in kept if label in a.labels and label in b.labels)
    rows = tuple(label for label in kept if label not in b.labels)
    columns = tuple(label for label in kept if label not in a.labels)
    is_stencil = not (columns if window_sources(a.value) else rows if window_sources(b.value) else True)
    if not inner or dtype.kind not in "fc" or not (rows or columns) or is_stencil:
        wide = _SINGLE if inner and dtype == _HALF else dtype
        labels = (*kept, *inner)
        product = values.elementwise("multiply", [a.over(labels), b.over(labels)], (wide, wide), wide)
        return Term(values.cast(_summed(Term(product, labels), kept, wide).value, dtype), kept)

    first = next(label for label in kept if label not in batch)
    if (max(b.count(columns), _FEW_ROWS), first in columns) > (max(a.count(rows), _FEW_ROWS), first in rows):
        a, b, rows, columns = b, a, columns, rows
        inner = tuple(label for label in a.labels if label in inner)
    if sources := window_sources(a.value):
        inner = tuple(sorted(inner, key=lambda label: sources[a.labels.index(label)]))
    extents = a.extents | b.extents
    leading = tuple(extents[label] for label in batch)
    left = values.reshaped(a.ordered((*batch, *rows, *inner)), (*leading, a.count(rows), a.count(inner)))
    right = b.ordered((*batch, *inner, *columns))
    result = matmul(left, values.reshaped(right, (*leading, b.count(inner), b.count(columns))), dtype)
    labels = (*batch, *rows, *columns)
    return Term(values.reshaped(result, tuple(extents[label] for label in labels)), labels)


def _order(operands: list[Labels], wanted: Labels, extents: dict[Hashable, int]) -> tuple[int, list[Pair]]:
    """The fewest multiplications, and the pairs that reach them. Each product goes to the front."""
    if len(operands) == 1:
        return 0, []

    def steps() -> Iterator[tuple[int, Pair]]:
        for pair in itertools.combinations(range(len(operands)), 2):
            yield math.prod(extents[label] for label in {*operands[pair[0]], *operands[pair[1]]}), pair

    def finished(cost: int, pair: Pair) -> tuple[int, list[Pair]]:
        rest = [labels for place, labels in enumerate(operands) if place not in pair]
        later, pairs = _order([_needed(operands, pair, wanted), *rest], wanted, extents)
        return cost + later, [pair, *pairs]

    def growth(step: tuple[int, Pair]) -> tuple[bool, int, int]:
        first, second = (operands[place] for place in step[1])
        sizes = [math.prod(map(extents.__getitem__, each)) for each in (first, second)]
        made = math.prod(extents[label] for label in _needed(operands, step[1], wanted))
        return set(first).isdisjoint(second), made - sum(sizes), step[0]

    if len(operands) > _SEARCHED:
        return finished(*min(steps(), key=growth))
    return min(itertools.starmap(finished, steps()))
