"""The steps from an array to a view of it. Each can be read forwards and written backwards."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ...graph.evaluate import slices
from ...graph.node import Shape
from . import layout, pairs, values
from .layout import Strides
from .recorder import Value, current


@dataclass(frozen=True)
class Window:
    """Any mix of slices, integer indices, new axes and transposes."""

    starts: tuple[int, ...]
    steps: tuple[int, ...]
    sizes: tuple[int, ...]
    """These three have an entry per axis of the parent."""
    axes: tuple[int | None, ...]
    """The parent's axis that each axis of the view shows; None for a new axis of one element."""
    sliced: bool
    """Whether the code asks for a part. The part may happen to be everything, at this size."""

    @staticmethod
    def arranging(shape: Shape, axes: Sequence[int | None]) -> Window:
        return Window((0,) * len(shape), (1,) * len(shape), shape, tuple(axes), sliced=False)

    @property
    def shape(self) -> Shape:
        return tuple(1 if axis is None else self.sizes[axis] for axis in self.axes)

    @property
    def _shown(self) -> list[int]:
        return [axis for axis in self.axes if axis is not None]

    @property
    def _permutation(self) -> tuple[int, ...]:
        return (*self._shown, *(axis for axis in range(len(self.sizes)) if axis not in self.axes))

    def then(self, inner: Window) -> Window | None:
        """This window and a window of it, as one; None if the second empties a new axis."""
        starts, steps, sizes = list(self.starts), list(self.steps), list(self.sizes)
        for axis, start, step, size in zip(self.axes, inner.starts, inner.steps, inner.sizes, strict=True):
            if axis is not None:
                starts[axis] = starts[axis] + start * steps[axis] if size else 0
                steps[axis] = steps[axis] * step if size > 1 else 1
                sizes[axis] = size
            elif size == 0:
                return None
        axes = tuple(None if axis is None else self.axes[axis] for axis in inner.axes)
        return Window(tuple(starts), tuple(steps), tuple(sizes), axes, self.sliced or inner.sliced)

    def strides(self, shape: Shape, strides: Strides) -> Strides:
        return tuple(0 if axis is None else strides[axis] * self.steps[axis] for axis in self.axes)

    def show(self, array: NDArray[Any]) -> NDArray[Any]:
        part: NDArray[Any] = array[slices(self.starts, self.steps, self.sizes)]
        return part.transpose(self._permutation).reshape(self.shape)

    def read(self, parent: Value) -> Value:
        value, shown = parent, self._shown
        if self.sliced:
            attrs = {"starts": self.starts, "steps": self.steps}
            value = current().add("slice", [value], self.sizes, value.dtype, attrs)
        if shown != sorted(shown):
            value = values.transpose(value, self._permutation)
        if not len(shown) == len(self.axes) == len(self.sizes):
            value = values.reshape(value, self.shape)
        return value

    def write(self, parent: Callable[[], Value], parent_shape: Shape, value: Value) -> Value:
        value = self.aligned(value)
        return self.updated(parent(), value) if self.sliced else value

    def updated(self, parent: Value, aligned: Value) -> Value:
        attrs = {"starts": self.starts, "steps": self.steps, "sizes": self.sizes}
        return current().add("update", [parent, aligned], parent.shape, aligned.dtype, attrs)

    def aligned(self, value: Value) -> Value:
        """A value that broadcasts over the view, arranged to broadcast over the parent's slice."""
        rank = len(self.sizes)
        covered = self.axes[len(self.axes) - value.ndim :]
        if covered == tuple(range(rank - value.ndim, rank)):
            return value
        extents = dict(zip(covered, value.shape, strict=True))
        shown = [axis for axis in covered if axis is not None]
        if shown != sorted(shown):
            order = sorted(range(value.ndim), key=lambda place: covered[place] or 0)
            value = values.transpose(value, tuple(order))
        if len(shown) == value.ndim == rank:
            return value
        return values.reshape(value, tuple(extents.get(axis, 1) for axis in range(rank)))


@dataclass(frozen=True)
class Reshape:
    shape: Shape

    def strides(self, shape: Shape, strides: Strides) -> Strides | None:
        return layout.reshaped(shape, strides, self.shape)

    def show(self, array: NDArray[Any]) -> NDArray[Any]:
        return array.reshape(self.shape)

    def read(self, parent: Value) -> Value:
        return values.reshape(parent, self.shape)

    def write(self, parent: Callable[[], Value], parent_shape: Shape, value: Value) -> Value:
        return value if value.ndim == 0 else values.reshape(values.spread(value, self.shape), parent_shape)


@dataclass(frozen=True)
class Broadcast:
    """Read-only, as in NumPy."""

    shape: Shape

    def strides(self, shape: Shape, strides: Strides) -> Strides:
        kept = (0 if extent == 1 else step for extent, step in zip(shape, strides, strict=True))
        return (*(0,) * (len(self.shape) - len(shape)), *kept)

    def show(self, array: NDArray[Any]) -> NDArray[Any]:
        return np.broadcast_to(array, self.shape)

    def read(self, parent: Value) -> Value:
        return values.broadcast(parent, self.shape)


@dataclass(frozen=True)
class Sliding:
    """Read-only, as in NumPy. Its last axes run within a window, each along one of the parent's `axes`."""

    shape: Shape
    axes: tuple[int, ...]

    def strides(self, shape: Shape, strides: Strides) -> Strides:
        return (*strides, *(strides[axis] for axis in self.axes))

    def show(self, array: NDArray[Any]) -> NDArray[Any]:
        return sliding_window_view(array, self.shape[array.ndim :], self.axes)

    def read(self, parent: Value) -> Value:
        return current().add("window", [parent], self.shape, parent.dtype, {"axes": self.axes})


@dataclass(frozen=True)
class Part:
    """`.real` or `.imag` of a complex array."""

    shape: Shape
    name: str

    def strides(self, shape: Shape, strides: Strides) -> Strides:
        return strides

    def show(self, array: NDArray[Any]) -> NDArray[Any]:
        return array.real if self.name == "real" else array.imag

    def read(self, parent: Value) -> Value:
        return pairs.parts(parent)[self.name == "imag"]

    def write(self, parent: Callable[[], Value], parent_shape: Shape, value: Value) -> Value:
        (real, imag), value = pairs.parts(parent()), values.spread(value, self.shape)
        return values.pair(value, imag) if self.name == "real" else values.pair(real, value)


Step: TypeAlias = Window | Reshape | Broadcast | Sliding | Part


def extended(steps: tuple[Step, ...], step: Step) -> tuple[Step, ...]:
    """The steps and one more, merged with the last where they are of a kind."""
    last = steps[-1] if steps else None
    if isinstance(last, Window) and isinstance(step, Window) and (both := last.then(step)):
        return (*steps[:-1], both)
    if isinstance(last, Reshape) and isinstance(step, Reshape):
        return (*steps[:-1], replace(last, shape=step.shape))
    return (*steps, step)
