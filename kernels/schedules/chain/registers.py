"""A chain in ordinary arithmetic, for a CPU or for any GPU."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

from ..builder import Builder
from ..index import ZERO, Index, Var, constant, unflatten
from ..ir import Barrier, Bind, Block, Buffer, Kernel, Loop, Nest, Statement, Store
from ..machine import Machine, ceil_div
from ..products import carried
from ..scope import below, guarded
from .block import RowBlock, streams
from .finishing import partials
from .phases import Outer, Phase, Product, Scatter, Total
from .pointwise import pointwise, total
from .products import needs_packing, outer, packing, product
from .storage import Storage, block_rows, lives
from .structure import Structure

_PRIVATE_WEIGHT_BYTES = 512 << 10
_MOST_UNROLLED = 40
"""Products. Unrolling more of them makes a build too slow."""
_TABLE_COPIES_BYTES = 256 << 20


class PlainChain:
    """Work-groups take blocks of rows in turn. Those that sum over rows are few, and each takes many."""

    def __init__(self, structure: Structure) -> None:
        self.structure, self.machine = structure, structure.subgraph.machine
        self.rows = block_rows(structure, structure.span)
        self.storage = Storage(self.machine, lives(structure.phases), self.rows)
        blocks, units = ceil_div(structure.count, self.rows), self.machine.device.compute_units
        sums = any(isinstance(phase, Outer | Total | Scatter) for phase in structure.phases)
        if self.machine.is_cpu:
            self.groups = min(blocks, units if sums else 4 * units)
        else:
            self.groups = min(blocks, 4 * units) if sums or self.storage.spilled else blocks
        tables = {
            phase.first.name: phase.first.nbytes for phase in structure.phases if isinstance(phase, Scatter)
        }
        self._own_tables = self.machine.is_cpu and self.groups * sum(tables.values()) <= _TABLE_COPIES_BYTES
        self.partials = partials(structure, self.groups, self.groups if self._own_tables else 1)

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        block = RowBlock(
            self.structure, self.machine, self.rows, self.groups, self.storage.arrays(self.groups)
        )
        packed = dict(self._packed())
        tables = dict.fromkeys(self.partials[phase] for phase in self.partials if isinstance(phase, Scatter))

        first: list[Statement] = []
        earlier: list[Nest] = []
        for phase, buffer in packed.items():
            k, column = (
                Var(name, extent - 1) for name, extent in zip(("k", "column"), buffer.shape[1:], strict=True)
            )
            body = packing(block, phase, buffer, k.index, column.index)
            if self.machine.is_cpu:
                first += block.each([k, column], body)
            else:
                earlier.append(everywhere([k, column], body, self.machine.item))
        for table in tables:
            if self._own_tables:
                element = Var("element", math.prod(table.shape[1:]) - 1)
                first += block.each(
                    [element], _zero(table, block.group.index * (element.high + 1) + element.index)
                )
            else:
                earlier.append(clearing(table, self.machine))

        body = tuple(each for phase in self.structure.phases for each in self._phase(block, phase, packed))
        main = Kernel((Nest(block.group, (*first, *block.in_turn(body))),), self.machine.item)
        return (Kernel(tuple(earlier), self.machine.item), main) if earlier else (main,)

    def _packed(self) -> Iterator[tuple[Product, Buffer]]:
        """A CPU's work-item prepares weights for itself. For a GPU, a launch does so first."""
        room = _PRIVATE_WEIGHT_BYTES
        for phase, probe in self.structure.phases.items():
            if isinstance(phase, Product) and needs_packing(phase, probe, self.machine.is_cpu):
                name, dtype = f"{phase.result.node.name}/weights", carried(phase.result.node.dtype)
                shape = phase.operand.rows.width, phase.result.rows.width
                room -= math.prod(shape) * dtype.itemsize
                if not self.machine.is_cpu:
                    yield phase, Buffer(name, dtype, (1, *shape), "partial")
                elif room >= 0:
                    yield phase, Buffer(name, dtype, (1, *shape), "private")
                else:
                    yield phase, Buffer(name, dtype, (self.groups, *shape), "scratch")

    def _phase(self, block: RowBlock, phase: Phase, packed: dict[Product, Buffer]) -> Block:
        probe = self.structure.phases[phase]
        match phase:
            case Product():
                products = [each for each in self.structure.phases if isinstance(each, Product)]
                is_long = self.machine.is_cpu and block.number.high >= self.groups
                rowwise = list(streams(block.structure).items()) if is_long else []
                ahead = dict(rowwise[products.index(phase) :: len(products)])
                body = product(
                    block, phase, packed.get(phase), ahead, is_long and len(products) <= _MOST_UNROLLED
                )
            case Outer():
                body = outer(block, phase, self.partials[phase])
            case Total():
                body = total(block, phase, probe, self.partials[phase])
            case _:
                body = pointwise(block, phase, probe, self.partials.get(phase))
        return body if self.machine.is_cpu else (*body, Barrier(scratch=bool(self.storage.spilled)))


def clearing(table: Buffer, machine: Machine) -> Nest:
    element = Var("element", math.prod(table.shape) - 1)
    return everywhere([element], _zero(table, element.index), machine.item, 4096 if machine.is_cpu else 4)


def _zero(table: Buffer, index: Index) -> Block:
    return (Store(table, index, Builder().literal(0, table.dtype), None),)


def everywhere(variables: list[Var], body: Block, item: Var, turns: int = 1) -> Nest:
    """The body for all values of the variables, `turns` of them for each work-item."""
    extents, size = [variable.high + 1 for variable in variables], item.high + 1
    count = math.prod(extents)
    group, turn, task = (
        Var("group", ceil_div(count, size * turns) - 1),
        Var("turn", turns - 1),
        Var("task", count - 1),
    )
    raw: Index = (group.index * turns + turn.index) * size + item.index
    bound = (Bind(v, index) for v, index in zip(variables, unflatten(task.index, extents), strict=True))
    inside = guarded([below(raw, count)], (Bind(task, raw), *bound, *body))
    return Nest(group, (Loop(turn, ZERO, constant(turns), 1, inside),))
