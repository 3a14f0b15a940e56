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

_OWN = frozenset({"holder", "resolve", "__class__", "__dict__"})
_HANDLE = vars(cl.Event)["int_ptr"].__get__
_WORD = ctypes.sizeof(ctypes.c_void_p)


class _OwnEvent(cl.UserEvent):
    """It compares by identity, since its handle changes."""

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)


class HeldEvent(_OwnEvent):
    """Made with `__new__` alone. Asking it anything runs the held work, and makes it a `FusedEvent`."""

    holder: Holder

    def resolve(self, real: Any) -> None:
        """Stand for this event from now on."""
        cl.UserEvent.__init__(self, real.context)
        word = _handle_in(self)
        if word is None:  # Then it can only be a user event that is complete.
            real.wait()
        cl.UserEvent.set_status(self, cl.command_execution_status.COMPLETE)
        self.__dict__.update(_real=real, _word=word, _own_handle=_HANDLE(self))
        if word is not None:
            word.value = real.int_ptr
        self.__class__ = FusedEvent  # type: ignore[assignment]

    def __getattribute__(self, name: str) -> Any:
        if name not in _OWN:
            self.holder.flush("a wait for an event, or a question to it")
        return object.__getattribute__(self, name)


class FusedEvent(_OwnEvent):
    """The event of the last kernel that ran in place of some held commands."""

    _real: cl.Event
    _word: ctypes.c_void_p | None
    _own_handle: int

    def get_profiling_info(self, param: Any) -> Any:
        return self._real.get_profiling_info(param)

    def __del__(self) -> None:
        if self._word is not None:
            self._word.value = self._own_handle  # Each object releases the handle that it was made with.


def _handle_in(event: HeldEvent) -> ctypes.c_void_p | None:
    """The word that holds an event's handle. Nobody else can use the event yet.

    It must be the only one with that value inside the object's own memory, and PyOpenCL must be seen to
    follow it. No other layout is assumed.
    """
    if sys.implementation.name != "cpython":
        return None
    places = range(id(event), id(event) + cl.UserEvent.__basicsize__ - _WORD + 1, _WORD)
    handle = _HANDLE(event)
    found = [word for word in map(ctypes.c_void_p.from_address, places) if word.value == handle]
    if len(found) != 1:
        return None
    try:
        found[0].value = 0
        return found[0] if not _HANDLE(event) else None
    finally:
        found[0].value = handle
