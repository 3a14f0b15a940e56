"""Gestures as lines of Python."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Protocol, TypeVar

import fusion_kernels as fk

from ..drawing.folding import scopes_of

if TYPE_CHECKING:
    from .session import Session


class _Acting(Protocol):
    session: Session


class Code(str):
    """An argument that is Python already."""


P = ParamSpec("P")
T = TypeVar("T")
A = TypeVar("A", bound=_Acting)


def gesture(method: Callable[Concatenate[A, P], T]) -> Callable[Concatenate[A, P], T]:
    """A call that succeeds goes into the session's transcript."""

    @wraps(method)
    def noted(self: A, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with self.session.noting(call(method.__name__, *args, **kwargs)):
            return method(self, *args, **kwargs)

    return noted


def call(method: str, /, *args: object, **kwargs: object) -> str:
    """`wait` is left out, since a script goes on only once the gesture is done."""
    keywords = (f"{name}={_spelled(value)}" for name, value in kwargs.items() if name != "wait")
    return f"ui.{method}({', '.join((*map(_spelled, args), *keywords))})"


def extended(lines: tuple[str, ...], line: str) -> tuple[str, ...]:
    """Of selections in a row, only the last matters."""
    is_replaced = bool(lines) and all(
        each.startswith(("ui.select(", "ui.find(")) for each in (lines[-1], line)
    )
    return (*lines[: len(lines) - is_replaced], line)


def patterns_for(graph: fk.Graph, names: Sequence[str]) -> list[str]:
    """A scope that is named whole becomes one pattern."""
    if names[1:] and len(names) == len(graph.kernels):
        return ["*"]
    inside, total = (Counter(s for name in each for s in scopes_of(name)) for each in (names, graph.kernels))
    whole = {scope for scope, number in inside.items() if 1 < number == total[scope] and "*" not in scope}
    return list(
        dict.fromkeys(next((f"{s}/*" for s in scopes_of(name) if s in whole), name) for name in names)
    )


def _spelled(value: object) -> str:
    if isinstance(value, Code):
        return value
    if isinstance(value, fk.DeviceSpec):
        value = value.id
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False) if value.isprintable() else ascii(value)
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{_spelled(key)}: {_spelled(held)}' for key, held in value.items())}}}"
    if isinstance(value, int | float | None):
        return str(value)
    return type(value).__name__.lower() if isinstance(value, fk.Plan | fk.Rules) else "contents"
