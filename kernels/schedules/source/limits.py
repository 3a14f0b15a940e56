"""Whether a fused kernel fits the compiler and the device."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...errors import Refusal
from ...frontends.opencl import syntax
from ...frontends.opencl.types import Pointer, Scalar, Vector
from ...graph.device import DeviceSpec
from .arrangement import Arrangement
from .assembly import FusedKernel
from .stages import MOST_CONSTANT_ARGUMENTS, MOST_CONSTANT_BYTES, Stage

_MOST_SYNTAX = 200_000
SPLIT = "Fuse it as two or more groups."
_RESERVED_LOCAL_BYTES = 64
"""For each array, for its alignment; and once for the driver."""


def size_refusals(nodes: tuple[str, ...], arrangement: Arrangement) -> Iterator[Refusal]:
    if sum(recipe.length for recipe in arrangement.recipes.values()) > _MOST_SYNTAX:
        reason = "The kernel would be too long to build, since a value is computed wherever it is read."
        yield Refusal("size", nodes, reason, SPLIT)


def device_refusals(
    nodes: tuple[str, ...], arrangement: Arrangement, kernel: FusedKernel, device: DeviceSpec
) -> Iterator[Refusal]:
    kinds = [parameter.variable.type for parameter in kernel.parameters]
    if (size := sum(max(kind.size, 8) for kind in kinds)) > (limit := device.max_argument_bytes):
        reason = f"The kernel needs {size:,} bytes of arguments; {device} allows {limit:,}."
        yield Refusal("arguments", nodes, reason, SPLIT)
    cells = [
        parameter.cell
        for parameter, kind in zip(kernel.parameters, kinds, strict=True)
        if parameter.cell and isinstance(kind, Pointer) and kind.space == "constant"
    ]
    if (constants := len(cells)) > MOST_CONSTANT_ARGUMENTS:
        reason = f"The kernel needs {constants} arguments in constant memory; a device need only allow 8."
        yield Refusal("arguments", nodes, reason, SPLIT)
    size = sum(cell.node.nbytes for cell in cells) + sum(each.variable.type.size for each in kernel.tables)
    if device.kind != "cpu" and size > MOST_CONSTANT_BYTES:
        reason = f"The kernels need {size:,} bytes of constant memory; a device need only have 65,536."
        yield Refusal("arguments", nodes, reason, SPLIT)
    frame = arrangement.frame
    arrays = [size * frame.copies(s) for s in arrangement.stages for size in s.local_arrays]
    if (size := local_bytes(arrays)) > (limit := device.local_memory_bytes):
        reason = f"The kernels need {size:,} bytes of local memory; {device} has {limit:,}."
        yield Refusal("local-memory", nodes, reason, SPLIT)
    x, y, z = kernel.range.local or (1, 1, 1)
    if x * y * z > device.max_work_group_size:
        reason = f"Work-groups of {x * y * z:,} are too large for {device}."
        yield Refusal("work-group", nodes, reason, "Place the kernels on another device.")
    if not device.has_float64 and (
        doubles := tuple(s.name for s in arrangement.problem.stages if _uses_float64(s))
    ):
        reason = f"{device} has no float64, which {', '.join(doubles)} need."
        yield Refusal("float64", doubles, reason, "Place them on another device, or compute in float32.")


def local_bytes(arrays: Sequence[int]) -> int:
    return sum(arrays) + _RESERVED_LOCAL_BYTES * (len(arrays) + 1)


def _uses_float64(stage: Stage) -> bool:
    routine, double = stage.analysis.routine, Scalar("double")
    nodes = (node for function in (routine.kernel, *routine.helpers) for node in syntax.walk(function))
    kinds = (node.type for node in nodes if isinstance(node, syntax.Expression))
    return any((kind.element if isinstance(kind, Vector) else kind) == double for kind in kinds)
