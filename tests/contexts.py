"""Contexts of the tests' own."""

import pyopencl as cl

_kept = []


def lasting_context(devices):
    """Intel's CPU driver ends a context with its last handle, even if it still has queues and buffers."""
    _kept.append(cl.Context(devices))
    return _kept[-1]
