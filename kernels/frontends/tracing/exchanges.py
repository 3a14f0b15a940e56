"""Putting stand-ins into a function's surroundings, and noticing what it stores there.

For the time of a trace, each array found there is exchanged for a `Table`, and each NumPy constructor that
was imported by name for its wrapper. Both act as the originals on other threads.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from .interception import CONSTRUCTORS, FUNCTION_TYPES, Intercepted
from .recorder import DTYPES, current
from .stand_in import StandIn
from .surroundings import Place, mapped, search
from .tables import Table


def unexchanged(item: Any) -> Any:
    """What tracing has put something in the place of."""
    if type(item) is Intercepted:
        return item.__wrapped__
    return item.original if type(item) is Table else item


def _original(item: Any) -> Any:
    return item.concrete() if issubclass(type(item), StandIn) and item.is_known else unexchanged(item)


def _holds_traced(item: Any) -> bool:
    items = item if issubclass(type(item), tuple) else (item,)
    return any(issubclass(type(each), StandIn) and not each.is_known for each in items)


class _Exchanges:
    """Shared by all threads: an exchange is undone when the last trace that may rely on it ends."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.traces = 0
        self.made: list[tuple[Place, Any, Any]] = []
        self.tables: dict[int, Table] = {}

    def substitute(self, item: Any) -> Any:
        if type(item) is np.ndarray and item.dtype in DTYPES:
            if id(item) not in self.tables:
                self.tables[id(item)] = Table.of(item)
            return self.tables[id(item)]
        return Intercepted(item) if type(item) in FUNCTION_TYPES and item in CONSTRUCTORS else item

    def make(self, place: Place) -> None:
        old = place.get()
        if (new := mapped(old, self.substitute)) is not old:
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
    places: list[Place] = []
    before: list[Any] = []
    with _exchanges.lock:
        _exchanges.traces += 1
    try:
        with _exchanges.lock:
            places = search(roots, package)
            before = [place.get() for place in places]
            for place in places:
                _exchanges.make(place)
        yield lost
    finally:
        with _exchanges.lock:
            for place, old in zip(places, before, strict=False):
                if _holds_traced(place.get()) and (state := _numeric_items(old)):
                    if any(map(_was_read, state)):
                        lost.append(place.label)
                    place.set(mapped(old, _original))
            _exchanges.traces -= 1
            if _exchanges.traces == 0:
                _exchanges.undo()
                _release(search(roots, package) if places else ())


@contextmanager
def stored_by(function: Any, package: str) -> Iterator[list[str]]:
    """Afterwards the list names the numbers and arrays around a function that it replaced by traced ones."""
    with _exchanges.lock:
        before = [(place, place.get()) for place in search([function], package)]
    changed: list[str] = []
    yield changed
    for place, old in before:
        is_state = _numeric_items(old) or issubclass(type(old), StandIn) or _holds_traced(old)
        if is_state and (new := place.get()) is not old and _holds_traced(new):
            changed.append(place.label)


def _numeric_items(item: Any) -> list[Any]:
    items = item if issubclass(type(item), tuple) else (item,)
    return [each for each in items if issubclass(type(each), np.ndarray | np.generic | int | float)]


def _was_read(item: Any) -> bool:
    """A scalar is read unseen, so it may have been."""
    if not isinstance(item, np.ndarray):
        return True
    return any(np.may_share_memory(item.view(np.ndarray), each) for each in current().closed_over.values())


def _release(places: Iterable[Place]) -> None:
    """Turn what the function stored for later, such as a cached table, into plain arrays."""
    for place in places:
        now = place.get()
        if (plain := mapped(now, _original)) is not now:
            with suppress(AttributeError, TypeError):
                place.set(plain)
