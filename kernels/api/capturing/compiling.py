"""From a batch to its program, through a cache that refers to none of the user's buffers."""

from __future__ import annotations

import itertools
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np
import pyopencl as cl

from ...errors import Error, Refusal
from ...graph.node import DType
from ...planning.automatic import auto_plan, is_ruinous
from ...planning.names import listing
from ...planning.plan import Plan
from ...runtime.devices import spec_of
from ...runtime.program import Program
from .assembly import Assembly, Slot, partial_temporary
from .batches import Batch
from .frames import described
from .layouts import layouts
from .saved import SavedPlan
from .storages import Stretch

MAX_SHAPES = 128
MAX_VARIANTS = 32
_SPECIALISED_VARIANTS = 2
"""After so many, the integers evidently keep changing. They stay arguments, so that builds can be shared."""


@dataclass(frozen=True)
class Compiled:
    program: Program | None
    """None if the commands must run as they were given."""
    names: tuple[str, ...]
    """Of the commands, when it was compiled."""
    refusals: tuple[Refusal, ...]
    storages: tuple[int, ...]
    parameters: tuple[tuple[int, int, int, DType], ...]
    """The place of a command and of its argument, how often those bytes stand in the value, and its dtype."""

    def run(self, batch: Batch) -> Any:
        """Returns the event that ends the work."""
        if self.program is None:
            return batch.run_as_given()
        storages, commands = batch.storages.all, batch.commands
        values = [storages[number].handle for number in self.storages]
        for command, place, repeats, dtype in self.parameters:
            values.append(np.frombuffer(commands[command].arguments[place] * repeats, dtype)[0])
        return self.program._enqueue(values)[1]


@dataclass
class _Variants:
    """The programs for batches of one shape, which differ in the integers that the analysis relied on."""

    queue: cl.CommandQueue
    """A handle of our own. It keeps the address, which is in the key, from being used again."""
    pinned: tuple[Slot, ...] = ()
    programs: OrderedDict[tuple[bytes, ...], Compiled] = field(default_factory=OrderedDict)
    made: int = 0
    used_at: int = 0

    def values(self, batch: Batch) -> tuple[bytes, ...]:
        commands = batch.commands
        return tuple([commands[command].arguments[place] for command, place in self.pinned])


_cache: dict[tuple[Any, ...], _Variants] = {}
_clock = itertools.count()
"""Moving an entry to the end of the cache would hash its key once more."""
_lock = threading.Lock()


def compiled_for(
    batch: Batch,
    names: Sequence[str],
    temporaries: tuple[Stretch, ...],
    saved: SavedPlan | None,
    block: FrameType | None,
) -> Compiled:
    key = batch.key(), temporaries, saved and (saved, tuple(names))
    with _lock:
        if (variants := _cache.get(key)) is None:
            if len(_cache) >= MAX_SHAPES:
                del _cache[min(_cache.items(), key=lambda entry: entry[1].used_at)[0]]
            variants = _cache[key] = _Variants(cl.CommandQueue.from_int_ptr(batch.queue.int_ptr))
        variants.used_at = next(_clock)
        if (found := variants.programs.get(variants.values(batch))) is not None:
            return found
    for storage in batch.storages.all:
        storage.describe(*described(storage.handle, block))
    specialise = variants.made < _SPECIALISED_VARIANTS
    compiled, pinned = _compile(batch, names, temporaries, saved, variants.queue, specialise)
    with _lock:
        if not pinned.issubset(variants.pinned):
            variants.pinned = tuple(sorted(pinned.union(variants.pinned)))
            variants.programs.clear()
        variants.programs[variants.values(batch)] = compiled
        variants.made += 1
        if len(variants.programs) > MAX_VARIANTS:
            variants.programs.popitem(last=False)
    return compiled


def _compile(
    batch: Batch,
    names: Sequence[str],
    temporaries: tuple[Stretch, ...],
    saved: SavedPlan | None,
    queue: cl.CommandQueue,
    specialise: bool,
) -> tuple[Compiled, set[Slot]]:
    placed = layouts(batch.storages, batch.commands, names)
    assembly = Assembly(batch.storages, placed, names, shares_values=False)
    for storage in placed:
        assembly.add_input(storage, None)
    for command, name in zip(batch.commands, names, strict=True):
        assembly.add(command, name, 0)
    whole, partial = assembly.temporaries(temporaries)
    graph = assembly.graph("fused", spec_of(queue.device), whole, queue)
    plan = Plan(graph)
    plan, refusals = saved.applied(plan) if saved else _automatic(plan.with_options(specialise=specialise))
    refusals += tuple(map(partial_temporary, partial))
    try:
        program = plan.compile(queue=queue)
    except Error as error:
        reason = f"{listing(names)} ran as they were given, because they could not be compiled again: {error}"
        program, refusals = None, (*refusals, Refusal("build", tuple(names), reason, "Fuse fewer launches."))
    storages = tuple(assembly.memories[name] for name in graph.inputs if name in assembly.memories)
    parameters = tuple(
        (*assembly.slots[name][0], assembly.slots[name][1], graph[name].dtype)
        for name in graph.inputs
        if name in assembly.slots
    )
    return Compiled(program, tuple(names), refusals, storages, parameters), set(assembly.pinned)


def _automatic(plan: Plan) -> tuple[Plan, tuple[Refusal, ...]]:
    """One kernel, unless that is illegal or ruinous."""
    nodes = plan.graph.kernels
    if len(nodes) == 1:
        return plan, ()
    if not (refusals := plan.check(nodes)):
        if not is_ruinous(plan, nodes):
            return plan.fuse(nodes), ()
        reason = (
            f"As one kernel, {listing(nodes)} would compute the same values over and over, and be slower."
        )
        refusals = (
            Refusal("cost", nodes, reason, "To have it all the same, save a plan and pass it as plan=."),
        )
    plan = auto_plan(plan)
    return plan, refusals if len(plan.groups) > 1 else ()
