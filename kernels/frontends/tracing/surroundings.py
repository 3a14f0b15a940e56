"""What a function reaches without arguments: globals, closures, and the objects and containers in them.

For the time of a trace, each array found there is exchanged for a `Table`, and each NumPy constructor that
was imported by name for its wrapper. Both act as the originals on other threads.
"""

from __future__ import annotations

import dis
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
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
from .interception import CONSTRUCTORS, FUNCTION_TYPES, Intercepted
from .recorder import DTYPES, current
from .stand_in import StandIn
from .tables import Table

_MAX_OBJECTS = 20_000
_MAX_ITEMS = 1_000
"""The search is bounded. An array that it misses works too, but a traced index into it is refused."""

_MISSING = object()


@dataclass(frozen=True, eq=False)
class _Place:
    """An item of a dict or a list, or an attribute."""

    holder: Any
    key: Any

    @property
    def _is_item(self) -> bool:
        return isinstance(self.holder, dict | list)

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


def _inside(item: Any, names: frozenset[str], package: str) -> tuple[Iterable[_Place], Iterable[Any]]:
    """The places within an object, and what else it leads to. `names` are those of the code that uses it."""
    kind = type(item)
    if kind is FunctionType:
        places = [_Place(cell, "cell_contents") for cell in item.__closure__ or ()]
        if not is_users(item.__globals__.get("__name__") or "", package):
            return (), [vars(item).get("__wrapped__"), *(_function_in(place) for place in places)]
        places += [_Place(item.__globals__, name) for name in sorted(_names_in(item.__code__)[0])]
        return [*places, _Place(item, "__defaults__")], [item.__kwdefaults__, vars(item)]
    if issubclass(kind, dict):
        return [_Place(item, key) for key in list(islice(item, _MAX_ITEMS))], ()
    if kind is list:
        return [_Place(item, place) for place in range(min(len(item), _MAX_ITEMS))], ()
    if issubclass(kind, tuple):
        return (), item[:_MAX_ITEMS]
    if issubclass(kind, ModuleType):
        own = is_users(item.__name__, package)
        return [_Place(vars(item), name) for name in sorted(names) if own and name in vars(item)], ()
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
        return [_Place(item, name) for name in vars(item) if own], item.__bases__
    if kind is SimpleNamespace or is_users(kind.__module__, package):
        members = (vars(base).items() for base in kind.__mro__)
        slots = [name for each in members for name, member in each if type(member) is MemberDescriptorType]
        return [_Place(item, name) for name in slots], [getattr(item, "__dict__", None), kind]
    return (), [getattr(item, "__dict__", {}).get("__wrapped__")] if callable(item) else ()


def _function_in(place: _Place) -> Any:
    """A library's decorator may keep the user's function in its closure."""
    return found if type(found := place.get()) is FunctionType else None


def _search(roots: Iterable[Any], package: str) -> list[_Place]:
    found: list[_Place] = []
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


def _mapped(item: Any, change: Callable[[Any], Any]) -> Any:
    """Tuples cannot be changed, so one that holds an array is exchanged as a whole."""
    if issubclass(type(item), tuple) and len(item) <= _MAX_ITEMS and (parts := trees.split(item)):
        changed = [_mapped(each, change) for each in item]
        same = all(new is old for new, old in zip(changed, item, strict=True))
        return item if same else trees.join(type(item), parts[0], changed)
    return change(item)


def _original(item: Any) -> Any:
    if type(item) is Table:
        return item.original
    if type(item) is Intercepted:
        return item.__wrapped__
    return item.concrete() if issubclass(type(item), StandIn) and item.is_known else item


def _holds_traced(item: Any) -> bool:
    items = item if issubclass(type(item), tuple) else (item,)
    return any(issubclass(type(each), StandIn) and not each.is_known for each in items)


class _Exchanges:
    """Shared by all threads: an exchange is undone when the last trace that may rely on it ends."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.traces = 0
        self.made: list[tuple[_Place, Any, Any]] = []
        self.tables: dict[int, Table] = {}

    def substitute(self, item: Any) -> Any:
        if type(item) is np.ndarray and item.dtype in DTYPES:
            if id(item) not in self.tables:
                self.tables[id(item)] = Table.of(item)
            return self.tables[id(item)]
        return Intercepted(item) if type(item) in FUNCTION_TYPES and item in CONSTRUCTORS else item

    def make(self, place: _Place) -> None:
        old = place.get()
        if (new := _mapped(old, self.substitute)) is not old:
            with suppress(AttributeError, TypeError):  # a place that cannot be set
                place.set(new)
                self.made.append((place, old, new))

    def undo(self) -> None:
        for place, old, new in self.made:
            if place.get() is new:
                place.set(old)
        self.made.clear()
        self.tables.clear()


_exchanges = _Exchanges()


@contextmanager
def prepared(roots: Iterable[Any], package: str) -> Iterator[list[str]]:
    """Afterwards the list names the state that the function read and replaced by traced values."""
    lost: list[str] = []
    places: list[_Place] = []
    before: list[Any] = []
    with _exchanges.lock:
        _exchanges.traces += 1
    try:
        with _exchanges.lock:
            places = _search(roots, package)
            before = [place.get() for place in places]
            for place in places:
                _exchanges.make(place)
        yield lost
    finally:
        with _exchanges.lock:
            for place, old in zip(places, before, strict=False):
                if _holds_traced(place.get()) and (state := _numeric_items(old)):
                    if any(map(_was_read, state)):
                        lost.append(
                            "a nonlocal variable" if type(place.holder) is CellType else f"`{place.key}`"
                        )
                    place.set(_mapped(old, _original))
            _exchanges.traces -= 1
            if _exchanges.traces == 0:
                _exchanges.undo()
                _release(_search(roots, package) if places else ())


@contextmanager
def stored_by(function: Any, package: str) -> Iterator[list[str]]:
    """Afterwards the list names the numbers and arrays around a function that it replaced by traced ones."""
    with _exchanges.lock:
        before = [(place, place.get()) for place in _search([function], package)]
    changed: list[str] = []
    yield changed
    for place, old in before:
        is_state = _numeric_items(old) or issubclass(type(old), StandIn) or _holds_traced(old)
        if is_state and (new := place.get()) is not old and _holds_traced(new):
            changed.append("a nonlocal variable" if type(place.holder) is CellType else f"`{place.key}`")


def _numeric_items(item: Any) -> list[Any]:
    items = item if issubclass(type(item), tuple) else (item,)
    return [each for each in items if issubclass(type(each), np.ndarray | np.generic | int | float)]


def _was_read(item: Any) -> bool:
    """A scalar is read unseen, so it may have been."""
    if not isinstance(item, np.ndarray):
        return True
    return any(np.may_share_memory(item.view(np.ndarray), each) for each in current().closed_over.values())


def _release(places: Iterable[_Place]) -> None:
    """Turn what the function stored for later, such as a cached table, into plain arrays."""
    for place in places:
        now = place.get()
        if (plain := _mapped(now, _original)) is not now:
            with suppress(AttributeError, TypeError):
                place.set(plain)
