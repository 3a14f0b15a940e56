"""One way to run stages in one launch, with the proof that it keeps their meaning."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import islpy as isl

from ...errors import Refusal
from ...frontends.opencl.types import Space
from . import sets
from .dependences import Dependence, Sources, earlier, sources
from .frames import Frame, Reach
from .layouts import Layout, ObstacleError, element_type, layout_for
from .recipes import Recipe, Recipes, evaluations
from .stages import Cell, Stage, Touch

_MOST_PRIVATE_BYTES = 512


class Problem:
    """What holds for a group in any frame."""

    def __init__(
        self,
        stages: Sequence[Stage],
        needed: Mapping[Cell, isl.Set],
        independent: frozenset[tuple[str, str]],
        local_bytes: int,
    ) -> None:
        """`needed` gives the units of each cell that matter afterwards. `local_bytes` are to spare."""
        self.stages, self.needed, self.independent, self.local_bytes = (
            stages,
            needed,
            independent,
            local_bytes,
        )
        self.element_type = cache(element_type)
        self.recipes = Recipes(stages, self.element_type)
        self.flows: dict[Touch, Sources] = {
            touch: sources(touch, earlier(touch, cell.touches))
            for cell in needed
            for touch in cell.touches
            if not touch.writes
        }

    def is_needed(self, write: Touch) -> bool:
        return not write.units.range().is_disjoint(self.needed[write.cell])


@dataclass(frozen=True)
class Home:
    """Where a cell lies instead of global memory."""

    space: Space
    layout: Layout


class Arrangement:
    def __init__(self, problem: Problem, frame: Frame) -> None:
        self.problem, self.frame = problem, frame
        self.refusals: list[Refusal] = []
        self.stages: list[Stage] = []
        """Those that run. The others are only recomputed, or make nothing that matters."""
        self.recipes: dict[Touch, Recipe] = {}
        """The reads that are computed instead of loaded."""
        self.homes: dict[Cell, Home] = {}
        self.obstacles: dict[Cell, str] = {}
        """Why cells that nothing needs afterwards stay in global memory."""
        self.barriers: list[Stage] = []
        """The stages that a barrier precedes."""
        self.assumed: dict[tuple[str, str], None] = {}
        self._causes: dict[Recipe, Dependence] = {}

        self._choose_stages()
        self.is_seated = all(stage in frame.seats for stage in self.stages)
        if self.is_seated:
            for cell in problem.needed:
                self._find_home(cell)
            self._protect_loads()
            self._order()

    @property
    def operations(self) -> int:
        again = sum(
            evaluations([touch], recipe) * recipe.operations for touch, recipe in self.recipes.items()
        )
        return sum(stage.analysis.operations for stage in self.stages) + round(again)

    @property
    def waits(self) -> bool:
        """Whether the work-items of a group may wait for each other."""
        return bool(self.barriers) or any(stage.analysis.cooperates for stage in self.stages)

    @property
    def recomputed(self) -> set[Cell]:
        found, pending = set(), list(self.recipes.values())
        while pending:
            if (recipe := pending.pop()) not in found:
                found.add(recipe)
                pending += [inner for maker in recipe.makers for inner in maker.inputs.values()]
        return {recipe.cell for recipe in found}

    def in_memory(self, cell: Cell) -> list[Touch]:
        """The accesses to a cell that really happen, but for those of recomputation."""
        return [touch for touch in cell.touches if touch.stage in self.stages and touch not in self.recipes]

    def _reach(self, dependence: Dependence) -> Reach:
        first, second = dependence.earlier, dependence.later
        if first.cell.is_image or first.is_constant or second.is_constant:
            return Reach.DEVICE
        return self.frame.reach(second.stage, first.stage, dependence.pairs)

    def _is_assumed(self, dependence: Dependence) -> bool:
        first, second = dependence.earlier.stage, dependence.later.stage
        return (
            _may_be_assumed(dependence)
            and (first.name, second.name) in self.problem.independent
            and self.frame.pairs_alike(second, first)
        )

    def _choose_stages(self) -> None:
        """From the last stage back, since a stage runs only if something loads what it stores."""
        problem = self.problem
        loaded_from: set[Stage] = set()
        for stage in reversed(problem.stages):
            needed = any(touch.writes and problem.is_needed(touch) for touch in stage.touches)
            if not (needed or stage in loaded_from or stage.analysis.has_effects):
                continue
            self.stages.insert(0, stage)
            for cell in stage.touched(writes=False):
                reads = stage.on(cell, writes=False)
                flows = [flow for touch in reads for flow in problem.flows[touch].dependences]
                far = [f for f in flows if self._reach(f) == Reach.DEVICE and not self._is_assumed(f)]
                if far:
                    self._recompute(reads, next((flow for flow in far if flow.is_proven), far[0]))
                for touch in (touch for touch in reads if touch not in self.recipes):
                    loaded_from.update(flow.earlier.stage for flow in problem.flows[touch].dependences)

    def _recompute(self, reads: Sequence[Touch], cause: Dependence) -> None:
        if cause.later.cell.is_image:
            return
        written = sets.united(
            touch.units.range() for touch in cause.later.stage.on(reads[0].cell, writes=True)
        )
        updating = {touch.access.site for touch in reads if not touch.units.range().is_disjoint(written)}
        reads = [touch for touch in reads if touch.access.site not in updating]
        try:
            if cause.later not in reads:
                raise ObstacleError(f"{cause.later.stage.name} also writes what it reads")
            recipe = self.problem.recipes.for_reads(reads)
        except ObstacleError as error:
            self._refuse(cause, f" It cannot be computed again where it is read, because {error}.")
        else:
            self.recipes |= dict.fromkeys(reads, recipe)
            self._causes[recipe] = cause

    def _find_home(self, cell: Cell) -> None:
        touches = self.in_memory(cell)
        writes = [touch for touch in touches if touch.writes]
        if writes and not any(map(self.problem.is_needed, writes)):
            try:
                self.homes[cell] = self._home(cell, touches)
            except ObstacleError as error:
                self.obstacles[cell] = str(error)

    def _home(self, cell: Cell, touches: Sequence[Touch]) -> Home:
        element = self.problem.element_type(cell)
        if unknown := [touch for touch in touches if not touch.access.located]:
            raise ObstacleError(f"{unknown[0]} at an index that is not known")
        reads = [touch for touch in touches if not touch.writes]
        if not reads:
            return Home("private", Layout(element))
        reach = Reach.ITEM
        for read in reads:
            flows = self.problem.flows[read]
            if not flows.initial.is_empty():
                raise ObstacleError(f"{read}, perhaps where this group has not written it")
            reach = max([reach, *map(self._reach, flows.dependences)])
            for write in read.stage.on(cell, writes=True):
                if not sets.stays_put(read.units.apply_range(write.units.reverse())):
                    raise ObstacleError(f"the work-items of {read.stage.name} exchange values through it")
        if reach == Reach.DEVICE:
            raise ObstacleError("it passes between work-groups")
        owner = self.frame.seat if reach == Reach.ITEM else self.frame.team
        held = sets.joined(touch.pieces(element.size).apply_domain(owner(touch.stage)) for touch in touches)
        if reach == Reach.ITEM:
            return Home("private", layout_for(element, held, _MOST_PRIVATE_BYTES))
        taken = sum(home.layout.nbytes for home in self.homes.values() if home.space == "local")
        taken += sum((self.frame.copies(stage) - 1) * sum(stage.local_arrays) for stage in self.stages)
        return Home("local", layout_for(element, held, max(self.problem.local_bytes - taken, 0)))

    def _protect_loads(self) -> None:
        """Recomputation loads at any time, so what it loads must not change."""
        for recipe, cause in self._causes.items():
            writes = (
                touch
                for cell, units in recipe.loads.items()
                for touch in self.in_memory(cell)
                if touch.writes and cell not in self.homes and not units.is_disjoint(touch.units.range())
            )
            if write := next(writes, None):
                why = f"that needs {write.cell.name} as it was, and {write}"
                self._refuse(cause, f" It cannot be computed again where it is read, because {why}.")

    def _order(self) -> None:
        place = {stage: number for number, stage in enumerate(self.stages)}
        waits = []
        for dependence in self._dependences():
            first, second = dependence.earlier.stage, dependence.later.stage
            reach = self._reach(dependence)
            if reach == Reach.GROUP:
                waits.append((place[second], place[first]))
            elif reach == Reach.DEVICE and self._is_assumed(dependence):
                self.assumed[first.name, second.name] = None
            elif reach == Reach.DEVICE:
                self._refuse(dependence)
        for after, before in sorted(waits):
            if not self.barriers or place[self.barriers[-1]] <= before:
                self.barriers.append(self.stages[after])

    def _dependences(self) -> Iterator[Dependence]:
        for cell in self.problem.needed:
            touches, home = self.in_memory(cell), self.homes.get(cell)
            if home is None:
                for touch in touches:
                    yield from sources(touch, earlier(touch, touches)).dependences
            elif home.space == "local":  # Each work-group has a copy of its own.
                for touch in touches:
                    for other in (o for o in earlier(touch, touches) if o.writes or touch.writes):
                        team = self.frame.team(touch.stage).apply_range(
                            self.frame.team(other.stage).reverse()
                        )
                        pairs = touch.units.apply_range(other.units.reverse()).intersect(team)
                        yield Dependence(other, touch, pairs)

    def _refuse(self, dependence: Dependence, more: str = "") -> None:
        first, second = dependence.earlier, dependence.later
        nodes, name = (first.stage.name, second.stage.name), first.cell.name
        if any(
            refusal.nodes == nodes and refusal.reason.startswith(f"{name}: ") for refusal in self.refusals
        ):
            return
        rule, fix = "dependence", f"End one group at {nodes[0]}, and start another at {nodes[1]}."
        reason = f"{name}: {first}, and {second}"
        if first.cell.is_image:
            rule, reason = "image", f"{reason}. One kernel cannot both write an image and use it again."
        elif first.is_constant or second.is_constant:
            reason += f". Constant memory cannot change while a kernel runs.{more}"
        elif not dependence.is_proven:
            rule = "unproven"
            reason += ". An index depends on data, so these may be the same element in different work-groups."
            fix = (
                f"If each work-item only meets what it wrote itself, say so with "
                f"plan.assume_independent({nodes[0]!r}, {nodes[1]!r}). Otherwise keep them apart."
            )
        elif self.frame.range.local:
            reason += f", in different work-groups, which cannot wait for each other.{more}"
        else:
            reason += f", in work-items that may be in different work-groups.{more}"
        self.refusals.append(Refusal(rule, nodes, reason, fix))


def _may_be_assumed(dependence: Dependence) -> bool:
    first, second = dependence.earlier, dependence.later
    return not (dependence.is_proven or first.cell.is_image or first.is_constant or second.is_constant)
