"""Making values again where too many would wait in registers, as a deep network's do for its gradient."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

from .phases import Fill, Held, Phase, Product
from .storage import lives
from .structure import Probe


def registers(held: Held) -> int:
    """Of a work-item, for a tile of 16 rows."""
    return held.rows.width * held.node.dtype.itemsize // (8 * held.rows.span)


def with_repeats(
    phases: Mapping[Phase, Probe], is_repeatable: Callable[[Phase], bool], room: int
) -> tuple[list[Phase], int]:
    """The phases in order, some of them twice; and about how many registers hold waiting values at most.

    Of the n values that wait at the worst moment, only every sqrt(n)-th is kept. Those between are made again
    from it when the first of them is needed.
    """
    order, spans = list(phases), lives(phases)
    makers = {phase.result: phase for phase in order if isinstance(phase, Fill | Product)}

    def waiting_at(turn: int) -> list[Held]:
        return [held for held, span in spans.items() if span.start < turn < span.stop]

    pivot = max(range(len(order)), key=lambda turn: _sum(waiting_at(turn)))
    waiting = waiting_at(pivot)
    if _sum(waiting) <= room:
        return order, _sum(waiting)

    stride = math.isqrt(len(waiting))
    kept = {*waiting[stride::stride], *waiting[-stride:]}
    repeatable: set[Held] = set()
    for held, maker in makers.items():
        if is_repeatable(maker) and all(read in repeatable or read in kept for read in phases[maker].reads):
            repeatable.add(held)
        elif held in waiting:
            kept.add(held)

    result, at_hand = order[:pivot], set(kept)
    for phase in order[pivot:]:
        pending = [phase]
        while pending:
            missing = next((held for held in phases[pending[-1]].reads if held not in at_hand), None)
            if missing:
                pending.append(makers[missing])
                continue
            result.append(made := pending.pop())
            if isinstance(made, Fill | Product):
                at_hand.add(made.result)
    return result, _sum(list(kept))


def _sum(values: Sequence[Held]) -> int:
    return sum(map(registers, values))
