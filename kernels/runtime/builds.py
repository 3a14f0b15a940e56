"""Builds kernels, each once for a context. Drivers keep their own caches on disk."""

from __future__ import annotations

import threading
import warnings
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import pyopencl as cl
from pyopencl.tools import is_spirv

from ..errors import DeviceError
from ..frontends.opencl.calls import Code
from ..graph.device import DeviceSpec
from .devices import queue_of
from .headers import build_options

_MAX_KERNELS = 2048
_MAX_CONTEXTS = 16
"""A program keeps its context alive, and a caller may make contexts without end."""

_Built = OrderedDict[str | Code, cl.Program]
_built: OrderedDict[tuple[cl.Context, cl.Device], _Built] = OrderedDict()
_lock = threading.Lock()


@contextmanager
def _cache(queue: cl.CommandQueue) -> Iterator[_Built]:
    with _lock:
        key = queue.context, queue.device
        programs = _built.setdefault(key, OrderedDict())
        _built.move_to_end(key)
        if len(_built) > _MAX_CONTEXTS:
            _built.popitem(last=False)
        yield programs
        while len(programs) > _MAX_KERNELS:
            programs.popitem(last=False)


def build(
    device: DeviceSpec, queue: cl.CommandQueue, sources: Mapping[str, str]
) -> tuple[dict[str, cl.Program], tuple[str, ...]]:
    """The program of each generated entry point, and the entry points that had to be built.

    An entry point's name is a hash of its source. New ones share one program, since most of the time of a
    build is spent whatever its size.
    """
    with _cache(queue) as built:
        missing = tuple(entry for entry in sources if entry not in built)
        if missing:
            program = build_program(device, (sources[entry] for entry in missing), queue)
            built.update(dict.fromkeys(missing, program))
        for entry in sources:
            built.move_to_end(entry)
        return {entry: built[entry] for entry in sources}, missing


def build_program(
    device: DeviceSpec, sources: Iterable[str], queue: cl.CommandQueue | None = None
) -> cl.Program:
    queue = queue or queue_of(device)
    options = ["-w"]
    if queue.device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    with _building(device, "a kernel"):
        program = cl.Program(queue.context, "\n".join(sources))
        program.build(options, [queue.device])
    return program


def build_code(device: DeviceSpec, queue: cl.CommandQueue, code: Code) -> tuple[cl.Program, bool]:
    """A user's program, or a fusion of such, with its own options; and whether it had to be built."""
    with _cache(queue) as built:
        if is_new := code not in built:
            with _building(device, code.label), build_options(code) as options:
                built[code] = _unbuilt(queue, code).build(options, [queue.device])
        built.move_to_end(code)
        return built[code], is_new


def _unbuilt(queue: cl.CommandQueue, code: Code) -> cl.Program:
    if code.binary is None or is_spirv(code.binary):
        return cl.Program(queue.context, code.binary or code.source)
    return cl.Program(queue.context, [queue.device], [code.binary])


@contextmanager
def _building(device: DeviceSpec, what: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            yield
    except (cl.Error, OSError) as error:
        raise DeviceError(f"{device} could not build {what}:\n{error}") from error
