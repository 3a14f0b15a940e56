"""Commands without their buffers and values, so that one that comes again is known at a glance."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

from ...frontends.opencl.calls import Range
from .commands import Box, Command, address_of, integers
from .sources import STATE, Built, Source
from .storages import FORM, MEMORY, form_of

_MAX_KNOWN = 256
"""For each kernel."""

Known = tuple["Step", list[Any], Built]
"""A launch, with its arguments."""


class Step:
    """There is one object for each, so it compares by identity."""

    __slots__ = ("__weakref__", "geometry", "kind", "memories", "name", "nbytes", "width")

    def __init__(self, command: Command) -> None:
        self.kind: Source | str = command.kind
        self.geometry: Range | Box = command.geometry
        self.name = self.kind if isinstance(self.kind, str) else self.kind.name
        self.width = len(command.arguments)
        self.memories = [place for place, _ in command.placed]
        forms = [form_of(memory) for memory in command.memories]
        self.nbytes = sum(math.inf if form.shares else form.whole_bytes for form in forms)
        """What it takes of a batch's room: all, if other objects may have the same memory."""


_steps: WeakValueDictionary[tuple[Any, ...], Step] = WeakValueDictionary()
_lock = threading.RLock()


def step_of(command: Command) -> Step:
    key = command.kind, command.geometry, *_marks(command.arguments)
    with _lock:
        return _steps.get(key) or _steps.setdefault(key, Step(command))


def remember(command: Command, sizes: tuple[Any, Any, Any, bool]) -> None:
    """Let `known_launch` know a launch that was found to be valid."""
    assert command.built is not None
    known, (size, local, offset, scaled) = command.built.steps, sizes
    if len(known) >= _MAX_KNOWN:
        known.clear()
    key = integers(size), integers(local), integers(offset), scaled, *_marks(command.arguments)
    known[key] = step_of(command)


def known_launch(queue: Any, kernel: Any, size: Any, local: Any, offset: Any, scaled: bool) -> Known | None:
    """A launch that differs from an earlier one only in its values, and in buffers of the same forms."""
    try:
        state = kernel.__dict__[STATE]
        built, arguments = state.builds[address_of(queue)], state.arguments.copy()
        # A float is equal to a whole number, but PyOpenCL takes none.
        if type(size) is not tuple or type(sum(size)) is not int:
            size = integers(size)
        if local is not None and (type(local) is not tuple or type(sum(local)) is not int):
            local = integers(local)
        step = built.steps[size, local, offset and integers(offset), scaled, *_marks(arguments)]
    except (KeyError, AttributeError, TypeError, ValueError):
        return None
    return step, arguments, built


def _marks(arguments: Sequence[Any]) -> list[Any]:
    return [
        len(each)
        if type(each) is bytes
        else getattr(each, FORM, None) or (form_of(each) if isinstance(each, MEMORY) else each)
        for each in arguments
    ]
