"""Taking the diagonal of a matrix, and making a matrix of one."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .operands import as_tracer
from .shaping import flattened
from .stand_in import call, concrete, rule
from .tracer import Tracer


def _diagonal_copy(array: Tracer, offset: Any, axis1: Any, axis2: Any) -> Tracer:
    if array.ndim < 2:
        raise ValueError("diag requires an array of at least two dimensions")
    axes = [normalize_axis_index(concrete(axis), array.ndim) for axis in (axis1, axis2)]
    if axes[0] == axes[1]:
        raise ValueError("axis1 and axis2 cannot be the same")
    offset = concrete(offset)
    matrices = call(np.moveaxis, Tracer.holding(array.read(), None), axes, (-2, -1))
    corner = matrices[..., max(-offset, 0) :, max(offset, 0) :]
    length = min(corner.shape[-2:])
    return Tracer.holding(call(np.einsum, "...ii->...i", corner[..., :length, :length]).read(), None)


@rule(np.diagonal)
def _diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Tracer:
    array = as_tracer(a)
    diagonal = _diagonal_copy(array, offset, axis1, axis2)
    diagonal.writable = False
    diagonal.layout = None
    array.storage.may_share(
        diagonal.storage,
        "A diagonal is a view in NumPy, and a write to its matrix makes that matter.",
        "Call .copy() on it, or take it again after the write.",
    )
    return diagonal


@rule(np.trace)
def _trace(
    a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None
) -> Any:
    return call(np.sum, _diagonal_copy(as_tracer(a), offset, axis1, axis2), -1, dtype, out)


rule(np.linalg.diagonal)(lambda x, /, *, offset=0: _diagonal(x, offset, -2, -1))
rule(np.linalg.trace)(lambda x, /, *, offset=0, dtype=None: _trace(x, offset, -2, -1, dtype))


@rule(np.diag)
def _diag(v: Any, k: Any = 0) -> Tracer:
    array, offset = as_tracer(v), concrete(k)
    if array.ndim == 2:
        return _diagonal(array, offset)
    if array.ndim != 1:
        raise ValueError("Input must be 1- or 2-d.")
    by_row = call(np.pad, array, (max(-offset, 0), max(offset, 0))) if offset else array
    places = np.arange(len(by_row))
    rows = Tracer.holding(as_tracer(places[:, None] + offset).read(), None)  # so that no mask is stored
    matrix = call(np.where, rows == places, by_row[:, None], array.dtype.type(0))
    return Tracer.holding(matrix.read(), range(2))


rule(np.diagflat)(lambda v, k=0: _diag(flattened(as_tracer(v)), k))
