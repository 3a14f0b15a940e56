"""The kernel IR: pure values, and the statements that place them in loops."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from ..graph.node import DType, Shape
from .index import Index, Var
from .packing import Packing


@dataclass(frozen=True)
class Buffer:
    """Memory in C order.

    In global memory lie a `node`'s value, `partial` results, the `status` word, and `scratch` through which
    the work-items of a group exchange values. A `private` or `local` array lasts for the whole kernel. These
    two and `scratch` hold no bool and no float16. A load is a pure value, so one Scope must not span a store
    to what it reads.
    """

    name: str
    dtype: DType
    shape: Shape
    role: Literal["node", "partial", "status", "scratch", "private", "local"] = "node"
    packing: Packing | None = None
    """How its contents are made from the constant that it is named after, if they are not just that."""

    @property
    def is_on_chip(self) -> bool:
        return self.role in ("private", "local")


@dataclass(frozen=True, eq=False)
class Value:
    """A pure expression. It is a vector when it depends on the variable `lane`, else a scalar.

    `op` is an elementwise operation, `fma`, or one of:

        literal    `detail` is the number
        scalar     `detail` names a host node, which the kernel takes by value
        load       `detail` is the Buffer, `index` the position
        window     consecutive lanes of two neighbouring vectors, from lane `detail` of the first
        lane       lane `detail` of a vector
        tf32       a float32 rounded to 11 significant bits, in a kernel with `matrices`
        position   `index` as an int64
        test       `index >= 0`
        choose     like `where`, on a test; the arm that is not taken need not be computed
        register   what the Register `detail` holds where this value is computed
        exact      `args[0]`, a float32 that is known to be a float16, as that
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
    unroll: int = False
    """True for all of its turns, or else how many at a time."""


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
    to_write: bool = False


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
class MultiplyAdd:
    """Add a product to a register, in the register's dtype. A scalar factor goes to every lane."""

    register: Register
    left: Value
    right: Value


Word: TypeAlias = tuple[Value | Register, int]
"""32 bits, by their number: a pair of lanes of a float16 vector, or else one lane."""


@dataclass(frozen=True)
class MatrixMultiply:
    """A warp adds the product of a 16-row and an 8-column tile to lanes of its registers, in float32.

    Which work-item has which element is as for PTX's `mma`: `m16n8k16` for f16, and `m16n8k8` for tf32.
    """

    sums: tuple[tuple[Register, int], ...]
    left: tuple[Word, ...]
    right: tuple[Word, ...]
    kind: Literal["f16", "tf32"] = "f16"


@dataclass(frozen=True)
class LoadWords:
    """Declare scalar registers and fill them with operands for a MatrixMultiply.

    From global memory that the kernel does not write, these are consecutive words. From local memory, each is
    a share of an 8 by 8 matrix of 16-bit elements, whose rows are at the `index` of eight work-items.
    """

    registers: tuple[Register, ...]
    buffer: Buffer
    index: Index
    transposed: bool = False


@dataclass(frozen=True)
class AtomicAdd:
    """Add a scalar of 4 or 8 bytes to an element that other work-items may add to as well."""

    buffer: Buffer
    index: Index
    value: Value


@dataclass(frozen=True)
class Barrier:
    """Wait for the work-group and its stores to local memory; with `scratch`, to that as well."""

    scratch: bool = False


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
    | MultiplyAdd
    | MatrixMultiply
    | LoadWords
    | AtomicAdd
    | Barrier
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
    flops: int = 0
    """Those of the group that are known to fall to this launch."""
    matrices: bool = False
    """Whether it uses tensor cores. It may then store vectors of float16 to local memory, for LoadWords."""

    @property
    def local_size(self) -> int:
        return self.item.high + 1

    @property
    def global_size(self) -> int:
        return self.local_size * sum(nest.group.high + 1 for nest in self.nests)
