"""From a model's declared inputs, the user's examples and the sizes given by name, to shapes and values."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from ...errors import ArgumentError, MissingSizesError, ModelError
from ...graph.kinds import VIEWS
from ...graph.node import DType, Shape
from ...graph.sharing import is_device_array
from ..tracing.recorder import Value
from .naming import plain
from .table import check_size, element_type

_MAX_SEEDED_BYTES = 2**31


@dataclass(frozen=True)
class Input:
    name: str
    shape: Shape
    dtype: DType
    example: NDArray[Any] | None
    """A read-only copy of the user's."""


def model_inputs(
    graph: onnx.GraphProto, label: str, examples: Mapping[str, Any], sizes: Mapping[str, int]
) -> list[Input]:
    """In the file's order. One that has an initializer is a constant, unless it has an example too."""
    weights = {tensor.name for tensor in graph.initializer}
    declared = [each for each in graph.input if each.name not in weights or each.name in examples]
    names = [each.name for each in declared]
    if len(set(names)) < len(names) or not all(isinstance(name, str) and name for name in names):
        raise ModelError(f"{label} is not valid: its inputs need distinct names.")
    if strays := [name for name in examples if name not in names]:
        raise ArgumentError(f"{label} has no input {strays[0]!r}. Its inputs are {_listed(names)}.")
    dtypes = {each.name: _dtype(each, label) for each in declared}
    axes = {each.name: _axes(each) for each in declared}
    known = _checked_sizes(
        sizes, [axis for own in axes.values() for axis in own or () if isinstance(axis, str)]
    )

    given = {name: _example(name, examples[name], dtypes[name]) for name in names if name in examples}
    for name, example in given.items():
        _match(name, example.shape, axes[name], known, sizes)
    seeded = {name: axes[name] for name in names if name not in given}
    if shapeless := [name for name, own in seeded.items() if own is None]:
        raise ArgumentError(f"{label} declares no shape for {_listed(shapeless)}. Give an example of each.")
    needed = (axis for own in seeded.values() for axis in own or () if isinstance(axis, str))
    if missing := tuple(dict.fromkeys(axis for axis in needed if axis not in known)):
        raise MissingSizesError(
            f"{label} has dynamic dimensions: {_listed(missing)}. Give examples of its inputs, or the "
            f"sizes, as in sizes={{{plain(missing[0])!r}: 1}}.",
            missing,
        )
    shapes = {name: example.shape for name, example in given.items()}
    for name, own in seeded.items():
        shapes[name] = tuple(known[axis] if isinstance(axis, str) else axis for axis in own or ())
        try:
            check_size(shapes[name])
        except ValueError as error:
            raise ArgumentError(f"The input {plain(name)!r} is too large: {error}.") from None
    if sum(np.prod(shapes[name], dtype=float) * dtypes[name].itemsize for name in seeded) > _MAX_SEEDED_BYTES:
        raise ArgumentError("At these sizes the inputs have more than 2 GB. Give smaller sizes, or examples.")
    return [Input(name, shapes[name], dtypes[name], given.get(name)) for name in names]


def _listed(names: Sequence[str]) -> str:
    return (
        ", ".join(repr(plain(name)) for name in names[:20]) + (", ..." if len(names) > 20 else "") or "none"
    )


def _dtype(declared: onnx.ValueInfoProto, label: str) -> DType:
    try:
        return element_type(declared.type.tensor_type.elem_type)
    except ValueError as error:
        raise ModelError(f"{label} has a bad input {plain(declared.name)!r}: {error}.") from None


def _axes(declared: onnx.ValueInfoProto) -> list[int | str] | None:
    """A size or a name for each axis. A dynamic axis that has no name is called `input[axis]`."""
    if not declared.type.tensor_type.HasField("shape"):
        return None
    return [
        axis.dim_value
        if axis.HasField("dim_value") and axis.dim_value >= 0
        else plain(axis.dim_param).strip("?") or f"{plain(declared.name)}[{place}]"
        for place, axis in enumerate(declared.type.tensor_type.shape.dim)
    ]


def _checked_sizes(sizes: Mapping[str, int], dynamic: list[str]) -> dict[str, int]:
    names = _listed(list(dict.fromkeys(dynamic)))
    for name, size in sizes.items():
        if name not in dynamic:
            raise ArgumentError(f"No input has a dynamic dimension {name!r}. There are {names}.")
        if not isinstance(size, numbers.Integral) or isinstance(size, bool) or size < 0:
            raise ArgumentError(f"The size of {name!r} must be a whole number, zero or more, not {size!r}.")
    return {name: int(size) for name, size in sizes.items()}


def _example(name: str, given: Any, dtype: DType) -> NDArray[Any]:
    if not (isinstance(given, np.ndarray | np.generic) or is_device_array(given)) or given.dtype != dtype:
        kind = f"{given.dtype} {type(given).__name__}" if hasattr(given, "dtype") else type(given).__name__
        raise ArgumentError(
            f"The example of {name!r} is a {kind}, and the model takes {dtype}. "
            f"Pass np.asarray(example, np.{dtype})."
        )
    copy = np.array(given.get() if is_device_array(given) else given, order="C")
    copy.flags.writeable = False
    return copy


def _match(
    name: str, shape: Shape, axes: list[int | str] | None, known: dict[str, int], sizes: Mapping[str, int]
) -> None:
    """Examples may differ on a named dimension, since exporters reuse names. Then the first one counts."""
    if axes is None:
        return
    wanted = [sizes.get(axis, axis) if isinstance(axis, str) else axis for axis in axes]
    if len(shape) != len(axes) or any(
        a != b for a, b in zip(shape, wanted, strict=True) if not isinstance(b, str)
    ):
        raise ArgumentError(
            f"The example of {name!r} has the shape {list(shape)}, and the model takes {wanted}."
        )
    for axis, size in zip(axes, shape, strict=True):
        if isinstance(axis, str):
            known.setdefault(axis, size)


def index_limits(live: Sequence[Value]) -> dict[Value, int]:
    """For each value that indexes tables, the rows of the shortest."""
    limits: dict[Value, int] = {}
    for gather in (value for value in live if value.op == "gather"):
        for index, rows in zip(gather.inputs[1:], gather.inputs[0].shape, strict=False):
            while index.op in VIEWS or index.op == "astype":
                index = index.inputs[0]
            limits[index] = min(rows, limits.get(index, rows))
    return limits


def seeded(given: Input, place: int, rows: int | None) -> NDArray[Any]:
    """Normal floats, and indices from all over their table. Other integers and bools, as of a mask, are 1."""
    random = np.random.default_rng(place)
    array: NDArray[Any]
    if given.dtype.kind == "f" and not rows:
        array = np.asarray(random.standard_normal(given.shape, np.float32), given.dtype)
    elif rows:
        most = np.iinfo(given.dtype).max if given.dtype.kind in "iu" else 2
        array = np.asarray(random.integers(min(rows, most), size=given.shape), given.dtype)
    else:
        array = np.ones(given.shape, given.dtype)
    array.flags.writeable = False
    return array
