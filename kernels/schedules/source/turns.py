"""Several work-items of a light kernel in one. A GPU needs several loads in flight to reach its bandwidth."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ...frontends.opencl.calls import Range
from ...frontends.opencl.syntax import (
    Binary,
    Block,
    Builtin,
    Declare,
    Increment,
    Literal,
    Loop,
    Statement,
    Variable,
)
from ...frontends.opencl.types import INT, UINT
from ..machine import GROUP_SIZE, Machine, ceil_div
from .arrangement import Arrangement
from .formulas import cast
from .unit import named
from .work_items import real_coordinate

_TURNS = 4
_MOST_OPERATIONS = 150
_ITEMS_PER_UNIT = 16_384


@dataclass(frozen=True)
class Turns:
    range: Range
    """What is launched."""
    count: int = 1

    @property
    def covered(self) -> tuple[int, int, int]:
        x, y, z = self.range.size
        return x * self.count, y, z

    def around(self, x: Variable, body: Block) -> Statement:
        """The body for each `x` of a work-item. Knowing its bound, a compiler drops the users' guards."""
        turn, length = Variable("turn", INT), self.range.size[0]
        own = Builtin(UINT, "min", (cast(real_coordinate(self.range, 0), UINT), Literal(UINT, length - 1)))
        value = Binary(INT, "+", cast(own, INT), Binary(INT, "*", named(turn), Literal(INT, length)))
        return Loop(
            (Declare(turn, Literal(INT, 0)),),
            Binary(INT, "<", named(turn), Literal(INT, self.count)),
            Increment(INT, named(turn), 1, prefix=False),
            Block((Declare(x, value), *body.statements)),
            unroll=0,
        )


def turns_for(arrangement: Arrangement, machine: Machine) -> Turns:
    launched = arrangement.frame.range
    x, y, z = launched.size
    is_many = _ITEMS_PER_UNIT * machine.device.compute_units <= launched.items and x < 2**30
    if machine.is_cpu or arrangement.waits or not is_many:
        return Turns(launched)
    local = launched.local or (2 * GROUP_SIZE, 1, 1)
    length = ceil_div(x, _TURNS * local[0]) * local[0]
    if arrangement.operations > _MOST_OPERATIONS * launched.items or _TURNS * length > 1.1 * x:
        return Turns(launched)
    return Turns(replace(launched, size=(length, y, z), local=local), _TURNS)
