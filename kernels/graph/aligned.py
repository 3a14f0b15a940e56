"""Arrays that a CPU device can use where they lie."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .node import DType, Shape

ALIGNMENT = 128


def host_empty(shape: Shape, dtype: DType) -> NDArray[Any]:
    """An array that starts on a cache line, as vector accesses prefer."""
    nbytes = math.prod(shape) * dtype.itemsize
    raw = np.empty(nbytes + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % ALIGNMENT)


def aligned_copy(array: NDArray[Any]) -> NDArray[Any]:
    """In C order."""
    copy = host_empty(array.shape, array.dtype)
    copy[...] = array
    return copy
