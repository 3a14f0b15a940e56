"""Holding a kernel call, a copy or a fill that is like an earlier one, without examining it again.

The earlier call had the same sizes, buffers of the same forms, and values of the same types. So this one
cannot fail unless a value does not fit, and whatever is in doubt goes the ordinary way.
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

import pyopencl as cl

from ...frontends.opencl.calls import LocalArgument
from .arguments import NUMBERS
from .commands import Unmodelled, address_of, place_of, raw_bytes
from .events import HeldEvent
from .frames import caller
from .patches import Hook, Wrap
from .sources import in_use
from .steps import Step
from .storages import FORM, MEMORY
from .threads import busy_holders, thread

_MAX_SHORTCUTS = 256
"""For each kernel, for copies, and for fills."""
_PLAIN = frozenset({int, type(None)})
_FORMS = repeat(FORM)
_NATIVE = {name: vars(cl.Kernel)[name] for name in ("_set_arg_multi", "_set_arg_buf_multi")}
_UNKNOWN = (LookupError, AttributeError, TypeError, ValueError, OverflowError, struct.error, cl.Error)

_Way = bytes | int | str
"""How an argument is set: a number's format, the size of local memory, "memory" or "bytes"."""


def calling(hook: Hook) -> Callable[..., Any]:
    """A shortcut is None if a call of that kind can have none, and () if that is not known yet."""

    def call(kernel: Any, /, *args: Any, **options: Any) -> Any:
        holders = thread.holders
        if options or not holders or thread.quiet or thread.recorders:
            return hook.native(kernel, *args, **options)
        holder, given = holders[-1], args[3:]
        try:
            queue, size, local = args[:3]
            state = kernel._fusion_kernels_state
            shortcut = kernel._fusion_kernels_shortcuts[
                queue._fusion_kernels_address, size, local, *map(getattr, given, _FORMS, map(type, given))
            ]
            # A float is equal to a whole number, but PyOpenCL takes none as a size.
            if shortcut is None or type(sum(size if local is None else size + local)) is not int:
                frame = None
            elif frame := len(busy_holders) <= (holder in busy_holders) and caller(sys._getframe(1)):
                step, built, set_all = shortcut
                arguments = set_all(kernel, *given)
        except _UNKNOWN:
            frame, shortcut = None, ()
        if frame:
            state.arguments = arguments.copy()
            in_use.add(state.weak)
            place = place_of(frame)
            if type(event := holder.hold(queue, step, arguments, built, place, None)) is not Unmodelled:
                return event
        if shortcut != ():
            return hook.native(kernel, *args)
        thread.formats = formats = list[Any]()
        try:
            event = hook.native(kernel, *args)
        finally:
            thread.formats = None
        if type(event) is HeldEvent and (held := holder.last_held(event)):
            _learn(kernel, args, formats, *held[:3])
        return event

    return call


def transferring(general: Wrap, is_fill: bool) -> Wrap:
    """For the two functions that take a queue, a buffer, a buffer or a pattern, and then numbers."""

    def wrap(hook: Hook) -> Callable[..., Any]:
        ordinary, steps = general(hook), dict[tuple[Any, ...], Step]()

        def transfer(*args: Any, **options: Any) -> Any:
            holders = thread.holders
            if not holders or thread.quiet or thread.recorders:
                return ordinary(*args, **options)
            holder, numbers = holders[-1], (*args[3:], *options.values())
            try:
                queue, first, second = args[:3]
                form = first._fusion_kernels_form
                if is_fill:
                    second = raw_bytes(second)
                    other: Any = len(second)
                else:
                    is_same = first._fusion_kernels_root == second._fusion_kernels_root
                    other = second._fusion_kernels_form, is_same
                key = queue._fusion_kernels_address, form, other, *numbers, *options
            except _UNKNOWN:
                return ordinary(*args, **options)
            if not _PLAIN.issuperset(map(type, numbers)) or len(busy_holders) > (holder in busy_holders):
                return ordinary(*args, **options)
            if (step := steps.get(key)) and (frame := caller(sys._getframe(1))):
                event = holder.hold(queue, step, [first, second], None, place_of(frame), None)
                if type(event) is not Unmodelled:
                    return event
            if type(event := ordinary(*args, **options)) is HeldEvent and (held := holder.last_held(event)):
                if len(steps) >= _MAX_SHORTCUTS:
                    steps.clear()
                steps[key] = held[0]
            return event

        return transfer

    return wrap


def _learn(
    kernel: Any, args: Sequence[Any], formats: list[Any], step: Step, arguments: list[Any], built: Any
) -> None:
    """`formats` has what PyOpenCL packed, and None if it made the bytes of some value by other means."""
    shortcuts, (queue, size, local, *given) = vars(kernel).setdefault("_fusion_kernels_shortcuts", {}), args
    if type(size) is not tuple or not (local is None or type(local) is tuple):
        return
    if len(shortcuts) >= _MAX_SHORTCUTS:
        shortcuts.clear()
    shortcut = None
    if len(given) == len(arguments) and None not in formats:
        packed = {place: code for each in formats for place, code in zip(each[::3], each[1::3], strict=True)}
        ways = [packed.get(at) or _way(*pair) for at, pair in enumerate(zip(given, arguments, strict=True))]
        if None not in ways:
            shortcut = step, built, _setter(tuple(ways))
    try:
        key = address_of(queue), size, local, *map(getattr, given, _FORMS, map(type, given))
        shortcuts[key] = shortcut
    except TypeError:  # A size is an array.
        return


def _way(given: Any, kept: Any) -> _Way | None:
    if type(given) is cl.LocalMemory:
        return given.size
    if given is kept and (given is None or isinstance(given, MEMORY)):
        return "memory"
    return "bytes" if type(given) in NUMBERS else None


@lru_cache(maxsize=1024)
def _setter(ways: tuple[_Way, ...]) -> Callable[..., list[Any]]:
    """What sets a kernel's arguments and returns them as a command has them. PyOpenCL, too, writes out such
    functions: a loop takes three times as long."""
    lines = [f"def set_all(kernel, {', '.join(f'a{at}' for at in range(len(ways)))}):"]
    names: dict[str, Any] = {**_NATIVE, "pack": struct.pack}
    handles, values, kept = "", "", ""
    for at, way in enumerate(ways):
        if isinstance(way, int):
            lines.append(f"if a{at}.size != {way}: raise ValueError")
            names[f"local{at}"] = LocalArgument(way)
        elif way != "memory":
            lines.append(f"a{at} = bytes(a{at}.data)" if way == "bytes" else f"a{at} = pack({way!r}, a{at})")
        if isinstance(way, int) or way == "memory":
            handles += f"{at}, a{at}, "
        else:
            values += f"{at}, a{at}, "
        kept += f"local{at}, " if isinstance(way, int) else f"a{at}, "
    lines += [
        f"{name}(kernel, ({each}))" for name, each in zip(_NATIVE, (handles, values), strict=True) if each
    ]
    exec("\n    ".join([*lines, f"return [{kept}]"]), names)
    setter: Callable[..., list[Any]] = names["set_all"]
    return setter
