"""Clang's statements as ours."""

from __future__ import annotations

from .. import syntax as s
from ..types import VOID, Type
from .cursors import Cursor, Kind
from .expressions import Expressions
from .sources import MARKER

_REFUSED: dict[int, str] = {
    Kind.GOTO: "it uses `goto`",
    Kind.ASM: "it holds inline assembly",
    Kind.CASE: "a `case` stands inside another statement of its `switch`",
    Kind.DEFAULT: "a `default` stands inside another statement of its `switch`",
}


class Statements:
    """Of one function."""

    def __init__(self, expressions: Expressions, result: Type, rounding: str, is_kernel: bool) -> None:
        self._expressions, self._result, self._is_kernel = expressions, result, is_kernel
        self._routines, self._unit = expressions.routines, expressions.unit
        self.rounding = rounding
        self._has_begun = False

    def block(self, cursor: Cursor) -> s.Block:
        found: list[s.Statement] = []
        for each in cursor.children if cursor.kind == Kind.BLOCK else [cursor]:
            found += self._statements(each)
        return s.Block(tuple(found), origin=self._unit.origin(cursor))

    def _statements(self, cursor: Cursor) -> list[s.Statement]:
        while cursor.kind in (Kind.ATTRIBUTED, Kind.LABEL) and len(cursor.children) == 1:
            cursor = cursor.children[0]
        if cursor.kind == Kind.DECLARATIONS:
            return [found for each in cursor.children if (found := self._declaration(each))]
        self._has_begun = True
        if cursor.kind == Kind.EMPTY:
            return []
        self._routines.enter(cursor)
        found = self._statement(cursor)
        self._routines.leave()
        return [found]

    def _statement(self, cursor: Cursor) -> s.Statement:
        kind, origin, value = cursor.kind, self._unit.origin(cursor), self._expressions.value
        if cursor.is_expression:
            return s.Evaluate(value(cursor), origin=origin)
        if kind == Kind.BLOCK:
            return self.block(cursor)
        if kind == Kind.IF:
            test, then, *rest = cursor.children
            return s.If(value(test), self.block(then), self.block(rest[0]) if rest else None, origin=origin)
        if kind in (Kind.FOR, Kind.WHILE, Kind.DO):
            return self._loop(cursor)
        if kind == Kind.SWITCH:
            return self._switch(cursor)
        if kind in (Kind.BREAK, Kind.CONTINUE):
            return s.Break(origin=origin) if kind == Kind.BREAK else s.Continue(origin=origin)
        if kind == Kind.RETURN:
            return self._return(cursor)
        raise self._unit.refusal(_REFUSED.get(kind, "it uses a statement that C does not have"), cursor)

    def _declaration(self, cursor: Cursor) -> s.Statement | None:
        if cursor.kind == Kind.TYPEDEF and cursor.name.startswith(MARKER):
            rounding = cursor.name.removeprefix(MARKER)
            if self._has_begun and rounding != self.rounding:
                raise self._unit.refusal("a pragma changes the rounding in a part of a function", cursor)
            self.rounding = rounding if self.rounding != "other" else "other"
        if cursor.kind != Kind.VARIABLE or self._routines.is_table(cursor):
            return None
        self._has_begun = True
        variable = self._expressions.variables[cursor.identity] = self._expressions.types.variable(cursor)
        if variable.space == "local" and not self._is_kernel:
            raise self._unit.refusal("it calls a kernel that has local variables", cursor)
        given = cursor.initialiser
        initial = self._expressions.initialisers.value(given, variable.type) if given else None
        return s.Declare(variable, initial, origin=self._unit.origin(cursor))

    def _return(self, cursor: Cursor) -> s.Statement:
        origin = self._unit.origin(cursor)
        if not cursor.children:
            if self._result != VOID:
                raise self._unit.refusal("a `return` lacks its value", cursor)
            return s.Return(origin=origin)
        value = self._expressions.value(cursor.children[0])
        if self._result == VOID:
            return s.Block((s.Evaluate(value, origin=origin), s.Return(origin=origin)), origin=origin)
        return s.Return(self._expressions.converted(value, self._result, cursor), origin=origin)

    def _loop(self, cursor: Cursor) -> s.Statement:
        origin, value, (has, unroll) = self._unit.origin(cursor), self._expressions.value, cursor.detail
        if cursor.kind == Kind.DO:
            block = self.block(cursor.children[0])
            return s.Loop((), value(cursor.children[1]), None, block, False, unroll, origin=origin)
        *head, body = cursor.children
        has = has if cursor.kind == Kind.FOR else (False, True, False)
        if len(has) != 3 or sum(has) != len(head):
            raise self._unit.refusal("the parts of a `for` cannot be told apart", cursor)
        start = tuple(self._statements(head.pop(0))) if has[0] else ()
        test = value(head.pop(0)) if has[1] else None
        step = value(head.pop(0)) if has[2] else None
        return s.Loop(start, test, step, self.block(body), True, unroll, origin=origin)

    def _switch(self, cursor: Cursor) -> s.Statement:
        selector, body = cursor.children
        value, origin = self._expressions.value(selector), self._unit.origin(cursor)
        labels: list[tuple[Cursor, int | None]] = []
        bodies: list[list[s.Statement]] = [[]]
        for each in body.children if body.kind == Kind.BLOCK else [body]:
            while each.kind in (Kind.CASE, Kind.DEFAULT):
                number = self._expressions.integer(each.children[0]) if each.kind == Kind.CASE else None
                labels.append((each, number))
                bodies.append([])
                each = each.children[-1]
            bodies[-1] += self._statements(each)
        cases = tuple(
            s.Case(number, tuple(statements), origin=self._unit.origin(label))
            for (label, number), statements in zip(labels, bodies[1:], strict=True)
        )
        switch = s.Switch(value, cases, origin=origin)
        # What stands before the first label never runs, but it may declare variables.
        early = [
            s.Declare(each.variable, origin=each.origin) for each in bodies[0] if isinstance(each, s.Declare)
        ]
        return s.Block((*early, switch), origin=origin) if early else switch
