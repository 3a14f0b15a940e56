"""Expressions as OpenCL C, with few parentheses and few casts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ..frontends.opencl import syntax as s
from ..frontends.opencl.types import ULONG, Array, Scalar, Special, Struct, Vector
from .spelling import Speller
from .syntax_literals import (
    assigned,
    balanced,
    common,
    folded,
    is_decay,
    number,
    only_adds_qualifiers,
    promoted,
    string,
    unconverted,
)
from .syntax_names import Names
from .syntax_types import TypePrinter

_LEVELS = (",", "=", "?", "||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_LEVEL = {op: level for level, ops in enumerate(_LEVELS) for op in ops.split()}
_PREFIX, _POSTFIX = len(_LEVELS), len(_LEVELS) + 1
_ASSIGNMENT = _LEVEL["="]

# These have one signature, so their arguments are converted as by an assignment.
_NOT_OVERLOADED = ("get_global_", "get_local_", "get_group_id", "get_num_groups", "barrier", "printf")

Text = tuple[str, int]
"""With the precedence of its outermost operator."""


class ExpressionPrinter:
    def __init__(
        self, names: Names, types: TypePrinter, functions: Mapping[str, str], speller: Speller | None
    ) -> None:
        self._names, self._types, self._functions, self._speller = names, types, functions, speller

    def text(self, node: s.Expression, level: int = 0) -> str:
        """In parentheses if it binds less tightly than `level`."""
        text, own = self._printed(node)
        return text if own >= level else f"({text})"

    def assigned(self, node: s.Expression, target: object) -> str:
        """A value that is converted to the type `target` as by an assignment."""
        return self.text(assigned(node) if node.type == target else node, _ASSIGNMENT)

    def initialiser(self, node: s.Expression, target: object) -> str:
        if not (isinstance(node, s.Compose) and isinstance(node.type, Array | Struct)):
            return self.assigned(node, target)
        own, parts = node.type, node.parts
        if isinstance(own, Array):
            return "{" + (", ".join(self.initialiser(part, own.element) for part in parts) or "0") + "}"
        fields = own.fields
        if own.is_union and parts:
            fields = tuple(field for field in fields if field.type == parts[0].type) or fields
        named = (
            f".{self._types.field(own, field)} = {self.initialiser(part, field.type)}"
            for field, part in zip(fields, parts, strict=False)
        )
        return "{" + (", ".join(named) or "0") + "}"

    def _printed(self, node: s.Expression) -> Text:
        match node:
            case s.Name():
                return self._names.of(node.variable), _POSTFIX
            case s.Predefined():
                return node.name, _POSTFIX
            case s.Literal(value=str() as text):
                return string(text), _POSTFIX
            case s.Literal(type=Scalar() as own, value=int() | float() as value):
                self._types.name(own)
                text = number(value, own)
                return text, _PREFIX if text[0] in "-(" else _POSTFIX
            case s.Literal():
                return self._literal_of_other_type(node)
            case s.Element(
                pointer=s.Binary() | s.Increment() | s.Cast(implicit=False), index=s.Literal(value=0)
            ):
                return self._prefixed("*", node.pointer)
            case s.Element():
                return f"{self.text(node.pointer, _POSTFIX)}[{self.text(node.index)}]", _POSTFIX
            case s.Member():
                return self._member(node), _POSTFIX
            case s.Swizzle():
                return f"{self.text(node.base, _POSTFIX)}.{_lanes(node)}", _POSTFIX
            case s.Unary():
                operand = node.operand if node.op == "&" else _unpromoted(node.operand)
                return self._prefixed(node.op, operand)
            case s.Increment():
                op = "++" if node.by > 0 else "--"
                if node.prefix:
                    return self._prefixed(op, node.target)
                return self.text(node.target, _POSTFIX) + op, _POSTFIX
            case s.Binary():
                return self._binary(node)
            case s.Assign():
                return self._assignment(node), _ASSIGNMENT
            case s.Conditional():
                return self._conditional(node), _LEVEL["?"]
            case s.Cast():
                return self._cast(node)
            case s.Compose(type=Vector()):
                return f"({self._types.name(node.type)})({self._listed(map(assigned, node.parts))})", _PREFIX
            case s.Compose():
                return f"({self._types.name(node.type)}){self.initialiser(node, node.type)}", _PREFIX
            case s.Invoke():
                name = self._functions.get(node.function, node.function)
                return f"{name}({self._listed(map(assigned, node.arguments))})", _POSTFIX
            case s.Builtin():
                return self._builtin(node), _POSTFIX
            case s.Operation():
                return self._operation(node)
        raise ValueError(f"A {type(node).__name__} is not an expression that can be printed.")

    def _literal_of_other_type(self, node: s.Literal) -> Text:
        """A NumPy number, a number in every lane, or a null pointer."""
        own = node.type.element if isinstance(node.type, Vector) else node.type
        own = own if isinstance(own, Scalar) else Scalar("int")
        plain = s.Literal(own, float(node.value) if own.dtype.kind == "f" else int(node.value))
        return self._printed(plain if own == node.type else s.Cast(node.type, plain))

    def _listed(self, nodes: Iterable[s.Expression]) -> str:
        return ", ".join([self.text(node, _ASSIGNMENT) for node in nodes])

    def _prefixed(self, op: str, operand: s.Expression) -> Text:
        text = self.text(operand, _PREFIX)
        return f"{op}({text})" if text[0] == op[0] and op[0] in "+-&" else op + text, _PREFIX

    def _member(self, node: s.Member) -> str:
        base = node.base
        assert isinstance(base.type, Struct)
        field = self._types.field(base.type, node.field)
        if isinstance(base, s.Element) and isinstance(base.index, s.Literal) and base.index.value == 0:
            return f"{self.text(base.pointer, _POSTFIX)}->{field}"
        return f"{self.text(base, _POSTFIX)}.{field}"

    def _binary(self, node: s.Binary) -> Text:
        op, left, right, level = node.op, node.left, node.right, _LEVEL[node.op]
        if op == ",":
            return f"{self.text(left)}, {self.text(right, _ASSIGNMENT)}", level
        if op in ("<<", ">>", "&&", "||"):
            left, right = _unpromoted(left), _unpromoted(right)
        elif isinstance(left.type, Vector) and left.type == right.type:
            right = _unsplatted(right)
            left = _unsplatted(left) if right is node.right else left
        else:
            left, right = balanced(left, right)
        chains = level != _LEVEL["<"]  # Recent compilers refuse `a < b < c`.
        first = self.text(left, _PREFIX if _reads_badly(op, left) else level if chains else level + 1)
        return f"{first} {op} {self.text(right, _PREFIX if _reads_badly(op, right) else level + 1)}", level

    def _assignment(self, node: s.Assign) -> str:
        target, value = self.text(node.target, _PREFIX), node.value
        if not node.op:
            return f"{target} = {self.assigned(value, node.target.type)}"
        if node.op in ("<<", ">>"):
            value = _unpromoted(value)
        elif value.type == node.target.type and isinstance(value.type, Vector):
            value = _unsplatted(value)
        elif common(node.target.type, unconverted(value).type) == value.type:
            value = unconverted(value)
        return f"{target} {node.op}= {self.text(value, _ASSIGNMENT)}"

    def _conditional(self, node: s.Conditional) -> str:
        then, otherwise = balanced(node.then, node.otherwise)
        test, level = self.text(_unpromoted(node.test), _LEVEL["||"]), _LEVEL["?"]
        return f"{test} ? {self.text(then, level + 1)} : {self.text(otherwise, level)}"

    def _cast(self, node: s.Cast) -> Text:
        operand, own = node.operand, node.type
        if (node.implicit and is_decay(node)) or (isinstance(own, Special) and own.name != "void"):
            return self._printed(operand)
        if literal := folded(node):
            return self._printed(literal)
        name = self._types.name(own)
        if isinstance(own, Vector) and isinstance(operand.type, Vector) and own != operand.type:
            return f"convert_{name}({self.text(operand, _ASSIGNMENT)})", _POSTFIX
        if isinstance(own, Vector):
            return f"({name})({self.text(operand, _ASSIGNMENT)})", _PREFIX
        return f"({name}){self.text(operand, _PREFIX)}", _PREFIX

    def _builtin(self, node: s.Builtin) -> str:
        self._types.name(node.type)
        if node.name.startswith(_NOT_OVERLOADED):
            # No parameter of printf would widen an `int`.
            passed = (each if each.type == ULONG else assigned(each) for each in node.arguments)
            return f"{node.name}({self._listed(passed)})"
        arguments = [
            each.operand
            if isinstance(each, s.Cast)
            and each.implicit
            and only_adds_qualifiers(each.operand.type, each.type)
            else each
            for each in node.arguments
        ]
        # Drivers make some functions macros, which would split a list in braces at its commas.
        texts = [self.text(each, _ASSIGNMENT) for each in arguments]
        return f"{node.name}({', '.join(f'({text})' if '{' in text else text for text in texts)})"

    def _operation(self, node: s.Operation) -> Text:
        if self._speller is None:
            raise ValueError("An operation of a graph cannot be printed without a speller.")
        operands = [self.text(argument, _POSTFIX) for argument in node.arguments]
        return self._speller.operation(node.op, operands, node.dtypes, node.dtype, 1), _ASSIGNMENT


def _unpromoted(node: s.Expression) -> s.Expression:
    return unconverted(node) if promoted(unconverted(node).type) == node.type else node


def _unsplatted(node: s.Expression) -> s.Expression:
    if isinstance(node, s.Cast) and isinstance(node.type, Vector) and node.implicit:
        return node.operand if node.operand.type == node.type.element else node
    return node


def _reads_badly(op: str, operand: s.Expression) -> bool:
    """The mixtures that compilers warn of, such as `a & b == c` and `a || b && c`."""
    if not isinstance(operand, s.Binary) or operand.op == op:
        return False
    return op in ("&", "|", "^", "<<", ">>") or (op, operand.op) == ("||", "&&")


def _lanes(node: s.Swizzle) -> str:
    assert isinstance(node.base.type, Vector)
    count, lanes = node.base.type.count, node.lanes
    if max(lanes) >= count:
        return {(2, 3): "hi", (1, 3): "odd"}[lanes[0], lanes[1]]
    if count <= 4 and len(lanes) <= 4:
        return "".join("xyzw"[lane] for lane in lanes)
    return "s" + "".join(f"{lane:x}" for lane in lanes)
