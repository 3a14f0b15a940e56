"""The phases that multiply matrices, a tile of registers at a time."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ..builder import Builder
from ..index import ZERO, Index, Var, constant
from ..ir import Block, Buffer, Store
from ..machine import ceil_div, floor_power
from ..products import carried, multiplied
from ..scope import Scope, guarded, stored
from .block import RowBlock
from .phases import Outer, Product
from .pointwise import added_to
from .structure import Probe

_MOST_FETCHES = 8


def needs_packing(phase: Product, probe: Probe, is_cpu: bool) -> bool:
    """Whether the weights are worth preparing once, instead of being computed for every tile."""
    loads = [value for value in probe.values if value.op == "load"]
    is_plain = len(loads) == 1 and all(value.op in ("load", "astype") for value in probe.values)
    if not is_plain or (probe.column.high and loads[0].index and loads[0].index.stride(probe.column) != 1):
        return True
    return is_cpu and any(value.dtype != carried(phase.result.node.dtype) for value in probe.values)


def packing(block: RowBlock, phase: Product, packed: Buffer, k: Index, column: Index) -> Block:
    """Prepare one weight. `packed` is `[copies, k, column]`."""
    builder = Builder(1)
    value = block.lowering(builder, (), ZERO).value(phase.weights.name, phase.weight(k, column))
    return stored(
        Scope(),
        [Store(packed, _packed_at(block, packed, k, column), builder.cast(value, packed.dtype), None)],
    )


def product(
    block: RowBlock, phase: Product, packed: Buffer | None, ahead: Mapping[Buffer, int], unrolls: bool
) -> Block:
    """Meanwhile it fetches the next block's rows of the arrays `ahead`, a few lines for each tile."""
    result, depth = phase.result, phase.operand.rows.width
    columns, dtype = result.rows.width, carried(result.node.dtype)
    width = min(block.machine.width(dtype.itemsize), floor_power(columns))
    most = min(4 if block.machine.is_cpu else 2, columns // width)
    vectors = block.machine.choose("tile_vectors", min(_vectors(block), most), lambda n: n <= most)
    across = Var("across", ceil_div(columns, vectors * width) - 1)
    height = _height(block, block.rows, across.high + 1, vectors)
    height = height if block.machine.is_cpu else math.gcd(height, block.rows)
    height = block.machine.choose("tile_height", height, lambda n: block.rows % n == 0 and n * vectors <= 24)
    down, k = Var("down", ceil_div(block.rows, height) - 1), Var("k", depth - 1)

    builder = Builder(width)
    builder.node = result.node.name
    first = (across.index * vectors * width).clamp(0, columns - vectors * width) + builder.lane.index
    places = [first + number * width for number in range(vectors)]
    if block.machine.is_cpu:
        lines = [(down.index * height).clamp(0, block.rows - height) + number for number in range(height)]
    else:  # Neighbouring work-items read neighbouring rows, which lie in different banks.
        lines = [down.index + number * (down.high + 1) for number in range(height)]
    rows = [builder.cast(block.raw(builder, phase.operand, line, k.index), dtype) for line in lines]
    if packed:
        weights = [
            builder.make("load", (), dtype, _packed_at(block, packed, k.index, at), packed) for at in places
        ]
    else:
        lowering = block.lowering(builder, (), ZERO)
        weights = [
            builder.cast(lowering.value(phase.weights.name, phase.weight(k.index, at)), dtype)
            for at in places
        ]

    unroll = block.machine.choose("unroll", 4 if unrolls else 1, lambda n: n <= depth)
    sums, statements = multiplied(
        builder, result.node.name, rows, weights, k, constant(depth), unroll * (unroll > 1)
    )
    stores = [
        block.put(builder, result, line, at, value)
        for line, own in zip(lines, sums, strict=True)
        for at, value in zip(places, own, strict=True)
    ]
    tile, tiles = across.index * (down.high + 1) + down.index, (across.high + 1) * (down.high + 1)
    fetches = []
    for buffer, stride in ahead.items():
        share = min(ceil_div(block.lines_of(buffer, stride), tiles), _MOST_FETCHES)
        fetches += [
            block.fetch_ahead(buffer, stride, block.group.high + 1, tile * share + n) for n in range(share)
        ]
    order = [across, down] if block.machine.is_cpu else [down, across]
    return block.each(order, (*fetches, *statements, *stored(Scope(), stores)))


def outer(block: RowBlock, phase: Outer, parts: Buffer) -> Block:
    """Vectors run along the side that takes the longer ones."""
    (m, n), most = phase.node.shape, block.machine.width(parts.dtype.itemsize)
    turned = math.gcd(m, most) > math.gcd(n, most)
    left, right = (phase.right, phase.left) if turned else (phase.left, phase.right)
    rows, columns = left.rows.width, right.rows.width
    width = math.gcd(columns, most)
    vectors = math.gcd(_vectors(block), columns // width)
    across = Var("across", columns // (vectors * width) - 1)
    height = min(_height(block, rows, across.high + 1, vectors), rows)
    down, line = Var("down", ceil_div(rows, height) - 1), Var("line", block.rows - 1)

    builder = Builder(width)
    builder.node = phase.node.name
    top = (down.index * height).clamp(0, rows - height)
    places = [(across.index * vectors + number) * width + builder.lane.index for number in range(vectors)]
    scalars, factors = [
        [builder.cast(block.raw(builder, held, line.index, at), parts.dtype) for at in columns]
        for held, columns in ((left, [top + number for number in range(height)]), (right, places))
    ]
    sums, statements = multiplied(builder, phase.node.name, scalars, factors, line, block.valid)
    for number, own in enumerate(sums):
        stores = []
        for at, value in zip(places, own, strict=True):
            address = at * n + top + number if turned else (top + number) * n + at
            stores.append(added_to(block, builder, parts, block.group.index * m * n + address, value))
        repeats = rows % height and number < -rows % height  # The last tile overlaps the one before.
        is_new = down.index * -1 + (down.high - 1) if repeats else ZERO
        statements += guarded([is_new], stored(Scope(), stores))
    return block.each([across, down] if block.machine.is_cpu else [down, across], statements)


def _vectors(block: RowBlock) -> int:
    """Across a tile. A CPU with 64-byte vectors has 32 registers, and others have 16."""
    machine = block.machine
    return 1 if not machine.is_cpu else 4 if machine.device.vector_bytes >= 64 else 2


def _height(block: RowBlock, rows: int, across: int, vectors: int) -> int:
    if block.machine.is_cpu:
        return 6 if vectors > 1 else 12
    return floor_power(min(max(rows * across // (block.machine.item.high + 1), 1), 8))


def _packed_at(block: RowBlock, packed: Buffer, k: Index, column: Index) -> Index:
    copies, depth, columns = packed.shape
    return ((block.group.index if copies > 1 else ZERO) * depth + k) * columns + column
