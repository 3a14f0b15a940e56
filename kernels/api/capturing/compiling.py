"""From a batch to its program, through a cache that refers to none of the user's buffers."""

from __future__ import annotations

import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter, itemgetter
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
from .assembly import Assembly, partial_temporary
from .batches import Batch
from .frames import described
from .layouts import layouts
from .saved import SavedPlan
from .steps import Step
from .storages import ROOT, Stretch, form_of, root_of

MAX_SHAPES = 128
MAX_VARIANTS = 32
_SPECIALISED_VARIANTS = 2
"""After so many, the integers evidently keep changing. They stay arguments, so that builds can be shared."""


Pick = Callable[[list[Any]], tuple[Any, ...]]
"""Takes some out of the arguments of all the commands of a batch, which are in one list."""
Named = tuple[Any, int, int | None]
"""A temporary: a buffer or an image, and the start and the size of a part of it."""

_root = attrgetter(ROOT)


@dataclass(frozen=True)
class Compiled:
    program: Program | None
    """None if the commands must run as they were given."""
    names: tuple[str, ...]
    """Of the commands, when it was compiled."""
    refusals: tuple[Refusal, ...]
    storages: tuple[int, ...]
    """For each, the place among all the arguments of a buffer in it."""
    parameters: tuple[tuple[int, int, DType], ...]
    """The place among all the arguments, how often those bytes stand in the value, and its dtype."""
    direct: Callable[[list[Any]], Any] | None
    """Runs the program, if its kernels take the arguments as they are."""

    def run(self, batch: Batch, given: list[Any]) -> Any:
        """Returns the event that ends the work."""
        if self.direct is not None:
            return self.direct(given)
        if self.program is None:
            return batch.run_as_given()
        values = [root_of(given[place])[0] for place in self.storages]
        for place, repeats, dtype in self.parameters:
            values.append(np.frombuffer(given[place] * repeats, dtype)[0])
        return self.program._enqueue(values)[1]


def _picking(places: Sequence[int]) -> Pick:
    return itemgetter(*places) if len(places) > 1 else lambda given: tuple([given[at] for at in places])


@dataclass
class _Variants:
    """The programs for batches of one shape, which differ in the integers that the analysis relied on."""

    queue: cl.CommandQueue
    """A handle of our own. It keeps the address, which is in the key, from being used again."""
    pinned: frozenset[int] = frozenset()
    values: Pick = field(default_factory=lambda: _picking(()))
    programs: OrderedDict[tuple[bytes, ...], Compiled] = field(default_factory=OrderedDict)
    made: int = 0
    used_at: int = 0


_cache: dict[tuple[Any, ...], _Variants] = {}
_clock = itertools.count()
"""Moving an entry to the end of the cache would hash its key once more."""
_lock = threading.RLock()


@lru_cache(maxsize=MAX_SHAPES)
def _places(steps: tuple[Step, ...]) -> tuple[list[int], list[int], Pick]:
    """Where each command's arguments start among all, where the memory objects are, and what picks those."""
    starts = list(itertools.accumulate((step.width for step in steps[:-1]), initial=0))
    memories = [start + place for step, start in zip(steps, starts, strict=True) for place in step.memories]
    return starts, memories, _picking(memories)


def compiled_for(
    batch: Batch,
    steps: tuple[Step, ...],
    given: list[Any],
    named: Sequence[Named],
    saved: tuple[SavedPlan, tuple[str, ...]] | None,
    names: Callable[[], list[str]],
    block: FrameType | None,
) -> Compiled:
    """`given` has the arguments of all the commands. A saved plan comes with their names."""
    starts, memories, pick = _places(steps)
    first: dict[int, int] = {}  # By the address of a storage, the place of its first use.
    uses = tuple(map(first.setdefault, map(_root, pick(given)), memories))
    parts = [
        (place, memory._fusion_kernels_form, start, nbytes)
        for memory, start, nbytes in named
        if (place := first.get(memory._fusion_kernels_root)) is not None
    ]
    key = batch.queue.int_ptr, steps, uses, frozenset(parts), saved
    with _lock:
        if (variants := _cache.get(key)) is None:
            if len(_cache) >= MAX_SHAPES:
                del _cache[min(_cache.items(), key=lambda entry: entry[1].used_at)[0]]
            variants = _cache[key] = _Variants(cl.CommandQueue.from_int_ptr(batch.queue.int_ptr))
        variants.used_at = next(_clock)
        if (found := variants.programs.get(variants.values(given))) is not None:
            return found
    storages = batch.storages
    for storage in storages.all:
        storage.describe(*described(storage.handle, block))
    temporaries = [
        (storages.add(given[place])[0], form.offset + start, form.nbytes if nbytes is None else nbytes)
        for place, form, start, nbytes in parts
    ]
    places = starts, {storages.add(given[place])[0]: place for place in first.values()}
    specialise = variants.made < _SPECIALISED_VARIANTS
    plan = saved[0] if saved else None
    compiled, pinned = _compile(batch, names(), places, sorted(temporaries), plan, variants.queue, specialise)
    with _lock:
        if not pinned <= variants.pinned:
            variants.pinned |= pinned
            variants.values = _picking(sorted(variants.pinned))
            variants.programs.clear()
        variants.programs[variants.values(given)] = compiled
        variants.made += 1
        if len(variants.programs) > MAX_VARIANTS:
            variants.programs.popitem(last=False)
    return compiled


def _compile(
    batch: Batch,
    names: Sequence[str],
    places: tuple[list[int], dict[int, int]],
    temporaries: Sequence[Stretch],
    saved: SavedPlan | None,
    queue: cl.CommandQueue,
    specialise: bool,
) -> tuple[Compiled, set[int]]:
    """`places` are where each command's arguments start among all, and where each storage is first used."""
    commands, (starts, first) = batch.commands(), places
    placed = layouts(batch.storages, commands, names)
    assembly = Assembly(batch.storages, placed, names, shares_values=False)
    for storage in placed:
        assembly.add_input(storage, None)
    for command, name in zip(commands, names, strict=True):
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
    storages = tuple(first[assembly.memories[name]] for name in graph.inputs if name in assembly.memories)
    slots = [(*assembly.slots[name], graph[name].dtype) for name in graph.inputs if name in assembly.slots]
    parameters = tuple((starts[command] + at, repeats, dtype) for (command, at), repeats, dtype in slots)
    forms = [form_of(memory) for command in commands for memory in command.memories]
    direct = None
    if all(each.nbytes == each.whole_bytes for each in forms) and all(each[1] == 1 for each in parameters):
        direct = program and program._direct([*storages, *(each[0] for each in parameters)])
    compiled = Compiled(program, tuple(names), refusals, storages, parameters, direct)
    return compiled, {starts[command] + at for command, at in assembly.pinned}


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
