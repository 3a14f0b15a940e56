"""Contexts and programs that last. Intel's CPU driver ends either with its last handle, even if it still has
queues, buffers or kernels."""

import functools

import pyopencl as cl
import pytest

_kept = []


def lasting_context(devices):
    _kept.append(cl.Context(devices))
    return _kept[-1]


def lasting_program(*arguments):
    _kept.append(cl.Program(*arguments))
    return _kept[-1]


@functools.cache
def require_dropped_programs():
    """For tests that record `pyopencl.array`'s arithmetic, which keeps only its kernels."""
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    kernel = cl.Program(context, "__kernel void k() {}").build().k
    try:
        kernel.get_info(cl.kernel_info.PROGRAM)
    except cl.LogicError:
        pytest.skip("this driver forgets a program that only its kernels hold")
