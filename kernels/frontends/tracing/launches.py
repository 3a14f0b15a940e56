"""Records a call of a hand-written kernel as a launch and its results.

The kernel sees each array as its elements in C order. What it may write, it gets as a copy; `ownership` takes
away the copies that turn out to be needless.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...graph.kinds import HOST, VIEWS
from ...graph.sharing import is_device_array
from ..opencl.calls import Argument, Call, MemoryArgument, Range, ValueArgument
from ..opencl.types import Scalar
from . import values
from .kernel_arguments import Prototype
from .kernel_effects import Effects
from .masked import Masked
from .operands import as_tracer
from .recorder import Value, current, refusal
from .scalars import HostScalar, is_scalar
from .stand_in import StandIn, are_knowable, concrete
from .tracer import Tracer


def record_launch(prototype: Prototype, launched: Range, items: Sequence[Any]) -> None:
    arrays: list[Tracer] = []
    scalars: dict[int, Value] = {}
    arguments = [_argument(prototype, place, item, arrays, scalars) for place, item in enumerate(items)]
    if not launched.items:
        return
    effects = Effects.of(prototype, Call(prototype.code, prototype.name, launched, tuple(arguments)))
    _check_writes(prototype, arrays, effects)

    recorder = current()
    memory = [_memory(prototype, array, number, effects) for number, array in enumerate(arrays)]
    operands: dict[Value, Value] = {}  # Two arrays that are only read may hold one value.
    slots = [_slot(operands, value) for value in memory]
    for place, argument in enumerate(arguments):
        if isinstance(argument, MemoryArgument):
            arguments[place] = replace(argument, operand=slots[argument.operand])
        elif place in scalars and effects.analysis and place in effects.analysis.pinned:
            recorder.pin(scalars[place])
        elif place in scalars and isinstance(argument, ValueArgument):
            arguments[place] = replace(argument, operand=_slot(operands, scalars[place]))
    attrs = {
        "call": replace(effects.call, arguments=tuple(arguments)),
        "segment": 0,
        "problem": effects.problem,
    }
    launch = recorder.add("launch", operands.values(), (), np.dtype(np.uint8), attrs, stem=prototype.name)
    recorder.launch_reads[launch] = memory

    results = {}
    for number in sorted(effects.written):
        array, stem = arrays[number], _name(prototype, effects, number)
        attrs = {"operand": slots[number]}
        results[number] = recorder.add("result", [launch], array.shape, array.dtype, attrs, stem=stem)
    for number, result in results.items():
        if number in effects.changed or _takes_writes(arrays[number]):
            arrays[number].write(result)


def _name(prototype: Prototype, effects: Effects, number: int) -> str:
    """Of the first parameter that takes an array."""
    place = effects.places(number)[0]
    return prototype.parameters[place].name or str(place + 1)


def _takes_writes(array: Tracer) -> bool:
    is_followed = array.steps is not None and not array.storage.maybe_shared
    return is_followed and array.writable and not array.is_scalar and not array.storage.closed_over


def _slot(operands: dict[Value, Value], value: Value) -> int:
    operands.setdefault(value.behind_reshapes(), value)
    return list(operands).index(value.behind_reshapes())


def _argument(
    prototype: Prototype, place: int, item: Any, arrays: list[Tracer], scalars: dict[int, Value]
) -> Argument:
    """Adds the item to `arrays` if it is new memory, or to `scalars` if it can change from call to call."""
    if prototype.takes_array(place):
        if item is None:
            return None
        if not isinstance(item, StandIn) and is_device_array(item):
            raise refusal(
                f"Argument {prototype.label(place)} is a device array from outside the traced function.",
                "Pass it to the function as an argument.",
            )
        if not isinstance(item, np.ndarray | np.generic | Masked):
            raise prototype.not_an_array(place, item)
        array = Tracer.result(values.literal(item), ()) if is_scalar(item) else as_tracer(item)
        prototype.check_dtype(place, array.dtype)
        if not array.size:
            return None
        number = next((n for n, other in enumerate(arrays) if _same_elements(array, other)), len(arrays))
        if number == len(arrays):
            arrays.append(array)
        elif array.writable and not arrays[number].writable:
            arrays[number] = array
        return MemoryArgument(number, 0, array.nbytes)

    kind = prototype.parameters[place].type
    if isinstance(kind, Scalar) and isinstance(item, HostScalar | Tracer) and not item.is_known:
        value = item.read()
        if value.op in HOST and value.op != "literal":
            example = prototype.scalar(place, value.example, kind.dtype)
            if kind.dtype.kind != "f" and isinstance(value.example, np.integer):  # Or it would wrap round.
                value = values.host_scalar("operator.index", [value])
            scalars[place] = values.host_scalar("convert", [value], kind.dtype)
            return ValueArgument(None, example.tobytes())
    if not are_knowable(item):
        raise refusal(
            f"Argument {prototype.label(place)} takes no array, but gets one, or a value computed from one.",
            "Declare the parameter as a pointer to global memory, and read its first element.",
        )
    return prototype.plain(place, concrete(item))


def _memory(prototype: Prototype, array: Tracer, number: int, effects: Effects) -> Value:
    is_written = number in effects.written
    if is_written and effects.replaces(number, array.nbytes):
        stem = f"empty_{_name(prototype, effects, number)}"
        return current().add("empty", (), array.shape, array.dtype, stem=stem)
    value = array.read()
    if not is_written and value.behind_reshapes().op not in HOST | VIEWS:
        return value
    return values.copy(value, "fill" if value.behind_views().op in HOST else None)


def _check_writes(prototype: Prototype, arrays: list[Tracer], effects: Effects) -> None:
    for number in effects.changed:
        array, place = arrays[number], effects.places(number)[0]
        if array.is_scalar:
            raise prototype.read_only(place, "a scalar")
        if not array.writable:
            raise prototype.read_only(place, "read-only")
        if array.storage.closed_over:
            raise refusal(
                f"Argument {prototype.label(place)} may be written, but is an array from outside the traced "
                "function, so the write would be lost.",
                "Pass the array to the function, or declare the parameter const if it is only read.",
            )
    for first, second in itertools.combinations(range(len(arrays)), 2):
        if effects.changed & {first, second} and _may_overlap(arrays[first], arrays[second]):
            raise prototype.overlap(effects.places(first)[0], effects.places(second)[0])


def _same_storage(first: Tracer, second: Tracer) -> bool:
    twins = (alias.target for alias in first.storage.aliases if alias.is_exact)
    return second.storage in (first.storage, *twins)


def _same_elements(first: Tracer, second: Tracer) -> bool:
    if first is second:
        return True
    if not _same_storage(first, second) or first.size != second.size or None in (first.steps, second.steps):
        return False
    return first.steps == second.steps or np.array_equal(_positions(first), _positions(second))


def _may_overlap(first: Tracer, second: Tracer) -> bool:
    if not _same_storage(first, second):
        return second.storage in _linked(first)
    if first.steps is None or second.steps is None:
        return True
    taken = np.zeros(first.storage.shape, bool).reshape(-1)
    taken[_positions(first)] = True
    return bool(taken[_positions(second)].any())


def _linked(array: Tracer) -> list[Any]:
    """The other storages that are, or may be, partly the same memory."""
    found = [array.storage]
    for storage in found:
        found += [other for other in storage.maybe_shared if other not in found]
    return [*found, *(alias.target for storage in found for alias in storage.aliases)]


def _positions(array: Tracer) -> NDArray[Any]:
    """Where each element lies in its storage."""
    size = int(np.prod(array.storage.shape))
    positions = np.arange(size, dtype=np.min_scalar_type(size)).reshape(array.storage.shape)
    for step in array.steps or ():
        positions = step.show(positions)
    return positions.reshape(-1)
