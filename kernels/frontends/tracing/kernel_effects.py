"""What one call of a hand-written kernel does to its arrays."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, reduce

import islpy as isl

from ...errors import OutOfRangeError
from ..opencl.accesses import Access, Analysis, UnanalysableError
from ..opencl.analysis import analyse_call, written_parameters
from ..opencl.calls import Call, MemoryArgument
from ..opencl.symbolic.solver import effort
from ..opencl.syntax import Element, Function, Name, walk
from ..opencl.types import Pointer
from .kernel_arguments import Prototype
from .recorder import located

_MAX_OPERATIONS = 2_000_000


@dataclass(frozen=True)
class Effects:
    call: Call
    analysis: Analysis | None
    problem: str
    """Why there is no analysis."""
    written: frozenset[int]
    """The operands that it may write."""
    changed: frozenset[int]
    """Those of them that must be writable. A kernel that cannot be analysed may write through a `const`
    pointer, after a cast; it gets a copy of such an array if that cannot take the write."""

    @staticmethod
    def of(prototype: Prototype, call: Call) -> Effects:
        """Raises for an access that is certain to leave its array."""
        places = written_parameters(call)
        written = _operands(call, places)
        try:
            analysis = analyse_call(call)
        except UnanalysableError as error:
            kinds = {place: prototype.parameters[place].type for place in places}
            changed = [place for place, kind in kinds.items() if isinstance(kind, Pointer) and not kind.const]
            return Effects(call, None, str(error), written, _operands(call, changed))
        _check_bounds(prototype, call, analysis)
        return Effects(call, analysis, "", written, written)

    def places(self, operand: int) -> list[int]:
        arguments = enumerate(self.call.arguments)
        return [at for at, each in arguments if isinstance(each, MemoryArgument) and each.operand == operand]

    def replaces(self, operand: int, nbytes: int) -> bool:
        """Whether it certainly writes all of an operand, and reads nothing that was there before."""
        return self.analysis is not None and _replaces(self.analysis, tuple(self.places(operand)), nbytes)


def _check_bounds(prototype: Prototype, call: Call, analysis: Analysis) -> None:
    sizes = tuple(each.nbytes if isinstance(each, MemoryArgument) else 0 for each in call.arguments)
    if None in call.arguments:
        # The analysis leaves out accesses through null. A kernel that only indexes a pointer cannot tell null
        # from an array with no elements.
        arguments = tuple(
            MemoryArgument(0, 0, 0)
            if each is None and _only_indexes(analysis.routine.kernel, place)
            else each
            for place, each in enumerate(call.arguments)
        )
        with suppress(UnanalysableError):
            analysis = analyse_call(replace(call, arguments=arguments))
    if stray := _stray_access(analysis, sizes):
        access, address = stray
        origin, last = access.site.origin, address + access.nbytes - 1
        raise located(
            OutOfRangeError,
            f"This launch {access.kind}s bytes {address} to {last} of argument "
            f"{prototype.label(access.parameter)}, which has {sizes[access.parameter]} bytes."
            + (f"\n  at {origin}: {origin.text}" if origin else ""),
            "Pass a smaller range or a larger array, or let the kernel test its index.",
        )


def _only_indexes(kernel: Function, place: int) -> bool:
    nodes = list(walk(kernel))
    indexed = {node.pointer for node in nodes if isinstance(node, Element)}
    parameter = kernel.parameters[place]
    return all(node in indexed for node in nodes if isinstance(node, Name) and node.variable is parameter)


def _operands(call: Call, places: Iterable[int]) -> frozenset[int]:
    arguments = (call.arguments[place] for place in places)
    return frozenset(each.operand for each in arguments if isinstance(each, MemoryArgument))


@lru_cache(maxsize=256)
def _stray_access(analysis: Analysis, sizes: tuple[int, ...]) -> tuple[Access, int] | None:
    for access in (access for access in analysis.accesses if access.certain):
        outside = isl.Set(f"{{ [a] : a < 0 or a > {sizes[access.parameter] - access.nbytes} }}")
        stray = access.starts.intersect_range(outside)
        if not stray.is_empty():
            first = stray.range().lexmin().sample_point()
            return access, first.get_coordinate_val(isl.dim_type.set, 0).to_python()
    return None


@lru_cache(maxsize=256)
def _replaces(analysis: Analysis, places: tuple[int, ...], nbytes: int) -> bool:
    """False also if it is too hard to tell."""
    with suppress(isl.Error), effort(isl.DEFAULT_CONTEXT, _MAX_OPERATIONS):
        return _covers(analysis, places, nbytes)
    return False


def _covers(analysis: Analysis, places: tuple[int, ...], nbytes: int) -> bool:
    accesses = [access for access in analysis.accesses if access.parameter in places]
    if any(access.kind == "read" and not access.exposed.is_empty() for access in accesses):
        return False
    writes = [access for access in accesses if access.kind == "write" and access.certain]
    covered = (
        access.starts.range().apply(isl.Map(f"{{ [a] -> [b] : a <= b < a + {access.nbytes} }}"))
        for access in writes
    )
    everything = isl.Set(f"{{ [b] : 0 <= b < {nbytes} }}")
    return bool(writes) and everything.is_subset(reduce(isl.Set.union, covered))
