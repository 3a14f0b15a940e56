"""The host code that enqueues a command: its line, and its variables."""

from __future__ import annotations

import ctypes
import inspect
import sys
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

import pyopencl as cl
from pyopencl.array import Array

from ...frontends.tracing.frames import is_machinery

_PACKAGE = __name__.partition(".")[0]
_COPIES_LOCALS = sys.version_info < (3, 13)
_USER, _LIBRARY, _OURS = range(1, 4)
_owners: dict[str, int] = {}


def _owner(frame: FrameType) -> int:
    file = frame.f_code.co_filename
    if (owner := _owners.get(file)) is None:
        module = frame.f_globals.get("__name__") or ""
        top = module.partition(".")[0]
        if top in ("pyopencl", "pytools") or "pyopencl invoker" in file or module.startswith(__package__):
            owner = _LIBRARY
        elif is_machinery(module):
            owner = _OURS if top == _PACKAGE else _LIBRARY
        else:
            owner = _USER
        if len(_owners) > 4096:  # Generated code has ever new file names.
            _owners.clear()
        _owners[file] = owner
    return owner


def caller(frame: FrameType) -> FrameType | None:
    """The innermost frame of the user's, from this one outwards; None if our own runtime is calling."""
    while (owner := _owners.get(frame.f_code.co_filename) or _owner(frame)) == _LIBRARY and (
        outer := frame.f_back
    ):
        frame = outer
    return None if owner == _OURS else frame


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def variables(frame: FrameType) -> dict[str, Any]:
    """A frame's local variables, taken without making any of them live longer."""
    own = frame.f_locals
    found = dict(own)
    if _COPIES_LOCALS and frame.f_code.co_flags & inspect.CO_OPTIMIZED and sys.getrefcount(own) <= 3:
        code = frame.f_code  # The frame keeps this copy, and nobody else has it.
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            own.pop(name, None)
    return found


def assign(frame: FrameType, values: Mapping[str, Any]) -> None:
    """Set local variables, and only these.

    From Python 3.13 on, `f_locals` writes through. Before, it is a copy that debuggers have written back.
    All of that would undo what other threads have done to shared variables since it was made.
    """
    own = frame.f_locals
    if not _COPIES_LOCALS or not values:
        own.update(dict(values))
        return
    is_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED
    others = {name: own.pop(name) for name in list(own) if name not in values} if is_function else {}
    try:
        own.update(values)
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
    finally:
        own.update(others)
    del own
    variables(frame)


def described(memory: Any, block: FrameType | None) -> tuple[str | None, Array | None]:
    """What the running code calls a buffer, and the PyOpenCL array that it belongs to, if there are such.

    The frame of the `with` block is asked first, since helpers give one name to many buffers.
    """
    frames = []
    for frame in outwards(sys._getframe(1)):
        frames.append(frame)
        if frame is block:
            break
    name, whole, handle = None, None, memory.int_ptr
    for frame in reversed(frames):
        is_users = _owner(frame) == _USER
        for key, value in _visible(frame) if is_users else variables(frame).items():
            is_array = issubclass(type(value), Array) and getattr(value, "base_data", None) is memory
            if is_array and (whole is None or value.nbytes > whole.nbytes):
                whole = value
            if (
                is_users
                and name is None
                and (is_array or _is_buffer(value, memory, handle))
                and key[:1] not in "_@."
            ):
                name = key
        if name is not None:
            break
    return name, whole


def _is_buffer(value: Any, memory: Any, handle: int) -> bool:
    """The parent of a sub-buffer comes to us as another object than the user's."""
    return value is memory or (type(value) is cl.Buffer and value.int_ptr == handle)


def _visible(frame: FrameType) -> Iterator[tuple[str, Any]]:
    own = variables(frame)
    yield from ((key, value) for key, value in own.items() if isinstance(key, str))
    yield from ((key, frame.f_globals[key]) for key in frame.f_code.co_names if key in frame.f_globals)
    if "self" in own and frame.f_code.co_argcount:
        yield from list(getattr(own["self"], "__dict__", {}).items())
