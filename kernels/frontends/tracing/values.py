"""The graph's own operations on values, below NumPy's interface."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...graph import host
from ...graph.aligned import aligned_copy
from ...graph.evaluate import evaluate_node
from ...graph.interleaved import as_complex
from ...graph.kinds import HOST, OF_LOOPS
from ...graph.node import DType, Node, Shape
from ...graph.signature import repeats_elements
from .recorder import PAIR, Value, ancestors, current

BOOL = np.dtype(np.bool_)

_MAX_PARTS = 64
"""OpenCL promises a kernel only 128 buffers, so more parts are joined in stages."""


def scalar_dtype(scalar: Any) -> DType:
    """The dtype of a host node. It only labels a Python int, which keeps its full range."""
    return scalar.dtype if isinstance(scalar, np.generic) else np.dtype(type(scalar))


def literal(scalar: Any, dtype: DType | None = None) -> Value:
    """Without a dtype the scalar stays as it is, for arithmetic on the host."""
    if dtype is not None:
        with np.errstate(all="ignore"):
            scalar = dtype.type(scalar)
    return current().add("literal", (), (), scalar_dtype(scalar), {"value": scalar}, example=scalar)


def host_scalar(function: str, operands: list[Value], dtype: DType | None = None) -> Value:
    with np.errstate(all="ignore"):
        example = host.apply(function, dtype, [operand.example for operand in operands])
    return current().add(
        "scalar", operands, (), scalar_dtype(example), {"function": function}, example=example
    )


def constant(array: NDArray[Any]) -> Value:
    """An array's contents as they are now."""
    if array.ndim == 0:
        return literal(array[()])
    if array.dtype.kind == "c":
        return pair(constant(array.real), constant(array.imag))
    recorder = current()
    place = array.__array_interface__["data"][0], array.shape, array.strides, array.dtype
    _, known = recorder.constants.get(place, (None, None))
    if recorder.owns_constants and known is not None:
        return spread(known, array.shape)
    if recorder.owns_constants and compact(array).size == 1:
        return spread(literal(array.flat[0]), array.shape)
    contents = (np.ascontiguousarray if recorder.owns_constants else aligned_copy)(compact(array))
    if known is None or not same_contents(known.example, contents):
        contents.flags.writeable = False
        known = recorder.add("constant", (), contents.shape, contents.dtype, example=contents)
        recorder.constants[place] = array, known
    return spread(known, array.shape)


def pair(real: Value, imag: Value) -> Value:
    """The complex value with these parts, which have one shape and dtype."""
    assert (real.shape, real.dtype) == (imag.shape, imag.dtype)
    return current().add(PAIR, [real, imag], real.shape, np.dtype(real.dtype.char.upper()))


def compact(array: NDArray[Any]) -> NDArray[Any]:
    """A broadcast array with its repeated axes cut to one element."""
    if not repeats_elements(array):
        return array
    return array[tuple(slice(None) if step else slice(0, 1) for step in array.strides)]


def same_contents(first: NDArray[Any], second: NDArray[Any]) -> bool:
    bits = f"u{first.dtype.itemsize}"
    return first.shape == second.shape and np.array_equal(first.view(bits), second.view(bits))


def elementwise(
    op: str, inputs: list[Value], loop: tuple[DType, ...], dtype: DType, stem: str | None = None
) -> Value:
    shapes = {value.shape for value in inputs if value.shape}
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    return current().add(op, inputs, shape, dtype, {"loop": _names(loop)}, stem=stem)


@cache
def _names(loop: tuple[DType, ...]) -> tuple[str, ...]:
    return tuple(each.name for each in loop)


def cast(value: Value, dtype: DType) -> Value:
    if value.dtype == dtype:
        return value
    if value.op in HOST:
        return (
            literal(value.example, dtype) if value.op == "literal" else host_scalar("convert", [value], dtype)
        )
    return elementwise("astype", [value], (value.dtype,), dtype)


def copy(value: Value, stem: str | None = None) -> Value:
    """A kernel that stores the value in a buffer of its own."""
    return elementwise("copy", [value], (value.dtype,), value.dtype, stem)


