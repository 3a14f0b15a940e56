"""Evaluates expressions on symbols."""

from __future__ import annotations

from dataclasses import replace

from ....graph.ops import ELEMENTWISE
from .. import syntax as s
from ..types import INT, Array, Pointer, Struct, Type, Vector
from . import library
from .formulas import ONE, TRUE, ZERO, Term
from .integers import flag, result, wrapped
from .memory import ADDRESS_AS_DATA, Place, assign, load, moved, store
from .operators import advanced, binary, convert, lanewise, truth, updated
from .run import Run
from .terms import any_of, choice, is_zero, negation, nonnegative
from .values import (
    NULL,
    UNDEFINED,
    Address,
    Leaf,
    Unknown,
    Value,
    element_of,
    is_float,
    is_integer,
    lanes_of,
    leaves,
    parts_of,
    points_to_argument,
    spread,
    varies,
)


class Evaluator(Run):
    def invoke(self, node: s.Invoke, arguments: list[Value]) -> Value:
        raise NotImplementedError

    def evaluate(self, node: s.Expression) -> Value:
        self.origin = node.origin or self.origin
        match node:
            case s.Name(variable=variable) if variable in self.state.variables:
                value = self.state.variables[variable]
                if isinstance(value, Unknown) and (value is UNDEFINED or is_integer(node.type)):
                    value = self.state.variables[variable] = self.unknown(node.type, value.varies)
                return value
            case s.Literal(value=number, type=kind) if is_integer(kind) and not isinstance(number, str):
                return wrapped(self, Term(int(number)), kind)
            case s.Literal() | s.Predefined():
                return self.unknown(node.type, False)
            case s.Cast():
                return self._cast(node)
            case s.Binary():
                return self._binary(node)
            case s.Name() | s.Element() | s.Member() | s.Swizzle():
                return load(self, self.place(node))
            case s.Assign() | s.Increment():
                return self._assignment(node)
            case s.Builtin():
                values = [self.evaluate(argument) for argument in node.arguments]
                self.origin = node.origin or self.origin
                return library.call(self, node, values)
            case s.Unary():
                return self._unary(node)
            case s.Conditional():
                return self._conditional(node)
            case s.Compose():
                return self._compose(node)
            case s.Invoke():
                return self.invoke(node, [self.evaluate(argument) for argument in node.arguments])
            case s.Operation():
                values = [self.evaluate(argument) for argument in node.arguments]
                flops = ELEMENTWISE[node.op].flops if node.op in ELEMENTWISE else 2 * (node.op == "fma")
                self.spend(flops if any(own.kind == "f" for own in node.dtypes) else 0, max(flops, 1))
                return self.unknown(node.type, varies(*values))
        self.refuse(f"an expression of the kind {type(node).__name__} is not understood")

    def place(self, node: s.Expression) -> Place:
        match node:
            case s.Name():
                return Place(Address({node.variable: TRUE}), node.type)
            case s.Element():
                pointer, index = self.evaluate(node.pointer), self.evaluate(node.index)
                kind = node.pointer.type
                assert isinstance(kind, Pointer)
                self.origin = node.origin or self.origin
                return Place(advanced(self, pointer, kind, index, node.index.type), node.type, node, kind)
            case s.Member():
                base = self.place(node.base)
                return replace(base, address=moved(base.address, node.field.offset), type=node.type)
            case s.Swizzle():
                base = self.place(node.base)
                lanes = tuple(node.lanes if base.lanes is None else _picked(base.lanes, node.lanes))
                if len(lanes) == 1:
                    return base.lane(lanes[0])
                return replace(base, type=node.type, lanes=lanes)
        temporary = s.Variable("temporary", node.type)
        assign(self, temporary, self.evaluate(node))
        return Place(Address({temporary: TRUE}), node.type)

    def _cast(self, node: s.Cast) -> Value:
        if isinstance(node.operand.type, Array) and isinstance(node.type, Pointer):
            return self.place(node.operand).address
        return convert(self, self.evaluate(node.operand), node.operand.type, node.type)

    def _binary(self, node: s.Binary) -> Value:
        left = self.evaluate(node.left)
        if node.op == ",":
            return self.evaluate(node.right)
        if node.op not in ("&&", "||") or isinstance(node.type, Vector):
            right = self.evaluate(node.right)
            return binary(self, node.op, left, node.left.type, right, node.right.type, node.type)
        first = truth(self, left)
        undecided = first if node.op == "&&" else negation(first)
        tests = [TRUE]

        def second() -> Value:
            tests[0] = truth(self, self.evaluate(node.right))
            return UNDEFINED

        self.branch(undecided, second, lambda: UNDEFINED)
        if node.op == "||":
            return self.capped(flag(any_of((first, tests[0]))))
        return self.capped(flag(negation(any_of((negation(first), negation(tests[0]))))))

    def _unary(self, node: s.Unary) -> Value:
        if node.op == "&":
            return self.place(node.operand).address
        value, kind = self.evaluate(node.operand), element_of(node.type)
        if node.op == "+":
            return value
        is_constant = isinstance(node.operand, s.Literal)
        self.spend(lanes_of(node.type) if is_float(node.type) and not is_constant else 0)
        if node.op == "!" and not isinstance(node.type, Vector):
            return flag(negation(truth(self, value)))

        def each(lane: Term) -> Term:
            assert is_integer(kind)
            if node.op == "!":
                return flag(is_zero(lane), -1)
            return result(self, -lane if node.op == "-" else -lane - 1, kind)

        return lanewise(self, node.type, [(value, node.operand.type)], each)

    def _conditional(self, node: s.Conditional) -> Value:
        test = self.evaluate(node.test)
        if not isinstance(node.test.type, Vector):
            then, otherwise = lambda: self.evaluate(node.then), lambda: self.evaluate(node.otherwise)
            return self.branch(truth(self, test), then, otherwise)
        top = 1 << 8 * node.test.type.element.size - 1
        arms = [(self.evaluate(arm), arm.type) for arm in (node.then, node.otherwise)]

        def each(lane: Term, a: Term, b: Term) -> Term:
            return self.capped(choice(any_of((nonnegative(-lane - 1), nonnegative(lane - top))), a, b))

        return lanewise(self, node.type, [(test, node.test.type), *arms], each)

    def _assignment(self, node: s.Assign | s.Increment) -> Value:
        target = node.target
        kind = target.type
        value: Value
        value_type: Type
        if isinstance(node, s.Assign):
            op, value, value_type = node.op, self.evaluate(node.value), node.value.type
        else:
            op, value, value_type = "+" if node.by > 0 else "-", ONE, INT
        old: Value = UNDEFINED
        if isinstance(target, s.Name) and target.variable in self.state.variables:
            if op:
                value = updated(self, op, old := self.evaluate(target), kind, value, value_type)
            assign(self, target.variable, value)
        else:
            place = self.place(target)
            if op:
                value = updated(self, op, old := load(self, place), kind, value, value_type)
            store(self, place, value)
        return old if isinstance(node, s.Increment) and not node.prefix else value

    def _compose(self, node: s.Compose) -> Value:
        values = [self.evaluate(part) for part in node.parts]
        layout = leaves(node.type)
        if not layout:
            if any(map(points_to_argument, values)):
                self.refuse(ADDRESS_AS_DATA)
            return self.unknown(node.type, varies(*values))
        found: list[Leaf] = []
        for value, part in zip(values, node.parts, strict=True):
            found += spread(value, len(parts_of(part.type)))
        if not isinstance(node.type, Array | Struct | Vector):
            return found[0] if found else self._zero(node.type)
        if isinstance(node.type, Vector) and len(found) == 1:
            found *= node.type.count
        return (*found, *(self._zero(kind) for _, kind in layout[len(found) :]))

    def _zero(self, kind: Type) -> Leaf:
        return ZERO if is_integer(kind) else NULL if isinstance(kind, Pointer) else self.unknown(kind, False)


def _picked(lanes: tuple[int, ...], chosen: tuple[int, ...]) -> list[int]:
    """`.hi` and `.odd` of three lanes name a fourth, whose value is undefined."""
    return [lanes[min(lane, len(lanes) - 1)] for lane in chosen]
