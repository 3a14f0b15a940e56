"""What all the objects that take the place of arrays and scalars have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

Rule = TypeVar("Rule", bound=Callable[..., Any])

RULES: dict[Any, Callable[..., Any]] = {}
"""How each NumPy function is traced. The entry for `np.ufunc` serves all ufuncs and their methods."""

VIEW_RULES: set[Any] = set()
"""The functions whose rule also serves known arrays, so that their views follow a later traced write."""


def rule(*functions: Any, view: bool = False) -> Callable[[Rule], Rule]:
    def register(implementation: Rule) -> Rule:
        RULES.update(dict.fromkeys(functions, implementation))
        if view:
            VIEW_RULES.update(functions)
        return implementation

    return register


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a NumPy function on arguments that may hold stand-ins."""
    from .dispatch import dispatch  # which builds the stand-ins whose methods lead here

    return dispatch(function, args, kwargs)


class StandIn(NDArrayOperatorsMixin):
    __slots__ = ()

    @property
    def is_known(self) -> bool:
        """Whether the contents are the same in every call."""
        return False

    @property
    def is_knowable(self) -> bool:
        """Whether the contents depend at most on scalar arguments, which can be pinned."""
        return False

    def concrete(self) -> Any:
        """The real array or scalar; raises unless it is knowable."""
        raise NotImplementedError

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return call(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call(function, *args, **kwargs)


_PLAIN = frozenset({int, float, bool})


def stand_ins(items: Iterable[Any]) -> list[StandIn]:
    """The stand-ins among some arguments, also those in lists, tuples and slices."""
    found = []
    for item in items:
        if type(item) in _PLAIN:
            continue
        if isinstance(item, StandIn):
            found.append(item)
        elif isinstance(item, list | tuple):
            found += stand_ins(item)
        elif isinstance(item, slice):
            found += stand_ins((item.start, item.stop, item.step))
    return found


def are_knowable(*items: Any) -> bool:
    """Whether every stand-in among these is."""
    return all(each.is_knowable for each in stand_ins(items))


def replaced(item: Any, replace: Callable[[Any], Any]) -> Any:
    """An argument with `replace` applied to all that is not a list, a tuple or a slice."""
    if type(item) is list or type(item) is tuple:
        return type(item)([each if type(each) in _PLAIN else replaced(each, replace) for each in item])
    if type(item) is slice:
        return slice(replace(item.start), replace(item.stop), replace(item.step))
    return replace(item)


def concrete(item: Any) -> Any:
    """An argument such as a shape or an axis, which tracing needs to know."""
    return replaced(item, lambda each: each.concrete() if isinstance(each, StandIn) else each)
