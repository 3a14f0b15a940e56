"""How a group that holds users' kernels runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import islpy as isl

from ...errors import FusionError, Refusal
from ...frontends.opencl.accesses import UnanalysableError
from ...frontends.opencl.calls import MemoryArgument
from ...frontends.opencl.counting import count
from ...frontends.opencl.symbolic.solver import effort
from ...graph.graph import Graph
from ..cost import useful_flops
from ..machine import Machine
from . import sets
from .arrangement import Arrangement, Problem
from .assembly import FusedKernel, assemble
from .choices import Choices
from .dependences import earlier, sources
from .formulas import IntricateError
from .frames import frames
from .limits import SPLIT, device_refusals, local_bytes, size_refusals
from .liveness import Liveness
from .stages import Cell, Stage, Touch, connect, launch_stage, sentence, stages_of

_MOST_STEPS = 30_000_000
"""Of isl: a few seconds."""


class SourceSchedule:
    """Making one raises FusionError if the nodes cannot be one launch. A lone launch always can."""

    def __init__(self, graph: Graph, nodes: Sequence[str], machine: Machine, choices: Choices) -> None:
        self.graph, self.machine, self.choices = graph, machine, choices
        self.nodes = tuple(sorted(nodes, key=graph.position.__getitem__))
        self.stages: list[Stage] = []
        self.cells: list[Cell] = []
        self.arrangement: Arrangement | None = None
        """None for a lone launch, which runs as the user wrote it."""
        self._problem = ""
        if len(self.nodes) == 1:
            try:
                self.stages = [launch_stage(graph[self.nodes[0]], widen=False)]
                self.cells = connect(graph, self.stages)
            except UnanalysableError as error:
                self._problem = sentence(error)
            return
        if refusals := tuple(self._host_refusals()):
            raise FusionError(refusals)
        try:
            self.stages, self.cells = stages_of(graph, self.nodes, machine.strict, choices.independent)
            with effort(isl.DEFAULT_CONTEXT, _MOST_STEPS):
                self.arrangement = self._arrange()
                refusals = tuple(self.arrangement.refusals or size_refusals(self.nodes, self.arrangement))
                refusals = refusals or tuple(
                    device_refusals(self.nodes, self.arrangement, self.kernel, machine.device)
                )
        except (isl.Error, IntricateError, RecursionError):
            reason = "The indices of these kernels are too intricate to prove that they can be one."
            refusals = (Refusal("size", self.nodes, reason, SPLIT),)
        if refusals:
            raise FusionError(refusals)

    @cached_property
    def kernel(self) -> FusedKernel:
        assert self.arrangement
        return assemble(self.arrangement, self.machine, self.choices.specialise)

    @property
    def stored(self) -> tuple[str, ...]:
        """The array nodes that take new memory."""
        members, graph = set(self.nodes), self.graph
        named = {stage.name for stage in self.stages}
        return tuple(
            name
            for name in self.nodes
            if graph[name].op != "launch"
            and (name in named or name in graph.results or not members.issuperset(graph.readers[name]))
        )

    @property
    def flops(self) -> int | None:
        counts = [stage.analysis.flops for stage in self.stages if stage.options is not None]
        if self._problem or None in counts:
            return None
        return sum(filter(None, counts)) + useful_flops(self.graph, self.nodes)

    @cached_property
    def moved_bytes(self) -> int:
        """Each byte of global memory that may be read or written, once. Without an analysis, all of them."""
        if self._problem:
            arguments = self.graph[self.nodes[0]].attrs["call"].arguments
            return sum(each.nbytes for each in set(arguments) if isinstance(each, MemoryArgument))
        return sum(map(self._traffic, self.cells))

    @cached_property
    def operations(self) -> int:
        if self.arrangement:
            return self.arrangement.operations
        return self.stages[0].analysis.operations if self.stages else self.moved_bytes

    @property
    def parallelism(self) -> int:
        launched = self.kernel.range if self.arrangement else self.graph[self.nodes[0]].attrs["call"].range
        return int(launched.items)

    @property
    def barriers(self) -> int:
        return len(self.arrangement.barriers) if self.arrangement else 0

    @property
    def assumed(self) -> tuple[tuple[str, str], ...]:
        return tuple(self.arrangement.assumed) if self.arrangement else ()

    @cached_property
    def residence(self) -> Mapping[str, str]:
        return {cell.name: self._residence(cell) for cell in self.cells}

    @property
    def notes(self) -> tuple[str, ...]:
        if self._problem:
            return (f"{self.nodes[0]} cannot be analysed, so it runs by itself: {self._problem}",)
        if not self.arrangement:
            return ()
        obstacles = {cell.name: why for cell, why in self.arrangement.obstacles.items()}
        for cell in self.cells:
            shared = len({touch.stage for touch in cell.touches}) > 1 and any(t.writes for t in cell.touches)
            if shared and cell.name in self.choices.temporaries and self.residence[cell.name] == "global":
                obstacles.setdefault(cell.name, "a later kernel, the host or the next run may read it")
        return tuple(f"{name} stays in global memory, because {why}." for name, why in obstacles.items())

    def _residence(self, cell: Cell) -> str:
        arrangement = self.arrangement
        if arrangement is None or not any(touch.writes for touch in cell.touches):
            return "global"
        touches = arrangement.in_memory(cell)
        if cell not in arrangement.homes and any(touch.writes for touch in touches):
            return "global"
        if cell in arrangement.homes and not all(touch.writes for touch in touches):
            return arrangement.homes[cell].space
        return "recomputed" if cell in arrangement.recomputed else "dropped"

    def _traffic(self, cell: Cell) -> int:
        touches: Sequence[Touch] = cell.touches
        loaded = []
        if self.arrangement:
            touches = () if cell in self.arrangement.homes else self.arrangement.in_memory(cell)
            loaded = [
                recipe.loads[cell] for recipe in self.arrangement.recipes.values() if cell in recipe.loads
            ]
        if cell.is_image:
            return cell.node.nbytes * bool(touches or loaded)
        loaded += [sources(touch, earlier(touch, touches)).initial for touch in touches if not touch.writes]
        stored = [touch.units.range() for touch in touches if touch.writes]
        sizes = (count(sets.united(units)) * cell.unit for units in (loaded, stored))
        return sum(min(size, cell.node.nbytes) for size in sizes)

    def _arrange(self) -> Arrangement:
        liveness, members = Liveness(self.graph, self.choices.temporaries), set(self.nodes)
        needed = {
            cell: sets.rescaled(liveness.needed_outside(cell.last, members), 1, cell.unit)
            if any(touch.writes for touch in cell.touches)
            else sets.nothing()
            for cell in self.cells
        }
        arrays = [size for stage in self.stages for size in stage.local_arrays]
        spare = self.machine.device.local_memory_bytes - local_bytes(arrays + [0] * len(self.cells))
        problem = Problem(self.stages, needed, self.choices.independent, spare)
        best = _best(problem, self.stages)
        if best is None:
            raise FusionError((self._work_group_refusal(),))
        if not best.refusals and len(best.stages) < len(self.stages):  # The rest may need fewer work-items.
            smaller = _best(problem, best.stages)
            best = smaller if smaller and not smaller.refusals else best
        return best

    def _host_refusals(self) -> Iterator[Refusal]:
        launches = [self.graph[name] for name in self.nodes if self.graph[name].op == "launch"]
        for first, second in pairwise(launches):
            if first.attrs["segment"] != second.attrs["segment"]:
                reason = f"The host reads or changes memory between {first.name} and {second.name}."
                yield Refusal("host", (first.name, second.name), reason, "Fuse the two sides apart.")

    def _work_group_refusal(self) -> Refusal:
        fixed = {stage.name: stage.range for stage in self.stages if stage.analysis.cooperates}
        sizes = ", ".join(
            f"{name} of {'x'.join(map(str, (own.local or ())[: own.dimensions]))}"
            for name, own in fixed.items()
        )
        reason = (
            f"Kernels with barriers or local memory keep their work-groups, and these differ: {sizes}. "
            "Small groups share a large one only if they fill it, and all pass the same barriers."
        )
        return Refusal(
            "work-group", tuple(fixed), reason, "Launch them with one local size, or keep them apart."
        )


def _best(problem: Problem, stages: Sequence[Stage]) -> Arrangement | None:
    """The arrangement with the fewest refusals, then the least recomputed, then the fewest barriers."""
    best, least = None, (0, 0, 0)
    for frame in frames(stages):
        arrangement = Arrangement(problem, frame)
        cost = len(arrangement.refusals), len(arrangement.recipes), len(arrangement.barriers)
        if arrangement.is_seated and (best is None or cost < least):
            best, least = arrangement, cost
            if not any(cost):
                break
    return best
