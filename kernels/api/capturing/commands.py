"""What the host enqueues, as data."""

from __future__ import annotations

import math
from dataclasses import dataclass
from operator import index
from types import CodeType, FrameType
from typing import Any

import numpy as np
import pyopencl as cl

from ...frontends.opencl.calls import LocalArgument, Range, SamplerArgument, Triple
from ...frontends.tracing import scope_prefix
from .sources import STATE, UNKNOWN, Built, Source, arguments_of, built_of
from .storages import MEMORY, form_of, root_of
from .threads import quietly

Place = tuple[CodeType, int, str]
"""Where the host code stands: its code, the instruction, and the prefix of its scopes. Finding the line takes
as long as a launch, so that is left for later."""


def place_of(frame: FrameType) -> Place:
    return frame.f_code, frame.f_lasti, scope_prefix()


@dataclass(frozen=True)
class Box:
    """The bytes that a transfer moves: rows of `region[0]` bytes, each side with a start and two pitches."""

    region: Triple
    target: Triple
    source: Triple = (0, 0, 0)

    @staticmethod
    def flat(nbytes: int, source: int, target: int) -> Box:
        return Box((nbytes, 1, 1), (target, nbytes, nbytes), (source, nbytes, nbytes))

    def end(self, side: Triple) -> int:
        width, rows, slices = self.region
        return side[0] + (slices - 1) * side[2] + (rows - 1) * side[1] + width


class Command:
    """A launch, a copy (source, target), a fill (target, pattern), or an upload (host's bytes, target)."""

    __slots__ = ("arguments", "built", "geometry", "kind", "place")

    place: Place

    def __init__(
        self, kind: Source | str, geometry: Range | Box, arguments: list[Any], built: Built | None = None
    ) -> None:
        self.kind, self.geometry, self.built = kind, geometry, built
        self.arguments = arguments
        """Memory objects, bytes, `LocalArgument`, `SamplerArgument` and None."""

    @property
    def line(self) -> tuple[str, int]:
        """With its file."""
        code, at, _ = self.place
        lines = (line for start, end, line in code.co_lines() if start <= at < end and line)
        return code.co_filename, next(lines, code.co_firstlineno)

    @property
    def stem(self) -> str:
        return self.place[2] + (self.kind if isinstance(self.kind, str) else self.kind.name)

    @property
    def memories(self) -> list[Any]:
        return [each for each in self.arguments if isinstance(each, MEMORY)]

    @property
    def placed(self) -> list[tuple[int, Any]]:
        """The memory objects, with their places among the arguments."""
        return [(place, each) for place, each in enumerate(self.arguments) if isinstance(each, MEMORY)]


@dataclass(frozen=True)
class Unmodelled:
    """A command that changes memory, or may, and that a graph cannot hold. It runs as it is."""

    reason: str
    fix: str = ""
    memories: tuple[Any, ...] | None = None
    """All that it touches, if that is known."""


def launch(queue: Any, kernel: Any, sizes: tuple[Any, Any, Any, bool]) -> Command | Unmodelled | None:
    """`sizes` are the global size, the local size, the offset and `g_times_l`. None means no work.

    Whatever the driver might reject is `Unmodelled`, so that it gets to say so at once.
    """
    arguments, builds, address = arguments_of(kernel).copy(), vars(kernel)[STATE].builds, address_of(queue)
    if (built := builds.get(address)) is None:
        if kernel.context != queue.context:
            return Unmodelled(f"{kernel.function_name} belongs to another context than the queue.")
        with quietly():
            built = builds[address] = built_of(kernel, queue.device)
    source, (size, local, offset) = built.source, map(integers, sizes[:3])
    if size and 0 in size:
        return None
    if (geometry := _range(built, size, local, offset, sizes[3])) is None:
        return Unmodelled(
            f"The work-groups of {source.name} do not divide its range, or exceed the device's limits.",
            "Round the global size up to a multiple of the local size.",
        )
    if built.has_state:
        return Unmodelled(
            f"The program of {source.name} keeps variables between launches.", "Keep such values in a buffer."
        )
    local_bytes = 0
    for place, argument in enumerate(arguments):
        if type(argument) is bytes:
            if place in source.handles:
                return _unknown(source, place, "is a pointer that was given as plain bytes")
        elif type(argument) is LocalArgument:
            local_bytes += argument.nbytes
        elif argument is UNKNOWN:
            fix = "Set the arguments inside the block, or call the kernel with them."
            return _unknown(source, place, "was set before the block, and OpenCL cannot be asked for it", fix)
        elif not (argument is None or isinstance(argument, (*MEMORY, SamplerArgument))):
            kind = type(argument).__name__
            return _unknown(source, place, f"is a {kind}, which only the driver can look into")
    if local_bytes > built.spare_local_bytes:
        return Unmodelled(f"{source.name} needs more local memory than the device has.")
    command = Command(source, geometry, arguments, built)
    return foreign(command.memories, queue) or command


def foreign(memories: list[Any], queue: Any) -> Unmodelled | None:
    context = queue.context.int_ptr
    if all(form_of(each).context == context for each in memories):
        return None
    return Unmodelled("A buffer belongs to another context than the queue.")


