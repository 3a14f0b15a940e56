"""`x[mask]` with a traced mask. Its length depends on the data, so it is kept at full size, with the mask."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...errors import Error
from ...graph.node import DType
from . import methods, values
from .frames import current_origin
from .operands import as_operand, converted, destination
from .recorder import Value, current, refusal
from .stand_in import RULES, call, stand_ins
from .subscripts import Subscript
from .tracer import Tracer

_ELEMENTWISE = frozenset(
    {
        np.where,
        np.clip,
        np.round,
        np.copy,
        np.real,
        np.imag,
        np.angle,
        np.zeros_like,
        np.ones_like,
        np.full_like,
        methods.astype,
        operator.pow,
    }
)
_REDUCTIONS = frozenset({np.sum, np.prod, np.any, np.all, np.mean, np.var, np.std})


def _data_dependent_shape() -> Error:
    return refusal(
        "The shape of `x[mask]` depends on the data. It can be used elementwise, assigned back through the "
        "same mask, or reduced by sum, prod, mean, var, std, any or all.",
        "Keep the full shape, as in np.where(mask, x, 0) or np.max(x, where=mask, initial=-np.inf).",
    )


class Masked(methods.ArrayMethods):
    __slots__ = ("first_axis", "full", "is_scalar", "mask", "origin")

    def __init__(self, full: Tracer, mask: Value, first_axis: int) -> None:
        self.full = full
        self.mask = mask
        self.first_axis = first_axis
        """The first axis of `full` that the mask covers."""
        self.is_scalar = False
        self.origin = current_origin()

    @staticmethod
    def selecting(view: Tracer, subscript: Subscript) -> Masked:
        if len(subscript.arrays) > 1 or not (subscript.together or subscript.arrays[0][0] == 0):
            raise _data_dependent_shape()
        axis, mask = subscript.arrays[0]
        return Masked(Tracer.holding(view.read(), None), mask.read(), axis)

    @property
    def dtype(self) -> DType:
        return self.full.dtype

    @property
    def ndim(self) -> int:
        return self.full.ndim - self.mask.ndim + 1

    @property
    def _trailing_axes(self) -> int:
        return self.full.ndim - self.first_axis - self.mask.ndim

    def condition(self) -> Tracer:
        """The mask, in a shape that broadcasts over `full`."""
        trailing = (1,) * self._trailing_axes
        return Tracer.holding(
            values.reshape(self.mask, self.mask.shape + trailing) if trailing else self.mask, None
        )

    def at_full_size(self, item: Any) -> Any:
        """An operand that is combined with this selection, for combining with `full` instead."""
        if isinstance(item, Masked):
            alike = (item.first_axis, item.full.ndim) == (self.first_axis, self.full.ndim)
            if not (alike and values.equivalent(item.mask, self.mask)):
                raise _data_dependent_shape()
            return item.full
        if isinstance(item, np.ndarray | list | tuple):
            operand = as_operand(item)
            surplus = operand.shape[: max(operand.ndim - self._trailing_axes, 0)]
            if surplus not in ((), (1,)):
                raise _data_dependent_shape()
        return item

    def assign(self, view: Tracer, item: Any) -> None:
        """Write the item into the elements of `view` that this selects."""
        value = converted(self.at_full_size(item), view.dtype)
        view.write(values.select(self.condition().read(), value, self.full.read(), view.dtype))

    def concrete(self) -> Any:
        if not self.is_knowable:
            raise _data_dependent_shape()
        return self.full.concrete()[(*[slice(None)] * self.first_axis, values.settle(self.mask))]

    @property
    def is_knowable(self) -> bool:
        return self.full.is_knowable and not self.mask.from_arrays

    def with_known_mask(self) -> Any:
        """The same selection as an ordinary array, if the mask depends on no array argument."""
        if self.mask.from_arrays:
            raise _data_dependent_shape()
        return self.full[(*[slice(None)] * self.first_axis, values.settle(self.mask))]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self.with_known_mask(), name)

    def __len__(self) -> int:
        return len(self.with_known_mask())

    def __iter__(self) -> Any:
        return iter(self.with_known_mask())

    def __bool__(self) -> bool:
        return bool(self.with_known_mask())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.concrete(), dtype)

    def __repr__(self) -> str:
        return f"<traced selection from {self.dtype}{list(self.full.shape)}>"


def apply(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A NumPy call that has a selection among its arguments."""
    first = next(each for each in stand_ins((*args, *kwargs.values())) if isinstance(each, Masked))
    if function is np.iscomplexobj:
        return first.dtype.kind == "c"
    if function is operator.setitem and args[2] is first:
        return RULES[function](*args)
    if (isinstance(function, np.ufunc) and function.signature is None) or function in _ELEMENTWISE:
        if not (function is np.where and len(args) == 1) and _lines_up(first, args):
            return _elementwise(first, function, args, kwargs)
    elif function in _REDUCTIONS and len(args) == 1 and set(kwargs) <= {"dtype", "ddof"}:
        return call(function, first.full, where=first.condition(), **kwargs)
    elif function in _REDUCTIONS and len(args) <= 2 and _is_along_the_mask(first, args, kwargs):
        return call(function, first.full, *args[1:], where=first.condition(), **kwargs)
    elif function in (np.min, np.max) and len(args) == 1 and set(kwargs) == {"initial"}:
        return call(function, first.full, where=first.condition(), **kwargs)
    elif function in (np.count_nonzero, np.linalg.norm) and len(args) == 1 and not kwargs:
        return call(function, call(np.where, first.condition(), first.full, first.dtype.type(0)))
    elif function is operator.getitem and args[1] is first and first.dtype.kind in "iu" and first.ndim == 1:
        table = args[0]
        if not isinstance(table, Masked) and len(table):
            safe = call(np.where, first.condition(), first.full, 0)
            return Masked(call(operator.getitem, table, safe), first.mask, 0)
    if (function is operator.setitem and args[0] is first) or "out" in kwargs:
        raise _data_dependent_shape()
    return call(function, *_as_arrays(args), **{name: _as_arrays(item) for name, item in kwargs.items()})


