"""From an arrangement to one kernel that calls each stage in turn."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ...frontends.opencl import syntax
from ...frontends.opencl.calls import LocalArgument, Range
from ...frontends.opencl.syntax import (
    Assign,
    Binary,
    Block,
    Builtin,
    Cast,
    Declare,
    Evaluate,
    Expression,
    Function,
    If,
    Literal,
    Predefined,
    Return,
    Statement,
    Unary,
    Variable,
)
from ...frontends.opencl.types import (
    INT,
    UINT,
    ULONG,
    VOID,
    Array,
    Pointer,
    Scalar,
    Space,
    Special,
    Vector,
    alignment_of,
)
from ..machine import Machine, ceil_div
from . import sets
from .arrangement import Arrangement
from .array_body import identifier
from .divergence import has_loops_and_may_diverge
from .formulas import Formulas, cast, integer_type
from .layouts import Layout
from .parameters import BYTE, Parameter, Parameters
from .recipes import Maker, Recipe
from .rewriting import Detour, Rewriter
from .stages import Cell, Stage, Touch
from .tidying import size_literal
from .turns import turns_for
from .unit import Unit, converted, decayed, element_at, mentioned, named
from .work_items import WORK_ITEM_FUNCTIONS, WorkItem, query, real_coordinate


@dataclass(frozen=True)
class FusedKernel:
    tables: tuple[Declare, ...]
    functions: tuple[Function, ...]
    body: Block
    parameters: tuple[Parameter, ...]
    restrict: frozenset[Variable]
    extensions: tuple[str, ...]
    range: Range


def assemble(arrangement: Arrangement, machine: Machine, specialise: bool) -> FusedKernel:
    return _Assembly(arrangement, machine, specialise).kernel()


class _Assembly:
    def __init__(self, arrangement: Arrangement, machine: Machine, specialise: bool) -> None:
        self.turns = turns_for(arrangement, machine)
        self.is_pocl = machine.device.platform == "Portable Computing Language"
        self.arrangement, self.frame, self.unit = arrangement, arrangement.frame, Unit()
        self.written = {cell for stage in arrangement.stages for cell in stage.touched(writes=True)}
        self.written -= arrangement.homes.keys()
        self.parameters = Parameters(self.unit, self.written, specialise)
        self.declared: list[Variable] = []
        self.called: list[Stage] = []
        self._functions: dict[Recipe | Maker, str] = {}

    def kernel(self) -> FusedKernel:
        arrangement, turns = self.arrangement, self.turns
        bindings: dict[Variable, Expression] = {}
        homes = {
            cell: self._storage(cell, home.layout, home.space, self.declared, bindings)
            for cell, home in arrangement.homes.items()
        }
        ids = [
            Variable(name, integer_type(n), const=True) for name, n in zip("xyz", turns.covered, strict=True)
        ]
        formulas = Formulas([named(variable) for variable in ids], sets.box(turns.covered))
        retyped = {cell for cell in self.written if len(set(map(_type_of, cell.touches))) > 1}

        steps: list[Statement] = []
        for stage in arrangement.stages:
            if stage in arrangement.barriers:
                steps.append(self._barrier())
            elif steps and any(touch.cell in retyped for touch in stage.touches):
                steps.append(Evaluate(Builtin(VOID, "FK_RETYPE", ())))
            detours = {touch: homes[touch.cell] for touch in stage.touches if touch.cell in homes}
            for touch in (touch for touch in stage.touches if touch in arrangement.recipes):
                detours[touch] = self._recomputed(arrangement.recipes[touch])
            guard, coordinates = self.frame.played(stage, formulas, turns.count == 1)
            call = Evaluate(self._call(stage, stage.name, coordinates, detours, bindings))
            steps.append(call if guard is None else If(guard, Block((call,))))

        used = mentioned(Block(tuple(steps)))
        head: list[Statement] = [Declare(variable) for variable in self.declared]
        if waits := arrangement.waits:
            head.append(Evaluate(Builtin(VOID, "FK_CAREFUL_BARRIERS", ())))
        for axis, variable in enumerate(ids):
            if axis == 0 and turns.count > 1:
                steps = [turns.around(variable, Block(tuple(steps)))]
            elif variable in used:
                head.append(
                    Declare(variable, Cast(variable.type, real_coordinate(turns.range, axis), implicit=True))
                )
        if self.is_pocl and not waits and has_loops_and_may_diverge([*head, *steps], self.unit.functions):
            head.insert(len(self.declared), _careful_loops(turns.range))
        parameters = self.parameters.among(used)

        # A compiler moves accesses through a `restrict` pointer past barriers and fences.
        shared = self.written if waits or any(s.analysis.has_effects for s in arrangement.stages) else retyped
        cells = [parameter.cell for parameter in parameters]
        restrict = frozenset(
            each.variable
            for each in parameters
            if isinstance(each.variable.type, Pointer)
            and each.cell not in shared
            and cells.count(each.cell) == 1
        )
        routines = dict.fromkeys(stage.analysis.routine for stage in self.called)
        return FusedKernel(
            tables=tuple(self.unit.tables.values()),
            functions=tuple(self.unit.functions.values()),
            body=Block((*head, *steps)),
            parameters=tuple(parameters),
            restrict=restrict,
            extensions=tuple(dict.fromkeys(name for own in routines for name in own.extensions)),
            range=turns.range,
        )

    def _barrier(self) -> Statement:
        fences = (Predefined(UINT, f"CLK_{space}_MEM_FENCE") for space in ("LOCAL", "GLOBAL"))
        return Evaluate(Builtin(VOID, "barrier", (Binary(UINT, "|", *fences),)))

    def _storage(
        self,
        cell: Cell,
        layout: Layout,
        space: Space,
        declared: list[Variable],
        bindings: dict[Variable, Expression],
    ) -> Detour:
        array = Variable(identifier(f"{cell.name}_{space}"), Array(layout.element, layout.length), space)
        pointer = self.unit.shared(array.name, Pointer(layout.element, space))
        declared.append(array)
        bindings[pointer] = decayed(array)
        return Detour(cell, layout.element, lambda number: element_at(named(pointer), _slot(layout, number)))

    def _call(
        self,
        stage: Stage,
        name: str,
        coordinates: Sequence[Expression] | None,
        detours: Mapping[Touch, Detour],
        bindings: Mapping[Variable, Expression],
    ) -> Expression:
        self.called.append(stage)
        given = {
            self.unit.shared(f"item_{axis}", integer_type(extent)): value
            for axis, extent, value in zip("xyz", stage.range.size, coordinates or (), strict=False)
        }
        same_groups = stage.range.local == self.frame.range.local
        item = WorkItem(stage.range, [named(variable) for variable in given] or None, same_groups)
        rewriter = Rewriter(
            self.unit, stage, item, detours, self.parameters.memory, partial(self._local, stage)
        )
        function, kept = rewriter.define(name)
        given = {variable: converted(value, variable.type) for variable, value in given.items()}
        arguments = [self._argument(stage, place) for place in kept]
        return self.unit.invoke(function, arguments, {**bindings, **given, **rewriter.bindings})

    def _argument(self, stage: Stage, place: int) -> Expression:
        parameter, argument = stage.analysis.routine.kernel.parameters[place], stage.arguments[place]
        if not isinstance(argument, LocalArgument):
            return self.parameters.passed(stage, place)
        assert isinstance(parameter.type, Pointer)
        target = BYTE if isinstance(parameter.type.target, Special) else parameter.type.target
        alignment = _local_alignment(stage)
        nbytes = ceil_div(argument.nbytes, step := math.lcm(alignment, target.size)) * step
        kind = Array(target, max(nbytes // target.size, 1))
        is_natural = isinstance(target, Scalar | Vector) and alignment <= target.size
        variable = Variable(parameter.name, kind, "local", alignment=None if is_natural else alignment)
        return converted(self._local(stage, variable), parameter.type)

    def _local(self, stage: Stage, variable: Variable) -> Expression:
        """Declares a copy for each of the stage's work-groups in the frame's, and points to this one's."""
        kind, copies = variable.type, self.frame.copies(stage)
        self.declared.append(own := replace(variable, type=Array(kind, copies) if copies > 1 else kind))
        place: Expression = named(own)
        if copies > 1:
            size = size_literal(math.prod(stage.range.local or ()))
            place = element_at(decayed(own), Binary(ULONG, "/", query("get_local_id", 0), size))
        if isinstance(kind, Array):
            return Cast(Pointer(kind.element, "local", volatile=own.volatile), place, implicit=True)
        return Unary(Pointer(kind, "local", volatile=own.volatile), "&", place)

    def _recomputed(self, recipe: Recipe) -> Detour:
        if recipe not in self._functions:
            is_plain = len(recipe.makers) == 1 and not recipe.from_memory
            self._functions[recipe] = self._maker(recipe.makers[0]) if is_plain else self._choice(recipe)
        name = self._functions[recipe]
        return Detour(recipe.cell, recipe.element, lambda number: self.unit.invoke(name, [number]))

    def _choice(self, recipe: Recipe) -> str:
        number = _number_of(recipe.cell, recipe.element.size)

        def alternatives() -> Iterator[Statement]:
            left = recipe.wanted
            for maker in recipe.makers:
                made = maker.owners.domain()
                answer = Return(self.unit.invoke(self._maker(maker), [named(number)]))
                test = Formulas([named(number)], left).test(made)
                yield answer if test is None else If(test, Block((answer,)))
                left = left.subtract(made)
            if recipe.from_memory:
                start = named(self.parameters.memory(recipe.cell, "global", recipe.element))
                pointer = converted(start, Pointer(recipe.element, "global", const=True))
                yield Return(element_at(pointer, named(number)))

        body = Block(tuple(alternatives()))
        return self.unit.define(Function(f"{recipe.cell.name}_at", recipe.element, (number,), body))

    def _maker(self, maker: Maker) -> str:
        if maker in self._functions:
            return self._functions[maker]
        stage, element = maker.stage, maker.layouts[maker.cell].element
        number = _number_of(maker.cell, element.size)
        declared: list[Variable] = []
        bindings: dict[Variable, Expression] = {}
        own = {
            cell: self._storage(cell, layout, "private", declared, bindings)
            for cell, layout in maker.layouts.items()
        }
        detours = {touch: own[touch.cell] for touch in maker.private}
        for touch in stage.touches:
            if touch not in detours and touch.cell in maker.inputs:
                detours[touch] = self._recomputed(maker.inputs[touch.cell])
        array = declared[list(own).index(maker.cell)]
        result = element_at(decayed(array), _slot(maker.layouts[maker.cell], named(number)))
        body: list[Statement] = [Declare(variable) for variable in declared]
        if maker.start:
            body.append(
                Evaluate(Assign(element, "", result, self._recomputed(maker.start).place(named(number))))
            )
        coordinates = Formulas([named(number)], maker.owners.domain()).values(maker.owners)
        body += [
            Evaluate(self._call(stage, f"{stage.name}_again", coordinates, detours, bindings)),
            Return(result),
        ]
        function = Function(f"{maker.cell.name}_from_{stage.name}", element, (number,), Block(tuple(body)))
        self._functions[maker] = self.unit.define(function)
        return self._functions[maker]


