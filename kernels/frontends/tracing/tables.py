"""Arrays from outside the function, made able to take a traced index."""

from __future__ import annotations

import operator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .methods import astype
from .recorder import is_tracing
from .stand_in import call, replaced, stand_ins
from .storage import note_closed_over


class Table(np.ndarray[Any, Any]):
    """A view of a closed-over array that takes its place while a trace runs.

    `ndarray.__getitem__` offers no hook for `table[traced]`; this does. On other threads, and after the
    trace, it acts as the array itself, and what is computed from it is a plain array.
    """

    acts_as_ndarray = True

    @cached_property
    def original(self) -> NDArray[Any]:
        return np.ndarray.view(self, np.ndarray)

    def plain(self) -> NDArray[Any]:
        """The array itself, to be read."""
        note_closed_over(self.original)
        return self.original

    @staticmethod
    def of(array: NDArray[Any]) -> Table:
        table = array.view(Table)
        table.original = array
        return table

    def __getitem__(self, index: Any) -> Any:
        return _call(operator.getitem, self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        _call(operator.setitem, self, index, value)

    def take(self, *args: Any, **kwargs: Any) -> Any:
        return _call(np.take, self, *args, **kwargs)

    def dot(self, *args: Any, **kwargs: Any) -> Any:
        return _call(np.dot, self, *args, **kwargs)

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        return _call(astype, self, *args, **kwargs)

    def copy(self, order: Any = "C") -> Any:
        return _call(np.copy, self, order=order)

    def flatten(self, order: Any = "C") -> Any:
        return _call(np.ndarray.flatten, self, order)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return _call(ufunc if method == "__call__" else getattr(ufunc, method), *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if is_tracing():
            return call(function, *args, **kwargs)
        return super().__array_function__(function, types, args, kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.plain().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(self.plain())

    def __str__(self) -> str:
        return str(self.plain())


def untabled(item: Any) -> Any:
    return replaced(item, lambda each: each.plain() if isinstance(each, Table) else each)


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if is_tracing() or stand_ins(args):
        return call(function, *args, **kwargs)
    return function(*untabled(args), **{name: untabled(item) for name, item in kwargs.items()})
