"""Launches that make no event. PyOpenCL always asks for one, which is a fifth of their cost on NVIDIA."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache, partial

import pyopencl as cl
import pyopencl._cl as _bare

from .launches import KernelStep

NATIVE = type(cl.get_cl_header_version)
"""While `enqueue_nd_range_kernel` is of another type, someone is watching the launches, and must see them.
The function itself cannot be kept to compare with: `capture` and `fusing` replace every reference to it."""


@cache
def _driver_function() -> Callable[..., int] | None:
    """Of the very library that PyOpenCL uses. Windows does not look through a module's dependencies."""
    try:
        return ctypes.CDLL(_bare.__file__).clEnqueueNDRangeKernel
    except (OSError, AttributeError):
        return None


def bare_launch(step: KernelStep) -> Callable[[], int]:
    """What launches a step, which must outlive it. Unless it returns 0 it did nothing, and PyOpenCL's own
    launch will either succeed or say why not."""
    if (function := _driver_function()) is None:
        return lambda: 1
    queue, kernel = (ctypes.c_void_p(each.int_ptr) for each in (step.queue, step.kernel))
    sizes = [ctypes.byref(ctypes.c_size_t(n)) for n in (step.source.global_size, step.source.local_size)]
    return partial(function, queue, kernel, 1, None, *sizes, 0, None, None)
