"""A group as a sequence of stages, each a kernel with a range of its own, and the memory that they touch."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, product
from typing import TypeGuard

import islpy as isl

from ...errors import FusionError, Refusal
from ...frontends.opencl import syntax
from ...frontends.opencl.accesses import Access, Analysis, UnanalysableError
from ...frontends.opencl.analysis import analyse, analyse_call
from ...frontends.opencl.calls import Argument, Call, LocalArgument, MemoryArgument, Range
from ...frontends.opencl.constants import with_global_arguments
from ...frontends.opencl.lockstep import groups_keep_step
from ...frontends.opencl.types import Pointer
from ...frontends.opencl.widening import widened
from ...graph.graph import Graph
from ...graph.node import Node
from . import sets
from .arrays import array_launch

MOST_CONSTANT_ARGUMENTS, MOST_CONSTANT_BYTES = 8, 65_536
"""What every device allows, and most GPUs no more."""


@dataclass(eq=False)
class Cell:
    """The memory of one buffer or image, through all the values that the group gives it."""

    node: Node
    """The first value in it, whose name it goes by."""
    last: str
    """The value that it holds after the group."""
    touches: list[Touch] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def is_image(self) -> bool:
        return "image" in self.node.attrs

    @cached_property
    def unit(self) -> int:
        """The most bytes that no access splits. Sets of addresses count in these, which keeps them simple."""
        unit = math.gcd(*(touch.access.nbytes for touch in self.touches)) or 1
        for touch in self.touches:
            while not sets.is_aligned(touch.access.starts, touch.offset, unit):
                unit = unit // 2 if unit % 2 == 0 else 1
        return unit


@dataclass(frozen=True, eq=False)
class Touch:
    """An access, in terms of the cell that its argument points into."""

    stage: Stage
    access: Access
    cell: Cell
    offset: int

    @property
    def writes(self) -> bool:
        return self.access.kind == "write"

    @property
    def is_constant(self) -> bool:
        kind = self.stage.analysis.routine.kernel.parameters[self.access.parameter].type
        return isinstance(kind, Pointer) and kind.space == "constant"

    @cached_property
    def units(self) -> isl.Map:
        return self.pieces(self.cell.unit)

    @cached_property
    def exposed_units(self) -> isl.Map:
        return self.pieces(self.cell.unit, exposed=True)

    def pieces(self, size: int, *, exposed: bool = False) -> isl.Map:
        """From a work-item to the pieces of the cell, of `size` bytes each, that it touches."""
        starts = self.access.exposed if exposed and not self.writes else self.access.starts
        if size == self.access.nbytes == self.cell.unit:
            return starts.apply_range(sets.relation(f"[a] -> [e] : {size}e = a + {self.offset}"))
        return sets.pieces(starts, self.offset, self.access.nbytes, size)

    def __str__(self) -> str:
        origin = self.access.site.origin
        where = f" at {origin}" + (f" (`{origin.text}`)" if origin.text else "") if origin else ""
        return f"{self.stage.name} {self.access.kind}s {self.cell.name}{where}"


@dataclass(eq=False)
class Stage:
    name: str
    """The node that it stands for: a launch, or an array node that it stores."""
    analysis: Analysis
    range: Range
    arguments: tuple[Argument, ...]
    operands: tuple[str, ...]
    pinned: frozenset[int]
    options: tuple[str, ...] | None = None
    """Those of a user's build."""
    cells: dict[int, Cell] = field(default_factory=dict)
    """By parameter."""
    touches: list[Touch] = field(default_factory=list)

    @cached_property
    def local_arrays(self) -> list[int]:
        """The bytes of each."""
        declared = (node.variable for node in syntax.walk(self.analysis.routine.kernel) if _is_local(node))
        passed = [each.nbytes for each in self.arguments if isinstance(each, LocalArgument)]
        return [*passed, *(variable.type.size for variable in declared)]

    @cached_property
    def can_share_a_group(self) -> bool:
        """Whether several of its work-groups can be one, each with its own copy of local memory."""
        declared = (node.variable for node in syntax.walk(self.analysis.routine.kernel) if _is_local(node))
        if any(variable.type.size % (variable.alignment or 1) for variable in declared):
            return False
        return groups_keep_step(self.analysis, self.range, self.arguments)

    def on(self, cell: Cell, *, writes: bool) -> list[Touch]:
        return [touch for touch in self.touches if touch.cell is cell and touch.writes == writes]

    def touched(self, *, writes: bool) -> list[Cell]:
        return list(dict.fromkeys(touch.cell for touch in self.touches if touch.writes == writes))


def _is_local(node: syntax.Syntax) -> TypeGuard[syntax.Declare]:
    return isinstance(node, syntax.Declare) and node.variable.space == "local"


def stages_of(
    graph: Graph, nodes: Sequence[str], strict: bool, independent: Collection[tuple[str, str]]
) -> tuple[list[Stage], list[Cell]]:
    """Raises FusionError for all the nodes that cannot be a stage."""
    stages = _stages(graph, nodes, strict)
    cells = connect(graph, stages)
    narrow = _paired_by_assertion(graph, stages, independent)
    movable = _out_of_constant_memory(stages)
    if not narrow and not movable:
        return stages, cells
    stages = [
        launch_stage(graph[stage.name], widen=stage not in narrow, keep_constant=stage not in movable)
        if stage in narrow or stage in movable
        else replace(stage, cells={}, touches=[])
        for stage in stages
    ]
    return stages, connect(graph, stages)


