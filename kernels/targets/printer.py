"""Statements in C."""

from __future__ import annotations

from contextlib import nullcontext
from typing import assert_never

from ..schedules import ir
from .collectives import Collectives
from .matrices import MatrixPrinter
from .ordering import loads_first
from .values import BOOL, ValuePrinter


class Printer:
    def __init__(self, values: ValuePrinter, kernel: ir.Kernel) -> None:
        self.values, self.text, self.speller, self.index = values, values.text, values.speller, values.index
        self.collectives = Collectives(values, kernel.local_size)
        self.kernel = kernel

    def body(self) -> None:
        """Each nest in its range of work-groups.

        Groups of one work-item go by their global id, always behind a test. PoCL then takes no loop for
        uniform; into those it puts barriers, on which it can abort.
        """
        nests, first, alone = self.kernel.nests, 0, self.kernel.local_size == 1
        group = "get_global_id(0)" if alone else "get_group_id(0)"
        if not alone:
            self.text.line(f"const {self.index.ctype} item = get_local_id(0);")
        for number, nest in enumerate(nests):
            end = first + nest.group.high + 1
            head = f"{'else ' if number else ''}if ({group} < {end})"
            with self.text.block(head) if alone or len(nests) > 1 else nullcontext():
                if nest.group.high:
                    self.text.line(
                        f"const {self.index.ctype} group = {group}{f' - {first}' if first else ''};"
                    )
                self._block(nest.body)
            self.values.next_nest()
            first = end

    def _block(self, block: ir.Block) -> None:
        with self.index.scope():
            self._statements(block)

    def _statements(self, block: ir.Block) -> None:
        block = block if self.values.target == "cpu" else loads_first(block)
        for statement in block:
            plain = _plain_block(statement)
            if plain is None:
                self._statement(statement)
            elif statement is block[-1]:
                self._statements(plain)
            else:
                with self.text.block():
                    self._block(plain)

    def _statement(self, statement: ir.Statement) -> None:
        values, line = self.values, self.text.line
        match statement:
            case ir.Let(value):
                if value.op != "test" or value.lanes:
                    values.declare(value, values.expression(value))
            case ir.Branch():
                self._branch(statement)
            case ir.Bind(variable, index):
                if variable.low != variable.high:
                    self.index(variable.index)
                    line(f"const {self.index.ctype} {variable.name} = {self.index(index)};")
            case ir.Loop():
                self._loop(statement)
            case ir.If(tests, body, otherwise):
                with self.text.block(f"if ({' && '.join(map(self.index.test, tests))})"):
                    self._block(body)
                if otherwise:
                    with self.text.block("else"):
                        self._block(otherwise)
            case ir.Store():
                values.store(statement)
            case ir.Prefetch(buffer, index, to_write):
                line(f"FK_PREFETCH({values.pointer(buffer, to_write)} + ({self.index(index)}));")
            case ir.Report(buffer, value, code):
                wrong = f"any({values.name(value)})" if value.lanes else values.name(value)
                line(f"if ({wrong}) atomic_max({values.pointer(buffer, write=True)}, {code});")
            case ir.Declare():
                self._declare(statement)
            case ir.Accumulate():
                self._accumulate(statement)
            case ir.MultiplyAdd(register, left, right):
                name, dtype, width = values.register(register), register.dtype, register.width
                args = [values.operand(left, width), values.operand(right, width), name]
                line(f"{name} = {self.speller.operation('fma', args, [dtype] * 3, dtype, width)};")
            case ir.MatrixMultiply():
                assert isinstance(values, MatrixPrinter)
                values.multiply(statement)
            case ir.LoadWords():
                assert isinstance(values, MatrixPrinter)
                values.load_words(statement)
            case ir.AtomicAdd(buffer, index, value):
                address = f"{values.pointer(buffer, write=True)} + ({self.index(index)})"
                line(f"fk_add_{self.speller.storage(value.dtype)}({address}, {values.name(value)});")
            case ir.Barrier(scratch):
                line(f"barrier(CLK_LOCAL_MEM_FENCE{' | CLK_GLOBAL_MEM_FENCE' * scratch});")
            case ir.Combine():
                self.collectives.combine(statement)
            case ir.Keep(register, index, value):
                line(f"{values.register(register)}[{self.index(index)}] = {values.name(value)};")
            case ir.Recall(register, index, value):
                values.declare(value, f"{values.register(register)}[{self.index(index)}]")
            case _:
                assert_never(statement)

    def _branch(self, branch: ir.Branch) -> None:
        value, name = branch.value, self.values.name(branch.value)
        self.text.line(f"{self.speller.ctype(value.dtype, value.width)} {name};")
        arms = (f"if {self.values.name(value.args[0])}", branch.then), ("else", branch.otherwise)
        for (head, block), result in zip(arms, value.args[1:], strict=True):
            with self.text.block(head), self.index.scope():
                self._statements(block)
                self.text.line(f"{name} = {self.values.operand(result, value.width)};")

    def _loop(self, loop: ir.Loop) -> None:
        name, start, stop = loop.variable.name, self.index(loop.start), self.index(loop.stop)
        if loop.unroll:
            self.text.line("#pragma unroll" if loop.unroll is True else f"#pragma unroll {loop.unroll}")
        advance = f"{name}++" if loop.step == 1 else f"{name} += {loop.step}"
        with self.text.block(f"for ({self.index.ctype} {name} = {start}; {name} < {stop}; {advance})"):
            self._block(loop.body)

    def _declare(self, statement: ir.Declare) -> None:
        register = statement.register
        head = f"{self.speller.ctype(register.dtype, register.width)} {self.values.register(register)}"
        if register.length:
            self.text.line(f"{head}[{register.length}];")
        else:
            self.text.line(f"{head} = {self._filled(statement.initial, register)};")

    def _filled(self, number: object, register: ir.Register) -> str:
        literal = self.speller.literal(register.dtype.type(number), register.dtype)
        return literal if register.width == 1 else self.speller.splat(literal, register.dtype, register.width)

    def _accumulate(self, statement: ir.Accumulate) -> None:
        register, source = statement.register, statement.source
        name, dtype, width = self.values.register(register), register.dtype, register.width
        term = (
            self.values.register(source)
            if isinstance(source, ir.Register)
            else self.values.operand(source, width)
        )
        if statement.skipped is not None:
            if statement.columns > 1:
                counts = self.values.lanes_from(statement.skipped, width)
            else:
                counts = f"({self.index(statement.skipped)} == 0)"
                counts = counts if width == 1 else self.speller.splat(counts, BOOL, width)
            args = [counts, term, self._filled(statement.reduction.identity, register)]
            term = self.text.name(object(), register.node, "fresh")
            fresh = self.speller.operation("where", args, [BOOL, dtype, dtype], dtype, width)
            self.text.line(f"const {self.speller.ctype(dtype, width)} {term} = {fresh};")
        total = self.speller.operation(
            statement.reduction.combine, [name, term], [dtype, dtype], dtype, width
        )
        self.text.line(f"{name} = {total};")


def _plain_block(statement: ir.Statement) -> ir.Block | None:
    """The body of a loop that turns once, or of an `If` with nothing to test."""
    if isinstance(statement, ir.If) and not statement.tests:
        return statement.body
    if isinstance(statement, ir.Loop):
        turns = statement.stop - statement.start
        if not turns.terms and 0 < turns.offset <= statement.step:
            return (ir.Bind(statement.variable, statement.start), *statement.body)
    return None
