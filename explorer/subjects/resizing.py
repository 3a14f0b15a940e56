"""The same program at other sizes."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

import fusion_kernels as fk

from ..units import amount

_MOST_BYTES = 4_000_000_000
_MOST_NAMES = 3


def lengths(graph: fk.Graph) -> dict[int, str]:
    """Each length above 1 that an axis of an input has, and those axes."""
    axes: dict[int, list[str]] = {}
    for name in graph.inputs:
        for axis, length in enumerate(graph[name].shape):
            if length > 1:
                axes.setdefault(length, []).append(f"{name}.shape[{axis}]")
    return {
        length: ", ".join(own[:_MOST_NAMES]) + ", ..." * (len(own) > _MOST_NAMES)
        for length, own in axes.items()
    }


def stretched(arguments: Any, changes: Mapping[Any, Any], known: Mapping[int, str]) -> Any:
    """Every axis of a length in `changes` is cut to the new one, or repeats its values up to it."""
    for old, new in changes.items():
        if old not in known:
            raise fk.ArgumentError(f"No input has an axis of length {old!r}. They have: {list(known)}.")
        if isinstance(new, bool) or not isinstance(new, int | np.integer) or new < 1:
            raise fk.ArgumentError(f"A length is a whole number from 1 up, not {new!r}.")

    def shape_of(array: Any) -> tuple[int, ...]:
        return tuple(int(changes.get(length, length)) for length in array.shape)

    arrays: dict[int, Any] = {}
    _mapped(lambda array: arrays.setdefault(id(array), array), arguments)
    if (nbytes := sum(math.prod(shape_of(a)) * a.dtype.itemsize for a in arrays.values())) > _MOST_BYTES:
        size = amount(nbytes, "B") if nbytes < 1e15 else "over 1,000 TB"
        raise fk.ArgumentError(f"The inputs would take {size}, and the limit is {amount(_MOST_BYTES, 'B')}.")
    made = {
        key: np.asarray(array)[
            np.ix_(
                *(np.arange(new) % max(old, 1) for old, new in zip(array.shape, shape_of(array), strict=True))
            )
        ]
        for key, array in arrays.items()
        if shape_of(array) != array.shape
    }
    return _mapped(lambda array: made.get(id(array), array), arguments)


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return function(value)
    if isinstance(value, dict):
        return {key: _mapped(function, held) for key, held in value.items()}
    if is_dataclass(type(value)) or isinstance(value, SimpleNamespace):
        copied = copy.copy(value)
        for name in vars(value) if hasattr(value, "__dict__") else [field.name for field in fields(value)]:
            object.__setattr__(copied, name, _mapped(function, getattr(value, name)))
        return copied
    if isinstance(value, list | tuple):
        items = [_mapped(function, held) for held in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value
