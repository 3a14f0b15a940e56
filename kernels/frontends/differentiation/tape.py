"""What the differentiations that run inside one another share.

A mark is a reshape that changes nothing. It gives a value a second identity, so that the gradient by an
argument is not confused with that by the same array reached another way.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import TYPE_CHECKING

from ..tracing import values
from ..tracing.recorder import Recorder, Value, active, current, not_for_complex
from ..tracing.scopes import Scope
from ..tracing.tracer import Tracer
from .algebra import Algebra

if TYPE_CHECKING:
    from .given import GivenCall


class Mark(Enum):
    ARGUMENT = auto()
    """Where one differentiation ends. Those around it pass through."""
    STOP = auto()
    SEALED = auto()
    """An argument as a function with a given derivative sees it. No gradient may come this way."""
    GIVEN = auto()
    """A result of such a function."""


class Tape:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.marks: dict[Value, Mark] = {}
        self.calls: dict[Value, GivenCall] = {}
        """The call behind each SEALED or GIVEN mark."""
        self.algebra = Algebra(recorder, self.marks)
        self.depth = 0
        """How many differentiations are running."""
        self._start = len(recorder.values)
        self._mirrors: dict[Scope, Scope] = {}

    def mark(self, value: Value, kind: Mark) -> Value:
        if value.dtype.kind == "c":
            raise not_for_complex("Differentiation")
        marked = values.reshape(value, value.shape)
        self.marks[marked] = kind
        # Or Python could read its value, and the gradient would be lost on the way.
        marked.from_arrays |= kind in (Mark.ARGUMENT, Mark.GIVEN)
        return marked

    def unmarked(self, value: Value) -> Value:
        while value in self.marks:
            value = value.inputs[0]
        return value

    def mirror(self, scope: Scope) -> Scope:
        """The scope of the nodes that differentiate those of another."""
        return self._mirrors.setdefault(scope, Scope("grad", None, scope))

    def erase_marks(self) -> None:
        for value in self.recorder.values[self._start :]:
            value.inputs = tuple(map(self.unmarked, value.inputs))


_tapes: dict[Recorder | None, Tape] = {}


def running_tape() -> Tape | None:
    return _tapes.get(active())


@contextmanager
def differentiating() -> Iterator[Tape]:
    recorder = current()
    tape = _tapes[recorder] = running_tape() or Tape(recorder)
    tape.depth += 1
    try:
        yield tape
    finally:
        tape.depth -= 1
        if not tape.depth:
            _tapes.pop(recorder).erase_marks()


def in_place_of(array: Tracer, value: Value) -> Tracer:
    """A new array that holds a value, and is laid out like another."""
    copy: Tracer = Tracer.holding(value, None)
    if array.layout is not None:
        copy.layout, copy.storage.layout_sources = array.layout, array.storage.layout_sources
    copy.is_scalar = array.is_scalar
    return copy
