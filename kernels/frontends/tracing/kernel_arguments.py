"""The checks on a call of a hand-written kernel, which are the same with and without tracing."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import ArgumentError, Error
from ...graph.host import ScalarOverflowError
from ...graph.node import DType
from ..opencl.calls import Argument, Code, LocalArgument, Range, Triple, ValueArgument
from ..opencl.syntax import Variable
from ..opencl.types import VOID, Array, Pointer, Scalar, Special, Struct, Type, Vector
from .recorder import located
from .stand_in import concrete

_MAX_ID = 2**63 - 1


@dataclass(frozen=True)
class Prototype:
    """A kernel, as far as its caller must know it."""

    code: Code
    name: str
    parameters: tuple[Variable, ...]

    def label(self, place: int) -> str:
        return f"`{self.parameters[place].name or place + 1}` of kernel {self.name}"

    def takes_array(self, place: int) -> bool:
        kind = self.parameters[place].type
        return isinstance(kind, Pointer) and kind.space != "local"

    def check_count(self, given: int) -> None:
        if given != len(self.parameters):
            names = ", ".join(parameter.name for parameter in self.parameters)
            raise wrong(
                f"Kernel {self.name}({names}) takes {len(self.parameters)} arguments, but got {given}.",
                "Call it as kernel(global_size, local_size, *arguments), with no queue.",
            )

    def check_dtype(self, place: int, dtype: DType) -> None:
        pointer = self.parameters[place].type
        assert isinstance(pointer, Pointer)
        if pointer.target == VOID and not dtype.hasobject:
            return
        fitting = _element_dtypes(pointer.target)
        is_record = dtype.kind == "V" and dtype.itemsize == pointer.target.size and not dtype.hasobject
        if is_record and not isinstance(pointer.target, Scalar):
            return
        if fitting in ({dtype}, {np.dtype("u1")} if dtype.kind == "b" else None):
            return
        wanted = f"{fitting.pop()}" if len(fitting) == 1 else f"records of {pointer.target.size} bytes"
        raise wrong(
            f"Argument {self.label(place)} points to {wanted}, but the array holds {dtype}.",
            "Convert the array with astype, or change the parameter's type.",
        )

    def not_an_array(self, place: int, item: Any) -> Error:
        return wrong(
            f"Argument {self.label(place)} is a pointer, but got {_kind(item)}.",
            "Pass a NumPy array, an array from fk.to_device, or None for a null pointer.",
        )

    def overlap(self, first: int, second: int) -> Error:
        return wrong(
            f"Arguments `{self.parameters[first].name}` and {self.label(second)} overlap without being the "
            "same elements, and the kernel may write to one of them.",
            "Pass a copy of the one that is read, or pass the whole array and an offset.",
        )

    def read_only(self, place: int, what: str) -> Error:
        return wrong(
            f"Argument {self.label(place)} may be written, but is {what}.",
            "Pass a copy made with np.array(...), or declare the parameter const if it is only read.",
        )

    def plain(self, place: int, item: Any) -> Argument:
        """The argument for a parameter that takes no array, from a value that is not traced."""
        kind = self.parameters[place].type
        if isinstance(kind, Special):
            raise wrong(
                f"Argument {self.label(place)} has type {kind.name}, which fk.kernel cannot pass.",
                "Launch this kernel with PyOpenCL, under fk.capture or fk.fusing.",
            )
        if isinstance(kind, Pointer):
            if not isinstance(item, LocalArgument) or item.nbytes <= 0:
                raise wrong(
                    f"Argument {self.label(place)} points to local memory, but got {_kind(item)}.",
                    "Pass pyopencl.LocalMemory(nbytes), with at least one byte.",
                )
            return item
        if isinstance(kind, Scalar):
            return ValueArgument(None, self.scalar(place, item, kind.dtype).tobytes())
        is_record = isinstance(item, np.ndarray | np.void) and item.dtype.kind == "V"
        if is_record and item.nbytes == kind.size and not item.dtype.hasobject:
            return ValueArgument(None, item.tobytes())
        is_sequence = isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim == 1)
        if isinstance(kind, Vector) and is_sequence and len(item) == kind.count:
            lanes = b"".join(self.scalar(place, lane, kind.element.dtype).tobytes() for lane in item)
            return ValueArgument(None, lanes.ljust(kind.size, b"\0"))
        numbers = f"{kind.count} numbers, or " if isinstance(kind, Vector) else ""
        raise wrong(
            f"Argument {self.label(place)} is a {'vector' if numbers else 'struct'}, but got {_kind(item)}.",
            f"Pass {numbers}a NumPy record of {kind.size} bytes.",
        )

    def scalar(self, place: int, item: Any, dtype: DType) -> np.generic:
        number = item[()] if isinstance(item, np.ndarray) and item.ndim == 0 else item
        whole = isinstance(number, int | np.integer | np.bool_)
        if not whole and not (dtype.kind == "f" and isinstance(number, float | np.floating)):
            raise wrong(
                f"Argument {self.label(place)} has type {dtype}, but got {_kind(item)}.",
                "Pass a number." if dtype.kind == "f" else "Pass an integer.",
            )
        try:
            with np.errstate(over="raise", under="ignore", invalid="ignore"):
                converted: np.generic = dtype.type(number if dtype.kind == "f" else int(number))
        except (OverflowError, FloatingPointError):
            problem = f"Argument {self.label(place)} has type {dtype}, which cannot hold {number}."
            raise located(ScalarOverflowError, problem, "Give the parameter a wider type.") from None
        return converted


def wrong(problem: str, way_out: str) -> Error:
    return located(ArgumentError, problem, way_out)


def _kind(item: Any) -> str:
    if isinstance(item, LocalArgument):
        return f"{item.nbytes} bytes of local memory"
    return "None" if item is None else f"a value of type {item.__class__.__name__}"


def _element_dtypes(kind: Type) -> set[DType]:
    if isinstance(kind, Struct):
        return set().union(*(_element_dtypes(field.type) for field in kind.fields))
    if isinstance(kind, Vector | Array):
        return _element_dtypes(kind.element)
    return {kind.dtype if isinstance(kind, Scalar) else np.dtype(np.uint64)}


def launch_range(global_size: Any, local_size: Any, global_offset: Any) -> Range:
    """Traced sizes are pinned."""
    size = _extents("global_size", global_size, least=0)
    local = None if local_size is None else _extents("local_size", local_size, least=1)
    offset = (0,) * len(size) if global_offset is None else _extents("global_offset", global_offset, least=0)
    for name, other in (("local_size", local or size), ("global_offset", offset)):
        if len(other) != len(size):
            raise wrong(
                f"{name} {other} and global_size {size} have different numbers of dimensions.",
                "Give both the same number, or pass None.",
            )
    if local and any(extent % part for extent, part in zip(size, local, strict=True)):
        raise wrong(
            f"local_size {local} does not divide global_size {size}.",
            "Round the global size up and let the kernel test its id, or pass None as the local size.",
        )
    return Range(_triple(size, 1), _triple(local, 1) if local else None, _triple(offset, 0), len(size))


def _extents(name: str, given: Any, least: int) -> tuple[int, ...]:
    given = concrete(given)
    try:
        found = tuple(map(operator.index, given if np.iterable(given) else (given,)))
    except TypeError:
        found = ()
    if not 1 <= len(found) <= 3 or not all(least <= extent <= _MAX_ID for extent in found):
        raise wrong(
            f"{name} must be one, two or three integers of at least {least}, not {given!r}.",
            "Call the kernel as kernel(global_size, local_size, *arguments), with no queue.",
        )
    return found


def _triple(extents: tuple[int, ...], filler: int) -> Triple:
    x, y, z = (*extents, filler, filler)[:3]
    return x, y, z
