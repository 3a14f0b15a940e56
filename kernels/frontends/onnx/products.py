"""Matrix products."""

from __future__ import annotations

import numpy as np

from .layouts import as_weights
from .table import Array, cast, operator, widened


@operator("MatMul")
def _matmul(a: Array, b: Array) -> Array:
    return np.matmul(a, b)


@operator("Gemm")
def _gemm(
    a: Array,
    b: Array,
    c: Array = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    if b.ndim != 2:
        raise ValueError("B is not a matrix")
    dtype = a.dtype
    if alpha != 1:  # The product may be in the range of float16 only once it is scaled.
        a, b = widened(a), widened(b)
    product = np.matmul(
        np.swapaxes(a, -1, -2) if transA and a.ndim > 1 else a, as_weights(b, a).T if transB else b
    )
    total = product if alpha == 1 else alpha * product
    if c is not None and beta != 0:
        if np.broadcast_shapes(c.shape, product.shape) != product.shape:
            raise ValueError(f"C does not broadcast to the product's shape, {list(product.shape)}")
        total = total + (c if beta == 1 else beta * c)
    return cast(total, dtype)


@operator("Einsum")
def _einsum(*operands: Array, equation: str) -> Array:
    terms = operands if len(operands) > 1 else [widened(operands[0])]  # A lone sum runs in its own type.
    return cast(np.einsum(equation.replace(" ", ""), *terms, optimize=True), operands[0].dtype)
