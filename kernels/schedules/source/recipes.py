"""Computing an element where it is read, instead of waiting for the work-item that stores it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import islpy as isl

from ...frontends.opencl import syntax
from ...frontends.opencl.counting import count
from ...frontends.opencl.types import Type
from . import sets
from .layouts import Layout, ObstacleError, layout_for
from .stages import Cell, Stage, Touch

_MOST_BYTES = 256
_MOST_DEPTH = 48


@dataclass(eq=False)
class Recipe:
    """A cell as one stage finds it. The first maker that has an element gives it; else memory does."""

    cell: Cell
    element: Type
    wanted: isl.Set
    makers: list[Maker] = field(default_factory=list)
    from_memory: bool = False
    loads: dict[Cell, isl.Set] = field(default_factory=dict)
    """The units that it reads from memory, at any depth. They must stay as the group found them."""

    @property
    def operations(self) -> float:
        return max((maker.operations for maker in self.makers), default=1)

    @property
    def length(self) -> int:
        """Of its code, once everything is inlined."""
        return sum(maker.length for maker in self.makers)


@dataclass(eq=False)
class Maker:
    """One work-item of a pure stage, run for one element of one cell and with no other effect."""

    stage: Stage
    cell: Cell
    owners: isl.Map
    """From an element to the work-item that writes it."""
    layouts: dict[Cell, Layout] = field(default_factory=dict)
    """Of the private arrays that take its writes."""
    private: list[Touch] = field(default_factory=list)
    inputs: dict[Cell, Recipe] = field(default_factory=dict)
    """For its other reads of what earlier stages wrote."""
    start: Recipe | None = None
    """The element's earlier value, if it updates it or may leave it."""
    loads: dict[Cell, isl.Set] = field(default_factory=dict)
    operations: float = 0
    length: int = 0


