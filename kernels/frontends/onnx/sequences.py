"""Sequences of tensors, which exporters use for `split` and `stack`. One is a Python list while importing."""

from __future__ import annotations

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..tracing.recorder import NODE_LIMIT
from .shaping import parts_of
from .table import Array, operator


@operator("SequenceConstruct")
def _construct(*arrays: Array) -> list[Array]:
    return list(arrays)


@operator("SequenceAt", fixed="position")
def _at(sequence: list[Array], position: int | list[int]) -> Array:
    return sequence[np.asarray(position).item()]


@operator("SequenceLength")
def _length(sequence: list[Array]) -> Array:
    return np.array(len(sequence), np.int64)


@operator("ConcatFromSequence")
def _joined(sequence: list[Array], *, axis: int, new_axis: int = 0) -> Array:
    return np.stack(sequence, axis) if new_axis else np.concatenate(sequence, axis)


@operator("SplitToSequence", fixed="split")
def _split(
    x: Array, split: int | list[int] | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Array]:
    axis = normalize_axis_index(axis, x.ndim)
    extent, each = x.shape[axis], 1 if split is None else split
    if (len(each) if isinstance(each, list) else extent // each) > NODE_LIMIT:
        raise ValueError(f"it would have more than {NODE_LIMIT:,} parts")
    sizes = each if isinstance(each, list) else [min(each, extent - at) for at in range(0, extent, each)]
    parts = parts_of(x, axis, sizes)
    return [np.squeeze(part, axis) for part in parts] if split is None and not keepdims else parts