def address_of(queue: Any) -> str:
    """Of a queue's context and device. It is kept on the queue, as PyOpenCL keeps the two objects."""
    try:
        address: str = queue._fusion_kernels_address
    except AttributeError:
        if not isinstance(queue, cl.CommandQueue):
            raise TypeError("it has no queue") from None
        address = vars(queue)["_fusion_kernels_address"] = f"{queue.context.int_ptr} {queue.device.int_ptr}"
    return address


def memories_of(kernel: Any) -> list[Any] | None:
    """What a kernel would touch if it were launched now; None if that is not known."""
    arguments = arguments_of(kernel) if isinstance(kernel, cl.Kernel) else []
    if any(each is UNKNOWN for each in arguments):
        return None
    return [each for each in arguments if isinstance(each, MEMORY)]


def _unknown(source: Source, place: int, problem: str, fix: str = "Pass a buffer.") -> Unmodelled:
    name = f"`{source.parameters[place].name}`" if source.parameters else place
    return Unmodelled(f"Argument {name} of {source.name} {problem}.", fix)


def integers(values: Any) -> tuple[int, ...] | None:
    if values is None:
        return None
    len(values)  # PyOpenCL takes no iterator, and must still get to see one whole.
    return tuple(map(index, values))


def _padded(values: tuple[int, ...], filler: int) -> Triple:
    first, second, third = (*values, filler, filler, filler)[:3]
    return first, second, third


def _range(built: Built, size: Any, local: Any, offset: Any, scaled: bool) -> Range | None:
    dimensions = max(len(size), len(local)) if scaled and local is not None else len(size)
    if not 1 <= dimensions <= 3 or (offset is not None and len(offset) != dimensions):
        return None
    whole, start, group = _padded(size, 1), _padded(offset or (), 0), None
    if local is not None:
        group = _padded(local, 1)
        if (len(local) != dimensions and not scaled) or min(group) < 1 or math.prod(group) > built.max_group:
            return None
        if scaled:
            whole = _padded(tuple(count * each for count, each in zip(whole, group, strict=True)), 1)
        if any(
            n % each or each > most for n, each, most in zip(whole, group, built.max_extents, strict=False)
        ):
            return None
    if any(built.required_group) and group != built.required_group:
        return None
    if min(whole) < 1 or min(start) < 0 or max(whole) + max(start) >= 1 << 62:
        return None
    return Range(whole, group, start, dimensions)


def side(origin: Any, region: Triple, pitches: Any) -> Triple:
    """One side of a rectangular transfer, from PyOpenCL's arguments."""
    row, plane, _ = _padded(integers(pitches) or (), 0)
    row = row or region[0]
    plane = plane or row * region[1]
    x, y, z = _padded(integers(origin) or (), 0)
    return x + y * row + z * plane, row, plane


def rectangle(region: Any) -> Triple:
    return _padded(integers(region) or (), 1)


def copy(source: Any, target: Any, box: Box) -> Command | Unmodelled | None:
    if 0 in box.region:
        return None
    if not (_fits(source, box, box.source) and _fits(target, box, box.target)):
        return Unmodelled("A copy has pitches or offsets that do not fit its buffers.")
    (first, start), (second, other_start) = root_of(source), root_of(target)
    ends = start + box.end(box.source), other_start + box.end(box.target)
    if first.int_ptr == second.int_ptr and max(start + box.source[0], other_start + box.target[0]) < min(
        ends
    ):
        return Unmodelled("The two sides of a copy are interleaved in one buffer.", "", (source, target))
    return Command("copy", box, [source, target])


def fill(target: Any, pattern: Any, offset: int, size: int) -> Command | Unmodelled | None:
    raw, box = raw_bytes(pattern), Box.flat(size, 0, offset)
    if not size:
        return None
    if len(raw) not in (1, 2, 4, 8, 16, 32, 64, 128) or offset % len(raw) or size % len(raw):
        return Unmodelled("The pattern of a fill does not divide its offset and its size.")
    if not _fits(target, box, box.target):
        return Unmodelled("A fill does not fit its buffer.")
    return Command("fill", box, [target, raw])


def _fits(memory: Any, box: Box, own: Triple) -> bool:
    start, row, plane = own
    return (
        isinstance(memory, MEMORY)
        and memory.type == cl.mem_object_type.BUFFER
        and min(start, *box.region) >= 0
        and row >= box.region[0]
        and plane >= row * box.region[1]
        and plane % row == 0
        and box.end(own) <= memory.size
    )


def size_of(value: Any) -> int:
    return value.nbytes if isinstance(value, np.ndarray | np.generic) else memoryview(value).nbytes


def raw_bytes(value: Any) -> bytes:
    """A value's bytes as they lie in memory."""
    if isinstance(value, np.generic):
        return value.tobytes()
    view = value if isinstance(value, np.ndarray) else memoryview(value)
    if not (view.flags.forc if isinstance(view, np.ndarray) else view.contiguous):
        raise ValueError("it is not contiguous")
    return view.tobytes("A")