def _paired_by_assertion(
    graph: Graph, stages: Sequence[Stage], independent: Collection[tuple[str, str]]
) -> set[Stage]:
    """An assertion about two launches of one size speaks of their work-items, so these must stay whole."""
    launches = {stage.name: stage for stage in stages if stage.options is not None}
    found: set[Stage] = set()
    for names in independent:
        if all(name in launches for name in names):
            first, second = (launches[name] for name in names)
            is_alike = len({graph[name].attrs["call"].range.items for name in names}) == 1
            if is_alike and any(
                one.cell is other.cell
                and (one.writes or other.writes)
                and not (one.access.located and other.access.located)
                for one, other in product(first.touches, second.touches)
            ):
                found |= {first, second}
    return found


def _out_of_constant_memory(stages: Sequence[Stage]) -> set[Stage]:
    """Those whose constant arguments the group writes; or all that have some, if they do not fit."""
    cells = {cell for stage in stages for cell in _constant_cells(stage)}
    tables = {table.variable for stage in stages for table in stage.analysis.routine.tables}
    nbytes = sum(cell.node.nbytes for cell in cells) + sum(table.type.size for table in tables)
    is_full = len(cells) > MOST_CONSTANT_ARGUMENTS or nbytes > MOST_CONSTANT_BYTES
    return {
        stage
        for stage in stages
        for cell in _constant_cells(stage)
        if is_full or any(touch.writes for touch in cell.touches)
    }


def _constant_cells(stage: Stage) -> Iterator[Cell]:
    for place, cell in stage.cells.items():
        kind = stage.analysis.routine.kernel.parameters[place].type
        if isinstance(kind, Pointer) and kind.space == "constant":
            yield cell


def _stages(graph: Graph, nodes: Sequence[str], strict: bool) -> list[Stage]:
    stages: list[Stage] = []
    refusals: list[Refusal] = []
    for is_launch, members in groupby(nodes, lambda name: graph[name].op == "launch"):
        run = tuple(members)
        for name in run if is_launch else _roots(graph, run):
            try:
                if is_launch:
                    stages.append(launch_stage(graph[name], widen=True))
                else:
                    stages.append(_array_stage(graph, run, name, strict))
            except FusionError as error:
                refusals += error.refusals
            except UnanalysableError as error:
                fix = "Leave it out of the selection; it runs correctly by itself."
                refusals.append(
                    Refusal("opaque", (name,), f"{name} cannot be analysed: {sentence(error)}", fix)
                )
    if refusals:
        raise FusionError(tuple(refusals))
    return [stage for stage in stages if stage.range.items]


def launch_stage(node: Node, *, widen: bool, keep_constant: bool = True) -> Stage:
    call: Call = node.attrs["call"]
    analysis, launched = analyse_call(call), call.range
    pinned = analysis.pinned
    if not keep_constant and (routine := with_global_arguments(analysis.routine)):
        moved = analyse(routine, launched, call.arguments)
        analysis = moved if moved.pinned <= pinned else analysis
    if widen and (wider := widened(analysis.routine, launched, call.arguments)):
        analysis, launched = analyse(*wider, call.arguments), wider[1]
    return Stage(node.name, analysis, launched, call.arguments, node.inputs, pinned, call.code.options)


def _array_stage(graph: Graph, run: Sequence[str], root: str, strict: bool) -> Stage:
    launch = array_launch(graph, run, root, strict)
    analysis = analyse(launch.routine, launch.range, launch.arguments)
    return Stage(root, analysis, launch.range, launch.arguments, launch.operands, frozenset())


def _roots(graph: Graph, run: Sequence[str]) -> Iterator[str]:
    """Array nodes between two launches are computed inline, but for those that something else needs."""
    inside = set(run)
    return (name for name in run if name in graph.results or not inside.issuperset(graph.readers[name]))


def connect(graph: Graph, stages: Sequence[Stage]) -> list[Cell]:
    cells: dict[str, Cell] = {}
    for stage in stages:
        offsets = {}
        for parameter, argument in enumerate(stage.arguments):
            if isinstance(argument, MemoryArgument):
                value = graph.storage[stage.operands[argument.operand]]
                first = graph[graph.memory[value]]
                stage.cells[parameter] = cells.setdefault(first.name, Cell(first, value))
                offsets[parameter] = argument.offset
        for value in graph.made[stage.name]:
            cells[graph.memory[value]].last = value
        for access in stage.analysis.accesses:
            if access.parameter in offsets and not access.starts.is_empty():
                touch = Touch(stage, access, stage.cells[access.parameter], offsets[access.parameter])
                stage.touches.append(touch)
                touch.cell.touches.append(touch)
    return list(cells.values())


def sentence(text: object) -> str:
    return str(text).rstrip(". ") + "."
