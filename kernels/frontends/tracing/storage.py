"""The memory behind an array and all its views. Writing replaces the value that it holds."""

from __future__ import annotations

import weakref
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...errors import Error
from ...graph.node import DType, Shape
from . import values
from .recorder import Value, active, current, escaped, refusal
from .sweeps import Row, Sweep
from .views import Broadcast, Sliding, Step

if TYPE_CHECKING:
    from .aliasing import Alias


class Storage:
    """Holds either `known`, a real array, or a traced value. Writing traced data turns one into the other."""

    def __init__(self, contents: Value | NDArray[Any], *, layout_sources: int = 0) -> None:
        self.recorder = active()
        self.body = self.recorder.body if self.recorder else None
        """The step of a `repeat` that made it."""
        self.shape: Shape = contents.shape
        self.dtype: DType = contents.dtype
        self._value = contents if isinstance(contents, Value) else None
        self.known = None if isinstance(contents, Value) else contents
        self.layout_sources = layout_sources
        """The arguments whose layouts decided this one's; one bit per input."""
        self.uniform = False
        """Whether `known` was made by filling, and has not been handed to anything that could change it."""
        self.closed_over = False
        self.argument: int | None = None
        """Its place among the inputs."""
        self.aliases: list[Alias] = []
        """The other arguments that overlap this one."""
        self.behind: Alias | None = None
        """A write to an overlapping argument that this one has yet to take over."""
        self.maybe_shared: list[Storage] = []
        """Storages that in NumPy may or may not be this same memory."""
        self.doubt: tuple[str, str] | None = None
        """Why the contents can no longer be known, and the way out."""
        self.doubt_on_write: tuple[str, str] | None = None
        self._lent: list[weakref.ref[NDArray[Any]]] = []
        self._sweep: Sweep | None = None
        self.version = 0
        self.last_writer: object = None
        """The view that was last written through."""

    def value(self) -> Value:
        if self.known is not None:
            return self.filled(self.shape) if self.uniform else values.constant(self.known)
        if self.recorder is not active():
            raise escaped()
        if self.doubt is not None:
            raise refusal(*self.doubt)
        assert self._value is not None
        if self.behind is not None:
            self._value, self.behind = self.behind.carry(self._value), None
        return self._value

    def filled(self, shape: Shape) -> Value:
        assert self.known is not None
        fill = values.literal(self.known.flat[0] if self.known.size else 0, self.dtype)
        return values.broadcast(fill, shape) if shape else fill

    def lend(self, part: NDArray[Any]) -> NDArray[Any]:
        """A real view of the known contents. While anything holds it, traced data cannot be written."""
        view = part.view()
        self._lent = [*(each for each in self._lent if each() is not None), weakref.ref(view)]
        return view

    def read(self, steps: tuple[Step, ...]) -> Value:
        value = self.value()
        if (sweep := self._sweep) is not None and current().body is self.body:
            if not ((row := Row.of(steps)) and sweep.fits(row)):
                self._sweep = None
                value = self._value = sweep.joined(value) if sweep.is_long else value
            elif sweep.is_long:
                return sweep.read(row)
        for step in steps:
            value = step.read(value)
        return value

    def write(self, steps: tuple[Step, ...], value: Value) -> None:
        """Assign a value of this dtype, which broadcasts over the view that `steps` lead to."""
        if self.closed_over or (self.known is not None and self.recorder is not current()):
            raise write_to_real_array()
        if self.recorder is not current():
            raise escaped()
        if any(each() is not None for each in self._lent):
            raise refusal(
                "Traced data is written into an array whose `flat` is still in use, where it would not show.",
                "Use `x.reshape(-1)` in place of `x.flat`.",
            )
        row = None if self.aliases else Row.of(steps)
        value = self._with_view(steps, value) if row is None else self._with_row(row, value)
        self._value, self.known, self.behind = values.spread(value, self.shape), None, None
        self.version += 1
        for alias in self.aliases:
            alias.follow(self._value)
        self.cast_doubt()

    def _with_view(self, steps: tuple[Step, ...], value: Value) -> Value:
        for place in reversed(range(len(steps))):
            step = steps[place]
            assert not isinstance(step, Broadcast | Sliding)
            parent_shape = steps[place - 1].shape if place else self.shape
            value = step.write(partial(self.read, steps[:place]), parent_shape, value)
        self._sweep = None
        return value

    def _with_row(self, row: Row, value: Value) -> Value:
        value = row.window.aligned(value)
        if self._sweep is not None and self._sweep.fits(row):
            whole = self.value()
        else:
            whole = self.read(())
            self._sweep = Sweep(whole, row)
        self._sweep.rows[row.index] = value
        return row.window.updated(whole, value)

    def may_share(self, other: Storage, problem: str, way_out: str) -> None:
        """Treat two storages as separate for as long as that cannot give a wrong number."""
        self.maybe_shared.append(other)
        other.maybe_shared.append(self)
        self.doubt_on_write = other.doubt_on_write = problem, way_out

    def cast_doubt(self) -> None:
        """After a write, the storages that may be the same memory can no longer be read."""
        if (recorder := active()) and recorder.body and recorder.body is not self.body:
            raise refusal(
                "The step of a repeat writes to an array that is not a part of its state.",
                "Put that array in the state and return it, or make it inside the step.",
            )
        pending, self.maybe_shared = self.maybe_shared, []
        while pending and self.doubt_on_write:
            other = pending.pop()
            if other is self:
                continue
            if other.argument is not None or other.known is not None:
                raise refusal(*self.doubt_on_write)
            other.doubt = self.doubt_on_write
            pending += other.maybe_shared
            other.maybe_shared = []


def write_to_real_array() -> Error:
    return refusal(
        "Traced data is written into an array that is not an argument and was not made by a NumPy "
        "constructor inside the function, so the write would be lost.",
        "Pass the array as an argument, or write into a copy made with np.array(...).",
    )


def note_closed_over(array: NDArray[Any]) -> None:
    """Remember that the function read this array, in case it turns out to overlap a written argument."""
    if (recorder := active()) is not None and isinstance(array, np.ndarray) and array.size:
        recorder.closed_over[id(array)] = array
