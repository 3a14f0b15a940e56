"""Wrappers for the methods that set a kernel's arguments. Calls and `set_args` come down to these."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl._cl as _cl

from ...frontends.opencl.calls import LocalArgument, SamplerArgument
from .commands import raw_bytes
from .patches import Hook, Target, Wrap
from .sources import UNKNOWN, arguments_of
from .threads import open_blocks, thread

_HANDLES = tuple(
    getattr(_cl, name) for name in ("MemoryObjectHolder", "CommandQueue", "SVMPointer") if hasattr(_cl, name)
)
NUMBERS = frozenset(np.dtype(code).type for code in "?bBhHiIlLqQefd")
_BUFFERS = frozenset({cl.Buffer, _cl.PooledBuffer})
_SET_BYTES = vars(cl.Kernel)["_set_arg_buf"]


def _kept(value: Any) -> Any:
    """An argument that the driver has accepted. Values are copied, since the caller may change them."""
    if value is None or isinstance(value, _HANDLES):
        return value
    if isinstance(value, cl.LocalMemory):
        return LocalArgument(value.size)
    if isinstance(value, cl.Sampler):
        return SamplerArgument(bool(value.normalized_coords), value.addressing_mode, value.filter_mode)
    return raw_bytes(value)


def _packed(code: bytes, value: Any) -> bytes:
    try:
        return struct.pack(code, value)
    except (struct.error, OverflowError):  # C converts more freely than `struct` does.
        with np.errstate(all="ignore"):
            return np.array(value).astype(code.decode()).tobytes()


def _one(keep: Callable[..., Any]) -> Wrap:
    def wrap(hook: Hook) -> Callable[..., Any]:
        def set_one(kernel: Any, place: int, *value: Any) -> None:
            hook.native(kernel, place, *value)
            if not thread.quiet and open_blocks:
                arguments_of(kernel)[place] = keep(*value)

        return set_one

    return wrap


def _several(keep: Callable[..., Any], *, packs: bool = False) -> Wrap:
    """For the methods that take one flat tuple. For each argument it has a place, then a format if the method
    `packs` numbers, then the value."""

    def wrap(hook: Hook) -> Callable[..., Any]:
        def set_several(kernel: Any, entries: tuple[Any, ...]) -> Any:
            if thread.quiet or not open_blocks:
                return hook.native(kernel, entries)
            arguments, parts = arguments_of(kernel), iter(entries)
            try:
                hook.native(kernel, entries)
            except BaseException:
                arguments[:] = [UNKNOWN] * len(arguments)  # Some may have been set.
                raise
            if thread.formats is not None:
                thread.formats.append(entries if packs else None)
            for place in parts:
                arguments[place] = keep(next(parts), next(parts)) if packs else keep(next(parts))

        return set_several

    return wrap


def _any_kind(hook: Hook) -> Callable[..., Any]:
    """PyOpenCL finds out that an argument is a number by catching exceptions. Telling it saves that time."""
    general = _several(_kept)(hook)

    def set_any(kernel: Any, entries: tuple[Any, ...]) -> Any:
        if thread.quiet:
            return hook.native(kernel, entries)
        if not thread.holders:
            return general(kernel, entries)
        arguments, parts = arguments_of(kernel), iter(entries)
        others: tuple[Any, ...] = ()
        try:
            for place in parts:
                value = next(parts)
                if type(value) in NUMBERS:
                    _SET_BYTES(kernel, place, value)
                    arguments[place] = bytes(value.data)
                else:
                    others += place, value
                    arguments[place] = value if type(value) in _BUFFERS else _kept(value)
            return hook.native(kernel, others)
        except (cl.Error, TypeError, ValueError):
            pass
        general(kernel, entries)  # The error is to be in PyOpenCL's own words.

    return set_any


TARGETS: list[Target] = [
    (cl.Kernel, "set_arg", _one(_kept)),
    (cl.Kernel, "_set_arg_buf", _one(raw_bytes)),
    (cl.Kernel, "_set_arg_svm", _one(_kept)),
    (cl.Kernel, "_set_arg_null", _one(lambda: None)),
    (cl.Kernel, "_set_arg_multi", _any_kind),
    (cl.Kernel, "_set_arg_buf_multi", _several(raw_bytes)),
    (cl.Kernel, "_set_arg_buf_pack_multi", _several(_packed, packs=True)),
]
