"""The table of ONNX operators, and what their functions share.

An operator's function takes the node's inputs by position, None for one that is left out, and its attributes
by keyword, under ONNX's names. It returns an array or a tuple of them. It may also ask for the keywords
`opset`, the version of the operator set; `outputs`, how many results the node has; and `named_outputs`, how
many without the blank ones at the end.

An input is a real, read-only array if it is known, and a `Tracer` if not. So one function both folds
constants and makes nodes. It raises `Unsupported` for what it cannot do, and `ValueError` for what is wrong.
"""

from __future__ import annotations

import inspect
import math
import operator as python
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ...graph.node import DType
from ..tracing import values
from ..tracing.stand_in import call
from ..tracing.tracer import Tracer

Array: TypeAlias = Any
"""A NumPy array or a `Tracer`."""
Function = TypeVar("Function", bound=Callable[..., Any])

OLDEST_OPSET, NEWEST_OPSET = 11, 29
MAX_ELEMENTS = 2**31 - 1
"""Of any one tensor."""
MAX_FOLDED = 2**24
"""Of a known tensor that is made from smaller ones."""

ELEMENT_TYPES: dict[int, DType] = {
    number: np.dtype(name)
    for number, name in enumerate(
        ("", "f4", "u1", "i1", "u2", "i2", "i4", "i8", "", "?", "f2", "f8", "u4", "u8")
    )
    if name
}
"""By their numbers in `onnx.TensorProto`."""


class Unsupported(Exception):
    """A valid use of an operator that cannot be imported. The text completes "Operator with ..."."""


class NotKnown(Exception):
    """A value that decides a shape or a branch depends on the model's inputs."""

    def __init__(self, array: Tracer) -> None:
        self.value = array.read()


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Any]
    fixed: frozenset[int]
    """The places of the inputs that decide shapes. The function gets them as Python lists or numbers."""
    keywords: frozenset[str]
    grows: bool
    """Whether the fixed inputs can make a result take more memory than the others do."""


OPERATORS: dict[str, Operator] = {}


def operator(*names: str, fixed: str = "", grows: bool = False) -> Callable[[Function], Function]:
    """Enter a function in the table. `fixed` names the inputs whose values must be known."""

    def register(function: Function) -> Function:
        parameters = list(inspect.signature(function).parameters)
        row = Operator(
            function, frozenset(map(parameters.index, fixed.split())), frozenset(parameters), grows
        )
        OPERATORS.update(dict.fromkeys(names, row))
        return function

    return register


def is_known(array: Array) -> bool:
    """`isinstance(array, np.ndarray)` would not tell: a `Tracer` passes for an array."""
    return not isinstance(array, Tracer)


def required(array: Array) -> Array:
    """An array that must be known."""
    if not is_known(array):
        raise NotKnown(array)
    if 0 in array.strides:
        check_size(array.shape, MAX_FOLDED)
    return array


def computed(array: Array) -> Array:
    """A known array as a node, so that what follows from it is computed when the model runs."""
    return Tracer.holding(values.constant(array), None)


def indexed(array: Array, key: Any) -> Array:
    """`array[key]`, also for a known array and a traced key."""
    found = call(python.getitem, array, key)
    return found.known if isinstance(found, Tracer) and found.is_known else found


def element_type(number: int) -> DType:
    if number not in ELEMENT_TYPES:
        import onnx

        if number not in onnx.TensorProto.DataType.values() or not number:
            raise ValueError(f"there is no element type {number}")
        raise Unsupported(f"the type {onnx.TensorProto.DataType.Name(number).lower()}")
    return ELEMENT_TYPES[number]


def cast(array: Array, dtype: Any) -> Array:
    return array if array.dtype == dtype else array.astype(dtype)


def widened(array: Array) -> Array:
    """float16 as float32, for a formula that is to round once."""
    return cast(array, np.float32) if array.dtype == np.float16 else array


def check_size(shape: Iterable[int], most: int = MAX_ELEMENTS) -> None:
    """To be called before a known array is made from a size that the file merely states."""
    shape = list(shape)
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape {shape} has a negative size")
    if math.prod(max(extent, 1) for extent in shape) > most:
        raise ValueError(f"a tensor of shape {shape} has more than {most:,} elements, the limit")


def choice(attribute: str, value: Any, *allowed: Any) -> Any:
    if value not in allowed:
        raise ValueError(f"{attribute} is {value!r}, and not one of {', '.join(map(str, allowed))}")
    return value
