"""Which variables can have a part in an address, in a guard on an access, or in a trip count.

Integer arguments that cannot are hidden from the analysis, which then holds for all their values. So a
mistake here costs exactness or time, and never soundness.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeAlias

from .. import syntax as s
from ..types import Array, Pointer, Special
from .library import is_collective
from .values import is_followed

Sources: TypeAlias = frozenset[Hashable]

_NONE: Sources = frozenset()
_FINDINGS = "findings"
_ALIASED = "private memory behind pointers"
_DATA: Sources = frozenset({"data"})


def relevant_variables(routine: s.Routine) -> tuple[frozenset[s.Variable], frozenset[s.Variable]]:
    """All that may matter; and those that matter other than by being mixed with data or scrambled."""
    wide = _Slice(routine, None)
    return wide.relevant(), _Slice(routine, wide.holders_of_data()).relevant()


class _Slice:
    """What each variable needs, whatever the order of the statements."""

    def __init__(self, routine: s.Routine, data: set[Hashable] | None) -> None:
        self._data = data
        self._flows: defaultdict[Hashable, set[Hashable]] = defaultdict(set)
        self._guards: defaultdict[Hashable, set[Hashable]] = defaultdict(set)
        self._helpers = {function.name: function for function in routine.helpers}
        self._control: Sources = _NONE
        self._exits: list[s.Loop | s.Switch] = []
        self._function = routine.kernel
        self._visit(routine.tables)
        for function in (*routine.helpers, routine.kernel):
            self._function = function
            self._visit([function.body], frozenset({function.body}))

    def relevant(self) -> frozenset[s.Variable]:
        seen: set[Hashable] = {_FINDINGS}
        pending = list(seen)
        while pending:
            needer = pending.pop()
            news = (self._flows[needer] | self._guards[needer]) - seen
            seen |= news
            pending += news
        return frozenset(each for each in seen if isinstance(each, s.Variable))

    def holders_of_data(self) -> set[Hashable]:
        found = set(_DATA)
        while news := {key for key, sources in self._flows.items() if key not in found and sources & found}:
            found |= news
        return found

    def _note(self, needer: Hashable, sources: Sources = _NONE) -> None:
        self._flows[needer] |= sources
        self._guards[needer] |= self._control

    def _visit(self, nodes: Iterable[s.Syntax | None], guards: Sources = _NONE) -> Sources:
        outer, found = self._control, _NONE
        self._control = outer | guards
        for node in nodes:
            if isinstance(node, s.Expression):
                found |= self._value(node)
            elif node is not None:
                self._statement(node)
        self._control = outer
        return found

    def _statement(self, node: s.Syntax) -> None:
        match node:
            case s.Declare():
                self._note(node.variable, self._visit([node.initial]))
            case s.If():
                self._visit([node.then, node.otherwise], self._value(node.test))
            case s.Loop():
                self._visit(node.start)
                self._note(_FINDINGS, self._visit([node.test]) | {node})
                self._exits.append(node)
                self._visit([node.body, node.step])
                self._exits.pop()
            case s.Switch():
                self._exits.append(node)
                self._visit(node.cases, self._value(node.value) | {node})
                self._exits.pop()
            case s.Break():
                self._note(self._exits[-1])
            case s.Continue():
                self._note(_FINDINGS)
            case s.Return():
                self._note(self._function, self._visit([node.value]))
                self._note(self._function.body)
            case _:
                self._visit(s.children(node))

    def _value(self, node: s.Expression) -> Sources:
        sources = self._sources(node)
        return sources if is_followed(node.type) else _DATA

    def _sources(self, node: s.Expression) -> Sources:
        match node:
            case s.Name() | s.Element() | s.Member() | s.Swizzle():
                holder, sources = self._place(node, is_access=True)
                return _DATA if holder is None else sources | {holder}
            case s.Assign() | s.Increment():
                value = self._value(node.value) if isinstance(node, s.Assign) else _NONE
                holder, sources = self._place(node.target, is_access=True)
                if holder is None:
                    return value | _DATA
                if is_followed(node.target.type):
                    is_mixed = isinstance(node, s.Assign) and self._mixes(node.op, value | {holder})
                    self._note(holder, _DATA if is_mixed else value | sources)
                return frozenset({holder})
            case s.Unary(op="&") | s.Cast(operand=s.Expression(type=Array())):
                holder, sources = self._place(node.operand, is_access=False)
                if isinstance(holder, s.Variable):
                    self._flows[holder].add(_ALIASED)
                    self._flows[_ALIASED].add(holder)
                return sources
            case s.Binary(op="&&" | "||"):
                left = self._value(node.left)
                return left | self._visit([node.right], left)
            case s.Binary():
                left, right = self._value(node.left), self._value(node.right)
                return _DATA if self._mixes(node.op, left | right) else left | right
            case s.Conditional():
                test = self._value(node.test)
                return test | self._visit([node.then, node.otherwise], test)
            case s.Invoke():
                function = self._helpers[node.function]
                for parameter, argument in zip(function.parameters, node.arguments, strict=True):
                    self._flows[parameter] |= self._value(argument)
                self._note(function.body)
                return frozenset({function})
            case s.Builtin():
                return self._builtin(node)
        return self._visit(s.children(node))

    def _mixes(self, op: str, sources: Sources) -> bool:
        if self._data is None or op in ("", ",", "%", "&", "/", ">>"):
            return False
        return op == "^" or not sources.isdisjoint(self._data)

    def _builtin(self, node: s.Builtin) -> Sources:
        values = [self._value(argument) for argument in node.arguments]
        kinds = [argument.type for argument in node.arguments]
        if any(isinstance(kind, Special) and kind.is_image for kind in kinds) or node.name == "printf":
            self._note(_FINDINGS)
            return _DATA
        pointers = [at for at, kind in enumerate(kinds) if isinstance(kind, Pointer)]
        if is_collective(node.name):
            self._note(_FINDINGS, _NONE.union(*values) if pointers else _NONE)
            return _DATA
        for at in pointers:
            address = values[at] | (values[at - 1] if node.name.startswith(("vload", "vstore")) else _NONE)
            if _is_outside(kinds[at]):
                self._note(_FINDINGS, address)
            elif node.name.startswith("vstore"):
                self._note(_ALIASED, address | values[0])
        return _DATA | {_ALIASED} if pointers else _NONE.union(*values)

    def _place(self, node: s.Expression, is_access: bool) -> tuple[Hashable | None, Sources]:
        """What holds a value (None for memory that is not followed), and what its address needs."""
        if isinstance(node, s.Name):
            return None if node.variable.space == "local" else node.variable, _NONE
        if isinstance(node, s.Member | s.Swizzle):
            return self._place(node.base, is_access)
        if not isinstance(node, s.Element):
            return node, self._value(node)
        index, pointer = self._value(node.index), node.pointer
        if isinstance(pointer, s.Cast) and isinstance(pointer.operand.type, Array):
            holder, sources = self._place(pointer.operand, is_access)
        else:
            assert isinstance(pointer.type, Pointer)
            holder = None if pointer.type.space in ("global", "local") else _ALIASED
            sources = self._value(pointer)
        if is_access and _is_outside(pointer.type) and not isinstance(holder, s.Variable):
            self._note(_FINDINGS, sources | index)
        return holder, sources | index


def _is_outside(kind: object) -> bool:
    return isinstance(kind, Pointer) and kind.space not in ("private", "local")
