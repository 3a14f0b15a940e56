"""Catching the NumPy calls that its dispatch protocols miss: `np.zeros(n)`, `np.asarray(x)`, `np.float32(x)`.

While any trace runs, the `numpy` module is of a class that answers the user's code, on a tracing thread, with
wrappers. The module's contents never change, and other threads and NumPy itself get the real functions.
"""

from __future__ import annotations

import dis
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from .dispatch import dispatch
from .frames import is_machinery, is_users, module_of
from .recorder import active, is_tracing
from .stand_in import stand_ins

_CONSTRUCTORS = (
    "arange array asanyarray asarray ascontiguousarray asfortranarray copy empty empty_like eye full "
    "full_like identity linspace ones ones_like take zeros zeros_like"
)
CONSTRUCTORS = frozenset(getattr(np, name) for name in _CONSTRUCTORS.split())
"""These are wrapped however they are reached; other functions only in a call spelled `np.name(...)`."""

FUNCTION_TYPES = (FunctionType, BuiltinFunctionType, type(np.sum))
_GENERIC = np.generic


class Intercepted:
    """A NumPy function that tracing sees. It equals the function, and without tracing it is just a call."""

    def __init__(self, function: Any, *, only_for_traced: bool = False) -> None:
        self.__wrapped__ = function
        self._only_for_traced = only_for_traced

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not is_tracing() or (self._only_for_traced and all(each.is_known for each in stand_ins(args))):
            return self.__wrapped__(*args, **kwargs)
        return dispatch(self.__wrapped__, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == getattr(other, "__wrapped__", other) or self.__wrapped__ == other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)


class _Watched(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        found = ModuleType.__getattribute__(self, name)
        recorder = active()
        if recorder is None:
            return found
        frame = sys._getframe(1)
        module = module_of(frame)
        if is_machinery(module):
            return found
        is_function = isinstance(found, FUNCTION_TYPES)
        is_scalar_type = isinstance(found, type) and issubclass(found, _GENERIC)
        if (is_function and found in CONSTRUCTORS) or (
            (is_function or is_scalar_type) and _is_calling(frame)
        ):
            return Intercepted(found, only_for_traced=not is_users(module, recorder.package))
        return found


def _is_calling(frame: FrameType) -> bool:
    """Whether the attribute that a frame is loading will be called at once, and not compared or passed on."""
    return frame.f_lasti in _called_attributes(frame.f_code)


@lru_cache(maxsize=1024)
def _called_attributes(code: CodeType) -> frozenset[int]:
    """In the source, a call starts where the expression that it calls starts."""

    def start(instruction: dis.Instruction) -> tuple[int, int] | None:
        span = instruction.positions
        known = span is not None and span.lineno is not None and span.col_offset is not None
        return (span.lineno, span.col_offset) if known else None  # type: ignore[union-attr,return-value]

    loads = ("LOAD_ATTR", "LOAD_METHOD")
    instructions = list(dis.get_instructions(code))
    calls = {start(each) for each in instructions if each.opname in ("CALL", "CALL_KW", "CALL_FUNCTION_EX")}
    return frozenset(
        each.offset
        for each, following in pairwise(instructions)
        if each.opname in loads and following.opname not in loads and start(each) in calls and start(each)
    )


_lock = threading.Lock()
_watchers: list[type] = []
"""An entry per running trace; the first is the module's own class."""


@contextmanager
def watching_numpy() -> Iterator[None]:
    with _lock:
        _watchers.append(type(np))
        np.__class__ = _Watched
    try:
        yield
    finally:
        with _lock:
            np.__class__ = _watchers.pop()