class Recipes:
    """Raises ObstacleError for what cannot be recomputed."""

    def __init__(self, stages: Sequence[Stage], element_type: Callable[[Cell], Type]) -> None:
        self._stages, self._element_type = stages, element_type
        self._makers: dict[tuple[Stage, Cell], Maker] = {}
        self._depth = 0

    def for_reads(self, reads: Sequence[Touch]) -> Recipe:
        """The reads are of one cell by one stage."""
        cell = reads[0].cell
        if unknown := [touch for touch in reads if not touch.access.located]:
            raise ObstacleError(f"{unknown[0]} at an index that is not known")
        size = self._element(cell).size
        return self._recipe(reads[0].stage, cell, sets.united(touch.pieces(size).range() for touch in reads))

    def _element(self, cell: Cell) -> Type:
        try:
            return self._element_type(cell)
        except ObstacleError as error:
            raise ObstacleError(f"{cell.name} cannot leave global memory: {error}") from None

    def _writers(self, reader: Stage, cell: Cell) -> list[Stage]:
        """The latest first."""
        before = self._stages[: self._stages.index(reader)]
        return [stage for stage in reversed(before) if stage.on(cell, writes=True)]

    def _recipe(self, reader: Stage, cell: Cell, wanted: isl.Set) -> Recipe:
        recipe = Recipe(cell, self._element(cell), wanted)
        for stage in self._writers(reader, cell):
            written = _elements(stage.on(cell, writes=True), recipe.element).range()
            if not wanted.is_disjoint(written):
                if sets.is_tangled(written):
                    raise ObstacleError(f"it is too hard to tell which elements {stage.name} writes")
                recipe.makers.append(self._maker(stage, cell))
                _add(recipe.loads, recipe.makers[-1].loads)
                wanted = wanted.subtract(written)
        if not wanted.is_empty():
            recipe.from_memory = True
            _add(recipe.loads, {cell: sets.rescaled(wanted, recipe.element.size, cell.unit)})
        return recipe

    def _maker(self, stage: Stage, cell: Cell) -> Maker:
        if (stage, cell) not in self._makers:
            if self._depth >= _MOST_DEPTH:
                raise ObstacleError(f"more than {_MOST_DEPTH} kernels lead up to it")
            self._depth += 1
            try:
                self._makers[stage, cell] = self._new_maker(stage, cell)
            finally:
                self._depth -= 1
        return self._makers[stage, cell]

    def _new_maker(self, stage: Stage, cell: Cell) -> Maker:
        if stage.analysis.cooperates:
            raise ObstacleError(
                f"the work-items of {stage.name} work together, with barriers or local memory"
            )
        if stage.analysis.has_effects:
            raise ObstacleError(f"{stage.name} has atomics or other effects, so it must not run twice")
        writes = stage.on(cell, writes=True)
        if unknown := [touch for touch in writes if not touch.access.located]:
            raise ObstacleError(f"{unknown[0]} at an index that is not known")
        maker = Maker(stage, cell, _elements(writes, self._element(cell)).reverse())
        if not sets.stays_put(maker.owners.reverse().apply_range(maker.owners)):
            raise ObstacleError(f"several work-items of {stage.name} write one element of {cell.name}")
        for written in stage.touched(writes=True):
            self._take_writes(maker, written)

        functions = (stage.analysis.routine.kernel, *stage.analysis.routine.helpers)
        maker.length = sum(1 for function in functions for _ in syntax.walk(function))
        maker.operations = stage.analysis.operations / stage.range.items
        for read in stage.touched(writes=False):
            if reads := [touch for touch in stage.on(read, writes=False) if touch not in maker.private]:
                self._take_reads(maker, reads)
        if maker.start:
            maker.operations += maker.start.operations
            maker.length += maker.start.length
        return maker

    def _take_writes(self, maker: Maker, cell: Cell) -> None:
        stage, element = maker.stage, self._element(cell)
        writes = stage.on(cell, writes=True)
        written = _elements(writes, element)
        reads = stage.on(cell, writes=False)
        sites = {touch.access.site for touch in reads if not touch.pieces(element.size).is_disjoint(written)}
        again = [touch for touch in reads if touch.access.site in sites]
        maker.private += [*writes, *again]
        if cell is not maker.cell and not again:
            maker.layouts[cell] = Layout(element)  # Nothing looks at it.
            return
        try:
            layout = maker.layouts[cell] = layout_for(
                element, _elements([*writes, *again], element), _MOST_BYTES
            )
        except ObstacleError:
            raise ObstacleError(f"one work-item of {stage.name} writes too much of {cell.name}") from None
        partly = cell is maker.cell and _may_leave_some(writes, element)
        if partly or any(not touch.access.exposed.is_empty() for touch in again):
            if cell is not maker.cell or layout.length > 1:
                raise ObstacleError(f"{stage.name} updates {cell.name} in place")
            maker.start = self._recipe(stage, cell, written.range())
            _add(maker.loads, maker.start.loads)

    def _take_reads(self, maker: Maker, reads: Sequence[Touch]) -> None:
        stage, cell = maker.stage, reads[0].cell
        units = sets.united(touch.units.range() for touch in reads)
        writes = (touch for writer in self._writers(stage, cell) for touch in writer.on(cell, writes=True))
        if all(units.is_disjoint(touch.units.range()) for touch in writes):
            _add(maker.loads, {cell: units})
            return
        recipe = maker.inputs[cell] = self.for_reads(reads)
        _add(maker.loads, recipe.loads)
        maker.operations += evaluations(reads, recipe) / stage.range.items * recipe.operations
        maker.length += len(reads) * recipe.length


def evaluations(reads: Sequence[Touch], recipe: Recipe) -> int:
    """How often a stage asks for an element."""
    return sum(count(touch.pieces(recipe.element.size).wrap().flatten()) for touch in reads)


def _may_leave_some(writes: Sequence[Touch], element: Type) -> bool:
    """Whether some bytes of the elements that they may write can keep their values."""
    doubtful = [touch for touch in writes if not touch.access.certain or touch.access.nbytes % element.size]
    if not doubtful:
        return False
    certain = sets.united(touch.pieces(1).range() for touch in writes if touch.access.certain)
    whole = sets.rescaled(_elements(doubtful, element).range(), element.size, 1)
    return not whole.is_subset(sets.explicit_part(certain))


def _elements(touches: Sequence[Touch], element: Type) -> isl.Map:
    return sets.joined(touch.pieces(element.size) for touch in touches)


def _add(loads: dict[Cell, isl.Set], more: dict[Cell, isl.Set]) -> None:
    for cell, units in more.items():
        loads[cell] = sets.united([loads[cell], units]) if cell in loads else units
