"""Which inputs a caller gives up."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import TypeAlias

from ..errors import ArgumentError
from ..graph import trees
from ..graph.arguments import NamedArguments
from ..graph.graph import Graph
from ..graph.recorded import RecordedSignature
from ..graph.signature import ReturnedArgument, Signature
from .names import listing

Donate: TypeAlias = str | int | Iterable[str | int]


def named_arguments(donate: Donate) -> tuple[str | int, ...]:
    each = tuple(donate) if isinstance(donate, Iterable) and not isinstance(donate, str) else (donate,)
    if not all(isinstance(one, str | int) and not isinstance(one, bool) for one in each):
        raise ArgumentError(f"donate takes names or positions of arguments, not {donate!r}.")
    return each


def donated_inputs(graph: Graph, donate: Donate) -> frozenset[str]:
    """The arrays in some arguments, but for those that the function changes or returns, which the caller
    still needs, and for complex ones, of which a program only gets a view."""
    signature, wanted = graph.signature, named_arguments(donate)
    if not wanted:
        return frozenset()
    if isinstance(signature, RecordedSignature):
        raise ArgumentError(
            "A captured program works on the recorded buffers, which cannot be donated. To give up what one "
            "holds at the end, use plan.with_temporaries."
        )
    arrays = [name for name in graph.inputs if graph[name].op == "input"]
    found: set[str] = set()
    for one in wanted:
        path = one if isinstance(one, str) else _at(signature, one)
        if not (own := [name for name in arrays if name == path or name.startswith(f"{path}.")]):
            raise ArgumentError(
                f"donate names {one!r}, which is no array argument of {graph.name} and holds none. "
                + (f"The arrays are {listing(arrays)}." if arrays else "It has none.")
            )
        found.update(own)
    kept = {*signature.memory.assigned, *signature.memory.interleaved}
    trees.build(signature.structure.result, lambda leaf: _note(leaf, kept))
    return frozenset(found.difference(graph.inputs[place] for place in kept))


def _note(leaf: object, returned: set[int]) -> None:
    if isinstance(leaf, ReturnedArgument):
        returned.add(leaf.place)


def _at(signature: Signature, position: int) -> str | None:
    """The name of a positional argument."""
    arguments = signature.structure.arguments
    names = list(arguments.names) if isinstance(arguments, NamedArguments) else []
    for at, (name, parameter) in enumerate(arguments.parameters.parameters.items()):
        if parameter.kind is inspect.Parameter.VAR_POSITIONAL:
            names += [f"{name}.{key}" for key in arguments.forms[at].keys]
        elif parameter.kind in (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD):
            names.append(name)
    return names[position] if -len(names) <= position < len(names) else None
