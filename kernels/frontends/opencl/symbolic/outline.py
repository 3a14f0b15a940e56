"""What the text of a kernel shows, whatever the launch."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from .. import syntax as s
from ..types import Pointer
from .library import GROUP_QUERIES, is_collective
from .relevance import relevant_variables


@dataclass(frozen=True)
class Changes:
    """Hints about the variables that a loop sets by name."""

    assigned: tuple[s.Variable, ...]
    inner_counters: frozenset[s.Variable]
    temporaries: frozenset[s.Variable]
    """Those whose new values do not come from their old ones."""


class Outline:
    def __init__(self, routine: s.Routine) -> None:
        self.routine = routine
        self.helpers = {function.name: function for function in routine.helpers}
        self.relevant, self.essential = relevant_variables(routine)
        """The variables that may matter to the findings, and those of them that are likely to."""
        self.has_barriers = False
        self.cooperates = False
        self.group_use: tuple[str, s.Syntax] | None = None
        """The first thing that depends on the size of the work-groups: its name, and where it is."""
        self.sub_group_use: s.Builtin | None = None
        self._changes: dict[s.Loop, Changes] = {}
        for function in (routine.kernel, *routine.helpers):
            for node in s.walk(function.body):
                self._see(node)
        for parameter in routine.kernel.parameters:
            if isinstance(parameter.type, Pointer) and parameter.type.space == "local":
                self._see_local_memory(routine.kernel)

    def _see(self, node: s.Syntax) -> None:
        if isinstance(node, s.Declare) and node.variable.space == "local":
            self._see_local_memory(node)
        elif isinstance(node, s.Builtin):
            if "sub_group" in node.name:
                self.sub_group_use = self.sub_group_use or node
            if is_collective(node.name):
                self.has_barriers = self.cooperates = True
            if is_collective(node.name) or node.name in GROUP_QUERIES:
                self.group_use = self.group_use or (f"`{node.name}`", node)

    def _see_local_memory(self, node: s.Syntax) -> None:
        self.cooperates = True
        self.group_use = self.group_use or ("local memory", node)

    @cached_property
    def without_barriers(self) -> s.Routine | None:
        """If barriers are all that the kernel has to do with its work-group."""

        def change(node: Any) -> Any:
            match node:
                case s.Evaluate(expression=s.Builtin(name="barrier" | "work_group_barrier", arguments=flags)):
                    parts = (part for flag in flags for part in s.walk(flag))
                    if all(isinstance(part, s.Literal | s.Predefined | s.Cast | s.Binary) for part in parts):
                        return s.Block(origin=node.origin)
            return s.rebuilt(node, change)

        if not self.has_barriers:
            return None
        routine = self.routine
        routine = replace(routine, kernel=change(routine.kernel), helpers=tuple(map(change, routine.helpers)))
        return routine if outline_of(routine).group_use is None else None

    def changes(self, loop: s.Loop) -> Changes:
        if loop not in self._changes:
            nodes = list(s.walk(loop.body))
            assignments = [
                (node.target.variable, node)
                for node in (*nodes, *(s.walk(loop.step) if loop.step else ()))
                if isinstance(node, s.Assign | s.Increment) and isinstance(node.target, s.Name)
            ]
            counters = frozenset(
                filter(None, (sets_afresh(each) for each in nodes if isinstance(each, s.Loop)))
            )
            assigned = tuple(dict.fromkeys(variable for variable, _ in assignments))
            carried = {variable for variable, node in assignments if sets_afresh(node) is None}
            self._changes[loop] = Changes(assigned, counters, frozenset(assigned) - carried | counters)
        return self._changes[loop]


def sets_afresh(node: s.Syntax) -> s.Variable | None:
    """The variable that a statement sets before anything else, and without reading it."""
    match node:
        case s.Loop(start=(first, *_)):
            return sets_afresh(first)
        case s.Evaluate():
            return sets_afresh(node.expression)
        case s.Assign(op="", target=s.Name(variable=variable), value=value):
            if not any(isinstance(each, s.Name) and each.variable is variable for each in s.walk(value)):
                return variable
    return None


@lru_cache(maxsize=512)
def outline_of(routine: s.Routine) -> Outline:
    return Outline(routine)
