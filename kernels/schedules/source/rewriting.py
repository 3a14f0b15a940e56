"""A kernel as a function: it is given its ids and its local memory, and some accesses go elsewhere."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...frontends.opencl import syntax
from ...frontends.opencl.syntax import (
    Assign,
    Binary,
    Block,
    Builtin,
    Cast,
    Compose,
    Declare,
    Element,
    Evaluate,
    Expression,
    Function,
    Invoke,
    Literal,
    Name,
    Operation,
    Return,
    Swizzle,
    Variable,
)
from ...frontends.opencl.types import DTYPES, LONG, Array, Pointer, Scalar, Space, Type, Vector
from .formulas import cast, integer_type
from .layouts import HALF_ACCESSES, VECTOR_ACCESSES, direct_parameter
from .stages import Cell, Stage, Touch
from .tidying import tidied
from .unit import Unit, converted, element_at, mentioned, named
from .work_items import WORK_ITEM_FUNCTIONS, WorkItem

_HALF, _BITS = DTYPES["half"], DTYPES["ushort"]


@dataclass(frozen=True, eq=False)
class Detour:
    """Where the accesses to a cell go instead."""

    cell: Cell
    element: Type
    place: Callable[[Expression], Expression]
    """From the number of an element to something that can be read, and assigned if the cell is written."""

    @property
    def index_type(self) -> Scalar:
        return integer_type(2 * self.cell.node.nbytes // self.element.size)


class Rewriter:
    def __init__(
        self,
        unit: Unit,
        stage: Stage,
        item: WorkItem,
        detours: Mapping[Touch, Detour],
        memory: Callable[[Cell, Space], Variable],
        local: Callable[[Variable], Expression],
    ) -> None:
        """`local` has the kernel declare a variable in local memory, as no function can, and points to it."""
        self._local = local
        self._unit, self._stage, self._item, self._memory = unit, stage, item, memory
        self._routine = stage.analysis.routine
        self._sites: dict[syntax.Syntax, tuple[Touch, Detour]] = {
            touch.access.site: (touch, detour) for touch, detour in detours.items()
        }
        self._helpers: dict[str, str] = {}
        self._tables: dict[Variable, Variable] = {}
        self._vectors: dict[tuple[Detour, Vector, bool], str] = {}
        self._lent: dict[Variable, Variable] = {}
        self.bindings: dict[Variable, Expression] = {}

    def define(self, name: str) -> tuple[str, list[int]]:
        """The function's name, and the places of the kernel's parameters that it still has."""
        for table in self._routine.tables:
            self._tables[table.variable] = self._unit.table(syntax.rebuilt(table, self._rewrite))
        for helper in self._routine.helpers:
            self._helpers[helper.name] = self._unit.define_once(self._rewrite(helper))
        kernel: Function = self._rewrite(self._routine.kernel)
        used = mentioned(kernel)
        kept = [place for place, parameter in enumerate(kernel.parameters) if parameter in used]
        parameters = tuple(kernel.parameters[place] for place in kept)
        return self._unit.define(replace(kernel, name=name, parameters=parameters)), kept

    def _rewrite(self, node: Any) -> Any:
        match node:
            case Element() | Builtin() if node in self._sites:
                return self._redirect(node)
            case Assign(target=Element() as target) if self._is_split(target):
                return self._redirect(target, self._rewrite(node.value))
            case Builtin(name=name) if name in WORK_ITEM_FUNCTIONS:
                return self._item.answer(syntax.rebuilt(node, self._rewrite), self._unit)
            case Name(variable=variable) if variable in self._tables:
                return replace(node, variable=self._tables[variable])
            case Invoke():
                return self._unit.invoke(
                    self._helpers[node.function], list(map(self._rewrite, node.arguments))
                )
            case Declare(variable=Variable(space="local") as variable):
                self._lend(variable)
                return Block()
            case Block():
                statements = map(self._rewrite, node.statements)
                return replace(node, statements=tuple(s for s in statements if not _is_empty(s)))
            case Cast(operand=Name(variable=variable, type=Array())) if variable in self._lent:
                return converted(named(self._lent[variable]), node.type)
            case Name(variable=variable) if variable in self._lent:
                whole = Pointer(variable.type, "local", volatile=variable.volatile)
                return element_at(converted(named(self._lent[variable]), whole))
        return tidied(syntax.rebuilt(node, self._rewrite))

    def _lend(self, variable: Variable) -> None:
        pointer = self._local(variable)
        self._lent[variable] = self._unit.shared(variable.name, pointer.type)
        self.bindings[self._lent[variable]] = pointer

    def _is_split(self, site: Element) -> bool:
        return site in self._sites and site.type != self._sites[site][1].element

    def _redirect(self, site: Element | Builtin, stored: Expression | None = None) -> Expression:
        touch, detour = self._sites[site]
        if isinstance(site, Builtin) and site.name in HALF_ACCESSES:
            bits = detour.place(self._number(touch, detour, site.arguments[-1], site.arguments[-2], 1))
            if not touch.writes:
                return Operation(site.type, "from_half_bits", (bits,), (_BITS,), _HALF)
            value = self._rewrite(site.arguments[0])
            return Assign(
                bits.type, "", bits, Operation(bits.type, "to_half_bits", (value,), (_HALF,), _BITS)
            )
        if isinstance(site, Element):
            kind, lanes = site.type, site.type.size // detour.element.size
            number = self._number(touch, detour, site.pointer, site.index, lanes)
        else:
            assert isinstance(detour.element, Scalar)
            kind = Vector(detour.element, VECTOR_ACCESSES[site.name])
            stored = self._rewrite(site.arguments[0]) if touch.writes else None
            number = self._number(touch, detour, site.arguments[-1], site.arguments[-2], kind.count)
        if kind == detour.element:
            return detour.place(number)
        assert isinstance(kind, Vector)
        function = self._by_lanes(detour, kind, stored is not None)
        return self._unit.invoke(function, [number] if stored is None else [number, stored])

    def _number(
        self, touch: Touch, detour: Detour, pointer: Expression, index: Expression, lanes: int
    ) -> Expression:
        """Of the first element that is accessed, counted from the start of the cell."""
        kind = detour.index_type
        number = tidied(cast(self._rewrite(index), kind))
        if lanes > 1:
            number = Binary(kind, "*", number, Literal(kind, lanes))
        if direct_parameter(self._routine, touch.access.site) is not None:
            first = touch.offset // detour.element.size
            return Binary(kind, "+", number, Literal(kind, first)) if first else number
        assert isinstance(pointer.type, Pointer)
        space: Space = "constant" if pointer.type.space == "constant" else "global"
        plain = Pointer(detour.element, space, const=True)
        start = converted(named(self._memory(detour.cell, space)), plain)
        distance = Binary(LONG, "-", converted(self._rewrite(pointer), plain), start)
        return Binary(kind, "+", cast(distance, kind), number)

    def _by_lanes(self, detour: Detour, kind: Vector, stores: bool) -> str:
        """A function that loads or stores a vector one element at a time."""
        if (detour, kind, stores) not in self._vectors:
            first, value = Variable("first", detour.index_type), Variable("value", kind)
            places = [
                detour.place(Binary(first.type, "+", named(first), Literal(first.type, lane)))
                for lane in range(kind.count)
            ]
            body: list[syntax.Statement] = [Return(Compose(kind, tuple(places)))]
            if stores:
                lanes = (Swizzle(kind.element, named(value), (lane,)) for lane in range(kind.count))
                body = [Evaluate(Assign(kind.element, "", *pair)) for pair in zip(places, lanes, strict=True)]
                body.append(Return(named(value)))
            name = f"{'store' if stores else 'load'}{kind.count}_{detour.cell.name}"
            function = Function(name, kind, (first, value) if stores else (first,), Block(tuple(body)))
            self._vectors[detour, kind, stores] = self._unit.define(function)
        return self._vectors[detour, kind, stores]


def _is_empty(statement: syntax.Statement) -> bool:
    return isinstance(statement, Block) and not statement.statements
