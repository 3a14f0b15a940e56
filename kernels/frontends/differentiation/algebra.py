"""Makes the nodes of a backward pass: none that exists already, and none that would change nothing."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...graph.evaluate import evaluate_node
from ...graph.kinds import HOST, SOURCES
from ...graph.node import DType, Node, Shape
from ..tracing import values
from ..tracing.recorder import Recorder, Value

HALF, SINGLE = np.dtype(np.float16), np.dtype(np.float32)
_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal"}
_NO_UFUNCS = frozenset({"where", "clip", "astype", "copy"})


def carried(*dtypes: DType) -> DType:
    """The dtype in which sums are formed."""
    return np.result_type(SINGLE, *(dtype for dtype in dtypes if dtype.kind == "f"))


def number_of(value: Value) -> Any:
    """None unless it is fixed at trace time."""
    return value.example if value.op == "literal" else None


def identity(op: str, inputs: Iterable[Value], shape: Shape, dtype: DType, attrs: Any) -> Hashable:
    """Equal for nodes that compute the same from the same values."""
    read = (repr(value.example) if value.op == "literal" else value for value in inputs)
    return op, *read, shape, dtype, *sorted(attrs.items())


class Algebra:
    def __init__(self, recorder: Recorder, marks: Container[Value]) -> None:
        self._recorder, self._marks = recorder, marks
        self._made: dict[Hashable, Value] = {}
        self._counts: set[Value] = set()
        """Literals that depend on a size. They simplify nothing, so that a plan fits at other sizes."""

    def count(self, number: float, dtype: DType) -> Value:
        self._counts.add(value := values.literal(number, dtype))
        return value

    def _folded(self, number: Any, dtype: DType, inputs: Sequence[Value]) -> Value:
        return values.literal(number, dtype) if self._counts.isdisjoint(inputs) else self.count(number, dtype)

    def offer(self, value: Value) -> None:
        """Let the backward pass share a value of the forward pass."""
        is_special = value in self._marks or value in self._recorder.masks
        is_special = is_special or bool(value.body and value.body.end)  # It was of one step of a loop.
        if value.op not in SOURCES and value.op not in ("launch", "result") and not is_special:
            key = identity(value.op, value.inputs, value.shape, value.dtype, value.attrs)
            self._made.setdefault(key, value)

    @contextmanager
    def unit(self) -> Iterator[None]:
        """What is made inside starts as one group."""
        place = self._recorder.place
        with self._recorder:
            yield
        self._recorder.place = place

    def within_masks(
        self, node: Value, g: Value, dtype: DType, formula: Callable[[], Any], more: Sequence[Value]
    ) -> Value | None:
        """What a formula for a node gives, but 0 outside `more` masks and where NumPy would skip that node.

        There the formula may give NaN, and so may its own derivative. So its nodes get the same masks, and
        are shared with no others.
        """
        masks = (*self._recorder.masks.get(node, ()), *more)
        shared, start = self._made, len(self._recorder.values)
        self._made = {} if masks else shared
        found: Value | None = formula()
        self._made, made = shared, self._recorder.values[start:]
        if found is None or found is g:
            return found
        for mask in masks:
            self._recorder.restrict(made, mask)
            found = self.apply("where", [mask, found, 0], [values.BOOL, dtype, dtype], dtype)
        return found

    def node(self, op: str, inputs: Sequence[Value], shape: Shape, dtype: DType, **attrs: Any) -> Value:
        key = identity(op, inputs, shape, dtype, attrs)
        if key not in self._made:
            self._made[key] = self._recorder.add(op, inputs, shape, dtype, attrs)
        return self._made[key]

    def apply(self, op: str, operands: Sequence[Any], loop: Sequence[DType], dtype: DType) -> Value:
        """An elementwise operation on values and numbers. Where it changes nothing, the result is an operand,
        with that operand's shape and dtype."""
        inputs = [self._operand(operand, each) for operand, each in zip(operands, loop, strict=True)]
        attrs = {"loop": tuple(each.name for each in loop)}
        if all(value.op == "literal" for value in inputs):
            folded = evaluate_node(Node(op, op, (), (), dtype, attrs), [value.example for value in inputs])
            return self._folded(folded[()], dtype, inputs)
        if (simpler := self._simplified(op, inputs, dtype)) is not None:
            return simpler
        if op not in _NO_UFUNCS and all(value.op in HOST for value in inputs):
            return values.host_scalar(f"numpy.{op}", inputs)
        return self.node(op, inputs, np.broadcast_shapes(*(value.shape for value in inputs)), dtype, **attrs)

    def _operand(self, operand: Any, dtype: DType) -> Value:
        if not isinstance(operand, Value):
            return values.literal(operand, dtype)
        return self.cast(operand, dtype) if operand.op in HOST else operand

    def _simplified(self, op: str, inputs: list[Value], dtype: DType) -> Value | None:
        first, last = inputs[0], inputs[-1]
        if op in ("multiply", "add") and first.op == "literal":
            first, last = last, first
        number = None if last in self._counts else number_of(last)
        if (op in ("multiply", "divide", "power") and number == 1) or (op == "add" and number == 0):
            return first
        if op == "multiply" and number == -1:
            return self.arithmetic("negative", dtype, first)
        if op == "power" and number in _POWERS:
            return self.arithmetic(_POWERS[number], dtype, first)
        if op == "negative" and self._is_negation(first):
            return first.inputs[0]
        if op == "add" and self._is_negation(last):
            return self.arithmetic("subtract", dtype, first, last.inputs[0])
        if op == "add" and self._is_negation(first):
            return self.arithmetic("subtract", dtype, last, first.inputs[0])
        return None

    def _is_negation(self, value: Value) -> bool:
        return value.op == "negative" and value.dtype.kind == "f" and value.inputs[0].dtype == value.dtype

    def arithmetic(self, op: str, dtype: DType, *operands: Any) -> Value:
        return self.apply(op, operands, [dtype] * len(operands), dtype)

    def cast(self, value: Value, dtype: DType) -> Value:
        if value.dtype != dtype and value.op == "literal":
            return self._folded(value.example, dtype, [value])
        if value.dtype == dtype or value.op in HOST:
            return values.cast(value, dtype)
        return self.node("astype", [value], value.shape, dtype, loop=(value.dtype.name,))

    def zeros(self, shape: Shape, dtype: DType) -> Value:
        return values.spread(values.literal(0, dtype), shape)

    def spread(self, value: Value, shape: Shape) -> Value:
        return value if value.shape == shape else self.node("broadcast", [value], shape, value.dtype)

    def reshape(self, value: Value, shape: Shape) -> Value:
        while value.op == "reshape" and value not in self._marks:
            value = value.inputs[0]
        return value if value.shape == shape else self.node("reshape", [value], shape, value.dtype)

    def transpose(self, value: Value, axes: Sequence[int]) -> Value:
        if value.op == "transpose":
            value, axes = value.inputs[0], [value.attrs["axes"][axis] for axis in axes]
        if list(axes) == sorted(axes):
            return value
        shape = tuple(value.shape[axis] for axis in axes)
        return self.node("transpose", [value], shape, value.dtype, axes=tuple(axes))

    def slice(self, value: Value, starts: Shape, steps: Shape, sizes: Shape) -> Value:
        if sizes == value.shape and set(steps) <= {1}:
            return value
        return self.node("slice", [value], sizes, value.dtype, starts=starts, steps=steps)

    def along(self, value: Value, axis: int, start: int, size: int, step: int = 1) -> Value:
        starts, steps = changed((0,) * value.ndim, axis, start), changed((1,) * value.ndim, axis, step)
        return self.slice(value, starts, steps, changed(value.shape, axis, size))

    def flip(self, value: Value, axis: int) -> Value:
        return self.along(value, axis, value.shape[axis] - 1, value.shape[axis], -1)

    def pad(self, value: Value, before: Shape, shape: Shape, fill: int = 0) -> Value:
        if value.shape == shape:
            return value
        inputs = [value, values.literal(fill, value.dtype)]
        return self.node("pad", inputs, shape, value.dtype, before=before, mode="constant")

    def shift(self, value: Value, axis: int, distance: int, fill: int) -> Value:
        """Element i is element i - distance, or `fill` where there is none."""
        kept = self.along(value, axis, max(-distance, 0), value.shape[axis] - abs(distance))
        return self.pad(kept, changed((0,) * value.ndim, axis, max(distance, 0)), value.shape, fill)

    def update(self, base: Value, value: Value, region: Mapping[str, Any]) -> Value:
        return self.node("update", [base, value], base.shape, base.dtype, **region)

    def scan(self, op: str, value: Value, axis: int, *, backwards: bool = False) -> Value:
        if backwards:
            return self.flip(self.scan(op, self.flip(value, axis), axis), axis)
        return self.node(op, [value], value.shape, value.dtype, axis=axis)

    def reduce(self, op: str, value: Value, axes: Sequence[int], dtype: DType, *, keep: bool = True) -> Value:
        shape = tuple(1 if a in axes else n for a, n in enumerate(value.shape) if keep or a not in axes)
        return self.node(op, [value], shape, dtype, axes=tuple(axes))

    def summed_to(self, value: Value, full: Shape, shape: Shape, dtype: DType) -> Value:
        """Undo a broadcast from `shape` to `full`. The value broadcasts to `full`, the result to `shape`."""
        wanted, missing = (1,) * (len(full) - len(shape)) + shape, len(full) - value.ndim
        spanned = [axis for axis, extent in enumerate(full) if wanted[axis] != extent]
        axes = [axis - missing for axis in spanned if axis >= missing and value.shape[axis - missing] != 1]
        repeats = [full[axis] for axis in spanned if axis - missing not in axes]
        wide, surplus = carried(value.dtype, dtype), value.ndim - len(shape)
        with self.unit():
            if axes:
                value = self.reduce("sum", value, axes, wide, keep=axes != list(range(surplus)))
            if repeats:
                value = self.arithmetic("multiply", wide, value, self.count(math.prod(repeats), wide))
            value = self.cast(value, dtype)
        return self.reshape(value, value.shape[-len(shape) :] if shape else ()) if surplus > 0 else value


def changed(items: Shape, place: int, item: int) -> Shape:
    return (*items[:place], item, *items[place + 1 :])
