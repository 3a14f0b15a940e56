"""A host call runs later, so its function must keep what its closure held when the call was traced."""

from __future__ import annotations

import dis
from collections.abc import Mapping
from contextlib import suppress
from types import CellType, FunctionType
from typing import Any

from ...graph import trees
from ...graph.host_calls import HostCall, Target
from .exchanges import unexchanged
from .tracer import Tracer


def closed_over(function: Any) -> dict[int, Any]:
    """What the cells of a closure hold, by their places, but for those that it sets itself. An array
    that the traced function made is copied out of its stand-in."""
    found: dict[int, Any] = {}
    if type(function) is FunctionType and function.__closure__:
        own = {step.argval for step in dis.get_instructions(function) if step.opname == "STORE_DEREF"}
        for place, name in enumerate(function.__code__.co_freevars):
            with suppress(ValueError):  # an empty cell
                if name not in own:
                    item = unexchanged(function.__closure__[place].cell_contents)
                    known = item.known if isinstance(item, Tracer) else None
                    found[place] = item if known is None else known.copy()
    return found


def keep_rebound(call: HostCall, function: Any, arguments: trees.Branch, then: Mapping[int, Any]) -> None:
    """A variable that the traced function went on to change, as a loop does its index, must keep the value
    that it had at the call."""
    now = closed_over(function)
    rebound = {place: old for place, old in then.items() if place not in now or now[place] is not old}
    if rebound:
        cells = (
            CellType(rebound[at]) if at in rebound else own for at, own in enumerate(function.__closure__)
        )
        copy = FunctionType(
            function.__code__, function.__globals__, function.__name__, function.__defaults__, tuple(cells)
        )
        copy.__kwdefaults__ = function.__kwdefaults__
        call.target = Target(copy, arguments)
