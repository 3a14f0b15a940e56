"""Calls whose arguments are all known: NumPy runs them, and tracing keeps track of the arrays they return."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .methods import astype
from .recorder import DTYPES, is_tracing
from .stand_in import StandIn, replaced, stand_ins
from .storage import note_closed_over
from .tables import Table
from .tracer import Tracer

_FILLERS = frozenset({np.zeros, np.ones, np.full, np.zeros_like, np.ones_like, np.full_like})
_INITIALISED: dict[Any, Any] = {np.empty: np.zeros, np.empty_like: np.zeros_like}
_COPIERS = frozenset({astype, np.copy, np.array, np.asarray})


def run(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    sources: list[tuple[Any, NDArray[Any]]] = []
    only_reads = "out" not in kwargs and (
        function in _COPIERS or (isinstance(function, np.ufunc) and len(args) == function.nin)
    )

    def real(item: Any) -> Any:
        if isinstance(item, Tracer) and item.is_known and only_reads:
            found = item.known
        elif isinstance(item, StandIn):
            found = item.concrete()
        else:
            found = item.plain() if isinstance(item, Table) else item
            note_closed_over(found)
        if isinstance(found, np.ndarray):
            sources.append((item, found))
        return found

    if function is np.ndarray and len(args) <= 2 and set(kwargs) <= {"shape", "dtype", "order"}:
        function = np.empty
    function = _INITIALISED.get(function, function)
    real_args = replaced(tuple(args), real)
    real_kwargs = {name: replaced(item, real) for name, item in kwargs.items()}
    result = function(*real_args, **real_kwargs)
    if not is_tracing():
        return result
    written = args[0] if function is operator.setitem else kwargs.get("out")
    for target in stand_ins([written]):
        if isinstance(target, Tracer):
            target.storage.cast_doubt()

    if function in _FILLERS:
        fill = real_args[1] if len(real_args) > 1 else real_kwargs.get("fill_value", 0)
        uniform = function not in (np.full, np.full_like) or np.ndim(fill) == 0
    else:
        uniform = only_reads and all(map(_is_uniform, args[:1] if function in _COPIERS else args))
    if isinstance(result, list | tuple) and result and type(result[0]) is np.ndarray:
        adopted = [_adopt(each, sources, uniform=False) for each in result]
        return adopted if isinstance(result, list) else tuple.__new__(type(result), adopted)
    return _adopt(result, sources, uniform)


def _is_uniform(item: Any) -> bool:
    if isinstance(item, Tracer):
        return item.storage.uniform and item.steps is not None
    return isinstance(item, int | float | complex | np.generic)


def _adopt(result: Any, sources: list[tuple[Any, NDArray[Any]]], uniform: bool) -> Any:
    """A result that traced data can be written into if it is new, and that is tied to its base if not."""
    if type(result) is not np.ndarray:
        return result
    for item, array in sources:
        if result is array and isinstance(item, Tracer | Table):
            return item
    for item, array in sources:
        if result is array or (result.base is not None and np.may_share_memory(result, array)):
            if isinstance(item, Tracer) and item.is_known:
                return Tracer(item.storage, None, result.shape, result.strides, result)
            if isinstance(item, Tracer):
                view = Tracer.of(result)
                item.storage.may_share(
                    view.storage,
                    "This writes to an array of which there is a view that tracing cannot follow.",
                    "Make the view by slicing, reshaping or transposing, or take it of a copy.",
                )
                return view
            return Table.of(result)
    if result.dtype not in DTYPES:
        return result
    if result.base is not None and not isinstance(result.base, np.ndarray):
        return Table.of(result)
    tracer = Tracer.of(result)
    tracer.storage.uniform = uniform
    return tracer
