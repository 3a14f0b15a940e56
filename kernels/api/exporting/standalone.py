"""What an exported module needs to run. All that follows this docstring is copied into it."""

from __future__ import annotations

import collections
import contextlib
import functools
import hashlib
import io
import itertools
import math
import pathlib
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array
import pyopencl.tools

ALIGNMENT = 128
EXACT_DIVISION = "-cl-fp32-correctly-rounded-divide-sqrt"


def find_device(wanted: Mapping[str, Any], taken: Sequence[Any]) -> Any:
    """One of the kind that the kernels were written for: of the same name, and not yet taken, if possible."""
    kind = getattr(cl.device_type, wanted["kind"].upper())
    found = [
        device
        for platform in cl.get_platforms()
        for device in platform.get_devices()
        if device.type & kind and (wanted["target"] != "nvidia" or "NVIDIA" in device.vendor)
    ]
    if not found:
        raise RuntimeError(f"These kernels are for a {wanted['kind']} like {wanted['name']}; none is here.")
    return min(found, key=lambda device: (device.name.strip() != wanted["name"], device in taken))


def load_constants(path: pathlib.Path, sha256: str) -> Any:
    contents = path.read_bytes()
    if hashlib.sha256(contents).hexdigest() != sha256:
        raise RuntimeError(f"{path} is not the file that was exported with this module.")
    return np.load(io.BytesIO(contents))


class Host:
    """The queues of each device, and what stays on the devices between calls."""

    def __init__(self, devices: Sequence[Mapping[str, Any]], given: Sequence[Any]) -> None:
        if given and len(given) != len(devices):
            raise ValueError(f"Pass no queue, or one for each of the {len(devices)} devices.")
        self.queues: list[list[Any]] = []
        self.contexts: list[Any] = []  # On Intel's CPU driver, a queue does not keep its context alive.
        for wanted, first in itertools.zip_longest(devices, given):
            if first is None:
                self.contexts.append(cl.Context([find_device(wanted, [q[0].device for q in self.queues])]))
                first = cl.CommandQueue(self.contexts[-1])
            if first.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
                raise ValueError("The queues must be in order.")
            more = (cl.CommandQueue(first.context, first.device) for _ in range(wanted["queues"] - 1))
            self.queues.append([first, *more])
        tools = pyopencl.tools
        self.pools = [tools.MemoryPool(tools.ImmediateAllocator(own[0])) for own in self.queues]
        self.kernels: list[dict[str, Any]] = []
        self.words: list[tuple[Any, Any]] = []
        self.lock = threading.Lock()

    def build(self, device: int, sources: Sequence[str], options: Sequence[str]) -> None:
        queue = self.queues[device][0]
        is_exact = queue.device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        options = [option for option in options if is_exact or option != EXACT_DIVISION]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program = cl.Program(queue.context, "\n".join(sources)).build(options, [queue.device])
        self.kernels.append({kernel.function_name: kernel for kernel in program.all_kernels()})

    def temporary(self, device: int, nbytes: int) -> Any:
        return cl.Buffer(self.queues[device][0].context, cl.mem_flags.READ_WRITE, max(nbytes, 1))

    def constant(self, device: int, array: Any) -> Any:
        buffer = self.temporary(device, array.nbytes)
        if array.size:
            cl.enqueue_copy(self.queues[device][0], buffer, array)
        return buffer

    def status(self, device: int) -> Any:
        """Where a kernel reports an index that is out of range."""
        self.words.append((self.queues[device][0], self.constant(device, np.zeros(1, np.int32))))
        return self.words[-1][1]

    def finish(self) -> None:
        for queue in itertools.chain(*self.queues):
            queue.finish()

    @contextlib.contextmanager
    def call(self) -> Iterator[Call]:
        call = Call(self)
        with self.lock, np.errstate(all="ignore"):
            try:
                yield call
            except BaseException:
                self.finish()
                for queue, word in self.words:
                    cl.enqueue_copy(queue, word, np.zeros(1, np.int32))
                raise


