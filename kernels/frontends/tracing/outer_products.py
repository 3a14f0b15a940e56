"""Products and grids that pair elements and sum nothing: `cross`, `kron` and `meshgrid`."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import values
from .operands import as_tracer, in_c_order_if_all_are
from .shaping import arranged, broadcast_to
from .stand_in import call, rule
from .tracer import Tracer

_CYCLE = ((1, 2), (2, 0), (0, 1))


@rule(np.cross)
def _cross(a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    u, v = call(np.moveaxis, as_tracer(a), axisa, -1), call(np.moveaxis, as_tracer(b), axisb, -1)
    lengths = {u.shape[-1], v.shape[-1]}
    if not lengths <= {2, 3}:
        raise ValueError("incompatible dimensions for cross product (dimension must be 3)")
    if 2 in lengths:  # deprecated in NumPy 2.0, and an error in later releases
        return NotImplemented
    parts = [u[..., i, None] * v[..., j, None] - u[..., j, None] * v[..., i, None] for i, j in _CYCLE]
    joined = call(np.concatenate, parts, -1)
    return call(np.moveaxis, Tracer.holding(joined.read(), range(joined.ndim)), -1, axisc)


@rule(np.linalg.cross)
def _cross_of_triples(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    if any(as_tracer(each).shape[axis] != 3 for each in (x1, x2)):
        raise ValueError("Both input arrays must be (arrays of) 3-dimensional vectors")
    return _cross(x1, x2, axis=axis)


@rule(np.kron)
def _kron(a: Any, b: Any) -> Any:
    blocks, within = as_tracer(a), as_tracer(b)
    if blocks.ndim == 0 or within.ndim == 0:
        return call(np.multiply, blocks, within)
    rank = max(blocks.ndim, within.ndim)
    outer, inner = ([*[None] * (rank - each.ndim), *range(each.ndim)] for each in (blocks, within))
    product = arranged(blocks, [each for axis in outer for each in (axis, None)]) * arranged(
        within, [each for axis in inner for each in (None, axis)]
    )
    shape = tuple(m * n for m, n in zip(product.shape[::2], product.shape[1::2], strict=True))
    return in_c_order_if_all_are(values.reshape(product.read(), shape), [blocks, within])


@rule(np.meshgrid)
def _meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    places = list(range(len(xi)))
    if indexing == "xy":
        places[:2] = places[:2][::-1]
    grids = [
        as_tracer(each).reshape([-1 if axis == place else 1 for axis in range(len(xi))])
        for each, place in zip(xi, places, strict=True)
    ]
    if not sparse:
        shape = np.broadcast_shapes(*(grid.shape for grid in grids))
        grids = [broadcast_to(grid, shape) for grid in grids]
    return tuple(grid.copy() if copy else grid for grid in grids)
