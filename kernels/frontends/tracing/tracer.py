"""The stand-in for an array: a view of a storage."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...graph.interleaved import part_dtype
from ...graph.node import DType, Shape
from . import layout, values
from .frames import is_in_compiled_call
from .layout import Strides
from .methods import ArrayMethods
from .recorder import NODE_LIMIT, Value, refusal, too_many_nodes
from .stand_in import call
from .storage import Storage
from .views import Broadcast, Part, Sliding, Step, extended

_KEEP_AS_ARRAY = "Keep it as an array and use NumPy's functions on it (np.sqrt, not math.sqrt), or return it."


def _needing_value(function: Callable[..., Any], problem: str, way_out: str = _KEEP_AS_ARRAY) -> Any:
    def method(self: Tracer, *args: Any) -> Any:
        if not self.is_knowable:
            raise refusal(problem, way_out)
        return function(self.concrete(), *args)

    return method


class Tracer(ArrayMethods):
    """An array that the function makes for itself is one too, with known contents until traced data is
    written into it. It is no subclass of `ndarray`, so that compiled code cannot read it unnoticed."""

    __slots__ = ("_cached", "_known", "_shape", "is_scalar", "layout", "steps", "storage", "writable")

    def __init__(
        self,
        storage: Storage,
        steps: tuple[Step, ...] | None,
        shape: Shape,
        strides: Strides | None,
        known: NDArray[Any] | None = None,
    ) -> None:
        self.storage = storage
        self.steps = steps
        """None for a view of a known array that NumPy made in a way which tracing cannot follow."""
        self.layout = strides
        self.is_scalar = False
        self.writable = known is None or known.flags.writeable
        self._shape = shape
        self._known = known
        self._cached: tuple[Value, Value] | None = None

    @staticmethod
    def holding(value: Value, order: Sequence[int] | None, layout_sources: int = 0) -> Tracer:
        """A new array, with its axes in this order in memory; None if the order is not known."""
        if sum(extent > 1 for extent in value.shape) <= 1:
            order, layout_sources = range(value.ndim), 0
        strides = None if order is None else layout.dense(value.shape, value.dtype.itemsize, order)
        return Tracer(Storage(value, layout_sources=layout_sources), (), value.shape, strides)

    @staticmethod
    def result(value: Value, order: Sequence[int] | None, layout_sources: int = 0) -> Tracer:
        """As `holding`, for the operations that give a scalar in place of a 0-d array."""
        tracer = Tracer.holding(value, order, layout_sources)
        tracer.is_scalar = value.ndim == 0
        return tracer

    @staticmethod
    def of(array: NDArray[Any]) -> Tracer:
        return Tracer(Storage(array), (), array.shape, array.strides, array)

    def viewed(self, step: Step) -> Tracer:
        if self.is_scalar:
            return Tracer.holding(self.read(), ()).viewed(step)
        steps = None if self.steps is None else extended(self.steps, step)
        strides = None if self.layout is None else step.strides(self.shape, self.layout)
        known = self.known
        view = Tracer(self.storage, steps, step.shape, strides, None if known is None else step.show(known))
        view.writable = self.writable and not isinstance(step, Broadcast | Sliding)
        return view

    def read(self) -> Value:
        if (known := self.known) is not None:
            uniform = self.storage.uniform and self.steps is not None and known.dtype == self.storage.dtype
            return self.storage.filled(self.shape) if uniform else values.constant(known)
        whole = self.storage.value()
        if self._cached is None or self._cached[0] is not whole:
            self._cached = whole, self.storage.read(self._followed_steps())
        return self._cached[1]

    def write(self, value: Value) -> None:
        """Assign a value that broadcasts over this array, casting it as assignment does."""
        if self.is_scalar:
            raise TypeError(f"'numpy.{self.dtype}' object does not support item assignment")
        if not self.writable:
            raise refusal("This writes to a read-only or broadcast array.", "Write to a copy of it.")
        if value.shape != self.shape and np.broadcast_shapes(value.shape, self.shape) != self.shape:
            raise ValueError(f"could not broadcast an array from shape {value.shape} into shape {self.shape}")
        self.storage.write(self._followed_steps(), values.cast(value, self.dtype))
        self.storage.last_writer = self

    def _followed_steps(self) -> tuple[Step, ...]:
        if self.steps is None:
            raise refusal(
                "This array is a kind of view that tracing cannot follow, and its base holds traced data.",
                "Make the view by slicing, reshaping or transposing, or copy it before the base is written.",
            )
        return self.steps

    @property
    def known(self) -> NDArray[Any] | None:
        """The contents, only to be read, if they are known."""
        return None if self.storage.known is None else self._known

    @property
    def is_known(self) -> bool:
        return self.storage.known is not None

    @property
    def is_knowable(self) -> bool:
        return self.is_known or not self.storage.value().from_arrays

    def concrete(self) -> Any:
        if self.is_known:
            self.storage.uniform = False
            return self._known
        if not self.is_knowable:
            raise refusal(
                "A shape, an axis, a slice's bound or a similar setting depends on the data in an array.",
                "Compute it outside the traced function and pass it as a Python integer, or use a mask. An "
                "array that is the same in every call can be named in static=.",
            )
        array = values.settle(self.read())
        return array[()] if self.is_scalar else array

    @property
    def shape(self) -> Shape:
        return self._shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        view = self.reshape(shape)
        if self.storage.argument is not None or view.storage is not self.storage:
            raise refusal("The shape of this array cannot be set in place.", "Use `x = x.reshape(...)`.")
        self.steps, self.layout, self._shape = view.steps, view.layout, view.shape
        self._known, self._cached = view.known, None

    @property
    def dtype(self) -> DType:
        if (known := self.known) is not None:
            return known.dtype
        whole = self.storage.dtype
        is_part = whole.kind == "c" and any(isinstance(step, Part) for step in self.steps or ())
        return part_dtype(whole) if is_part else whole

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance(x, np.ndarray)` answer as it would without tracing."""
        return self.dtype.type if self.is_scalar else np.ndarray

    def __getattr__(self, name: str) -> Any:
        """The rest of `ndarray`'s interface, which needs the contents."""
        found = None if name.startswith("_") else getattr(np.ndarray, name, None)
        if found is None and self.is_scalar and not name.startswith("_") and hasattr(self.dtype.type, name):
            if not self.is_knowable:
                raise refusal(f"`{name}` needs the value of a traced scalar.", _KEEP_AS_ARRAY)
            return getattr(self.concrete(), name)
        if found is None:
            raise AttributeError(f"'numpy.ndarray' object has no attribute '{name}'")
        if callable(found):
            return lambda *args, **kwargs: call(found, self, *args, **kwargs)
        if not self.is_known:
            raise refusal(
                f"The attribute `{name}` of a traced array is not supported.",
                "Use indexing, reshape, ravel or np.ascontiguousarray instead.",
            )
        return getattr(self.storage.lend(self.concrete()) if name == "flat" else self.concrete(), name)

    def __setitem__(self, index: Any, item: Any) -> None:
        moves_a_row = isinstance(item, Tracer) and item.storage is self.storage and type(index) is int
        if moves_a_row and is_in_compiled_call(sys._getframe(1)):
            # It takes this for a list, and swaps rows as if they were no views.
            raise refusal(
                "Compiled code, such as NumPy's shuffle, rearranges the rows of an array in place.",
                "Use `x = x[rng.permutation(len(x))]`, or do this step outside the traced function.",
            )
        call(operator.setitem, self, index, item)

    def resize(self, *args: Any, **kwargs: Any) -> None:
        raise refusal("An array cannot be resized in place.", "Use reshape, a slice or np.pad.")

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("len() of unsized object")
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        if len(self) > NODE_LIMIT and not self.is_known:
            raise too_many_nodes()
        return (self[place] for place in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if not self.is_knowable:
            raise refusal(
                "A traced array is handed to code that needs a real one: a compiled library, or the indexing "
                "of, or an assignment into, an array that tracing does not follow.",
                "Pass that other array as an argument, or use np.array(other) in its place. "
                "Call other libraries through fk.host_call, or outside the traced function.",
            )
        return np.array(self.concrete(), dtype, copy=copy)

    def __buffer__(self, flags: int) -> memoryview:
        if not self.is_known:
            raise BufferError("a traced array has no memory")
        return memoryview(self.concrete())

    def __bytes__(self) -> bytes:
        """Python 3.11 does not know `__buffer__`."""
        return bytes(self.__array__())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__array__().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(self._known) if self.is_known else f"<traced {self.dtype}{list(self.shape)}>"

    def __format__(self, specification: str) -> str:
        return format(self._known, specification) if self.is_known else repr(self)

    def __str__(self) -> str:
        return format(self)

    def __round__(self, digits: int | None = None) -> Any:
        return int(call(np.rint, self)) if digits is None else call(np.round, self, digits)

    def __hash__(self) -> int:
        if not self.is_scalar:
            raise TypeError("unhashable type: 'numpy.ndarray'")
        if not self.is_knowable:
            raise refusal("A traced value is used as a key.", "Index an array with it instead.")
        return hash(self.concrete())

    __bool__ = _needing_value(
        bool,
        "A branch (if, while, and, or, not, assert, or Python's min or max) depends on a traced value.",
        "Compute both sides and choose with np.where(condition, a, b), np.maximum or np.minimum; "
        "combine conditions with & and |. For a `while`, take a fixed number of steps with fk.repeat, and "
        "test between calls. Or run this part on the host with fk.host_call.",
    )
    __index__ = _needing_value(
        operator.index,
        "A traced value is used where Python needs an integer, such as a range, a shape or a list's index.",
        "Pass the number as a Python integer, or index an array with it: np.array(items)[i].",
    )
    __int__ = _needing_value(int, "A traced value is converted to a Python int.", "Use x.astype(int).")
    __float__ = _needing_value(float, "A traced value is converted to a Python float.")
    __complex__ = _needing_value(complex, "A traced value is converted to a Python complex.")
    __contains__ = _needing_value(operator.contains, "`in` looks into a traced array.", "Use (x == v).any().")