class Call:
    """One run. Its buffers live until its commands have ended."""

    def __init__(self, host: Host) -> None:
        self.host, self.on_device = host, False
        self.arrays: list[tuple[str, Any, bool]] = []
        self.reads: list[tuple[Any, Any, Any, Any]] = []
        self.kept: list[Any] = []
        self.launched: dict[Any, Any] = {}

    def array(self, name: str, value: Any, dtype: str, shape: tuple[int, ...], written: bool = False) -> None:
        """Check an argument."""
        on_device = isinstance(value, pyopencl.array.Array)
        is_array = on_device or type(value) in (np.ndarray, np.memmap)
        if not is_array or value.dtype != dtype or value.shape != shape:
            given = f"{value.dtype}{list(value.shape)}" if is_array else type(value).__name__
            raise ValueError(f"{name} must be an array {dtype}{list(shape)}, not {given}.")
        repeats = any(step == 0 and n > 1 for n, step in zip(shape, value.strides, strict=True))
        if written and not on_device and value.size and (repeats or not value.flags.writeable):
            raise ValueError(f"{name} is written, so it cannot be read-only or broadcast.")
        for other_name, other, other_written in self.arrays:
            if (written or other_written) and share_memory(value, other):
                raise ValueError(f"{other_name} and {name} share memory, and one of them is written.")
        self.arrays.append((name, value, written))
        self.on_device |= on_device

    def upload(self, device: int, value: Any, changed: bool = False, aligned: bool = False) -> Any:
        """An argument's buffer. A CPU works on the array where it lies."""
        queue = self.host.queues[device][0]
        if not value.size:
            return self.host.temporary(device, 0)
        if isinstance(value, pyopencl.array.Array):
            if value.context != queue.context or value.offset or not value.flags.c_contiguous:
                raise ValueError(
                    "A device array must be contiguous, start its buffer, and share the context."
                )
            value.finish()
            if value.queue not in (None, queue) or len(self.host.queues[device]) > 1:
                (value.queue or queue).finish()
            return value.base_data
        array = np.require(value, requirements=["C", "A"])
        alignment = max(ALIGNMENT, queue.device.mem_base_addr_align // 8) if aligned else 1
        if is_cpu(queue) and array.ctypes.data % alignment == 0:
            access = cl.mem_flags.READ_WRITE if array.flags.writeable else cl.mem_flags.READ_ONLY
            buffer: Any = cl.Buffer(queue.context, access | cl.mem_flags.USE_HOST_PTR, hostbuf=array)
        else:
            buffer = self.host.pools[device].allocate(array.nbytes)
            cl.enqueue_copy(queue, buffer, array)
        self.kept.append(buffer)
        if changed:
            self.reads.append((queue, buffer, array, None if array is value else value))
        return buffer

    def output(self, device: int, dtype: str, shape: tuple[int, ...]) -> tuple[Any, Any]:
        """A result's buffer, and the array that holds it after `finish`."""
        queue, nbytes = self.host.queues[device][0], math.prod(shape) * np.dtype(dtype).itemsize
        buffer: Any = None
        if self.on_device or not (nbytes and is_cpu(queue)):
            buffer = self.host.pools[device].allocate(max(nbytes, 1))
        if self.on_device:
            return buffer, pyopencl.array.Array(queue, shape, dtype, data=buffer if nbytes else None)
        raw = np.empty(nbytes + ALIGNMENT, np.uint8)
        array: Any = np.ndarray(shape, dtype, raw, -raw.ctypes.data % ALIGNMENT)
        if buffer is None:
            buffer = cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=array)
        if nbytes:
            self.reads.append((queue, buffer, array, None))
        return buffer, array

    def part(self, buffer: Any, offset: int, nbytes: int) -> Any:
        if (parent := buffer.associated_memobject) is not None:
            buffer, offset = parent, buffer.offset + offset
        whole: Any = cl.Buffer.from_int_ptr(buffer.int_ptr)
        self.kept.append(whole.get_sub_region(offset, nbytes))
        return self.kept[-1]

    def launch(
        self,
        queue: Any,
        kernel: Any,
        size: tuple[int, ...],
        local: tuple[int, ...] | None,
        arguments: Sequence[Any],
        offset: tuple[int, ...] | None = None,
        after: Any = None,
    ) -> Any:
        if 0 in size:
            return cl.enqueue_marker(queue, after)
        for place, argument in enumerate(arguments):
            kernel.set_arg(place, argument)
        event = cl.enqueue_nd_range_kernel(queue, kernel, size, local, offset, after)
        self.launched.setdefault((id(kernel), size, local), event)
        return event

    def transfer(
        self, queue: Any, to: Any, source_queue: Any, source: Any, nbytes: int, after: Any = ()
    ) -> None:
        for event in after:
            event.wait()
        relay = np.empty(nbytes, np.uint8)
        cl.enqueue_copy(source_queue, relay, source)
        cl.enqueue_copy(queue, to, relay)
        queue.finish()

    def check(self, queue: Any, word: Any, problems: Sequence[str], after: Any = None) -> None:
        code = np.zeros(1, np.int32)
        cl.enqueue_copy(queue, code, word, wait_for=after)
        if code[0]:
            raise IndexError(problems[code[0] - 1])

    def join(self) -> None:
        """What comes next on a device follows all that is on its queues."""
        for queues in self.host.queues:
            markers = [cl.enqueue_marker(queue) for queue in queues]
            for queue in queues:
                queue.flush()
            for queue in queues:
                cl.enqueue_barrier(queue, markers)

    def steps(self, count: Any) -> Iterator[int]:
        if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 0:
            raise ValueError(f"A number of steps is an integer from 0 up, not {count!r}.")
        for step in range(count):
            yield step
            if step % 256 == 255:  # Each queued command takes memory.
                self.host.finish()

    def finish(self) -> None:
        self.host.finish()
        if any(event.command_execution_status < 0 for event in self.launched.values()):
            raise RuntimeError("A kernel failed to run. Free some disk space, and delete the driver's cache.")
        for queue, buffer, array, original in self.reads:
            cl.enqueue_copy(queue, array, buffer)
            if original is not None:
                original[...] = array


