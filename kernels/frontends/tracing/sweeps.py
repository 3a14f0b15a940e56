"""A Python loop that fills an array row by row, as a recurrence does.

Each assignment is an `update` of the whole array, so the next step would wait for all of it. Instead a
step reads the rows themselves, and they are joined once, when the whole array is needed.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import groupby

from . import values
from .recorder import Value, current
from .views import Step, Window

_MIN_ROWS = 3
"""Two are a boundary condition, which is best left to be written in place."""


@dataclass(frozen=True)
class Row:
    """A view with one integer index."""

    axis: int
    index: int
    window: Window

    @staticmethod
    def of(steps: tuple[Step, ...]) -> Row | None:
        if len(steps) != 1 or not isinstance(window := steps[0], Window) or not window.sliced:
            return None
        indexed = [axis for axis in range(len(window.sizes)) if axis not in window.axes]
        return Row(indexed[0], window.starts[indexed[0]], window) if len(indexed) == 1 else None

    def spanning(self, start: int, count: int) -> Window:
        """The same part of several rows, with the parent's axes."""

        def put(items: tuple[int, ...], item: int) -> tuple[int, ...]:
            return (*items[: self.axis], item, *items[self.axis + 1 :])

        own = self.window
        axes = tuple(range(len(own.sizes)))
        return Window(put(own.starts, start), put(own.steps, 1), put(own.sizes, count), axes, sliced=True)


@dataclass(eq=False)
class Sweep:
    base: Value
    """The array before the first row was written."""
    first: Row
    rows: dict[int, Value] = field(default_factory=dict)
    """By index; each broadcasts over its slice of the array."""

    @property
    def is_long(self) -> bool:
        return len(self.rows) >= _MIN_ROWS

    def fits(self, row: Row) -> bool:
        return row.axis == self.first.axis and row.spanning(0, 1) == self.first.spanning(0, 1)

    def read(self, row: Row) -> Value:
        if row.index not in self.rows:
            return row.window.read(self.base)
        return Window.arranging(row.window.sizes, row.window.axes).read(self._slab(row.index))

    def _slab(self, index: int) -> Value:
        return values.spread(self.rows[index], self.first.window.sizes)

    def joined(self, last: Value) -> Value:
        """The whole array, with nodes that belong where the `last` update does."""
        recorder, whole = current(), self.base
        start = len(recorder.values)
        for _, run in groupby(enumerate(sorted(self.rows)), lambda pair: pair[1] - pair[0]):
            indices = [index for _, index in run]
            window = self.first.spanning(indices[0], len(indices))
            covers = window.sizes == whole.shape and set(window.steps) == {1}
            block = values.concatenated([self._slab(index) for index in indices], self.first.axis)
            whole = block if covers else window.updated(whole, block)
        for value in recorder.values[start:]:
            value.scope, value.origin, value.call = last.scope, last.origin, 0
        return whole
