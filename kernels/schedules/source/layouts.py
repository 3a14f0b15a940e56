"""Whether the accesses to a cell can be sent somewhere else, and where each element then lies."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache

import islpy as isl
import numpy as np

from ...frontends.opencl import syntax
from ...frontends.opencl.counting import count
from ...frontends.opencl.syntax import Builtin, Element, Routine, Variable
from ...frontends.opencl.types import Array, Pointer, Scalar, Special, Type, Vector
from . import sets
from .stages import Cell, Touch

VECTOR_ACCESSES = {f"{verb}{lanes}": lanes for verb in ("vload", "vstore") for lanes in (2, 3, 4, 8, 16)}
HALF_ACCESSES = frozenset({"vload_half", "vstore_half", "vstore_half_rte"})
"""What they access is held as its bits."""
_MOST_DISTANCES = 20_000


class ObstacleError(Exception):
    """Why a cell must stay in global memory, as a clause."""


@dataclass(frozen=True)
class Layout:
    """Element `e` lies at `e / stride % length` of a small array."""

    element: Type
    length: int = 1
    stride: int = 1

    @property
    def nbytes(self) -> int:
        return self.element.size * self.length


def element_type(cell: Cell) -> Type:
    """The type of the pieces that every access is made of."""
    if cell.is_image:
        raise ObstacleError("it is an image")
    kinds = [_site_type(touch) for touch in cell.touches]
    element = kinds[0]
    if any(kind != element for kind in kinds):
        element = element.element if isinstance(element, Vector) else element
    for touch, kind in zip(cell.touches, kinds, strict=True):
        site, routine = touch.access.site, touch.stage.analysis.routine
        whole = touch.access.nbytes == kind.size or isinstance(site, Builtin)
        others = [other for other in touch.stage.analysis.accesses if other.site is site]
        if any(touch.stage.cells.get(other.parameter) is not cell for other in others):
            raise ObstacleError(f"{touch} through a pointer that may also point elsewhere")
        if kind != element:
            by_lanes = isinstance(kind, Vector) and kind.element == element and whole
            if not by_lanes or (touch.writes and site not in _facts(routine).assigned):
                raise ObstacleError(f"{touch} as another type than the other kernels do")
        if not whole and direct_parameter(routine, site) is None:
            raise ObstacleError(f"{touch} in parts, through a computed pointer")
        if not (sets.is_aligned(touch.access.starts, touch.offset, element.size) if whole else True):
            raise ObstacleError(f"{touch} between its elements")
        if touch.offset % element.size:
            raise ObstacleError(f"{touch} through a sub-buffer that starts within an element")
        if touch.writes and not touch.units.range().is_subset(sets.box([cell.node.nbytes // cell.unit])):
            raise ObstacleError(f"{touch} perhaps past its end")
    return element


def _site_type(touch: Touch) -> Type:
    site = touch.access.site
    if isinstance(site, Element):
        pointer, kind = site.pointer.type, site.type
    else:
        pointer = site.arguments[-1].type
        if site.name in HALF_ACCESSES and site.arguments[0].type != Scalar("double"):
            return Scalar("ushort")
        if site.name not in VECTOR_ACCESSES or not isinstance(pointer, Pointer):
            raise ObstacleError(f"{touch} through {site.name}")
        kind = pointer.target
    if isinstance(kind, Array | Pointer | Special) or kind == Scalar("half"):
        raise ObstacleError(f"{touch} as a type that a private variable cannot have")
    if isinstance(pointer, Pointer) and pointer.volatile:
        raise ObstacleError(f"{touch} as volatile")
    return kind


def layout_for(element: Type, held: isl.Map, most_bytes: int) -> Layout:
    """The shortest array in which the elements that one owner holds do not meet."""
    most = most_bytes // element.size
    distances = held.reverse().apply_range(held).deltas().intersect(isl.Set("{ [d] : d > 0 }")).coalesce()
    if distances.is_empty():
        return Layout(element)
    span = distances.dim_max_val(0).to_python() + 1
    number = count(distances)
    if span <= most and 2 * number >= span - 1:
        return Layout(element, span)
    if number <= min(_MOST_DISTANCES, 8 * most):
        found: list[int] = []
        distances.foreach_point(lambda point: found.append(point.get_coordinate_val(_SET, 0).to_python()))
        stride = math.gcd(*found)
        steps = np.array(found) // stride
        for length in range(2, most + 1):
            if (steps % length).all():
                return Layout(element, length, stride)
    raise ObstacleError(f"more than {most_bytes:,} bytes of it would have to be held at once")


_SET = isl.dim_type.set


def direct_parameter(routine: Routine, site: Element | Builtin) -> int | None:
    """The parameter of the kernel that an access indexes as it was passed, if it does."""
    pointer = site.pointer if isinstance(site, Element) else site.arguments[-1]
    while isinstance(pointer, syntax.Cast) and _target(pointer.type) == _target(pointer.operand.type):
        pointer = pointer.operand
    if isinstance(pointer, syntax.Name) and pointer.variable not in _facts(routine).changed:
        parameters = routine.kernel.parameters
        return parameters.index(pointer.variable) if pointer.variable in parameters else None
    return None


def _target(kind: Type) -> Type | None:
    return kind.target if isinstance(kind, Pointer) else None


@dataclass(frozen=True)
class _Facts:
    assigned: frozenset[syntax.Expression]
    """The targets of plain assignments."""
    changed: frozenset[Variable]
    """The variables that are assigned, or whose address is taken."""


@lru_cache(maxsize=256)
def _facts(routine: Routine) -> _Facts:
    nodes = [node for function in (routine.kernel, *routine.helpers) for node in syntax.walk(function)]
    targets = [node.target for node in nodes if isinstance(node, syntax.Assign | syntax.Increment)]
    targets += [node.operand for node in nodes if isinstance(node, syntax.Unary) and node.op == "&"]
    return _Facts(
        frozenset(node.target for node in nodes if isinstance(node, syntax.Assign) and not node.op),
        frozenset(target.variable for target in targets if isinstance(target, syntax.Name)),
    )