def _is_along_the_mask(first: Masked, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether a reduction runs over just the axis that a 1-d mask selects from: `points[inside].mean(0)`."""
    axis = args[1] if len(args) == 2 else kwargs.get("axis")
    is_plain = args[0] is first and set(kwargs) <= {"axis", "dtype", "ddof", "keepdims"}
    return is_plain and first.mask.ndim == 1 and type(axis) is int and axis == first.first_axis


def _lines_up(first: Masked, args: Sequence[Any]) -> bool:
    """A mask that can be known need not be kept lazy when it meets an array of the selection's length."""
    return first.mask.from_arrays or all(
        isinstance(each, Masked) or not isinstance(each, np.ndarray | list) or np.ndim(each) == 0
        for each in args
    )


def _as_arrays(item: Any) -> Any:
    if isinstance(item, list | tuple):
        return type(item)(_as_arrays(each) for each in item)
    return item.with_known_mask() if isinstance(item, Masked) else item


def _elementwise(first: Masked, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    options = dict(kwargs)
    out = options.pop("out", None)
    out = out[0] if isinstance(out, tuple) else out
    options = {name: first.at_full_size(item) for name, item in options.items()}
    operands = [first.at_full_size(each) for each in args]
    if out is not None:
        if not isinstance(out, Masked):
            raise _data_dependent_shape()
        options["out"] = destination(first.at_full_size(out))
    recorder = current()
    start = len(recorder.values)
    result = call(function, *operands, **options)
    recorder.restrict(recorder.values[start:], first.condition().read())
    if out is not None:
        return out
    if isinstance(result, tuple):
        return tuple(Masked(each, first.mask, first.first_axis) for each in result)
    return Masked(result, first.mask, first.first_axis)
