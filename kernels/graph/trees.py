"""Nested arguments and results: tuples, lists, dicts, namespaces and dataclasses."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any


@dataclass(frozen=True)
class Branch:
    """A container. Each child is a `Branch` or a leaf of the caller's choice."""

    kind: type
    keys: tuple[Any, ...]
    children: tuple[Any, ...]


def split(value: Any) -> tuple[tuple[Any, ...], Sequence[Any]] | None:
    """The keys and the items of a container; None for anything else."""
    kind = type(value)
    if kind is tuple or kind is list:
        return tuple(range(len(value))), value
    if issubclass(kind, dict):
        return tuple(value), tuple(value.values())
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return value._fields, value
    if kind is SimpleNamespace:
        return split(vars(value))
    if dataclasses.is_dataclass(kind):
        declared = [field.name for field in dataclasses.fields(kind) if hasattr(value, field.name)]
        names = tuple(dict.fromkeys([*declared, *getattr(value, "__dict__", ())]))
        return names, [getattr(value, name) for name in names]
    return None


def join(kind: Any, keys: tuple[Any, ...], items: Sequence[Any]) -> Any:
    """The inverse of `split`. It calls no constructor of the user's, which would do its work twice."""
    if kind is list:
        return list(items)
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    if issubclass(kind, tuple):
        return tuple.__new__(kind, items)
    container = kind.__new__(kind)
    for key, item in zip(keys, items, strict=True):
        if issubclass(kind, dict):
            container[key] = item
        else:
            object.__setattr__(container, key, item)
    return container


def describe(value: Any, path: str, leaf: Callable[[Any, str], Any]) -> Any:
    """The tree of `value`, with `leaf(item, path)` in place of each item that is no container."""
    parts = split(value)
    if parts is None:
        return leaf(value, path)
    keys, items = parts
    children = (describe(item, extend(path, key), leaf) for key, item in zip(keys, items, strict=True))
    return Branch(type(value), keys, tuple(children))


def build(tree: Any, leaf: Callable[[Any], Any]) -> Any:
    """New containers in the form of `tree`, filled by `leaf`."""
    if type(tree) is not Branch:
        return leaf(tree)
    items = [build(child, leaf) if type(child) is Branch else leaf(child) for child in tree.children]
    return join(tree.kind, tree.keys, items)


def extend(path: str, key: Any) -> str:
    return f"{path}.{key}" if path else str(key)