def is_cpu(queue: Any) -> bool:
    return bool(queue.device.type & cl.device_type.CPU)


def share_memory(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return (
            isinstance(first, np.ndarray)
            and isinstance(second, np.ndarray)
            and np.shares_memory(first, second)
        )
    if not (first.size and second.size):
        return False
    (one, start), (other, other_start) = (
        (each.base_data.int_ptr, each.offset)
        if (parent := each.base_data.associated_memobject) is None
        else (parent.int_ptr, each.base_data.offset + each.offset)
        for each in (first, second)
    )
    return bool(one == other and start < other_start + second.nbytes and other_start < start + first.nbytes)


def require(name: str, value: Any, traced: Any, only_type: bool = False) -> Any:
    """The kernels hold only for the type, or the value, that they were traced with."""
    fits = type(value) is type(traced)
    if fits and not only_type and isinstance(traced, np.ndarray):
        fits = (value.dtype, value.shape, value.tobytes()) == (traced.dtype, traced.shape, traced.tobytes())
    elif fits and not only_type:
        fits = repr(value) == repr(traced)
    if not fits:
        wanted = f"of type {type(traced).__name__}" if only_type else repr(traced)
        raise ValueError(f"{name} is {value!r}, but this module was exported for one that is {wanted}.")
    return value


def require_keys(name: str, value: Any, keys: Sequence[Any]) -> None:
    given = list(value) if isinstance(value, dict) else list(range(len(value)))
    if given != list(keys):
        raise ValueError(f"{name} must have the items {list(keys)}, in this order, and has {given}.")


def require_strides(name: str, value: Any, strides: tuple[int, ...]) -> None:
    if any(n > 1 and a != b for n, a, b in zip(value.shape, value.strides, strides, strict=True)):
        raise ValueError(f"{name} must have the strides {strides}: they decided between a view and a copy.")


def by_name(names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any], defaults: Any = ()) -> Any:
    given = {**dict(defaults), **dict(zip(names, args, strict=False)), **kwargs}
    if set(given) != set(names) or len(args) > len(names) or not set(kwargs).isdisjoint(names[: len(args)]):
        raise TypeError(
            f"This takes {list(names)}, and was given {len(args)} by position and {list(kwargs)}."
        )
    return given


def converted(name: str, value: Any, example: Any) -> Any:
    """A scalar for a hand-written kernel. A float may be rounded, and nothing else may change."""
    if isinstance(example, bytes):
        if len(value := bytes(memoryview(value))) != len(example):
            raise ValueError(f"{name} must have {len(example)} bytes.")
        return value
    if (scalar := type(example)(value)) != value and not isinstance(example, np.floating):
        raise ValueError(f"{name} is {value!r}, which does not fit {example.dtype}.")
    return scalar


def as_scalar(value: Any, kind: type) -> Any:
    return value if isinstance(value, pyopencl.array.Array) else kind(np.asarray(value)[()])


@functools.cache
def record(*fields: str) -> Any:
    return collections.namedtuple("Record", fields)
