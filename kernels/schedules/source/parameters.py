"""The parameters of a fused kernel. What several stages take is passed once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, replace

import numpy as np

from ...frontends.opencl.calls import Argument, MemoryArgument, SamplerArgument, ValueArgument
from ...frontends.opencl.syntax import Binary, Cast, Expression, Literal, Variable
from ...frontends.opencl.types import INT, LONG, Array, Pointer, Scalar, Space, Special, Type
from .stages import Cell, Stage
from .unit import Unit, converted, named

BYTE = Scalar("uchar")


@dataclass(frozen=True)
class Parameter:
    variable: Variable
    argument: Argument
    """Its operand is yet to be numbered."""
    node: str | None = None
    cell: Cell | None = None


class Parameters:
    def __init__(self, unit: Unit, written: Collection[Cell], specialise: bool) -> None:
        self._unit, self._written, self._specialise = unit, written, specialise
        self._known: dict[Hashable, Parameter] = {}

    def among(self, used: Collection[Variable]) -> list[Parameter]:
        """Memory first."""
        found = [parameter for parameter in self._known.values() if parameter.variable in used]
        return sorted(found, key=lambda parameter: parameter.cell is None)

    def memory(self, cell: Cell, space: Space, target: Type | None = None) -> Variable:
        """A pointer to the start of a cell, to `target` if it is the first to be asked for."""

        def new() -> Parameter:
            element = BYTE if target is None or isinstance(target, Special | Array) else target
            kind = Pointer(element, space, const=space == "global" and cell not in self._written)
            return self._for_cell(cell, kind)

        return self._once((cell, space), new)

    def passed(self, stage: Stage, place: int) -> Expression:
        """What a stage gets for one of its parameters, other than local memory."""
        parameter, argument = stage.analysis.routine.kernel.parameters[place], stage.arguments[place]
        kind, unit = parameter.type, self._unit
        match argument:
            case MemoryArgument() if isinstance(kind, Pointer):
                pointer: Expression = named(self.memory(stage.cells[place], kind.space, kind.target))
                if argument.offset:
                    raw = replace(kind, target=BYTE)
                    pointer = Binary(raw, "+", converted(pointer, raw), Literal(LONG, argument.offset))
                is_alike = replace(kind, const=False) == pointer.type
                return pointer if is_alike else converted(pointer, kind)
            case MemoryArgument():
                cell = stage.cells[place]
                return named(self._once((cell, kind), lambda: self._for_cell(cell, kind)))
            case ValueArgument(operand, example):
                is_fixed = operand is None or (self._specialise and place in stage.pinned)
                if is_fixed and isinstance(kind, Scalar) and kind.dtype.kind in "iu":
                    return Literal(kind, int(np.frombuffer(example, kind.dtype)[0]))
                node = None if operand is None else stage.operands[operand]
                key = (node or example, kind)
                return named(
                    self._once(key, lambda: Parameter(unit.shared(parameter.name, kind), argument, node))
                )
            case SamplerArgument():
                return named(
                    self._once(argument, lambda: Parameter(unit.shared(parameter.name, kind), argument))
                )
        return Cast(kind, Literal(INT, 0))

    def _for_cell(self, cell: Cell, kind: Type) -> Parameter:
        variable = self._unit.shared(cell.name, kind)
        return Parameter(variable, MemoryArgument(0, 0, cell.node.nbytes), cell.last, cell)

    def _once(self, key: Hashable, new: Callable[[], Parameter]) -> Variable:
        if key not in self._known:
            self._known[key] = new()
        return self._known[key].variable
