"""The statements of each phase."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from ...graph.node import Node
from ..builder import closure
from ..cost import too_scattered
from ..index import ZERO, Index, Var, constant
from ..ir import (
    Accumulate,
    Barrier,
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
from ..roots import Effect
from ..scope import Scope, below, guarded
from ..segments import segments
from .block import Cursor, RowBlock
from .phases import OtherRowError, Phase

_FEW_COLUMNS = 8


class _TooScatteredError(Exception):
    pass


def combination(node: Node) -> Reduction:
    """A sum starts from -0.0, which changes no number."""
    adds = node.op == "cumsum"
    combine = ("multiply", "add")[adds] if node.dtype.kind != "b" else ("minimum", "maximum")[adds]
    zero = -0.0 if node.dtype.kind == "f" else 0
    return Reduction(combine, zero if adds else 1, node.shape[node.attrs["axis"]])


def statements(block: RowBlock, phase: Phase) -> Block:
    """With vectors, unless their lanes lie too far apart, or it cannot be seen that they stay in a row."""
    probe, machine = block.structure.phases[phase], block.machine
    if not machine.is_cpu:
        body = _phase(block, phase, 1, plain=False)
        return (*body, Barrier(), *_shared_scan(block, phase)) if phase.scans else body
    width = machine.width(max((v.dtype.itemsize for v in probe.values if v.op == "load"), default=4))
    return _phase(block, phase, min(width, block.lines) if block.across else width, plain=False)


def _phase(block: RowBlock, phase: Phase, width: int, plain: bool) -> Block:
    probe = block.structure.phases[phase]
    together = not (block.machine.is_cpu and block.across)
    try:
        if probe.reduced and phase.view.width <= _FEW_COLUMNS and together and not plain:
            return _reduced_together(block, phase, width)
        if not block.machine.is_cpu:
            return _strided(block, phase)
        return _vectors(block, phase, width, plain)
    except (OtherRowError, _TooScatteredError):
        if plain:
            raise
        return _phase(block, phase, 1, plain=True)


def _effects(cursor: Cursor, columns: Sequence[Index]) -> tuple[list[Value], list[Statement]]:
    """What to compute for some columns, and what then to do with it."""
    values, effects, root = list[Value](), list[Statement](), cursor.phase.root
    for column in columns:
        value, address = cursor.lowering.at(column)
        if root and address:
            effects.append(Effect(root, address, value).statement(cursor.builder.lane))
        else:
            is_running = cursor.phase.scans and cursor.block.machine.is_cpu
            store = cursor.put(column, _running(cursor, column, value) if is_running else value)
            effects.append(store)
            value = store.value
        values.append(value)
    if too_scattered(closure(values), cursor.builder.lane, cursor.builder.width):
        raise _TooScatteredError
    return values, effects


def _body(cursor: Cursor, columns: Sequence[Index]) -> Block:
    values, effects = _effects(cursor, columns)
    scope = Scope()
    reduced = finish_reductions(cursor.lowering, values, scope, Place.alone(cursor.builder.lane))
    return (*reduced, *scope.compute(values), *effects)


def _running(cursor: Cursor, column: Index, term: Value) -> Value:
    """On a CPU: a scan within a vector, by doubling, on top of the element before it."""
    builder, (phase, reduction) = cursor.builder, (cursor.phase, combination(cursor.phase.node))
    builder.node = phase.node.name
    before = cursor.load(phase, column - cursor.lane - 1)
    term, neutral = builder.cast(term, before.dtype), builder.literal(reduction.identity, before.dtype)
    width, reach = cursor.lane.high + 1, 1
    while reach < width:
        lanes = frozenset([builder.lane])
        moved = builder.make("window", (neutral, term), term.dtype, detail=width - reach, varies=lanes)
        term, reach = builder.apply(reduction.combine, moved, term), 2 * reach
    return builder.apply(reduction.combine, before, term)


def _vectors(block: RowBlock, phase: Phase, width: int, plain: bool) -> Block:
    """On a CPU. A short last axis, such as that of colours, is unrolled."""
    last, body = (phase.node.shape or (1,))[-1], list[Statement]()
    is_short = last <= _FEW_COLUMNS // 2 and phase.view.width % last == 0 and phase.view.inner == 1
    unrolled = last if is_short and not (plain or block.across or phase.scans) else 1
    if phase.scans:
        cursor = Cursor(block, phase, width if block.across else 1)
        neutral = cursor.builder.literal(combination(phase.node).identity, block.array(phase).dtype)
        body += cursor.for_lines([cursor.put(constant(-1), neutral)])
    for start, stop, step in _runs(block, phase, 1 if block.across else width, unrolled, plain):
        cursor = Cursor(block, phase, width if block.across else step)
        column = Var("column", stop - step, start, math.gcd(start, step))
        inner = _body(cursor, [(column.index + cursor.lane) * unrolled + n for n in range(unrolled)])
        body.append(Loop(column, constant(start), constant(stop), step, cursor.for_lines(inner)))
    return tuple(body)


def _runs(
    block: RowBlock, phase: Phase, width: int, unrolled: int, plain: bool
) -> Iterator[tuple[int, int, int]]:
    """Start, stop and step. A row is cut where a concatenation or a padding changes its source."""
    probe, length = block.structure.phases[phase], phase.view.width // unrolled
    width = min(width, floor_power(length))
    whole = length - length % width
    parts = [(0, length)] if plain or unrolled > 1 else segments(probe.values, probe.column, width, width)
    yield from ((start, min(stop, whole), width) for start, stop in parts if start < whole)
    if whole < length:  # A last vector may overlap, unless it would add to a scan twice.
        yield (whole, length, 1) if phase.scans else (length - width, length, width)


def _strided(block: RowBlock, phase: Phase) -> Block:
    """On a GPU, the work-items of a row take its columns in turn."""
    cursor, length = Cursor(block, phase, 1), phase.view.width
    column, turn = Var("column", length - 1), Var("turn", ceil_div(length, block.items) - 1)
    raw = turn.index * block.items + block.slot
    tests = [below(raw, length), *(block.exists if phase.root else ())]
    body = guarded(tests, (Bind(column, raw), *_body(cursor, [column.index])))
    return (Loop(turn, ZERO, constant(turn.high + 1), 1, body, unroll=turn.high < 4),)


def _reduced_together(block: RowBlock, phase: Phase, width: int) -> Block:
    """A reduction with few results: lanes and work-items spread along what is reduced."""
    shortest = min(column.high + 1 for column in block.structure.phases[phase].reduced)
    cursor = Cursor(block, phase, min(width, floor_power(shortest)), along_reduced=True)
    values, effects = _effects(cursor, [constant(n) for n in range(phase.view.width)])
    scope, stride = Scope(branching=block.items == 1), block.lines if block.across else 1
    place = Place(cursor.builder.lane, block.items, stride, block.slot, ZERO, 1, (), None, False, False)
    reduced = finish_reductions(cursor.lowering, values, scope, place)
    return cursor.for_lines((*reduced, *scope.compute(values), *guarded([block.slot * -1], effects)))


def _shared_scan(block: RowBlock, phase: Phase) -> Block:
    """On a GPU, each work-item adds up a stretch of the held terms, and then scans it from those before."""
    cursor, reduction, length = Cursor(block, phase, 1), combination(phase.node), phase.view.width
    builder, dtype, item = cursor.builder, block.array(phase).dtype, block.machine.item
    stretch = ceil_div(length, block.items) | (not block.across)  # An odd one has no bank conflicts.
    step, column = Var("step", stretch - 1), Var("column", length - 1)
    term = cursor.load(phase, column.index)

    def along(register: Register, *then: Statement) -> Loop:
        raw = block.slot * stretch + step.index
        body = (Bind(column, raw), *Scope().compute([term]), Accumulate(register, reduction, term), *then)
        return Loop(step, ZERO, constant(stretch), 1, guarded([below(raw, length)], body), stretch <= 9)

    own, running = Register(phase.node.name, dtype, 1), Register(phase.node.name, dtype, 1)
    body: list[Statement] = [Declare(running, reduction.identity)]
    if block.items > 1:
        totals, total = Buffer("stretch", dtype, (item.high + 1,), "local"), builder.read(own)
        body += [Declare(own, reduction.identity), along(own), *Scope().compute([total])]
        body += [Store(totals, item.index, total, None), Barrier()]
        other = Var("other", min(block.items, ceil_div(length, stretch)) - 1)
        at = (
            other.index * block.lines + block.line if block.across else block.line * block.items + other.index
        )
        neutral = builder.literal(reduction.identity, dtype)
        earlier = builder.choose([block.slot - other.index - 1], builder.load(totals, [at]), neutral)
        added = (*Scope(branching=False).compute([earlier]), Accumulate(running, reduction, earlier))
        body.append(Loop(other, ZERO, constant(other.high + 1), 1, added))
    so_far = builder.read(running, [column])
    return cursor.for_lines(
        [*body, along(running, *Scope().compute([so_far]), cursor.put(column.index, so_far))]
    )
