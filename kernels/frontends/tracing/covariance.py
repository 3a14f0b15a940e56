"""Covariance and correlation matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from .operands import as_tracer
from .shaping import at_least
from .stand_in import call, concrete, rule


@rule(np.cov)
def _cov(
    m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None, *, dtype: Any = None
) -> Any:
    arrays, ddof = [as_tracer(each) for each in (m, y) if each is not None], concrete(ddof)
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    if any(each.ndim > 2 for each in arrays):
        raise ValueError("cov takes arrays of at most 2 dimensions")
    dtype = np.result_type(*(each.dtype for each in arrays), np.float64) if dtype is None else np.dtype(dtype)
    if dtype.kind != "f" or any(each.size == 0 for each in arrays):
        return NotImplemented
    parts = [at_least(each, 2).astype(dtype) for each in arrays]
    if not rowvar:  # NumPy turns a single row of `m`, but not one of `y`
        first = parts[0] if arrays[0].ndim == 1 else parts[0].T
        parts = [first, *(each if len(each) == 1 else each.T for each in parts[1:])]
    samples = parts[0] if y is None else call(np.concatenate, parts)
    freedom = samples.shape[1] - ((0 if bias else 1) if ddof is None else int(ddof))
    centred = samples - samples.mean(1, keepdims=True)
    products = centred @ centred.T
    products *= np.result_type(dtype, np.float32).type(1 / freedom if freedom > 0 else np.inf)
    return products.squeeze()


@rule(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    covariance = _cov(x, y, rowvar, dtype=dtype)
    if covariance is NotImplemented:
        return NotImplemented
    if covariance.ndim == 0:
        return covariance / covariance
    deviations = call(np.sqrt, covariance.diagonal())
    return call(np.clip, covariance / deviations[:, None] / deviations, -1, 1)
