"""The methods and operators of an array, in terms of NumPy's functions."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .stand_in import StandIn, call

_REAL: Any = np.empty(0)
"""An array to put the questions to that every array answers alike."""


def astype(array: Any, dtype: Any, *args: Any, **kwargs: Any) -> Any:
    """The method as a function; `np.astype` lacks most of its options."""
    return array.astype(dtype, *args, **kwargs)


def _method(function: Any) -> Any:
    return lambda self, *args, **kwargs: call(function, self, *args, **kwargs)


def _in_place(ufunc: np.ufunc) -> Any:
    def method(self: ArrayMethods, other: Any) -> Any:
        return call(ufunc, self, other) if self.is_scalar else call(ufunc, self, other, out=(self,))

    return method


def _part(function: Any) -> Any:
    def assign(self: ArrayMethods, value: Any) -> None:
        if function is np.imag and not call(np.iscomplexobj, self):
            raise TypeError("array does not have imaginary part to set")
        call(function, self)[...] = value

    return property(_method(function), assign)


def _as_one(items: tuple[Any, ...]) -> Any:
    """Of `reshape(2, 3)` and `reshape((2, 3))`, the second spelling."""
    return items[0] if len(items) == 1 else items


class ArrayMethods(StandIn):
    __slots__ = ()

    is_scalar: bool
    """Whether NumPy would have a scalar here, which no operation can change, and not an array."""

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return call(np.reshape, self, _as_one(shape), **options)

    def transpose(self, *axes: Any) -> Any:
        return call(np.transpose, self, _as_one(axes) if axes else None)

    def flatten(self, order: str = "C") -> Any:
        return call(np.copy, call(np.ravel, self, order))

    def copy(self, order: str = "C") -> Any:
        return self if self.is_scalar else call(np.copy, self, order=order)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Any:
        return call(np.clip, self, min, max, out=out, **options)

    def fill(self, value: Any) -> None:
        self[...] = value

    def conjugate(self) -> Any:
        return call(np.conjugate, self) if call(np.iscomplexobj, self) else self

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        """NumPy itself, whose functions tracing sees under any name."""
        return _REAL.__array_namespace__(api_version=api_version)

    def to_device(self, device: Any, /, *, stream: Any = None) -> Any:
        _REAL.to_device(device, stream=stream)
        return self

    def __pow__(self, exponent: Any) -> Any:
        if type(exponent) is int and exponent == 2 and not self.is_scalar:
            return call(operator.pow, self, exponent)
        return call(np.power, self, exponent)

    def __imatmul__(self, other: Any) -> Any:
        if np.ndim(other) < 2:
            raise ValueError("inplace matrix multiplication requires a second operand with two dimensions")
        return call(np.matmul, self, other, out=(self,))

    def __eq__(self, other: Any) -> Any:
        return call(np.equal, self, other) if other is not None else call(np.zeros_like, self, dtype=bool)

    def __ne__(self, other: Any) -> Any:
        return call(np.not_equal, self, other) if other is not None else call(np.ones_like, self, dtype=bool)

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy("K")

    device = "cpu"
    """What NumPy answers. The plan decides where a node runs."""

    conj = conjugate
    T = property(_method(np.transpose))
    mT = property(_method(np.matrix_transpose))
    real = _part(np.real)
    imag = _part(np.imag)
    astype = _method(astype)
    all = _method(np.all)
    any = _method(np.any)
    argmax = _method(np.argmax)
    argmin = _method(np.argmin)
    cumprod = _method(np.cumprod)
    cumsum = _method(np.cumsum)
    diagonal = _method(np.diagonal)
    dot = _method(np.dot)
    max = _method(np.max)
    mean = _method(np.mean)
    min = _method(np.min)
    nonzero = _method(np.nonzero)
    prod = _method(np.prod)
    ravel = _method(np.ravel)
    repeat = _method(np.repeat)
    round = _method(np.round)
    searchsorted = _method(np.searchsorted)
    squeeze = _method(np.squeeze)
    std = _method(np.std)
    sum = _method(np.sum)
    swapaxes = _method(np.swapaxes)
    take = _method(np.take)
    trace = _method(np.trace)
    var = _method(np.var)
    __getitem__ = _method(operator.getitem)
    __setitem__ = _method(operator.setitem)
    __iadd__ = _in_place(np.add)
    __isub__ = _in_place(np.subtract)
    __imul__ = _in_place(np.multiply)
    __itruediv__ = _in_place(np.divide)
    __ifloordiv__ = _in_place(np.floor_divide)
    __imod__ = _in_place(np.remainder)
    __ipow__ = _in_place(np.power)
    __ilshift__ = _in_place(np.left_shift)
    __irshift__ = _in_place(np.right_shift)
    __iand__ = _in_place(np.bitwise_and)
    __ior__ = _in_place(np.bitwise_or)
    __ixor__ = _in_place(np.bitwise_xor)
