"""The phases that compute a row column by column."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

from ..builder import Builder, closure
from ..cost import too_scattered
from ..index import ZERO, Index, Loaded, Var, constant
from ..ir import (
    Accumulate,
    AtomicAdd,
    Bind,
    Block,
    Buffer,
    Declare,
    Loop,
    Reduction,
    Register,
    Statement,
    Store,
    Value,
)
from ..machine import ceil_div, floor_power
from ..passes import Place, finish_reductions
from ..reductions import identity
from ..roots import Effect
from ..scope import Scope, below, guarded, stored
from .block import RowBlock
from .holding import OtherRowError
from .phases import Emit, Fill, Scan, Scatter, Total
from .structure import COMBINATIONS, Probe

_MOST_SEGMENTS = 48


class _TooScatteredError(Exception):
    pass


def pointwise(block: RowBlock, phase: Fill | Emit | Scatter, probe: Probe, table: Buffer | None) -> Block:
    """`table` takes what a Scatter adds."""
    block = block.in_spans_of(probe.span)
    if isinstance(phase, Scan):
        return _scan(block, phase)
    statements: list[Statement] = []
    for start, stop in _segments(probe):
        length = min(probe.reduced) if probe.reduced and stop - start == 1 else stop - start
        is_scalar = isinstance(phase, Scatter) or (probe.reduced and stop - start > 1)
        width = 1 if is_scalar else min(_width(block, probe), floor_power(length))
        statements += _widest(width, lambda lanes: _segment(block, phase, probe, table, start, stop, lanes))  # noqa: B023
    return tuple(statements)


def total(block: RowBlock, phase: Total, probe: Probe, parts: Buffer) -> Block:
    block = block.in_spans_of(probe.span)

    def build(width: int) -> Block:
        builder, line = Builder(width), Var("line", block.rows - 1)
        vector = Var("vector", phase.rows.width // width - 1)
        column = vector.index * width + builder.lane.index
        value = block.lowering(builder, probe.reads, line.index).of_phase(phase, column)[0]
        _require_gathered([value], builder)
        value, combine = builder.cast(value, parts.dtype), COMBINATIONS[phase.node.op]
        reduction = Reduction(combine, identity(combine, parts.dtype), block.rows)
        register = Register(phase.node.name, parts.dtype, width)
        body = (block.bind_row(line.index), *Scope().compute([value]), Accumulate(register, reduction, value))
        address = block.group.index * phase.rows.width + column
        store = added_to(block, builder, parts, address, builder.read(register), combine)
        loop = Loop(line, ZERO, block.valid, 1, body)
        return block.each([vector], (Declare(register, reduction.identity), loop, *stored(Scope(), [store])))

    return _widest(math.gcd(_width(block, probe), phase.rows.width), build)


def added_to(
    block: RowBlock, builder: Builder, parts: Buffer, address: Index, value: Value, combine: str = "add"
) -> Store:
    """Combine a block's result with those of the work-group's earlier blocks."""
    if block.is_later.high >= 0:
        together = builder.apply(combine, builder.make("load", (), parts.dtype, address, parts), value)
        value = builder.choose([block.is_later], together, value)
    return Store(parts, address, value, builder.lane if builder.width > 1 else None)


def _scan(block: RowBlock, phase: Scan) -> Block:
    """One element after another, as NumPy does."""
    node, builder = phase.result.node, Builder(1)
    builder.node, axis, combine = node.name, node.attrs["axis"], "add" if node.op == "cumsum" else "multiply"
    length, stride = node.shape[axis], math.prod(node.shape[axis + 1 :])
    line, run = Var("line", block.rows - 1), Var("run", phase.result.rows.width // length - 1)
    step, (outer, inner) = Var("step", length - 1), run.index.divide(stride)
    column = (outer * length + step.index) * stride + inner
    term = block.raw(builder, phase.operand, line.index, column)
    reduction = Reduction(combine, identity(combine, term.dtype), length)
    register = Register(node.name, term.dtype, 1)
    store = block.put(builder, phase.result, line.index, column, builder.read(register))
    body = (*Scope().compute([term]), Accumulate(register, reduction, term), *stored(Scope(), [store]))
    loop = Loop(step, ZERO, constant(length), 1, body, unroll=0 if block.machine.is_cpu else 8)
    return block.each([line, run], (Declare(register, reduction.identity), loop))


def _segment(
    block: RowBlock,
    phase: Fill | Emit | Scatter,
    probe: Probe,
    table: Buffer | None,
    start: int,
    stop: int,
    width: int,
) -> Block:
    builder, line, along_reduced = Builder(width), Var("line", block.rows - 1), bool(probe.reduced)
    step = 1 if along_reduced else width
    vector = Var("vector", ceil_div(stop - start, step) - 1)
    column = Var("column", stop - step, start, math.gcd(start, stop, step))
    at = column.index + (ZERO if along_reduced else builder.lane.index)
    lowering = block.lowering(builder, probe.reads, line.index, along_reduced)
    value, address = lowering.of_phase(phase, at)
    _require_gathered([value], builder)

    exists = below(block.first + line.index, block.row.high + 1)
    indices: list[Value] = []
    effect: Statement
    if isinstance(phase, Fill):
        store = block.put(builder, phase.result, line.index, at, value)
        effect, value, tests = store, store.value, []
    elif isinstance(phase, Emit):
        assert address is not None
        effect, tests = Effect(phase.root, address, value).statement(builder.lane), [exists]
    else:
        assert address is not None and table is not None
        value, tests = builder.cast(value, table.dtype), [exists]
        indices = [atom.value for atom in address.atoms() if isinstance(atom, Loaded)]
        effect = AtomicAdd(table, address, value)
        if block.machine.is_cpu and table.shape[0] == block.group.high + 1:
            address += block.group.index * phase.node.size
            value = builder.apply("add", builder.make("load", (), table.dtype, address, table), value)
            effect = Store(table, address, value, None)

    scope = Scope()
    body = finish_reductions(lowering, [value], scope, Place.alone(builder.lane))
    body += (*scope.compute([*indices, value]), effect)
    place = Bind(column, (vector.index * step + start).clamp(start, stop - step))
    return block.each([line, vector], guarded(tests, (block.bind_row(line.index), place, *body)))


def _segments(probe: Probe) -> list[tuple[int, int]]:
    """A row is cut where a concatenation or a padding changes its source."""
    column, cuts = probe.column, {0, probe.column.high + 1}
    for test in (value.index for value in probe.values if value.op == "test" and value.index):
        if len(test.terms) == 1 and (factor := test.factor(column)) in (1, -1):
            cuts.add(-test.offset if factor > 0 else test.offset + 1)
    inside = sorted(cut for cut in cuts if 0 <= cut <= column.high + 1)
    return list(pairwise(inside)) if len(inside) <= _MOST_SEGMENTS else [(0, column.high + 1)]


def _width(block: RowBlock, probe: Probe) -> int:
    return block.machine.width(
        max((value.dtype.itemsize for value in probe.values if value.op == "load"), default=4)
    )


def _require_gathered(values: Sequence[Value], builder: Builder) -> None:
    if too_scattered(closure(values), builder.lane, builder.width):
        raise _TooScatteredError


def _widest(width: int, build: Callable[[int], Block]) -> Block:
    """With vectors, unless their lanes lie too far apart, or it cannot be seen that they stay in a row."""
    try:
        return build(width)
    except (OtherRowError, _TooScatteredError):
        return build(1)
