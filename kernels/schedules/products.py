"""What the schedules of contractions share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..graph.kinds import REDUCTIONS
from ..graph.node import DType, Node
from .builder import Builder
from .index import ZERO, Index, Var
from .ir import Declare, Loop, MultiplyAdd, Register, Statement, Value
from .scope import Scope


def carried(dtype: DType) -> DType:
    """The dtype that values are summed in, and held in."""
    if dtype.kind == "f":
        return np.promote_types(dtype, np.float32)
    return dtype if dtype.itemsize >= 4 else np.dtype(np.int32)


def is_whole(node: Node) -> bool:
    """Whether a node needs more of its operands than a few elements."""
    return node.op in REDUCTIONS or node.op in ("matmul", "cumsum", "cumprod", "scatter_add")


def multiplied(
    builder: Builder,
    node: str,
    rows: Sequence[Value],
    columns: Sequence[Value],
    k: Var,
    stop: Index,
    unroll: int = 0,
) -> tuple[list[list[Value]], list[Statement]]:
    """The sums over `k` of every scalar times every vector, and the statements that form them."""
    registers = [[Register(node, rows[0].dtype, builder.width) for _ in columns] for _ in rows]
    scope = Scope()
    body = list(scope.compute(columns))
    for row, own in zip(rows, registers, strict=True):
        body += scope.compute([row])
        body += (MultiplyAdd(register, row, column) for register, column in zip(own, columns, strict=True))
    declared: list[Statement] = [Declare(register, 0) for own in registers for register in own]
    sums = [[builder.read(register) for register in own] for own in registers]
    return sums, [*declared, Loop(k, ZERO, stop, 1, tuple(body), unroll)]
