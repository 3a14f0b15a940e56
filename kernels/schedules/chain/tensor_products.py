"""A chain's contractions on tensor cores."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from ..builder import Builder
from ..index import ZERO, Index, Var, constant
from ..ir import (
    AtomicAdd,
    Barrier,
    Block,
    Buffer,
    Declare,
    LoadWords,
    Loop,
    MatrixMultiply,
    Nest,
    Register,
    Statement,
    Store,
    Value,
)
from ..machine import WARP, ceil_div
from ..scope import Scope, below, guarded, stored
from .fragments import HALF, SINGLE, WORD, Fragments, Line
from .phases import Held, Outer, Product
from .registers import everywhere

_STEP = 16
_PAIR_OF_ONES = 0x3C003C00


class TensorProduct:
    def __init__(self, fragments: Fragments, phase: Product) -> None:
        self.fragments, self.phase, self.name = fragments, phase, phase.result.node.name
        self.depth, self.across = (
            fragments.chunks(held.rows.width) for held in (phase.operand, phase.result)
        )
        shape = len(self.across), len(self.depth), fragments.lanes // 2, 8, 4, fragments.lanes
        self.packed = Buffer(f"{self.name}/weights", HALF, shape, "partial")
        """What each work-item needs for a pair of its result's columns and a chunk of the operand."""

    def packing(self) -> Nest:
        fragments, phase, lanes = self.fragments, self.phase, self.fragments.lanes
        names = "across", "down", "pair", "g", "t", "within"
        variables = [Var(name, extent - 1) for name, extent in zip(names, self.packed.shape, strict=True)]
        across, down, pair, g, t, within = (variable.index for variable in variables)
        k = down * fragments.chunk + t * lanes + within
        column = across * fragments.chunk + g // 2 * lanes + pair * 2 + g % 2
        depth, width = phase.operand.rows.width, phase.result.rows.width
        builder = Builder(1)
        point = phase.weight(k.clamp(0, depth - 1), column.clamp(0, width - 1))
        weight = fragments.block.lowering(builder, (), ZERO).value(phase.weights.name, point)
        weight = builder.choose([below(k, depth), below(column, width)], weight, builder.literal(0, HALF))
        address = self._address(across, down, pair, g * 4 + t) + within
        body = stored(Scope(), [Store(self.packed, address, weight, None)])
        return everywhere(variables, body, fragments.block.machine.item)

    def sums(self, across: Sequence[Index], scope: Scope) -> tuple[dict[tuple[Line, int], Value], Block]:
        """Some chunks of the result, by line and by their place in `across`; and the statements for them."""
        fragments, operand = self.fragments, self.phase.operand
        registers = {
            (line, place): Register(self.name, SINGLE, fragments.lanes)
            for line in fragments.lines
            for place in range(len(across))
        }
        body: list[Statement] = [Declare(register, 0) for register in registers.values()]
        if (operand, fragments.lines[0], 0) in fragments.values:
            for chunk in self.depth:
                rows = {line: fragments.values[operand, line, chunk] for line in fragments.lines}
                body += (*scope.compute(rows.values()), *self._step(registers, rows, across, constant(chunk)))
        else:
            k = Var("chunk", len(self.depth) - 1)
            rows = {line: fragments.fetched(operand, line, k.index) for line in fragments.lines}
            step = (*scope.child().compute(rows.values()), *self._step(registers, rows, across, k.index))
            body.append(Loop(k, ZERO, constant(k.high + 1), 1, step))
        builder, dtype = fragments.builder, self.phase.result.node.dtype
        builder.node = self.name
        return {key: builder.cast(builder.read(own), dtype) for key, own in registers.items()}, tuple(body)

    def _step(
        self,
        registers: Mapping[tuple[Line, int], Register],
        rows: Mapping[Line, Value],
        across: Sequence[Index],
        down: Index,
    ) -> list[Statement]:
        fragments, pairs = self.fragments, range(self.fragments.lanes // 2)
        body: list[Statement] = []
        for place, chunk in enumerate(across):
            weights = [tuple(Register(self.name, WORD, 1) for _ in pairs) for _ in pairs]
            for pair, words in enumerate(weights):
                address = self._address(chunk, down, constant(pair), fragments.thread)
                body.append(LoadWords(words, self.packed, address))
            for word in pairs[::2]:
                for pair, words in enumerate(weights):
                    for tile in zip(fragments.lines[::2], fragments.lines[1::2], strict=True):
                        sums = tuple((registers[line, place], 2 * pair + n) for line in tile for n in (0, 1))
                        left = tuple((rows[line], word + n) for n in (0, 1) for line in tile)
                        body.append(MatrixMultiply(sums, left, ((words[word], 0), (words[word + 1], 0))))
        return body

    def _address(self, across: Index, down: Index, pair: Index, thread: Index) -> Index:
        _, depth, pairs, _, _, lanes = self.packed.shape
        return (((across * depth + down) * pairs + pair) * WARP + thread) * lanes


def staged_pitch(held: Held, chunk: int) -> int:
    """Eight rows of a matrix instruction then lie in different banks."""
    return ceil_div(held.rows.width, chunk) * chunk + 8


class TensorOuter:
    """The work-group puts both operands in local memory, from where each warp sums its share of the result
    over all the block's rows."""

    def __init__(
        self, fragments: Fragments, phase: Outer, stages: tuple[Buffer, Buffer], totals: bool
    ) -> None:
        """With `totals`, it also sums each column of the right operand, as the gradient of a bias needs."""
        self.fragments, self.phase, self.stages, self.name = fragments, phase, stages, phase.node.name
        self.warps = (fragments.block.machine.item.high + 1) // WARP
        m, n = (ceil_div(extent, _STEP) for extent in phase.node.shape)
        down = math.gcd(m, max(self.warps // math.gcd(n, 2), 1))
        across = math.gcd(n, self.warps // down)
        self.is_busy = below(fragments.warp, down * across)
        top, side = (fragments.warp % (down * across)).divide(across)
        self.tops = [(top * (m // down) + number) * _STEP for number in range(m // down)]
        self.sides = [(side * (n // across) + number) * _STEP for number in range(n // across)]
        self.sums = {(a, b + half): self._four() for a in self.tops for b in self.sides for half in (0, 8)}
        turns = range(ceil_div(n, self.warps) if totals else 0)
        firsts = ((fragments.warp * -1 + (turn + 1) * self.warps - 1) * _STEP for turn in turns)
        self.totals = {first: self._four() for first in firsts}

    def start(self) -> Block:
        return tuple(Declare(register, 0) for registers in self.sums.values() for register in registers)

    def start_totals(self) -> Block:
        return tuple(Declare(register, 0) for registers in self.totals.values() for register in registers)

    def turn(self) -> Block:
        fragments, phase = self.fragments, self.phase
        stores = [store for side in (0, 1) for store in self._staging(side)]
        k = Var("k", fragments.block.rows - _STEP, multiple=_STEP)

        def loop(body: Sequence[Statement]) -> Block:
            return (Loop(k, ZERO, constant(fragments.block.rows), _STEP, tuple(body), unroll=True),)

        lefts = {top: self._load(0, k.index, top) for top in self.tops}
        body: list[Statement] = list(lefts.values())
        for side in self.sides:
            body.append(right := self._load(1, k.index, side))
            for top, left in lefts.items():
                for half in (0, 1):
                    words = (right.registers[half], 0), (right.registers[half + 2], 0)
                    body.append(_multiply(self.sums[top, side + 8 * half], left, words))
        work = list(guarded([self.is_busy], loop(body)))
        ones = fragments.builder.literal(_PAIR_OF_ONES, WORD)
        for first, sums in self.totals.items():
            columns = self._load(1, k.index, first)
            body = [columns, _multiply(sums, columns, ((ones, 0), (ones, 0)))]
            work += guarded([below(first, phase.node.shape[1])], loop(body))
        return (Barrier(), *stored(fragments.scope, stores), Barrier(), *work)

    def finish(self, parts: Buffer) -> Block:
        fragments, (m, n) = self.fragments, self.phase.node.shape
        statements: list[Statement] = []
        for (top, side), registers in self.sums.items():
            for number, register in enumerate(registers):
                row, column = top + fragments.g + 8 * (number // 2), side + fragments.t * 2 + number % 2
                address = (fragments.block.group.index * m + row) * n + column
                statements += self._store(
                    [self.is_busy, below(row, m), below(column, n)], parts, address, register
                )
        return tuple(statements)

    def flush(self, parts: Buffer) -> Block:
        """Add the sums to memory, without waiting for it. `parts` is in the order of the registers."""
        fragments, (copies, down, across, *_) = self.fragments, parts.shape
        builder, statements = Builder(1), list[Statement]()
        for (top, side), registers in self.sums.items():
            for number, register in enumerate(registers):
                tile = (
                    fragments.block.group.index % copies * down + top // 8 + number // 2
                ) * across + side // 8
                value, address = builder.read(register), (tile * 2 + number % 2) * WARP + fragments.thread
                statements += (*Scope().compute([value]), AtomicAdd(parts, address, value))
        return guarded([self.is_busy], statements)

    def finish_totals(self, parts: Buffer) -> Block:
        fragments, width = self.fragments, self.phase.node.shape[1]
        statements: list[Statement] = []
        for first, registers in self.totals.items():
            for half in (0, 1):
                column = first + fragments.g + 8 * half
                address = fragments.block.group.index * width + column
                statements += self._store(
                    [fragments.t * -1, below(column, width)], parts, address, registers[2 * half]
                )
        return tuple(statements)

    def _store(self, tests: Sequence[Index], parts: Buffer, address: Index, register: Register) -> Block:
        store = Store(parts, address, Builder(1).read(register), None)
        return (Loop(Var("once", 0), ZERO, constant(1), 1, guarded(tests, stored(Scope(), [store]))),)

    def _staging(self, side: int) -> list[Store]:
        """The order of the rows is free. Neighbours go four apart, so that their stores do not conflict."""
        fragments, held = self.fragments, (self.phase.left, self.phase.right)[side]
        pitch, stores = staged_pitch(held, fragments.chunk), []
        for line in fragments.lines:
            place = line.index - fragments.g + fragments.g % 2 * 4 + fragments.g // 2
            for chunk in fragments.chunks(held.rows.width):
                value = fragments.values.get((held, line, chunk)) or fragments.fetched(held, line, chunk)
                value = fragments.or_zero([fragments.exists(line)], value)
                address = place * pitch + fragments.column(chunk)
                stores.append(Store(self.stages[side], address, value, fragments.builder.lane))
        return stores

    def _load(self, side: int, k: Index, first: Index) -> LoadWords:
        """Sixteen rows of sixteen columns, transposed."""
        thread, held = self.fragments.thread, (self.phase.left, self.phase.right)[side]
        row, column = k + thread % 8 + thread // 16 * 8, first + thread // 8 % 2 * 8
        address = row * staged_pitch(held, self.fragments.chunk) + column
        words = tuple(Register(self.name, WORD, 1) for _ in range(4))
        return LoadWords(words, self.stages[side], address, transposed=True)

    def _four(self) -> tuple[Register, ...]:
        return tuple(Register(self.name, SINGLE, 1) for _ in range(4))


def _multiply(
    sums: Sequence[Register], left: LoadWords, right: tuple[tuple[Value | Register, int], ...]
) -> MatrixMultiply:
    return MatrixMultiply(tuple((own, 0) for own in sums), tuple((own, 0) for own in left.registers), right)
