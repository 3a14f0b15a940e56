"""A product on tensor cores. Each warp has a part of the tile, as fragments of 16 by 8."""

from __future__ import annotations

from typing import Literal

import numpy as np

from ..builder import Builder
from ..index import Index, constant
from ..ir import Block, LoadWords, MatrixMultiply, Register, Statement, Word
from ..machine import WARP
from ..scope import Scope
from .contraction import LEFT, RIGHT, Contraction
from .gpu import GpuTile
from .tiling import Tiling

_WORD = np.dtype(np.uint32)


def suits_tensor_cores(product: Contraction) -> bool:
    machine, dtype = product.machine, product.graph[product.node.inputs[0]].dtype
    is_allowed = dtype == np.float16 or (dtype == np.float32 and machine.precision == "tf32")
    return (
        machine.has_tensor_cores
        and is_allowed
        and product.dtype == np.float32
        and all(product.operand_width(side, product.lies_along_k(side), 8) > 1 for side in (LEFT, RIGHT))
    )


class TensorTile(GpuTile):
    matrices = True

    def __init__(self, product: Contraction, tiling: Tiling, warps: tuple[int, int]) -> None:
        super().__init__(product, tiling, WARP * warps[0] * warps[1])
        warp, self._thread = self.item.index.divide(WARP)
        self._sizes = rows, columns = tiling.rows // warps[0], tiling.columns // warps[1]
        self._corner = warp // warps[1] * rows, warp % warps[1] * columns
        self._run = 16 // self.stages[LEFT].buffer.dtype.itemsize
        """Half of the k that one instruction takes."""
        self.kind: Literal["f16", "tf32"] = "f16" if self._run == 8 else "tf32"
        self.sums = [
            [Register(product.node.name, product.dtype, 2) for _ in range(columns // 8)]
            for _ in range(rows // 8)
        ]

    @classmethod
    def of(cls, product: Contraction, tiling: Tiling) -> TensorTile:
        return cls(product, tiling, (2, 2))

    def place(self, line: Index, vector: Index) -> tuple[Index, Index]:
        g, t = self._thread.divide(4)
        return self._corner[0] + line * 8 + g, self._corner[1] + vector * 8 + t * 2

    def multiply(self, step: Index) -> Block:
        body: list[Statement] = []
        for k in range(0, self.tasks.tiling.depth, 2 * self._run):
            lefts, rights = (
                [self._fragment(side, step, first, k, body) for first in range(0, self._sizes[side], 16)]
                for side in (LEFT, RIGHT)
            )
            for down, left in enumerate(lefts):
                for across in range(2 * len(rights)):
                    right = rights[across // 2][across % 2 :: 2]
                    sums = tuple((self.sums[2 * down + half][across], n) for half in (0, 1) for n in (0, 1))
                    body.append(MatrixMultiply(sums, left, right, self.kind))
        return tuple(body)

    def _fragment(
        self, side: int, step: Index, first: int, k: int, body: list[Statement]
    ) -> tuple[Word, ...]:
        """Four quarters of 16 outer indices by one instruction's k; the outer half changes first."""
        stage, thread, outer = self.stages[side], self._thread, self._corner[side] + first
        if stage.k_is_minor or self.kind == "f16":
            line, outer, depth = thread % 8, outer + thread // 8 % 2 * 8, thread // 16 * self._run + k
            at = (outer + line, depth) if stage.k_is_minor else (outer, depth + line)
            registers = tuple(Register(self.product.node.name, _WORD, 1) for _ in range(4))
            body.append(LoadWords(registers, stage.buffer, stage.at(step, *at), not stage.k_is_minor))
            return tuple((register, 0) for register in registers)
        # Only 16-bit elements can be transposed as they are loaded.
        builder, (g, t) = Builder(), thread.divide(4)
        builder.node = self.product.node.name
        addresses = [
            stage.at(step, outer + g + 8 * (n % 2), t + constant(k + 4 * (n // 2))) for n in range(4)
        ]
        values = [builder.make("load", (), stage.buffer.dtype, at, stage.buffer) for at in addresses]
        body += Scope().compute(values)
        return tuple((value, 0) for value in values)
