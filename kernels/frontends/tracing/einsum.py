"""`np.einsum`: from its subscripts to labelled terms."""

from __future__ import annotations

import operator
import string
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .operands import as_tracer, deliver, destination
from .products import Labels, Term, contract
from .recorder import require_supported
from .shaping import arranged
from .stand_in import concrete, rule
from .tracer import Tracer

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


@rule(np.einsum)
def _einsum(
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: str = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> Tracer:
    subscripts, arrays = _taken_apart(operands)
    labels, wanted = _labels(subscripts.replace(" ", ""), arrays)
    _check_extents(labels, arrays)
    if len(arrays) == 1 and out is None and set(labels[0]) == set(wanted):
        return _view(arrays[0], labels[0], wanted)
    given = [each.dtype for each in arrays]
    written = [] if out is None else [destination(out).dtype]
    dtype = np.result_type(*given, *written) if dtype is None else np.dtype(dtype)
    require_supported(dtype)
    for source, target in [*((each, dtype) for each in given), *((dtype, each) for each in written)]:
        if not np.can_cast(source, target, casting):
            raise TypeError(f"einsum cannot cast {source} to {target} according to the rule {casting!r}")
    terms = [Term(array.read(), own) for array, own in zip(arrays, labels, strict=True)]
    axes = range(len(wanted))
    layout = {"C": axes, "F": axes[::-1]}.get(order.upper())
    return deliver(Tracer.result(contract(terms, wanted, dtype), layout), out)


def _taken_apart(operands: Sequence[Any]) -> tuple[str, list[Tracer]]:
    """Of both spellings, the one with a string."""
    if len(operands) < 2:
        raise ValueError("must specify the einstein sum subscripts string and at least one operand")
    if isinstance(operands[0], str):
        return operands[0], [as_tracer(each) for each in operands[1:]]
    paired = len(operands) // 2 * 2
    subscripts = ",".join(map(_spelled, operands[1:paired:2]))
    subscripts += "".join(f"->{_spelled(each)}" for each in operands[paired:])
    return subscripts, [as_tracer(each) for each in operands[:paired:2]]


def _spelled(sublist: Any) -> str:
    numbers = [each if each is Ellipsis else operator.index(each) for each in concrete(sublist)]
    if not all(each is Ellipsis or 0 <= each < len(_LETTERS) for each in numbers):
        raise ValueError(f"subscript is not within the valid range [0, {len(_LETTERS)})")
    return "".join("..." if each is Ellipsis else _LETTERS[each] for each in numbers)


def _labels(subscripts: str, arrays: list[Tracer]) -> tuple[list[Labels], Labels]:
    """Those of each operand and of the result. The axes of an ellipsis are numbered from its end."""
    inputs, arrow, output = subscripts.partition("->")
    parts = inputs.split(",")
    if len(parts) != len(arrays):
        raise ValueError(f"the einsum subscripts name {len(parts)} operands, but there are {len(arrays)}")
    labels = []
    for place, (part, array) in enumerate(zip(parts, arrays, strict=True)):
        labels.append(_expanded(part, array.ndim - len(part.replace("...", ""))))
        if len(labels[-1]) != array.ndim:
            raise ValueError(f"einsum operand {place} has {array.ndim} dimensions, but subscripts {part!r}")
    spanned = max(sum(isinstance(label, int) for label in own) for own in labels)
    if not arrow:
        output = "..." + "".join(letter for letter in _LETTERS if inputs.count(letter) == 1)
    if spanned and "..." not in output:
        raise ValueError("the einsum output has more dimensions than subscripts, but no '...' ellipsis")
    wanted = _expanded(output, spanned)
    for label in wanted:
        if wanted.count(label) > 1:
            raise ValueError(f"einsum output subscript {label!r} appears multiple times")
        if not any(label in own for own in labels):
            raise ValueError(f"einsum output subscript {label!r} never appeared in an input")
    return labels, wanted


def _expanded(part: str, spanned: int) -> Labels:
    before, ellipsis, after = part.partition("...")
    for letter in before + after:
        if letter not in _LETTERS:
            raise ValueError(f"invalid subscript {letter!r} in einsum: subscripts must be letters")
    return (*before, *(range(-spanned, 0) if ellipsis else ()), *after)


def _check_extents(labels: list[Labels], arrays: list[Tracer]) -> None:
    extents: dict[Hashable, int] = {}
    for own, array in zip(labels, arrays, strict=True):
        within: dict[Hashable, int] = {}
        for label, extent in zip(own, array.shape, strict=True):
            if within.setdefault(label, extent) != extent:
                raise ValueError(f"the dimensions for collapsing index {label!r} in einsum don't match")
            if extent != 1 and extents.setdefault(label, extent) != extent:
                shapes = " ".join(str(each.shape) for each in arrays)
                raise ValueError(f"einsum operands could not be broadcast together with shapes {shapes}")


def _view(array: Tracer, labels: Labels, wanted: Labels) -> Tracer:
    """With one operand and nothing to sum, NumPy gives a view."""
    if not wanted:
        return Tracer.result(array.read(), ())
    if len(labels) == len(wanted):
        return arranged(array, [labels.index(label) for label in wanted])
    value = contract([Term(array.read(), labels)], wanted, array.dtype)
    diagonal = Tracer.holding(value, None)
    array.storage.may_share(
        diagonal.storage,
        "The diagonal that np.einsum gives is a view in NumPy, and a write makes that matter.",
        "Call .copy() on it, or write with np.fill_diagonal.",
    )
    return diagonal
