"""What a `host_call` node runs: a Python function, the form of its arguments, and that of its results."""

from __future__ import annotations

import io
import os
import pickle
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import HostCallError
from . import trees
from .node import DType, Node, Shape


@dataclass(frozen=True)
class Operand:
    """Stands among the arguments for one of the node's inputs, or for two that are the parts of a complex
    array."""

    place: int
    is_array: bool
    """If not, the function gets a scalar."""
    imaginary: int | None = None

    def of(self, operands: Sequence[Any]) -> Any:
        value = operands[self.place]
        if self.imaginary is not None:
            real, value = value, np.empty(np.shape(value), np.result_type(value, np.complex64))
            value.real, value.imag = real, operands[self.imaginary]
        if not self.is_array:
            return value[()] if isinstance(value, np.ndarray) else value
        shown = np.asarray(value).view()
        shown.flags.writeable = False
        return shown


@dataclass(frozen=True)
class Form:
    """Of one result."""

    path: str
    shape: Shape
    dtype: DType

    def __str__(self) -> str:
        return f"{self.path}: {self.dtype}{list(self.shape)}"


class Target:
    """A function with its arguments. A pickle holds the function's module and qualified name, and imports
    nothing until the function is needed."""

    def __init__(self, function: Callable[..., Any], arguments: trees.Branch) -> None:
        """`arguments` is the tree of `(args, kwargs)`."""
        self._live: tuple[Callable[..., Any], trees.Branch] | None = function, arguments
        self._packed, self._problem, self._folders = b"", "", tuple[str, ...]()

    def load(self, label: str) -> tuple[Callable[..., Any], trees.Branch]:
        if self._live is None:
            problem = self._problem
            if not problem:
                sys.path.extend([folder for folder in self._folders if folder not in sys.path])
                try:
                    self._live = pickle.loads(self._packed)
                except Exception as error:  # An import may raise anything.
                    problem = f"{type(error).__name__}: {error}"
            if self._live is None:
                raise HostCallError(
                    f"{label} cannot run from a pickled graph, as in the app's worker or in fk.tune: "
                    f"{problem}. Define the function at the top level of a module of its own, import it from "
                    "there, and pass what it needs as arguments."
                )
        return self._live

    def __getstate__(self) -> tuple[bytes, str, tuple[str, ...]]:
        if self._live is None:
            return self._packed, self._problem, self._folders
        stream = io.BytesIO()
        try:
            _ByName(stream, pickle.HIGHEST_PROTOCOL).dump(self._live)
        except Exception as error:  # So may an argument's own `__reduce__`.
            return b"", str(error).rstrip("."), ()
        return stream.getvalue(), "", tuple(map(os.path.abspath, sys.path))

    def __setstate__(self, state: tuple[bytes, str, tuple[str, ...]]) -> None:
        self._live, (self._packed, self._problem, self._folders) = None, state


class _ByName(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type | FunctionType):
            if "<" in value.__qualname__:
                raise pickle.PicklingError(f"{value.__qualname__} has no name to be imported by")
            if value.__module__ in ("__main__", "__mp_main__"):
                raise pickle.PicklingError(f"{value.__qualname__} is defined in a script or a notebook")
        return NotImplemented


@dataclass(eq=False, repr=False)
class HostCall:
    name: str
    """The function's module and qualified name."""
    target: Target
    dtypes: tuple[DType, ...]
    """Of the node's inputs."""
    results: tuple[Form, ...]

    def __repr__(self) -> str:
        return f"<HostCall of {self.name}>"


def label_of(node: Node) -> str:
    return f"The host call {node.name} ({node.attrs['call'].name})"


def invoke(function: Callable[..., Any], arguments: trees.Branch, operands: Sequence[Any]) -> Any:
    args, kwargs = trees.build(arguments, lambda leaf: leaf.of(operands) if type(leaf) is Operand else leaf)
    return function(*args, **kwargs)


def run(node: Node, operands: Sequence[Any]) -> list[NDArray[Any]]:
    """The results, checked against those of the example. An operand may come in a wider type."""
    call: HostCall = node.attrs["call"]
    function, arguments = call.target.load(label_of(node))
    exact = [
        value.astype(dtype, copy=False) if isinstance(value, np.ndarray) else value
        for value, dtype in zip(operands, call.dtypes, strict=True)
    ]
    place = f", at {node.origin}" if node.origin else ""
    try:
        returned = invoke(function, arguments, exact)
    except Exception as error:
        error.add_note(f"{label_of(node)} raised this{place}.")
        raise
    found: list[tuple[str, NDArray[Any]]] = []
    trees.describe(returned, "result", lambda leaf, path: found.append((path, np.asarray(leaf))))
    forms = tuple(Form(path, array.shape, array.dtype) for path, array in found)
    if forms != call.results:
        now, then = (", ".join(map(str, own)) or "nothing" for own in (forms, call.results))
        raise HostCallError(
            f"{label_of(node)}{place}, returned {now}, but on the examples it returned {then}. Shapes and "
            "dtypes are fixed by tracing: pad the result to one size, or convert it to one dtype."
        )
    return [array for _, array in found]


def picked(node: Node, results: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """The value of a `returned` node."""
    result, part = results[node.attrs["place"]], node.attrs["part"]
    return np.asarray(getattr(result, part)) if part else result
