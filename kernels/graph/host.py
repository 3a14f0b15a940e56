"""Scalars that the host computes at each call, exactly as Python and NumPy do.

The `function` of a `scalar` node is `convert` (to the node's dtype), or a name in `operator`, `builtins` or
`numpy` with that prefix.
"""

from __future__ import annotations

import builtins
import operator
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from ..errors import ArgumentError, Error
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


class ScalarOverflowError(Error, OverflowError):
    """A scalar does not fit the type that the function converts it to."""


class ScalarZeroDivisionError(Error, ZeroDivisionError):
    """The function divides by a Python scalar that is zero."""


class ScalarValueError(Error, ValueError):
    """A scalar lies outside the domain of an operation."""


_ERRORS = {
    OverflowError: ScalarOverflowError,
    ZeroDivisionError: ScalarZeroDivisionError,
    ValueError: ScalarValueError,
}


class Arithmetic:
    """Host nodes, looked up once so that each call only runs through them."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._nodes = {node.name: node for node in nodes}
        self.literals = {
            name: node.attrs["value"] for name, node in self._nodes.items() if node.op == "literal"
        }
        self.steps = [_step(node) for node in self._nodes.values() if node.op == "scalar"]

    @np.errstate(all="ignore")
    def run(self, known: dict[str, Any], guards: Mapping[str, Guard] | None = None) -> str | None:
        """Add each step's value to `known`, which holds the parameters and the literals.

        It stops at the first node that breaks its guard, and returns its name: that guard may be what keeps
        later nodes from dividing by zero.
        """
        try:
            for name, function, first, second in self.steps:
                known[name] = function(known[first], known[second]) if second else function(known[first])
                if guards and name in guards and not guards[name].holds(known[name]):
                    return name
        except (OverflowError, ZeroDivisionError, ValueError) as error:
            raise _located(error, self._nodes[name], known) from None
        return None


def _step(node: Node) -> tuple[str, Callable[..., Any], str, str | None]:
    first, second = node.inputs if len(node.inputs) > 1 else (node.inputs[0], None)
    function = node.attrs["function"]
    return node.name, node.dtype.type if function == "convert" else _lookup(function), first, second


def _located(error: Exception, node: Node, known: dict[str, Any]) -> Error:
    kind = next(ours for builtin, ours in _ERRORS.items() if isinstance(error, builtin))
    operands = " and ".join(reprlib.repr(known[name]) for name in node.inputs)
    place = f"\n  at {node.origin}: {node.origin.text}".rstrip(": ") if node.origin else ""
    return kind(
        f"{error}: the scalar arguments of this call give {operands} to {node.name}.{place}\n"
        "Pass values for which the function runs in plain NumPy."
    )


def same_scalar(first: Any, second: Any) -> bool:
    """Equality under which NaN is itself, and -0.0 is not 0.0."""
    if type(first) is not type(second):
        return False
    if isinstance(first, float | np.floating):
        return float(first).hex() == float(second).hex()
    if isinstance(first, complex | np.complexfloating):
        return same_scalar(first.real, second.real) and same_scalar(first.imag, second.imag)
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

    @cached_property
    def _arithmetic(self) -> Arithmetic:
        return Arithmetic(self.nodes)

    @cached_property
    def _on_parameters(self) -> list[tuple[str, Guard]]:
        return [(name, guard) for name, guard in self.by_node.items() if name in self.traced]

    def check(self, known: dict[str, Any]) -> None:
        """`known` holds the parameters."""
        for name, guard in self._on_parameters:
            if not guard.holds(known[name]):
                raise self._failure(name, known)
        if self._arithmetic.steps:
            known.update(self._arithmetic.literals)
            if (failed := self._arithmetic.run(known, self.by_node)) is not None:
                raise self._failure(failed, known)

    def __reduce__(self) -> tuple[Any, ...]:
        return Guards, (self.nodes, self.by_node, self.traced)

    def _failure(self, failed: str, known: dict[str, Any]) -> ArgumentError:
        guard, behind = self.by_node[failed], {failed}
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
