"""Whose code a Python frame runs, and on which line."""

from __future__ import annotations

import dis
import linecache
import sys
from collections.abc import Iterator
from functools import cache
from types import FrameType

from ...graph.node import Origin

_PACKAGE = __name__.partition(".")[0]


@cache
def is_machinery(module: str) -> bool:
    """Whether a module is NumPy, the standard library or this package, whose gallery is user code."""
    top = module.partition(".")[0]
    if top == _PACKAGE:
        return not module.startswith(f"{_PACKAGE}.workloads")
    if top in sys.stdlib_module_names:  # unless a file of the user's has taken the name
        file = getattr(sys.modules.get(top), "__file__", None)
        return file is None or file.startswith(sys.base_prefix)
    return top == "numpy"


def is_users(module: str, own_package: str) -> bool:
    """Whether a module is the user's own: not installed, or in the package of the traced function.

    Other libraries get real arrays from NumPy, since they may hand them to compiled code.
    """
    if is_machinery(module):
        return False
    if module.partition(".")[0] == own_package:
        return True
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module == "__main__" or not ("site-packages" in file or "dist-packages" in file)


def module_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__") or ""


def stack() -> Iterator[FrameType]:
    """The frames of the caller, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def origin_of(frame: FrameType, line: int | None = None) -> Origin:
    """By default, the line that is running."""
    file, line = frame.f_code.co_filename, line or frame.f_lineno
    return Origin(file, line, linecache.getline(file, line, frame.f_globals).strip())


def is_in_compiled_call(frame: FrameType) -> bool:
    """Whether compiled code stands between this frame and the running one, and not an item assignment."""
    code = frame.f_code
    is_call = dis.opname[code.co_code[frame.f_lasti]] != "STORE_SUBSCR"
    return (
        is_call and not is_machinery(module_of(frame)) and not {"setitem", "__setitem__"} & {*code.co_names}
    )


def current_origin() -> Origin | None:
    """The innermost line of the user's that is running."""
    return next((origin_of(frame) for frame in stack() if not is_machinery(module_of(frame))), None)
