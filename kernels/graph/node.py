"""The one node type.

What each operation takes and means (`attrs` in braces):

Sources
    input                     an array argument
    parameter                 a scalar argument, known on the host at each call
    literal {value}           a scalar fixed at trace time
    constant                  an array fixed at trace time, held in `Graph.constants`
    scalar {function}         host arithmetic on parameters, literals and other scalars
    empty                     memory with any contents, for one launch to write to

Views, which cost nothing
    reshape                   the same elements in C order
    transpose {axes}
    slice {starts, steps}     keeps the rank; element i of an axis is `start + i * step`
    broadcast                 by NumPy's rules
    window {axes}             sliding windows: a new last axis for each of `axes`, whose index is added to
                              that axis's. A slice of it gives strides and dilations

Elementwise, named after NumPy's ufuncs, and `where`, `clip`, `astype`, `copy`
    ... {loop}                inputs broadcast to the node's shape; input i is first converted to the dtype
                              named `loop[i]`. `astype` and `copy` convert from there to the node's dtype.

Positions
    iota                      each element's place in C order. It computes, like an elementwise node

Movement; data inputs have the node's dtype
    update(base, value) {starts, steps, sizes}    base, with value broadcast over a slice of it
    concatenate(*parts) {axis}
    pad(x[, fill]) {before, mode}   mode is constant (with a 0-d fill), edge, wrap, reflect or symmetric
    roll(x) {shifts}                one shift per axis
    gather(base, *indices)          `base[i0, i1, ...]` over the leading axes; the indices have any integer
                                    dtype, broadcast together, and may be negative

Reductions; the node's shape says whether the reduced axes are kept
    sum, prod, min, max, any, all, mean, norm (Euclidean) {axes}
    var, std {axes, ddof}
    argmin, argmax {axes}           the position in C order within the reduced axes

Contractions, scans and scatters
    matmul(a, b)              `[..., M, K]` by `[..., K, N]`, with equal leading axes. The inputs have one
                              dtype. Sums are formed in the node's dtype, or in float32 for float16;
                              float16 inputs may give a float32 node.
    cumsum, cumprod {axis}    the input has the node's dtype; float16 is carried in float32
    scatter_add(base, values, *indices)
                              `np.add.at(base, (i0, i1, ...), values)` on a copy of base. The indices are as
                              for `gather`, and `values` has the shape that it would give.

Loops; `Graph.loops` says which nodes are their bodies. These compute nothing, and are read like sources
    carried(first)                  an array of the state at the start of a step
    final(next, carried, count)     that array after the last step; `next` is what a step leaves
    carried_scalar, final_scalar    the same for a scalar on the host
    A `scalar` that depends on a loop may have {like}, a value of the type that it must have.

Users' kernels
    launch(*operands) {call, segment, problem}
                              runs a `Call`, and has no value of its own. An operand is a host node, or
                              memory: an input, a constant, `empty`, a result or an array kernel, perhaps
                              behind reshapes. No two operands are the same memory. The host took a hand
                              between launches whose `segment` differs. `problem` says why it cannot be
                              analysed, and is empty if it can.
    result(launch) {operand}  that operand after the launch; there is one for each that it may write. It
                              takes the operand's memory: that is no constant, does not leave the graph,
                              is an input only if the last result in it is that input's final value, and
                              has no reader after the launch.
    With {image}, an input or a result is an image of that `ImageFormat`. With {observed}, the host read it.

Python functions
    host_call(*operands) {call}     runs a `HostCall` between kernels, and has no value of its own
    returned(host_call) {place, part}
                                    one of its results; `part` is "real" or "imag" for a complex one, else ""
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Origin:
    """The line of the user's code that made a node."""

    file: str
    line: int
    text: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True, eq=False)
class Node:
    """One array operation. Its value never changes."""

    name: str
    op: str
    inputs: tuple[str, ...]
    shape: Shape
    dtype: DType
    attrs: Mapping[str, Any] = field(default_factory=dict)
    origin: Origin | None = None
    unit: str | None = None
    """Shared by the nodes that one call in the user's code expanded to. They start as one group."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __repr__(self) -> str:
        return f"{self.name} = {self.op}({', '.join(self.inputs)}): {self.dtype}{list(self.shape)}"
