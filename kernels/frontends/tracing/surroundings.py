"""What a function reaches without arguments: globals, closures, and the objects and containers in them."""

from __future__ import annotations

import dis
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from types import (
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from ...graph import trees
from .frames import is_users
from .stand_in import StandIn

_MAX_OBJECTS = 20_000
_MAX_ITEMS = 1_000
"""The search is bounded. An array that it misses works too, but a traced index into it is refused."""

_MISSING = object()


@dataclass(frozen=True, eq=False)
class Place:
    """An item of a dict or a list, or an attribute."""

    holder: Any
    key: Any

    @property
    def _is_item(self) -> bool:
        return isinstance(self.holder, dict | list)

    @property
    def label(self) -> str:
        return "a nonlocal variable" if type(self.holder) is CellType else f"`{self.key}`"

    def get(self) -> Any:
        if isinstance(self.holder, dict):
            return self.holder.get(self.key, _MISSING)
        with suppress(LookupError, AttributeError, ValueError):
            if isinstance(self.holder, type):
                return vars(self.holder)[self.key]
            return self.holder[self.key] if self._is_item else getattr(self.holder, self.key)
        return _MISSING

    def set(self, value: Any) -> None:
        if self._is_item:
            self.holder[self.key] = value
        elif isinstance(self.holder, type):
            type.__setattr__(self.holder, self.key, value)
        else:
            object.__setattr__(self.holder, self.key, value)


@lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that a function and those nested in it use, and all the names that they use."""
    globals_, names, pending = set(), set(), [code]
    while pending:
        each = pending.pop()
        globals_ |= {step.argval for step in dis.get_instructions(each) if step.opname.endswith("_GLOBAL")}
        names |= set(each.co_names)
        pending += [inner for inner in each.co_consts if isinstance(inner, CodeType)]
    return frozenset(globals_), frozenset(names)


def _inside(item: Any, names: frozenset[str], package: str) -> tuple[Iterable[Place], Iterable[Any]]:
    """The places within an object, and what else it leads to. `names` are those of the code that uses it."""
    kind = type(item)
    if kind is FunctionType:
        places = [Place(cell, "cell_contents") for cell in item.__closure__ or ()]
        if not is_users(item.__globals__.get("__name__") or "", package):
            return (), [vars(item).get("__wrapped__"), *(_function_in(place) for place in places)]
        places += [Place(item.__globals__, name) for name in sorted(_names_in(item.__code__)[0])]
        return [*places, Place(item, "__defaults__")], [item.__kwdefaults__, vars(item)]
    if issubclass(kind, dict):
        return [Place(item, key) for key in list(islice(item, _MAX_ITEMS))], ()
    if kind is list:
        return [Place(item, place) for place in range(min(len(item), _MAX_ITEMS))], ()
    if issubclass(kind, tuple):
        return (), item[:_MAX_ITEMS]
    if issubclass(kind, ModuleType):
        own = is_users(item.__name__, package)
        return [Place(vars(item), name) for name in sorted(names) if own and name in vars(item)], ()
    if kind is MethodType:
        return (), [item.__func__, item.__self__]
    if kind is partial:
        return (), [item.func, item.args, item.keywords]
    if kind is property:
        return (), [item.fget]
    if kind in (staticmethod, classmethod):
        return (), [item.__func__]
    if issubclass(kind, type):
        own = is_users(item.__module__, package)
        return [Place(item, name) for name in vars(item) if own], item.__bases__
    if kind is SimpleNamespace or is_users(kind.__module__, package):
        members = (vars(base).items() for base in kind.__mro__)
        slots = [name for each in members for name, member in each if type(member) is MemberDescriptorType]
        return [Place(item, name) for name in slots], [getattr(item, "__dict__", None), kind]
    return (), [getattr(item, "__dict__", {}).get("__wrapped__")] if callable(item) else ()


def _function_in(place: Place) -> Any:
    """A library's decorator may keep the user's function in its closure."""
    return found if type(found := place.get()) is FunctionType else None


def search(roots: Iterable[Any], package: str) -> list[Place]:
    found: list[Place] = []
    seen: dict[Any, Any] = {}
    pending: deque[tuple[Any, frozenset[str]]] = deque((root, frozenset()) for root in roots)
    while pending and len(seen) < _MAX_OBJECTS:
        item, names = pending.popleft()
        kind = type(item)
        key = (id(item), names) if issubclass(kind, ModuleType) else id(item)
        if (
            item is None
            or key in seen
            or issubclass(kind, int | float | str | np.ndarray | StandIn | CellType)
        ):
            continue
        seen[key] = item
        if kind is FunctionType:
            names = _names_in(item.__code__)[1]
        places, others = _inside(item, names, package)
        found += places
        pending.extend((each, names) for each in (*(place.get() for place in places), *others))
    return found


def mapped(item: Any, change: Callable[[Any], Any]) -> Any:
    """Tuples cannot be changed, so one that holds an array is exchanged as a whole."""
    if issubclass(type(item), tuple) and len(item) <= _MAX_ITEMS and (parts := trees.split(item)):
        changed = [mapped(each, change) for each in item]
        same = all(new is old for new, old in zip(changed, item, strict=True))
        return item if same else trees.join(type(item), parts[0], changed)
    return change(item)