def select(condition: Value, chosen: Value, other: Value, dtype: DType) -> Value:
    return elementwise("where", [condition, chosen, other], (BOOL, dtype, dtype), dtype)


def reshape(value: Value, shape: Shape) -> Value:
    return current().add("reshape", [value], shape, value.dtype)


def reshaped(value: Value, shape: Shape) -> Value:
    """Reshape only if the value does not have the shape already."""
    return value if value.shape == shape else reshape(value, shape)


def sliced(value: Value, starts: Shape, steps: Shape, sizes: Shape) -> Value:
    return current().add("slice", [value], sizes, value.dtype, {"starts": starts, "steps": steps})


def padded(value: Value, before: Shape, shape: Shape, fill: Any = 0) -> Value:
    attrs = {"before": before, "mode": "constant"}
    return current().add("pad", [value, literal(fill, value.dtype)], shape, value.dtype, attrs)


def concatenated(parts: list[Value], axis: int) -> Value:
    while len(parts) > _MAX_PARTS:
        parts = [concatenated(parts[at : at + _MAX_PARTS], axis) for at in range(0, len(parts), _MAX_PARTS)]
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return current().add("concatenate", parts, tuple(shape), parts[0].dtype, {"axis": axis})


def transpose(value: Value, axes: tuple[int, ...]) -> Value:
    if axes == tuple(range(value.ndim)):
        return value
    shape = tuple(value.shape[axis] for axis in axes)
    return current().add("transpose", [value], shape, value.dtype, {"axes": axes})


def broadcast(value: Value, shape: Shape) -> Value:
    return current().add("broadcast", [value], shape, value.dtype)


def spread(value: Value, shape: Shape) -> Value:
    """Broadcast only if the value does not have the shape already."""
    return value if value.shape == shape else broadcast(value, shape)


def gathered_shape(base: Value, indices: list[Value]) -> Shape:
    try:
        picked = np.broadcast_shapes(*(index.shape for index in indices))
    except ValueError:
        shapes = " ".join(str(index.shape) for index in indices)
        raise IndexError(f"indexing arrays could not be broadcast together with shapes {shapes}") from None
    return picked + base.shape[len(indices) :]


def gather(base: Value, indices: list[Value]) -> Value:
    return current().add("gather", [base, *indices], gathered_shape(base, indices), base.dtype)


def scatter_add(base: Value, amounts: Value, indices: list[Value]) -> Value:
    return current().add("scatter_add", [base, amounts, *indices], base.shape, base.dtype)


def settle(value: Value) -> NDArray[Any]:
    """Compute a value that depends on no array argument, pinning the scalar arguments that it reads."""
    if value.op == PAIR:
        both: NDArray[Any] = as_complex(np.stack([settle(part) for part in value.inputs], -1))
        both.flags.writeable = False
        return both
    known: dict[Value, Any] = {}
    for each in ancestors([value]):
        if each.op in HOST or each.op == "constant":
            known[each] = each.example
            if each is value and each.op in ("parameter", "scalar"):
                current().pin(each)
            continue
        for operand in each.inputs:
            if operand.op in ("parameter", "scalar"):
                current().pin(operand, origin=each.origin)
        node = Node(each.stem, each.op, (), each.shape, each.dtype, each.attrs, each.origin)
        known[each] = evaluate_node(node, [known[operand] for operand in each.inputs])
    result: NDArray[Any] = np.array(known[value], value.dtype)
    result.flags.writeable = False
    return result


def equivalent(first: Value, second: Value) -> bool:
    """Whether two values are the same computation, written twice."""
    pending, seen = [(first, second)], set()
    while pending:
        pair = one, other = pending.pop()
        if one is other or pair in seen:
            continue
        seen.add(pair)
        if (one.op, one.shape, one.dtype, len(one.inputs)) != (
            other.op,
            other.shape,
            other.dtype,
            len(other.inputs),
        ):
            return False
        if one.op == "constant":
            alike = same_contents(one.example, other.example)
        elif one.op == "literal":
            alike = host.same_scalar(one.example, other.example)
        else:
            alike = one.op not in ("input", "parameter", "launch", *OF_LOOPS) and one.attrs == other.attrs
        if not alike:
            return False
        pending.extend(zip(one.inputs, other.inputs, strict=True))
    return True
