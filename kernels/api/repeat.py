"""`repeat`: many steps as one loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..errors import ArgumentError
from ..frontends.tracing import is_tracing, repeating
from ..graph import trees
from ..graph.loops import step_count
from ..graph.sharing import is_device_array
from .jit import jit

State = TypeVar("State")


def repeat(step: Callable[[State], State], state: State, n: int) -> State:
    """`state = step(state)`, `n` times. The state is an array, a scalar, or containers of them, and a step
    returns one of the same form. The arrays that are given never change, even if the step works in place.

    In a traced function the step is traced and planned once, and `n` may differ from call to call. Elsewhere
    it is a Python loop; or, if the state holds a device array, a program that is made for this call.
    """
    if not callable(step):
        raise ArgumentError(f"repeat takes a function, a state and a number of steps, not {step!r} first.")
    result: State
    if is_tracing():
        result = repeating.repeat(step, state, n)
        return result
    count = step_count(n)
    leaves: list[Any] = []
    trees.describe(state, "state", lambda leaf, _: leaves.append(leaf))
    if any(map(is_device_array, leaves)):
        result = jit(lambda state, n: repeat(step, state, n))(state, count)
        return result
    result = _copied(state)
    for _ in range(count):
        result = step(result)
    result = _copied(result)
    return result


def _copied(state: Any) -> Any:
    tree = trees.describe(state, "state", lambda leaf, _: leaf)
    return trees.build(tree, lambda leaf: leaf.copy("K") if isinstance(leaf, np.ndarray) else leaf)
