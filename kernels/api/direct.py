"""Runs a hand-written kernel at once, with the meaning that tracing gives to the same call."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.array import Array

from ..errors import DeviceError
from ..frontends.opencl.calls import Argument, Call, LocalArgument, MemoryArgument, Range, ValueArgument
from ..frontends.tracing.kernel_arguments import Prototype
from ..frontends.tracing.kernel_effects import Effects
from ..graph.device import DeviceSpec
from ..graph.sharing import overlaps
from ..graph.signature import repeats_elements
from ..runtime.builds import build_code
from ..runtime.devices import device_of, find_device, queue_of
from ..runtime.memory import download, upload, write_back


def run_directly(prototype: Prototype, launched: Range, items: Sequence[Any]) -> None:
    """On the device of the first array that lies on one, or else on the default device."""
    arrays: list[Any] = []
    arguments = tuple(_argument(prototype, place, item, arrays) for place, item in enumerate(items))
    if not launched.items:
        return
    effects = Effects.of(prototype, Call(prototype.code, prototype.name, launched, arguments))
    for number in effects.changed:
        place = effects.places(number)[0]
        if isinstance(items[place], np.generic):
            raise prototype.read_only(place, "a scalar")
        if not _is_writable(arrays[number]):
            raise prototype.read_only(place, "read-only")
    for first, second in overlaps(dict(enumerate(arrays)), effects.changed):
        raise prototype.overlap(effects.places(first)[0], effects.places(second)[0])

    homes = (device_of(array.queue) for array in arrays if isinstance(array, Array))
    device = next(filter(None, homes), None) or find_device()
    try:
        _run(device, effects.call, arrays, [n for n in effects.written if _is_writable(arrays[n])])
    except cl.Error as error:
        sizes = f"global size {launched.size} and local size {launched.local}"
        raise DeviceError(f"{device} could not run kernel {prototype.name} with {sizes}: {error}") from error


def _argument(prototype: Prototype, place: int, item: Any, arrays: list[Any]) -> Argument:
    """Adds the item to `arrays` if it is new memory."""
    if not prototype.takes_array(place):
        return prototype.plain(place, item)
    if item is None:
        return None
    if not isinstance(item, np.ndarray | np.generic | Array) or isinstance(item, np.ma.MaskedArray):
        raise prototype.not_an_array(place, item)
    array = item if isinstance(item, Array) else np.asarray(item)
    prototype.check_dtype(place, array.dtype)
    if not array.size:
        return None
    number = next((n for n, other in enumerate(arrays) if _same_elements(array, other)), len(arrays))
    if number == len(arrays):
        arrays.append(array)
    elif _is_writable(array):
        arrays[number] = array
    return MemoryArgument(number, 0, array.nbytes)


def _is_writable(array: Any) -> bool:
    return not repeats_elements(array) and (isinstance(array, Array) or array.flags.writeable)


def _same_elements(first: Any, second: Any) -> bool:
    shared = overlaps({0: first, 1: second}, [0]).get((0, 1)) if first.nbytes == second.nbytes else None
    return shared is not None and shared.distance == 0 and _runs(first) == _runs(second)


def _runs(array: Any) -> list[tuple[int, int]]:
    """The order of its bytes, however it is shaped: the length and the step of each evenly spaced run."""
    runs: list[tuple[int, int]] = []
    for extent, step in itertools.chain(
        zip(array.shape, array.strides, strict=True), [(array.dtype.itemsize, 1)]
    ):
        if extent > 1:
            runs.append((extent * runs.pop()[0] if runs and runs[-1][1] == extent * step else extent, step))
    return runs


def _run(device: DeviceSpec, call: Call, arrays: Sequence[Any], written: Sequence[int]) -> None:
    queue, launched = queue_of(device), call.range
    resident = [
        isinstance(array, Array) and array.queue is queue and array.flags.c_contiguous and not array.offset
        for array in arrays
    ]
    buffers = [
        array.base_data if stays else upload(device, download(array) if isinstance(array, Array) else array)
        for array, stays in zip(arrays, resident, strict=True)
    ]
    entry: Any = cl.Kernel(build_code(device, queue, call.code)[0], call.kernel)
    for place, argument in enumerate(call.arguments):
        if isinstance(argument, MemoryArgument):
            entry.set_arg(place, buffers[argument.operand])
        elif isinstance(argument, LocalArgument):
            entry.set_arg(place, cl.LocalMemory(argument.nbytes))
        elif isinstance(argument, ValueArgument):
            entry.set_arg(place, argument.example)
        else:
            entry._set_arg_null(place)
    _require_local_memory(device, entry, call.kernel)
    size, offset = launched.size[: launched.dimensions], launched.offset[: launched.dimensions]
    local = launched.local[: launched.dimensions] if launched.local else None
    waited = [event for array in itertools.compress(arrays, resident) for event in array.events]
    cl.enqueue_nd_range_kernel(queue, entry, size, local, offset, wait_for=waited)
    for number in written:
        if not resident[number]:
            _fetch(queue, buffers[number], arrays[number])
    queue.finish()


def _require_local_memory(device: DeviceSpec, entry: cl.Kernel, name: str) -> None:
    """A driver may abort the process instead."""
    needed = entry.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, queue_of(device).device)
    if needed > device.local_memory_bytes:
        raise DeviceError(
            f"Kernel {name} needs {needed:,} bytes of local memory, "
            f"but {device} has {device.local_memory_bytes:,}."
        )


def _fetch(queue: cl.CommandQueue, buffer: cl.Buffer, array: Any) -> None:
    host: NDArray[Any] = np.empty(array.shape, array.dtype)
    cl.enqueue_copy(queue, host, buffer)
    if isinstance(array, Array):
        write_back(array, host)
    else:
        array[...] = host
