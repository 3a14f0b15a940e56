"""Scalars that the host computes at each call, exactly as Python and NumPy do.

The `function` of a `scalar` node is `convert` (to the node's dtype), or a name in `operator`, `builtins` or
`numpy` with that prefix.
"""

from __future__ import annotations

import builtins
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..errors import ArgumentError
from .node import DType, Node, Origin

_MODULES = {"operator": operator, "builtins": builtins, "numpy": np}


@cache
def _lookup(function: str) -> Callable[..., Any]:
    module, name = function.split(".")
    found: Callable[..., Any] = getattr(_MODULES[module], name)
    return found


def apply(function: str, dtype: DType | None, operands: Sequence[Any]) -> Any:
    if function != "convert":
        return _lookup(function)(*operands)
    assert dtype is not None
    return dtype.type(operands[0])


def _value(node: Node, known: dict[str, Any]) -> Any:
    if node.op == "literal":
        return node.attrs["value"]
    if node.op == "parameter":
        return known[node.name]
    return apply(node.attrs["function"], node.dtype, [known[name] for name in node.inputs])


@np.errstate(all="ignore")
def compute(nodes: Iterable[Node], known: dict[str, Any]) -> None:
    """Add the value of each host node to `known`, which holds the parameters."""
    for node in nodes:
        known[node.name] = _value(node, known)


def same_scalar(first: Any, second: Any) -> bool:
    """Equality under which NaN is itself, and -0.0 is not 0.0."""
    if type(first) is not type(second):
        return False
    if isinstance(first, float | np.floating):
        return float(first).hex() == float(second).hex()
    return bool(first == second)


@dataclass(frozen=True)
class Guard:
    """What tracing relied on: the value of a host node, or only its type."""

    value: Any
    only_type: bool
    origin: Origin | None

    def holds(self, value: Any) -> bool:
        return type(value) is type(self.value) if self.only_type else same_scalar(value, self.value)


@dataclass(frozen=True)
class Guards:
    """The conditions on scalar arguments under which a graph is the function that was traced."""

    nodes: tuple[Node, ...]
    """The guarded nodes and all that they read, in order."""
    by_node: dict[str, Guard]
    traced: dict[str, Any]
    """The values that the parameters had."""

    @np.errstate(all="ignore")
    def check(self, known: dict[str, Any]) -> None:
        # Each guard is checked before later nodes run: it may be what keeps them from dividing by zero.
        for node in self.nodes:
            known[node.name] = value = _value(node, known)
            guard = self.by_node.get(node.name)
            if guard is not None and not guard.holds(value):
                raise self._failure(node, guard, known)

    def _failure(self, failed: Node, guard: Guard, known: dict[str, Any]) -> ArgumentError:
        behind = {failed.name}
        for node in reversed(self.nodes):
            if node.name in behind:
                behind.update(node.inputs)
        changes = ", ".join(
            f"`{name}` is {known[name]!r} but was traced as {value!r}"
            for name, value in self.traced.items()
            if name in behind and not same_scalar(known[name], value)
        )
        place = f" at {guard.origin} (`{guard.origin.text}`)" if guard.origin else ""
        return ArgumentError(
            f"Argument {changes}, and tracing relied on the value{place}. "
            "Trace again with this value, or use fk.jit, which does so by itself."
        )
