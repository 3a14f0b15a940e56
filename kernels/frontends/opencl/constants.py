"""Moves a kernel's arguments from constant to global memory, which may change and has no limit of its own."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Any

from . import syntax as s
from .accesses import UnanalysableError
from .reader.spaces import with_named_spaces
from .types import Pointer, Type


@lru_cache(maxsize=256)
def with_global_arguments(routine: s.Routine) -> s.Routine | None:
    """None if one pointer may lead both to an argument and to a table of the program."""
    variables = {
        parameter: replace(parameter, type=replace(parameter.type, space="global", const=True))
        for parameter in routine.kernel.parameters
        if isinstance(parameter.type, Pointer) and parameter.type.space == "constant"
    }

    def variable(old: s.Variable) -> s.Variable:
        is_same = _loosened(old.type) == old.type
        return variables.setdefault(old, old if is_same else replace(old, type=_loosened(old.type)))

    def change(node: Any) -> Any:
        new = s.rebuilt(node, change)
        match node:
            case s.Function():
                parameters = tuple(map(variable, node.parameters))
                return replace(new, parameters=parameters, result=_loosened(node.result))
            case s.Declare():
                return replace(new, variable=variable(node.variable))
            case s.Name():
                return replace(new, variable=variable(node.variable), type=variable(node.variable).type)
            case s.Expression():
                return replace(new, type=_loosened(node.type))
        return new

    try:
        return with_named_spaces(
            replace(routine, kernel=change(routine.kernel), helpers=tuple(map(change, routine.helpers)))
        )
    except UnanalysableError:
        return None


def _loosened(kind: Type) -> Type:
    """A pointer to constant memory as one whose space is yet to be found."""
    if isinstance(kind, Pointer) and kind.space == "constant":
        return replace(kind, space="generic", const=True)
    return kind
