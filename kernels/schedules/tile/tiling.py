"""How a product is cut into tasks: tiles of the result, and where those are few, stretches of k."""

from __future__ import annotations

from dataclasses import dataclass

from ..builder import Builder
from ..index import Index, Var, flatten, unflatten
from ..ir import Bind, Block, Kernel, Loop, Nest, Value
from ..machine import ceil_div
from ..roots import Effect, Root
from ..scope import Scope
from .contraction import Contraction
from .rewriting import partial_sums


@dataclass(frozen=True)
class Tiling:
    rows: int
    columns: int
    depth: int
    """How much of k is on the chip at a time."""
    splits: int = 1


def tile_count(product: Contraction, rows: int, columns: int) -> int:
    return product.batches * ceil_div(product.m, rows) * ceil_div(product.n, columns)


def splits_for_accuracy(product: Contraction, longest: int) -> int:
    """Rounding errors grow with the length of a running sum. A large result gets longer ones, so that its
    partial sums stay small beside the operands."""
    if product.dtype.kind != "f":
        return 1
    return ceil_div(product.k, max(longest, 8 * min(product.m, product.n)))


class Tasks:
    def __init__(self, product: Contraction, tiling: Tiling) -> None:
        self.product, self.tiling = product, tiling
        self.steps = ceil_div(ceil_div(product.k, tiling.depth), tiling.splits)
        self.split = Var("split", ceil_div(product.k, self.steps * tiling.depth) - 1)
        down = Var("down", ceil_div(product.m, tiling.rows) - 1)
        across = Var("across", ceil_div(product.n, tiling.columns) - 1)
        self._variables = self.split, product.batch, down, across
        self.count = (self.split.high + 1) * tile_count(product, tiling.rows, tiling.columns)
        self.corner = down.index * tiling.rows, across.index * tiling.columns
        self.parts = Root.whole(partial_sums(product.node, self.split.high + 1)) if self.split.high else None

    def bind(self, task: Index) -> Block:
        indices = unflatten(task, [variable.high + 1 for variable in self._variables])
        return tuple(map(Bind, self._variables, indices))

    def on_cpu(self, body: Block) -> Kernel:
        """A kernel whose work-items each do the body for a run of tasks."""
        machine, task = self.product.machine, Var("task", self.count - 1)
        run = ceil_div(self.count, 16 * machine.device.compute_units)
        group = Var("group", ceil_div(self.count, run) - 1)
        start = group.index * run
        work = Loop(task, start, (start + run).clamp(0, self.count), 1, (*self.bind(task.index), *body))
        return Kernel((Nest(group, (work,)),), machine.item)

    def first_k(self, step: Index) -> Index:
        return (self.split.index * self.steps + step) * self.tiling.depth

    def finish_width(self, wanted: int) -> int:
        return wanted if self.parts else self.product.epilogue_width(wanted)

    def finish(
        self,
        scope: Scope,
        builder: Builder,
        row: Index,
        column: Index,
        total: Value,
        first_lane: Index | None = None,
    ) -> Block:
        """Store what follows from a task's sum."""
        product = self.product
        if self.parts:
            shape = self.split.high + 1, product.batches, product.m, product.n
            address = flatten((self.split.index, product.batch.index, row, column), shape)
            effects = [Effect(self.parts, address, total)]
        else:
            effects = product.effects(builder, row, column, total)
        values = scope.compute([effect.value for effect in effects])
        return (*values, *(effect.statement(builder.lane, first_lane) for effect in effects))
