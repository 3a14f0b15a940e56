"""The kernel IR: pure values, and the statements that place them in loops."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from ..graph.node import DType, Shape
from .index import Index, Var


@dataclass(frozen=True)
class Buffer:
    """Global memory, in C order: the value of a node, partial results, or the status word."""

    name: str
    dtype: DType
    shape: Shape
    role: Literal["node", "partial", "status"] = "node"


@dataclass(frozen=True, eq=False)
class Value:
    """A pure expression. It is a vector when it depends on the variable `lane`, else a scalar.

    `op` is an elementwise operation, `fma`, or one of:

        literal    `detail` is the number
        scalar     `detail` names a host node, which the kernel takes by value
        load       `detail` is the Buffer, `index` the position
        window     consecutive lanes of two neighbouring vectors, from lane `detail` of the first
        position   `index` as an int64
        test       `index >= 0`
        choose     like `where`, on a test; the arm that is not taken need not be computed
        reduce     `args[0]` combined over a row; `detail` is the Reduction
    """

    op: str
    args: tuple[Value, ...]
    dtype: DType
    index: Index | None
    detail: Any
    variables: frozenset[Var]
    node: str
    """The node that it was first made for."""
    number: int
    """The order of creation, which is topological."""
    needs: tuple[Value, ...]
    """`args`, and the values that `index` reads."""
    depth: int
    """How many reductions lie in sequence on the way to it."""
    lanes: Var | None
    """The lane variable, for a vector."""

    @property
    def width(self) -> int:
        return self.lanes.high + 1 if self.lanes else 1


@dataclass(frozen=True)
class Reduction:
    combine: str
    """An elementwise operation."""
    identity: Any
    extent: int


@dataclass(frozen=True, eq=False)
class Register:
    """A private variable that changes, or with a `length` an array of them."""

    node: str
    dtype: DType
    width: int
    length: int | None = None


@dataclass(frozen=True)
class Let:
    value: Value


@dataclass(frozen=True)
class Branch:
    """Compute a `choose`, each arm after statements that only it needs."""

    value: Value
    then: Block
    otherwise: Block


@dataclass(frozen=True)
class Bind:
    """Define a variable. The schedule vouches that the index lies within the variable's bounds here."""

    variable: Var
    index: Index


@dataclass(frozen=True)
class Loop:
    variable: Var
    start: Index
    stop: Index
    step: int
    body: Block
    unroll: bool = False


@dataclass(frozen=True)
class If:
    """Run `body` where all of `tests` are at least 0."""

    tests: tuple[Index, ...]
    body: Block
    otherwise: Block = ()


@dataclass(frozen=True)
class Store:
    buffer: Buffer
    index: Index
    value: Value
    lanes: Var | None
    first_lane: Index | None = None
    """Earlier lanes belong to the previous vector, which this one overlaps, and are not stored."""
    stream: bool = False
    """Write past the caches."""


@dataclass(frozen=True)
class Prefetch:
    buffer: Buffer
    index: Index


@dataclass(frozen=True)
class Report:
    """Raise the status word to `code` if `value` is true in any lane."""

    buffer: Buffer
    value: Value
    code: int


@dataclass(frozen=True)
class Declare:
    register: Register
    initial: Any = None


@dataclass(frozen=True)
class Accumulate:
    register: Register
    reduction: Reduction
    source: Value | Register
    columns: int = 1
    """How many columns of a row the source holds in its lanes."""
    skipped: Index | None = None
    """How many of those do not count."""


@dataclass(frozen=True)
class Combine:
    """Finish a `reduce`: over the register's lanes unless the value is a vector, then over work-items.

    The `items` work-items of a row lie `stride` apart in their group, and all of them get the result.
    Every work-item of the group must reach this statement.
    """

    value: Value
    register: Register
    items: int
    stride: int


@dataclass(frozen=True)
class Keep:
    """Put a value aside for a later pass over the row."""

    register: Register
    index: Index
    value: Value


@dataclass(frozen=True)
class Recall:
    register: Register
    index: Index
    value: Value


Statement: TypeAlias = (
    Let
    | Branch
    | Bind
    | Loop
    | If
    | Store
    | Prefetch
    | Report
    | Declare
    | Accumulate
    | Combine
    | Keep
    | Recall
)
Block: TypeAlias = tuple[Statement, ...]


@dataclass(frozen=True)
class Nest:
    """Work for `group.high + 1` work-groups; `group` numbers them from 0."""

    group: Var
    body: Block


@dataclass(frozen=True)
class Kernel:
    """One launch: nests side by side, each in its own range of work-groups."""

    nests: tuple[Nest, ...]
    item: Var
    """A work-item's number within its group."""

    @property
    def local_size(self) -> int:
        return self.item.high + 1

    @property
    def global_size(self) -> int:
        return self.local_size * sum(nest.group.high + 1 for nest in self.nests)
