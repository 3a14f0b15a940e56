"""Applying a plan that was made for a capture to the flushes of a region."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import lru_cache
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from ...errors import PlanError, Refusal
from ...frontends.opencl.calls import MemoryArgument
from ...planning import files
from ...planning.names import listing
from ...planning.plan import Plan
from ...runtime.devices import find_device
from .commands import Command
from .frames import described
from .layouts import layouts
from .steps import Step
from .storages import Storages

Use = tuple[str, int]
"""A launch, and the place of one of its arguments."""

_ADVICE = "Capture the same code that the block holds, and make the plan for that graph."


class SavedPlan:
    """There is one for a text, so that it can be compared by identity."""

    def __init__(self, text: str | bytes, uses: tuple[Use, ...] | None) -> None:
        self.stored = files.read(text)
        self.uses = uses if self.stored.temporaries else ()
        """Where the plan's temporaries are first used. None if only their names are known."""
        self.uses_at: dict[tuple[str, int], tuple[Use, ...]] = {}
        """The same, for the `with` statements where the names have been looked up."""
        # A write by the host is a node of a capture, but it is never held.
        self.launches = frozenset(
            name
            for name, kernel in self.stored.kernels.items()
            if not (name.rpartition("/")[2].startswith("upload_") and kernel.startswith("launch of copy,"))
        )

    def applied(self, plan: Plan) -> tuple[Plan, tuple[Refusal, ...]]:
        """The part of the saved plan that concerns the launches of one flush."""
        stored, graph = self.stored, plan.graph
        present = set(graph.kernels)
        if changed := [text for name, text in stored.changes(graph).items() if name in present]:
            raise PlanError(f"The plan was made for other launches: {listing(changed, 4)}. {_ADVICE}")
        plan, refusals = plan.with_options(**stored.options), list[Refusal]()
        for assumption in stored.assumptions:
            if present.issuperset(assumption.nodes):
                if edited := assumption.changed(graph):
                    raise PlanError(
                        f"The plan asserts that {' and '.join(assumption.nodes)} are independent, but the "
                        f"source or the build options of {' and '.join(edited)} changed since. {_ADVICE}"
                    )
                plan = plan.assume_independent(assumption.nodes)
        for nodes, device in stored.groups:
            if here := [name for name in nodes if name in present]:
                if device != stored.device:
                    plan = plan.place(
                        here, files.devices([device], stored.described, {}, find_device)[device]
                    )
                if found := plan.check(here):
                    refusals += found
                else:
                    plan = plan.fuse(here)
        return plan, tuple(refusals)


_saved = lru_cache(maxsize=64)(SavedPlan)
_of_plans: WeakKeyDictionary[Plan, SavedPlan] = WeakKeyDictionary()


def saved_plan(plan: Plan | str | os.PathLike[str]) -> SavedPlan:
    if not isinstance(plan, Plan):
        return _saved(files.load(plan), None)
    if (saved := _of_plans.get(plan)) is None:
        saved = _of_plans[plan] = _saved(plan.to_json(), _first_uses(plan))
    return saved


def _first_uses(plan: Plan) -> tuple[Use, ...]:
    graph, found = plan.graph, dict[str, Use]()
    for node in (graph[name] for name in graph.kernels):
        is_upload = any(graph[operand].op == "constant" for operand in node.inputs)
        for place, argument in enumerate(
            () if is_upload or node.op != "launch" else node.attrs["call"].arguments
        ):
            if isinstance(argument, MemoryArgument):
                found.setdefault(graph.memory[node.inputs[argument.operand]], (node.name, place))
    return tuple(found[name] for name in sorted(plan.temporaries) if name in found)


class Follower:
    """Follows a region through a saved plan, to find the buffers that are the plan's temporaries."""

    def __init__(self, saved: SavedPlan, block: FrameType) -> None:
        self.saved, self._site = saved, (block.f_code.co_filename, block.f_lineno)
        self._uses = saved.uses if saved.uses is not None else saved.uses_at.get(self._site)
        self._storages = Storages()
        self._commands: dict[str, Command] = {}

    def hold(self, step: Step, arguments: Sequence[Any], block: FrameType | None) -> None:
        """A capture names a buffer when it is first used, and so must we."""
        for place in step.memories if self._uses is None else ():
            memory, known = arguments[place], len(self._storages.all)
            if self._storages.add(memory)[0] == known:
                storage = self._storages.all[known]
                storage.describe(*described(storage.handle, block))
                storage.retain()

    def flushed(self, commands: Sequence[Command], names: Sequence[str]) -> None:
        self._commands.update(zip(names, commands, strict=True))

    def temporaries(self, block: FrameType | None) -> list[Any]:
        """At the end of the region. Raises PlanError unless it held the plan's launches."""
        if self._commands.keys() != self.saved.launches:
            changes = [f"{name} is new" for name in self._commands if name not in self.saved.launches]
            changes += [f"{name} is gone" for name in sorted(self.saved.launches - self._commands.keys())]
            raise PlanError(f"The plan was made for other launches: {listing(changes, 4)}. {_ADVICE}")
        if self._uses is None:
            self._storages.name_last(block)
            self._uses = self.saved.uses_at[self._site] = self._looked_up()
        found = [dict(self._commands[name].placed).get(place) for name, place in self._uses]
        if any(each is None for each in found):
            raise PlanError(f"A launch no longer takes a buffer where the plan has a temporary. {_ADVICE}")
        return found

    def _looked_up(self) -> tuple[Use, ...]:
        named = layouts(self._storages, list(self._commands.values()), self._commands)
        uses: dict[str, Use] = {}
        for name, command in self._commands.items():
            for place, memory in command.placed:
                uses.setdefault(named[self._storages.add(memory)[0]].name, (name, place))
        wanted = self.saved.stored.temporaries or ()
        if gone := [name for name in wanted if name not in uses]:
            raise PlanError(
                f"The plan has {listing(gone)} among its temporaries, but the block's buffers are "
                f"{listing(list(uses))}. {_ADVICE}"
            )
        return tuple(uses[name] for name in wanted)
