"""Proves that several work-groups of a launch can share one larger work-group."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from . import syntax as s
from .accesses import Analysis, UnanalysableError
from .analysis import given
from .calls import Argument, Range
from .symbolic.interpreter import Given, Interpreter
from .symbolic.library import is_collective
from .symbolic.outline import outline_of
from .symbolic.solver import LOCK


def groups_keep_step(analysis: Analysis, range: Range, arguments: Sequence[Argument]) -> bool:
    """Whether all work-groups pass the same barriers equally often, and do nothing else as a group."""
    routine = analysis.routine
    for node in (node for function in (routine.kernel, *routine.helpers) for node in s.walk(function)):
        if isinstance(node, s.Builtin) and is_collective(node.name) and not node.name.endswith("barrier"):
            return False
    shown = frozenset(routine.kernel.parameters[at] for at in analysis.pinned)
    with LOCK:
        return _keep_step(routine, range, given(routine, arguments, shown))


@lru_cache(maxsize=1024)
def _keep_step(routine: s.Routine, items: Range, arguments: tuple[Given, ...]) -> bool:
    run = Interpreter(outline_of(routine), items, arguments, groups_vary=True)
    try:
        run.execute(routine.kernel.body)
    except UnanalysableError:
        return False
    # What is loaded from local memory can be the same throughout a group, and yet differ between groups.
    return not any(barrier.path.varies or barrier.path.guesses for barrier in run.ledger.barriers)
