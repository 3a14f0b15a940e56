"""Runs the statements of a kernel on symbols."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from .. import syntax as s
from ..calls import Range
from ..types import Pointer, Special
from .expressions import Evaluator
from .formulas import FALSE, TRUE, Condition, Term
from .loops import run_loop
from .memory import assign
from .operators import truth
from .outline import Outline
from .run import Jump, State
from .terms import all_of, is_zero, negation
from .values import NULL, UNDEFINED, Address, Value, gathered, is_integer, parts_of

Given: TypeAlias = int | tuple[int | None, ...] | str | None
"""What is known of an argument: the size of its memory; the integers among its `parts_of`;
"hidden"; or None for a null pointer."""

_MAX_STEPS = 60_000


class Interpreter(Evaluator):
    def __init__(
        self, outline: Outline, items: Range, arguments: Sequence[Given], groups_vary: bool = False
    ) -> None:
        """With `groups_vary`, a value varies unless it is the same for the whole launch."""
        super().__init__(
            items, outline.group_use is not None, outline.has_barriers or groups_vary, groups_vary
        )
        self.outline = outline
        self.steps = 0
        self._results: list[s.Variable] = []
        routine = outline.routine
        for table in routine.tables:
            known = table.initial is not None and table.variable in outline.relevant
            value = self.evaluate(table.initial) if table.initial and known else None
            self.tables[table.variable] = self.unknown(table.variable.type, False) if value is None else value
        self.ledger.costs.clear()
        for at, (parameter, given) in enumerate(zip(routine.kernel.parameters, arguments, strict=True)):
            assign(self, parameter, self._argument(at, parameter, given))

    def _argument(self, at: int, parameter: s.Variable, given: Given) -> Value:
        kind = parameter.type
        if isinstance(given, tuple):
            pairs = zip(given, parts_of(kind), strict=True)
            parts = (
                self.unknown(own, False) if number is None else Term(number) for number, (_, own) in pairs
            )
            return gathered(tuple(parts), kind)
        if isinstance(given, int):
            return Address({at: TRUE})
        if isinstance(kind, Pointer) and kind.space == "local":
            return Address({s.Variable(parameter.name, kind.target, "local"): TRUE})
        if given is None and not isinstance(kind, Special):
            return NULL
        return self.unknown(kind, False)

    def run_all(self, statements: Iterable[s.Statement]) -> None:
        for statement in statements:
            if self.state.path is FALSE:
                return
            self.execute(statement)

    def test(self, node: s.Expression | None) -> Condition:
        return TRUE if node is None else truth(self, self.evaluate(node))

    def execute(self, node: s.Statement) -> None:
        self.origin = node.origin or self.origin
        self.steps += 1
        if self.steps > _MAX_STEPS:
            self.refuse("the kernel's loops and calls are nested too deeply to follow")
        match node:
            case s.Evaluate():
                self.evaluate(node.expression)
            case s.Declare(variable=variable, initial=initial):
                if variable.space == "private":
                    self.state.variables[variable] = UNDEFINED
                    if initial is not None:
                        assign(self, variable, self.evaluate(initial))
            case s.Block():
                self.run_all(node.statements)
                self._forget(node.statements)
            case s.If():
                self.branch(
                    self.test(node.test), lambda: self._arm(node.then), lambda: self._arm(node.otherwise)
                )
            case s.Loop():
                self.run_all(node.start)
                run_loop(self, node)
                self._forget(node.start)
            case s.Switch():
                self._switch(node)
            case s.Return():
                if node.value is not None:
                    value = self.evaluate(node.value)
                    if self._results:
                        assign(self, self._results[-1], value)
                self._jump("return")
            case s.Break():
                self._jump("break")
            case s.Continue():
                self._jump("continue")
            case _:
                self.refuse(f"a statement of the kind {type(node).__name__} is not understood")

    def invoke(self, node: s.Invoke, arguments: list[Value]) -> Value:
        function = self.outline.helpers[node.function]
        path, outer, since = self.state.path, list(self.state.variables), len(self.jumps)
        self._results.append(result := s.Variable("result", function.result))
        self.state.variables[result] = UNDEFINED
        for parameter, value in zip(function.parameters, arguments, strict=True):
            assign(self, parameter, value)
        self.execute(function.body)
        self._results.pop()
        variables = self.joined([*self.arrivals("return", since), self.state]).variables
        self.state = State(path, {variable: variables.get(variable, UNDEFINED) for variable in outer})
        value = variables.get(result, UNDEFINED)
        return self.unknown(node.type, True) if value is UNDEFINED else value

    def _arm(self, block: s.Block | None) -> Value:
        if block is not None:
            self.execute(block)
        return UNDEFINED

    def _forget(self, statements: Iterable[s.Statement]) -> None:
        for statement in statements:
            if isinstance(statement, s.Declare):
                self.state.variables.pop(statement.variable, None)

    def _jump(self, kind: Jump) -> None:
        self.jumps.append((kind, self.state))
        self.state = State(FALSE, {})

    def _switch(self, node: s.Switch) -> None:
        assert is_integer(node.value.type)
        value = self.number(self.evaluate(node.value), node.value.type)
        entry, since = self.state, len(self.jumps)
        tests = {case: is_zero(value - case.value) for case in node.cases if case.value is not None}
        unmatched = all_of(map(negation, tests.values()))
        self.state = State(FALSE, {})
        with self.alternatives(bool(value.guesses)) as next_arm:
            for case in node.cases:
                if self.state.path is FALSE:
                    next_arm()
                self.state = self.joined([entry.under(tests.get(case, unmatched)), self.state])
                self.run_all(case.body)
        ends = [*self.arrivals("break", since), self.state]
        if len(tests) == len(node.cases):
            ends.append(entry.under(unmatched))
        self.state = self.joined(ends)
        if len(self.jumps) == since:
            self.state.path = entry.path
