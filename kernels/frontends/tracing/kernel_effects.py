"""What one call of a hand-written kernel does to its arrays."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache, reduce

import islpy as isl

from ...errors import OutOfRangeError
from ..opencl.accesses import Access, Analysis, UnanalysableError
from ..opencl.analysis import analyse_call, written_parameters
from ..opencl.calls import Call, MemoryArgument
from .kernel_arguments import Prototype
from .recorder import located


@dataclass(frozen=True)
class Effects:
    call: Call
    analysis: Analysis | None
    problem: str
    """Why there is no analysis."""
    written: frozenset[int]
    """The operands that it may write."""

    @staticmethod
    def of(prototype: Prototype, call: Call) -> Effects:
        """Raises for an access that is certain to leave its array."""
        arguments = [call.arguments[place] for place in written_parameters(call)]
        written = frozenset(each.operand for each in arguments if isinstance(each, MemoryArgument))
        try:
            analysis = analyse_call(call)
        except UnanalysableError as error:
            return Effects(call, None, str(error), written)
        sizes = tuple(each.nbytes if isinstance(each, MemoryArgument) else 0 for each in call.arguments)
        if stray := _stray_access(analysis, sizes):
            access, address = stray
            origin, size = access.site.origin, sizes[access.parameter]
            raise located(
                OutOfRangeError,
                f"This launch {access.kind}s bytes {address} to {address + access.nbytes - 1} "
                f"of argument {prototype.label(access.parameter)}, which has {size} bytes."
                + (f"\n  at {origin}: {origin.text}" if origin else ""),
                "Pass a smaller range or a larger array, or let the kernel test its index.",
            )
        return Effects(call, analysis, "", written)

    def places(self, operand: int) -> list[int]:
        arguments = enumerate(self.call.arguments)
        return [at for at, each in arguments if isinstance(each, MemoryArgument) and each.operand == operand]

    def replaces(self, operand: int, nbytes: int) -> bool:
        """Whether it certainly writes all of an operand, and reads nothing that was there before."""
        return self.analysis is not None and _replaces(self.analysis, tuple(self.places(operand)), nbytes)


@lru_cache(maxsize=256)
def _stray_access(analysis: Analysis, sizes: tuple[int, ...]) -> tuple[Access, int] | None:
    for access in (access for access in analysis.accesses if access.certain):
        outside = isl.Set(f"{{ [a] : a < 0 or a > {sizes[access.parameter] - access.nbytes} }}")
        stray = access.starts.intersect_range(outside)
        if not stray.is_empty():
            return access, stray.range().lexmin().sample_point().get_coordinate_val(
                isl.dim_type.set, 0
            ).to_python()
    return None


@lru_cache(maxsize=256)
def _replaces(analysis: Analysis, places: tuple[int, ...], nbytes: int) -> bool:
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
