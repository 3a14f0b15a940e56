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
from functools import lru_cache, partial
from itertools import pairwise
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from .dispatch import SUBSCRIPTED, dispatch
from .frames import is_machinery, is_users, module_of
from .operands import as_tracer
from .recorder import active, is_tracing
from .stand_in import are_knowable, stand_ins

_CONSTRUCTORS = (
    "arange array asanyarray asarray ascontiguousarray asfortranarray copy empty empty_like eye full "
    "full_like identity linspace ones ones_like take zeros zeros_like"
)
CONSTRUCTORS = frozenset(getattr(np, name) for name in _CONSTRUCTORS.split())
"""These are wrapped however they are reached; other functions only in a call spelled `np.name(...)`."""

FUNCTION_TYPES = (FunctionType, BuiltinFunctionType, type(np.sum))
_ARRAY, _GENERIC, _UFUNC = np.ndarray, np.generic, np.ufunc
_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")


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


class _Subscripted:
    """`np.r_` or the like, seen by tracing."""

    def __init__(self, getitem: Intercepted) -> None:
        self._getitem = getitem

    def __getitem__(self, key: Any) -> Any:
        return self._getitem(key)


def _on_lists(ufunc: np.ufunc, /, *args: Any, **kwargs: Any) -> Any:
    """NumPy does not look for stand-ins in the list of `np.sqrt([a, b])`."""

    def operand(item: Any) -> Any:
        is_traced = type(item) in (list, tuple) and not are_knowable(item)
        return as_tracer(item) if is_traced else item

    return ufunc(*map(operand, args[: ufunc.nin]), *args[ufunc.nin :], **kwargs)


def seen_by_tracing(function: Any) -> Any:
    """The function, wrapped if it is one of NumPy's that would not dispatch on a stand-in."""
    is_constructor = isinstance(function, FUNCTION_TYPES) and function in CONSTRUCTORS
    is_scalar_type = isinstance(function, type) and issubclass(function, _GENERIC)
    return Intercepted(function) if is_constructor or is_scalar_type else function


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
        # Compiled code, such as numpy.random, has no frame of its own and must not pass for its caller.
        loading, is_called, then = _attribute_loads(frame.f_code).get(frame.f_lasti, (None, False, None))
        if loading != name:
            return found
        if name in SUBSCRIPTED:
            is_own = is_users(module, recorder.package)
            return _Subscripted(Intercepted(found.__getitem__, only_for_traced=not is_own))
        if type(found) is _UFUNC and is_called:
            return partial(_on_lists, found)
        if type(found) is _UFUNC:  # `np.maximum.reduce([a, b])` would not look into the list
            reduce = Intercepted(found.reduce, only_for_traced=True)
            return SimpleNamespace(reduce=reduce) if then == "reduce" else found
        is_function = isinstance(found, FUNCTION_TYPES)
        is_type = found is _ARRAY or (isinstance(found, type) and issubclass(found, _GENERIC))
        if (is_function and found in CONSTRUCTORS) or (is_called and (is_function or is_type)):
            return Intercepted(found, only_for_traced=not is_users(module, recorder.package))
        return found


@lru_cache(maxsize=1024)
def _attribute_loads(code: CodeType) -> dict[int, tuple[str, bool, str | None]]:
    """By offset in the bytecode: the attribute loaded there, whether it is called and not passed on, and the
    attribute that is then taken of it.

    In the source, a call starts where the expression that it calls starts.
    """
    instructions = list(dis.get_instructions(code))
    calls = {_start(each) for each in instructions if each.opname in _CALLS} - {None}
    return {
        offset: (
            each.argval,
            _start(each) in calls and following.opname not in _LOADS,
            following.argval if following.opname in _LOADS else None,
        )
        for each, following in pairwise(instructions)
        if each.opname in _LOADS
        for offset in range(each.offset, following.offset)
    }


def _start(instruction: dis.Instruction) -> tuple[int | None, int] | None:
    span = instruction.positions
    return None if span is None or span.col_offset is None else (span.lineno, span.col_offset)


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
