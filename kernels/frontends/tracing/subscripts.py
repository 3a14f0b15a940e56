"""Taking a NumPy index apart: the part that is a view, and the arrays that pick from that view."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import OutOfRangeError
from ...graph.node import Shape
from .operands import as_tracer
from .recorder import located, refusal
from .scalars import HostScalar
from .stand_in import concrete
from .tracer import Tracer
from .views import Window


@dataclass(frozen=True)
class Subscript:
    window: Window
    """The slices, integers and new axes. It keeps whole the axes that arrays index."""
    arrays: tuple[tuple[int, Tracer], ...]
    """Each integer array or traced mask, with the first axis of the window that it indexes."""
    together: bool
    """Whether the arrays and integers stand side by side; otherwise NumPy puts their axes first."""
    gives_scalar: bool
    """Whether a result without axes is a scalar and not a view."""

    @property
    def mask(self) -> Tracer | None:
        return next((array for _, array in self.arrays if array.dtype.kind == "b"), None)


def parse(index: Any, shape: Shape, *, run_time_integers: bool = False) -> Subscript:
    """`run_time_integers` keeps scalar arguments from being pinned where they pick a single element."""
    given = index if isinstance(index, tuple) else (index,)
    picks_element = len(given) == len(shape) and all(isinstance(each, int | np.integer) for each in given)
    items = [_item(each, run_time_integers and picks_element) for each in given]
    ellipses = [place for place, item in enumerate(items) if item is Ellipsis]
    used = sum(map(_axes_used, items))
    if len(ellipses) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if used > len(shape):
        raise IndexError(
            f"too many indices for array: array is {len(shape)}-dimensional, but {used} were indexed"
        )
    picking = [place for place, item in enumerate(items) if isinstance(item, Tracer) or type(item) is int]
    together = not picking or picking[-1] - picking[0] == len(picking) - 1
    at = ellipses[0] if ellipses else len(items)
    items[at : at + 1] = [slice(None)] * (len(shape) - used)

    starts, steps, sizes = [0] * len(shape), [1] * len(shape), list(shape)
    axes: list[int | None] = []
    arrays: list[tuple[int, Tracer]] = []
    sliced, axis = False, 0
    for item in items:
        if item is None:
            axes.append(None)
        elif isinstance(item, Tracer):
            found = _index_arrays(item, shape[axis : axis + _axes_used(item)], axis)
            arrays += enumerate(found, start=len(axes))
            axes += range(axis, axis + _axes_used(item))
        elif isinstance(item, slice):
            chosen = range(*item.indices(shape[axis]))
            sizes[axis] = len(chosen)
            starts[axis], steps[axis] = (
                (chosen.start if chosen else 0),
                (chosen.step if len(chosen) > 1 else 1),
            )
            sliced |= item != slice(None)
            axes.append(axis)
        else:
            check_range(item, item, shape[axis], axis)
            starts[axis], sizes[axis], sliced = item % shape[axis], 1, True
        axis += _axes_used(item)
    window = Window(tuple(starts), tuple(steps), tuple(sizes), tuple(axes), sliced)
    return Subscript(window, tuple(arrays), together, gives_scalar=not ellipses)


def _item(item: Any, keep_host_scalar: bool) -> Any:
    if item is None or item is Ellipsis:
        return item
    if isinstance(item, slice):
        return concrete(item)
    if isinstance(item, HostScalar) and item.is_knowable and not keep_host_scalar:
        item = item.concrete()
    if type(item) is int or issubclass(type(item), np.integer):
        return operator.index(item)
    if isinstance(item, list | tuple) and len(item) == 0:
        item = np.zeros(0, np.intp)
    array = as_tracer(item)
    if array.dtype.kind not in "biu":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    if array.dtype.kind == "b" and array.ndim == 0:
        raise refusal("A single bool is used as an index.", "Choose with np.where(condition, a, b).")
    return array


def _axes_used(item: Any) -> int:
    if item is None or item is Ellipsis:
        return 0
    return item.ndim if isinstance(item, Tracer) and item.dtype.kind == "b" else 1


def _index_arrays(array: Tracer, extents: Shape, axis: int) -> list[Tracer]:
    known = array.known
    if array.dtype.kind != "b":
        if known is not None and known.size:
            check_range(int(known.min()), int(known.max()), extents[0], axis)
        return [array]
    if array.shape != extents:
        raise IndexError(f"boolean index of shape {array.shape} did not match the indexed axes {extents}")
    return [array] if known is None else [Tracer.of(positions) for positions in known.nonzero()]


def check_range(lowest: int, highest: int, extent: int, axis: int) -> None:
    if lowest < -extent or highest >= extent:
        culprit = lowest if lowest < -extent else highest
        raise located(
            OutOfRangeError,
            f"Index {culprit} is out of range for axis {axis} of size {extent}.",
            "Correct the index, or limit it with np.clip.",
        )