def _local_alignment(stage: Stage) -> int:
    """The most that any of its pointers to local memory needs, since one may be cast to another."""
    routine = stage.analysis.routine
    nodes = (node for function in (routine.kernel, *routine.helpers) for node in syntax.walk(function))
    kinds = (node.type for node in nodes if isinstance(node, Expression))
    return max(
        (alignment_of(kind.target) for kind in kinds if isinstance(kind, Pointer) and kind.space == "local"),
        default=1,
    )


def _number_of(cell: Cell, size: int) -> Variable:
    return Variable("element", integer_type(2 * cell.node.nbytes // size))


def _careful_loops(launched: Range) -> Statement:
    axis = launched.size.index(max(launched.size))
    end = launched.size[axis] + launched.offset[axis]
    arguments = query("get_global_id", axis), Literal(integer_type(end), end)
    return Evaluate(Builtin(VOID, "FK_CAREFUL_LOOPS", arguments))


def _slot(layout: Layout, number: Expression) -> Expression:
    if layout.length == 1 and not any(map(_has_effect, syntax.walk(number))):
        return Literal(INT, 0)
    kind = UINT if number.type == INT else ULONG
    slot = cast(number, kind)
    if layout.stride > 1:
        slot = Binary(kind, "/", slot, Literal(kind, layout.stride))
    return Binary(kind, "%", slot, Literal(kind, layout.length))


def _has_effect(node: syntax.Syntax) -> bool:
    if isinstance(node, Builtin):
        return node.name not in WORK_ITEM_FUNCTIONS
    return isinstance(node, Assign | syntax.Increment | syntax.Invoke)


def _type_of(touch: Touch) -> object:
    """Compilers take accesses of different types for accesses to different memory."""
    site = touch.access.site
    kernel = touch.stage.analysis.routine.kernel
    declared = kernel.parameters[touch.access.parameter].type
    target = declared.target if isinstance(declared, Pointer) else declared
    if isinstance(site, syntax.Element):
        return target, site.type
    return target, *dict.fromkeys(
        each.type.target for each in site.arguments if isinstance(each.type, Pointer)
    )
