"""Builds kernels, each once in a process. Drivers keep their own caches on disk."""

from __future__ import annotations

import threading
import warnings
from collections import OrderedDict
from collections.abc import Iterable, Mapping

import pyopencl as cl

from ..errors import DeviceError
from ..graph.device import DeviceSpec
from .devices import queue_of

_MAX_KERNELS = 2048
_built: OrderedDict[tuple[DeviceSpec, str], cl.Program] = OrderedDict()
_lock = threading.Lock()


def build(device: DeviceSpec, sources: Mapping[str, str]) -> tuple[dict[str, cl.Program], tuple[str, ...]]:
    """The program of each entry point, and the entry points that had to be built.

    An entry point's name is a hash of its source. New ones share one program, since most of the time of a
    build is spent whatever its size.
    """
    with _lock:
        missing = tuple(entry for entry in sources if (device, entry) not in _built)
        if missing:
            program = build_program(device, (sources[entry] for entry in missing))
            _built.update({(device, entry): program for entry in missing})
        programs = {entry: _built[device, entry] for entry in sources}
        for entry in sources:
            _built.move_to_end((device, entry))
        while len(_built) > _MAX_KERNELS:
            _built.popitem(last=False)
        return programs, missing


def build_program(device: DeviceSpec, sources: Iterable[str]) -> cl.Program:
    queue = queue_of(device)
    options = ["-w"]
    if queue.device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program = cl.Program(queue.context, "\n".join(sources))
            program.build(options)
            return program
    except cl.Error as error:
        raise DeviceError(f"{device} could not build a kernel:\n{error}") from error
