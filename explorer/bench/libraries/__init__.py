"""The libraries in the benchmark, each with its own version of the gallery.

Peers that trace get scalar arguments as compile-time constants, which is their best case: nothing is
transferred or recompiled between calls. For us, they stay run-time values.
"""

from __future__ import annotations

import ctypes
import os
import platform
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import fusion_kernels as fk

from ..contender import Library, Unavailable
from ..peers import split
from ..results import OURS


def load(peer: str, device: fk.DeviceSpec) -> Library:
    """Import a library, and set it up for the device. On a CPU, it gets one thread per compute unit."""
    name, settings = split(peer)
    if name != OURS and find_spec(name) is None:
        source = "it has a package for each CUDA version" if name == "cupy" else "the `bench` extra has it"
        raise Unavailable(f"not installed ({source})")
    os.environ.update(_environment(name, device))
    module = import_module(".ours" if name == OURS else f".{name}_peer", __name__)
    library: Library = module.Runner(device, *settings)
    return library


def import_before_opencl(peers: Sequence[str]) -> None:
    """Torch imports Triton, whose import crashes the process once PoCL has been loaded."""
    if any(split(peer)[0] == "torch" for peer in peers) and find_spec("triton"):
        with suppress(ImportError):
            import_module("triton")


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks, as tcmalloc or jemalloc would.

    Our programs pool their buffers. Left alone, the peers would get new pages from the system for every
    large result, and the benchmark would mostly compare page faults.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8  # from malloc.h
        for option, value in ((trim_threshold, -1), (mmap_max, 0), (arena_max, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def _environment(name: str, device: fk.DeviceSpec) -> dict[str, str]:
    """The settings that a library reads only as it starts."""
    threads = str(device.compute_units)
    if name == "numexpr" and device.kind == "cpu":
        return {"NUMEXPR_MAX_THREADS": threads, "NUMEXPR_NUM_THREADS": threads}
    if name == "numba" and device.kind == "cpu":
        return {"NUMBA_NUM_THREADS": threads}
    if name == "tinygrad":
        return {"DEV": "CL"} | ({"OPENCL_PATH": loader} if (loader := _opencl_loader()) else {})
    if name == "torch":
        # A pool of compiler processes would still be starting while the first case is timed.
        return {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
    if name == "jax" and device.kind == "cpu":
        return {"JAX_PLATFORMS": "cpu", "PJRT_NPROC": threads}
    if name == "jax":
        return {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    return {}


def _opencl_loader() -> str | None:
    """The OpenCL library that this process has loaded. Another might list other devices."""
    maps = Path("/proc/self/maps")
    lines = maps.read_text().splitlines() if maps.exists() else []
    return next((line[line.index("/") :] for line in lines if "/libOpenCL" in line), None)
