"""Putting in, taking out and joining by index: `insert`, `delete`, `np.r_` and `np.c_`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .operands import as_operand, as_tracer, converted, sample
from .recorder import refusal
from .shaping import at_least, flattened
from .stand_in import are_knowable, call, concrete, rule
from .tracer import Tracer


def _taken(array: Tracer, places: Any, axis: int) -> Tracer:
    """NumPy lays the result out by rules of its own."""
    return Tracer.holding(call(np.take, array, places, axis).read(), None)


@rule(np.delete)
def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    if are_knowable(arr) or not are_knowable(obj):
        return NotImplemented
    array = flattened(as_tracer(arr)) if axis is None else as_tracer(arr)
    axis = normalize_axis_index(0 if axis is None else concrete(axis), array.ndim)
    return _taken(array, np.delete(np.arange(array.shape[axis]), concrete(obj)), axis)


@rule(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    """Learns from NumPy where each element goes, by giving it their numbers."""
    if are_knowable(arr, values) or not are_knowable(obj):
        return NotImplemented
    old = as_tracer(arr)
    new = Tracer.holding(converted(values, old.dtype), None)
    numbers = np.arange(old.size).reshape(old.shape), old.size + np.arange(new.size).reshape(new.shape)
    places = np.insert(numbers[0], concrete(obj), numbers[1], concrete(axis))
    return _taken(call(np.concatenate, [old, new], None), places, 0)


def _joining(stack: Any) -> Callable[[Any], Any]:
    def join(key: Any) -> Any:
        if are_knowable(key):
            return NotImplemented
        items = key if isinstance(key, tuple) else (key,)
        if any(isinstance(each, str) for each in items):
            raise refusal(
                "A string directive of np.r_ or np.c_ is not supported on traced arrays.",
                "Use np.concatenate or np.stack.",
            )
        parts = [as_operand(np.r_[concrete(each)] if isinstance(each, slice) else each) for each in items]
        dtype = np.result_type(*map(sample, parts))
        return stack([at_least(Tracer.holding(converted(part, dtype), None), 1) for part in parts])

    return join


rule(np.r_.__getitem__)(_joining(np.concatenate))
rule(np.c_.__getitem__)(
    _joining(lambda parts: np.concatenate([each[:, None] if each.ndim == 1 else each for each in parts], -1))
)
