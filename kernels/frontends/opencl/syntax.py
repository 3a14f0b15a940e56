"""A kernel after preprocessing, as a typed tree.

Every conversion is a `Cast`, so the operands of an operator have the types that it works in. Every access
to memory goes through an `Element` or a `Builtin`. Nodes compare by identity, and none stands twice in a
routine.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from ...graph.node import DType, Origin
from .types import Field, Space, Type


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    type: Type
    space: Space = "private"
    """Where the variable itself lies."""
    const: bool = False
    volatile: bool = False
    alignment: int | None = None


@dataclass(frozen=True, eq=False)
class Syntax:
    origin: Origin | None = field(default=None, kw_only=True)
    """The user's line. For what a macro expands to, the line that uses the macro."""


@dataclass(frozen=True, eq=False)
class Expression(Syntax):
    type: Type


@dataclass(frozen=True, eq=False)
class Literal(Expression):
    """A number, also for `sizeof` and an enumerator; or the text of a string."""

    value: int | float | str


@dataclass(frozen=True, eq=False)
class Predefined(Expression):
    """A constant whose value is the driver's to choose, such as `CLK_LOCAL_MEM_FENCE`."""

    name: str


@dataclass(frozen=True, eq=False)
class Name(Expression):
    variable: Variable


@dataclass(frozen=True, eq=False)
class Element(Expression):
    """`pointer[index]`. `*p` is `p[0]`, `p->f` is `p[0].f`, and an array is first cast to a pointer."""

    pointer: Expression
    index: Expression


@dataclass(frozen=True, eq=False)
class Member(Expression):
    base: Expression
    field: Field


@dataclass(frozen=True, eq=False)
class Swizzle(Expression):
    base: Expression
    lanes: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Unary(Expression):
    op: str
    """One of `+ - ! ~ &`."""
    operand: Expression


@dataclass(frozen=True, eq=False)
class Binary(Expression):
    op: str
    """Any binary operator of C but the assignments; the comma too."""
    left: Expression
    right: Expression


@dataclass(frozen=True, eq=False)
class Assign(Expression):
    """With an `op`, the target is converted as C's usual arithmetic conversions say, and the result back."""

    op: str
    """Empty for `=`, and `+` for `+=`."""
    target: Expression
    value: Expression


@dataclass(frozen=True, eq=False)
class Increment(Expression):
    target: Expression
    by: int
    """1 or -1."""
    prefix: bool


@dataclass(frozen=True, eq=False)
class Conditional(Expression):
    test: Expression
    then: Expression
    otherwise: Expression


@dataclass(frozen=True, eq=False)
class Cast(Expression):
    operand: Expression
    implicit: bool = False


@dataclass(frozen=True, eq=False)
class Compose(Expression):
    """A vector from scalars and shorter vectors; or an array or a struct from its first parts, in order.

    The parts that are left out of an array or a struct are zero. The one part of a union is for the first of
    its fields that has the part's type.
    """

    parts: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Invoke(Expression):
    """A call of one of the routine's helpers."""

    function: str
    arguments: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Builtin(Expression):
    """A call of one of OpenCL's functions, `as_float` and its like included."""

    name: str
    arguments: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Operation(Expression):
    """An elementwise operation of a graph, with NumPy's meaning. It stands only in code for array nodes."""

    op: str
    arguments: tuple[Expression, ...]
    dtypes: tuple[DType, ...]
    dtype: DType


@dataclass(frozen=True, eq=False)
class Statement(Syntax):
    pass


@dataclass(frozen=True, eq=False)
class Declare(Statement):
    variable: Variable
    initial: Expression | None = None


@dataclass(frozen=True, eq=False)
class Evaluate(Statement):
    expression: Expression


@dataclass(frozen=True, eq=False)
class Block(Statement):
    statements: tuple[Statement, ...] = ()


@dataclass(frozen=True, eq=False)
class If(Statement):
    test: Expression
    then: Block
    otherwise: Block | None = None


@dataclass(frozen=True, eq=False)
class Loop(Statement):
    """`for` and `while`; or, unless it `tests_first`, `do`."""

    start: tuple[Statement, ...]
    test: Expression | None
    step: Expression | None
    body: Block
    tests_first: bool = True
    unroll: int | None = None
    """What the user asked for: a count, or 0 for all."""


@dataclass(frozen=True, eq=False)
class Case(Statement):
    value: int | None
    """None for `default`."""
    body: tuple[Statement, ...]
    """It falls through to the next case."""


@dataclass(frozen=True, eq=False)
class Switch(Statement):
    value: Expression
    cases: tuple[Case, ...]


@dataclass(frozen=True, eq=False)
class Break(Statement):
    pass


@dataclass(frozen=True, eq=False)
class Continue(Statement):
    pass


@dataclass(frozen=True, eq=False)
class Return(Statement):
    value: Expression | None = None


@dataclass(frozen=True, eq=False)
class Function(Syntax):
    name: str
    result: Type
    parameters: tuple[Variable, ...]
    body: Block
    contracts: bool = True
    """False under `#pragma OPENCL FP_CONTRACT OFF`."""


@dataclass(frozen=True, eq=False)
class Routine:
    """A kernel and all that it uses."""

    kernel: Function
    helpers: tuple[Function, ...] = ()
    """With distinct names, each before its callers. One that takes a pointer or an image, directly or in a
    struct, stands once for each path of calls that leads to it, so that its accesses can be told apart."""
    tables: tuple[Declare, ...] = ()
    """The variables in constant memory and the samplers, wherever declared, each before its users."""
    extensions: tuple[str, ...] = ()
    """Those that a pragma enables."""


S = TypeVar("S", bound=Syntax)


def children(node: Syntax) -> Iterator[Syntax]:
    for name in _part_names(type(node)):
        held = getattr(node, name)
        if isinstance(held, Syntax):
            yield held
        elif isinstance(held, tuple):
            yield from (part for part in held if isinstance(part, Syntax))


def walk(node: Syntax) -> Iterator[Syntax]:
    """A node and all beneath it, in the order of the text."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += reversed(list(children(node)))


def rebuilt(node: S, change: Callable[[Any], Any]) -> S:
    """A copy of a node in which each child is what `change` makes of it."""
    parts: dict[str, Any] = {}
    for name in _part_names(type(node)):
        held = getattr(node, name)
        if isinstance(held, Syntax):
            parts[name] = change(held)
        elif isinstance(held, tuple):
            parts[name] = tuple(change(part) if isinstance(part, Syntax) else part for part in held)
    return replace(node, **parts)


_PART_NAMES: dict[type, tuple[str, ...]] = {}


def _part_names(kind: type[Syntax]) -> tuple[str, ...]:
    if kind not in _PART_NAMES:
        _PART_NAMES[kind] = tuple(each.name for each in fields(kind) if each.name not in ("origin", "type"))
    return _PART_NAMES[kind]
