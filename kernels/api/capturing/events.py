"""Events for commands that are held, and so have none yet.

Such an event must later work wherever PyOpenCL takes one, with no wrapper in between. A user event that a
callback completes would not: PyOpenCL waits for some transfers without releasing the interpreter's lock, and
the callback would never run. So the object is given the handle of the event that ends the fused work.
"""

from __future__ import annotations

import ctypes
import sys
from typing import TYPE_CHECKING, Any

import pyopencl as cl

if TYPE_CHECKING:
    from .holding import Holder

_OWN = frozenset({"holder", "settle", "resolve", "_word", "_stand_in", "_real", "__class__", "__dict__"})
_HANDLE = vars(cl.Event)["int_ptr"].__get__
_WORD = ctypes.sizeof(ctypes.c_void_p)


class HeldEvent(cl.UserEvent):
    """Made with `__new__` alone. Asking it anything runs the held work."""

    holder: Holder | None = None
    _word: ctypes.c_void_p | None = None

    def settle(self) -> None:
        if (holder := self.holder) is not None:
            holder.flush("a wait, or a question to an event")

    def resolve(self, real: cl.Event) -> None:
        """Stand for this event from now on."""
        cl.UserEvent.__init__(self, real.context)
        self._real, self._stand_in, self._word = real, _HANDLE(self), _handle_in(self)
        if self._word is None:  # Before PyOpenCL 2024.2 the handle lies elsewhere.
            real.wait()
        cl.UserEvent.set_status(self, cl.command_execution_status.COMPLETE)
        if self._word is not None:
            self._word.value = real.int_ptr
        self.holder = None

    def __getattribute__(self, name: str) -> Any:
        if name in _OWN:
            return object.__getattribute__(self, name)
        self.settle()
        return getattr(self._real, name)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def __del__(self) -> None:
        if self._word is not None:
            self._word.value = self._stand_in  # Each object releases the handle that it was made with.


def _handle_in(event: HeldEvent) -> ctypes.c_void_p | None:
    """The one word of an event object that holds its handle."""
    if sys.implementation.name != "cpython":
        return None
    places = range(id(event), id(event) + cl.UserEvent.__basicsize__ - _WORD + 1, _WORD)
    handle = _HANDLE(event)
    found = [word for word in map(ctypes.c_void_p.from_address, places) if word.value == handle]
    return found[0] if len(found) == 1 else None
