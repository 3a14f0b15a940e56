"""What a traced call's arguments were, and whether another call's are like them."""

from __future__ import annotations

import inspect
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import ArgumentError
from . import trees
from .host import same_scalar
from .node import DType, Shape
from .sharing import is_device_array

RETRACE = "Trace again with these arguments, or use fk.jit, which does so by itself."


_array_types: set[type] = {np.ndarray, np.memmap}
"""The types that `is_array` has accepted so far."""


def is_array(value: Any) -> bool:
    """Subclasses with arithmetic of their own, such as masked arrays and matrices, do not count."""
    kind = type(value)
    if kind not in _array_types and (hasattr(kind, "acts_as_ndarray") or is_device_array(value)):
        _array_types.add(kind)
    return kind in _array_types


def mismatch(path: str, given: Any, traced: str) -> ArgumentError:
    return ArgumentError(f"Argument `{path}` is {_summary(given)} but was traced as {traced}. {RETRACE}")


def _summary(value: Any) -> str:
    if is_array(value):
        return f"an array {value.dtype}{list(value.shape)}"
    if (parts := trees.split(value)) is not None:
        return _container(type(value), parts[0])
    return f"the {type(value).__name__} {reprlib.repr(value)}"


def _container(kind: type, keys: tuple[Any, ...]) -> str:
    contents = f"length {len(keys)}" if kind in (tuple, list) else f"the keys {list(keys)}, in this order,"
    return f"a {kind.__name__} with {contents}"


@dataclass(frozen=True)
class ArraySlot:
    """An argument that became an `input` node."""

    shape: Shape
    dtype: DType

    def fits(self, value: Any) -> bool:
        return is_array(value) and value.shape == self.shape and value.dtype == self.dtype

    def __str__(self) -> str:
        return f"an array {self.dtype}{list(self.shape)}"


@dataclass(frozen=True)
class ScalarSlot:
    """An argument that became a `parameter` node. Its exact type decides how NumPy promotes it."""

    kind: type

    def fits(self, value: Any) -> bool:
        return type(value) is self.kind

    def __str__(self) -> str:
        return f"a scalar of type {self.kind.__name__}"


class Fixed:
    """An argument whose value is built into the graph."""

    def __init__(self, value: Any) -> None:
        self.value = value.copy() if type(value) in (np.ndarray, set, bytearray) else value
        self.attributes = _attributes(value)

    def fits(self, value: Any) -> bool:
        if not _equal(value, self.value):
            return False
        if not self.attributes:
            return True
        now = _attributes(value)
        return all(name in now and _equal(now[name], was) for name, was in self.attributes.items())

    def __str__(self) -> str:
        state = " with other attributes" if self.attributes else ""
        return f"the fixed value {reprlib.repr(self.value)}{state}"


def _attributes(value: Any) -> dict[str, Any]:
    """The public state of an object, which may change while the object stays equal to itself."""
    if isinstance(value, type) or inspect.ismodule(value):
        return {}
    return {name: item for name, item in getattr(value, "__dict__", {}).items() if not name.startswith("_")}


def _equal(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return (first.shape, first.dtype, first.tobytes()) == (second.shape, second.dtype, second.tobytes())
    try:
        return same_scalar(first, second)
    except (TypeError, ValueError):  # `==` gave no single answer
        return False


@dataclass(frozen=True)
class Arguments:
    """The parameters of a function, and the tree that each held when it was traced."""

    parameters: inspect.Signature
    forms: tuple[Any, ...]
    """Trees whose leaves are `ArraySlot`, `ScalarSlot` and `Fixed`."""

    def leaves(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """The arrays and scalars of a call, checked."""
        if kwargs or len(args) != self._positional:
            args = self._complete(args, kwargs)
        found: list[Any] = []
        for place, form in enumerate(self.forms):
            value = args[place]
            if type(form) is ArraySlot:
                fits = type(value) in _array_types and value.shape == form.shape and value.dtype == form.dtype
            else:
                fits = type(form) is ScalarSlot and type(value) is form.kind
            if fits:
                found.append(value)
            else:
                _collect(form, value, self._names[place], found)
        return found

    @property
    def is_positional(self) -> bool:
        """Whether a call may give just one positional argument for each form."""
        return self._positional == len(self.forms)

    @cached_property
    def _names(self) -> tuple[str, ...]:
        return tuple(self.parameters.parameters)

    @cached_property
    def _positional(self) -> int:
        """How many parameters there are if each can be given by position or by name; otherwise -1."""
        kinds = [parameter.kind for parameter in self.parameters.parameters.values()]
        return len(kinds) if set(kinds) <= {inspect.Parameter.POSITIONAL_OR_KEYWORD} else -1

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        parameters = self.parameters.parameters.items()
        return {name: each.default for name, each in parameters if each.default is not each.empty}

    def _complete(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[Any]:
        """One value per parameter."""
        if len(args) <= self._positional:
            rest = self._names[len(args) :]
            named = {**self._defaults, **kwargs}
            if all(name in named for name in rest) and all(name in rest for name in kwargs):
                return [*args, *(named[name] for name in rest)]
        try:
            bound = self.parameters.bind(*args, **kwargs)
        except TypeError as error:
            raise ArgumentError(f"The call does not fit the parameters {self._names}: {error}.") from None
        bound.apply_defaults()
        return list(bound.arguments.values())


@dataclass(frozen=True)
class NamedArguments(Arguments):
    """The inputs of a model: arrays, whose names need not be identifiers. Each form is one leaf."""

    names: tuple[str, ...]

    @property
    def is_positional(self) -> bool:
        return True

    def leaves(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        rest = self.names[len(args) :]
        if len(args) + len(kwargs) != len(self.names) or not all(name in kwargs for name in rest):
            given = [*self.names[: len(args)], *["one more"] * (len(args) > len(self.names)), *kwargs]
            raise ArgumentError(f"The model takes {list(self.names)}, and was given {given}.")
        found = []
        for name, form, given in zip(self.names, self.forms, [*args, *map(kwargs.get, rest)], strict=True):
            value = np.asarray(given) if isinstance(given, np.generic) else given
            if not form.fits(value):
                raise ArgumentError(
                    f"The input {name!r} is {_summary(value)}, but the model was imported for {form}. "
                    "Pass that, or call fk.from_onnx with examples like these."
                )
            if type(form) is not Fixed:
                found.append(value)
        return found


def _collect(form: Any, value: Any, path: str, found: list[Any]) -> None:
    if type(form) is not trees.Branch:
        if not form.fits(value):
            raise mismatch(path, value, str(form))
        if type(form) is not Fixed:
            found.append(value)
        return
    parts = trees.split(value) if type(value) is form.kind else None
    if parts is None or parts[0] != form.keys:
        raise mismatch(path, value, _container(form.kind, form.keys).rstrip(","))
    for key, child, item in zip(form.keys, form.children, parts[1], strict=True):
        is_plain = type(child) is ArraySlot and type(item) in _array_types
        if is_plain and item.shape == child.shape and item.dtype == child.dtype:
            found.append(item)
        else:
            _collect(child, item, f"{path}.{key}", found)
