"""Copies and fills as kernels, so that they are analysed and fused like any other."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from ...frontends.opencl.calls import Range, Triple
from ...frontends.opencl.parsing import describe_program
from ...frontends.opencl.types import scalar_of
from ...graph.node import DType
from .commands import Box
from .sources import Source, source_for

_COPY = """__kernel void copy(__global const {0} *source, __global {0} *target, long from, long to)
{{
    long i = get_global_id(0);
    target[to + i] = source[from + i];
}}
"""
_COPY_BOX = """__kernel void copy(__global const {0} *source, __global {0} *target,
                   long from, long from_row, long from_slice, long to, long to_row, long to_slice)
{{
    long x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    target[to + z * to_slice + y * to_row + x] = source[from + z * from_slice + y * from_row + x];
}}
"""
_FILL = """__kernel void fill(__global {0} *target, {0} pattern, long to)
{{
    target[to + get_global_id(0)] = pattern;
}}
"""
_FILL_LANES = """__kernel void fill(__global {0} *target, {0}{1} pattern, long to)
{{
    vstore{1}(pattern, get_global_id(0), target + to);
}}
"""


@dataclass(frozen=True)
class Transfer:
    source: Source
    range: Range
    positions: tuple[bytes, ...]
    """The last arguments. The buffers are passed whole, since few offsets could start a sub-buffer."""
    repeats: int = 1
    """How often a fill's pattern stands in the value that the kernel takes."""


def copy_kernel(box: Box, source_offset: int, target_offset: int, dtype: DType) -> Transfer:
    """The offsets are those of the two buffers in their storages."""
    width, rows, slices = box.region
    source, target = _moved(box.source, source_offset), _moved(box.target, target_offset)
    is_flat = rows == slices == 1
    positions = (source[0], target[0]) if is_flat else (*source, *target)
    element = _element(dtype, math.gcd(width, *positions))
    unit = element.itemsize
    return Transfer(
        _source(_COPY if is_flat else _COPY_BOX, "copy", element),
        Range((width // unit, rows, slices), dimensions=1 if is_flat else 2 if slices == 1 else 3),
        tuple(np.int64(each // unit).tobytes() for each in positions),
    )


def fill_kernel(box: Box, offset: int, pattern_bytes: int, dtype: DType) -> Transfer:
    nbytes, start = box.region[0], box.target[0] + offset
    element = _element(dtype, math.gcd(nbytes, start))
    if pattern_bytes > 16 * element.itemsize:
        element = np.dtype(np.uint64)
    step = max(element.itemsize, pattern_bytes)
    lanes = step // element.itemsize
    return Transfer(
        _source(_FILL if lanes == 1 else _FILL_LANES, "fill", element, lanes),
        Range((nbytes // step, 1, 1)),
        (np.int64(start // element.itemsize).tobytes(),),
        step // pattern_bytes,
    )


def _moved(side: Triple, offset: int) -> Triple:
    return side[0] + offset, side[1], side[2]


def _element(dtype: DType, alignment: int) -> DType:
    """The buffer's own type, if all is in whole elements of it and a kernel can use it as it is."""
    if alignment % dtype.itemsize == 0 and dtype.kind in "iuf" and dtype != np.float16:
        return dtype
    return np.dtype(f"u{math.gcd(alignment, dtype.itemsize)}")


@cache
def _source(template: str, name: str, element: DType, lanes: int = 1) -> Source:
    text = template.format(scalar_of(element).name, lanes)
    if element == np.float64:
        text = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" + text
    return source_for(describe_program(text, (), (), f"<{name}>"), name)
