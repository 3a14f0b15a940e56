"""The few shapes of integer set that the proofs are made of."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, reduce

import islpy as isl

from ...frontends.opencl.symbolic.solver import CONTEXT, LOCK, effort

_MOST_PIECES = 8
_MOST_STEPS = 30_000
"""Few, because the numbers in a hard set grow, and each step takes longer than the last."""


@lru_cache(maxsize=1024)
def relation(text: str) -> isl.Map:
    return isl.Map(f"{{ {text} }}")


def box(extents: Sequence[int]) -> isl.Set:
    names = [f"i{axis}" for axis in range(len(extents))]
    bounds = " and ".join(f"0 <= {name} < {extent}" for name, extent in zip(names, extents, strict=True))
    return isl.Set(f"{{ [{', '.join(names)}] : {bounds} }}")


def nothing() -> isl.Set:
    """No address."""
    return box([0])


def united(sets: Iterable[isl.Set]) -> isl.Set:
    return reduce(isl.Set.union, sets, nothing()).coalesce()


def explicit_part(points: isl.Set) -> isl.Set:
    """As much of a set as isl can soon write without hidden variables. Subtracting the rest is too slow."""
    if all(piece.dim(isl.dim_type.div) == 0 for piece in points.get_basic_sets()):
        return points
    pieces = (_explicit(piece.to_str()) for piece in points.get_basic_sets())
    return united(piece for piece in pieces if piece is not None)


def without(points: isl.Set, removed: isl.Set) -> isl.Set:
    """The difference; or all the points, if isl cannot soon find it."""
    if removed.is_empty():
        return points
    found = _soon(isl.Set.subtract, points.to_str(), removed.to_str())
    return points if found is None else found


def is_tangled(points: isl.Set) -> bool:
    """Whether `explicit_part` leaves some out."""
    return any(_explicit(piece.to_str()) is None for piece in points.get_basic_sets())


@lru_cache(maxsize=1024)
def _explicit(piece: str) -> isl.Set | None:
    found = _soon(isl.Set.compute_divs, piece)
    return found if found is not None and found.n_basic_set() <= _MOST_PIECES else None


def _soon(operation: Callable[..., isl.Set], *texts: str) -> isl.Set | None:
    """Reading and printing stay outside the budget: if it runs out while isl prints, there is no error."""
    with LOCK:
        operands = [isl.Set.read_from_str(CONTEXT, text) for text in texts]
        try:
            with effort(CONTEXT, _MOST_STEPS):
                found = operation(*operands).coalesce()
        except isl.Error:
            return None
        return isl.Set(found.to_str())


def joined(maps: Iterable[isl.Map]) -> isl.Map:
    """The union of maps from work-items to addresses."""
    return reduce(isl.Map.union, maps, relation("[x, y, z] -> [a] : 0 = 1")).coalesce()


def pieces(starts: isl.Map, offset: int, nbytes: int, size: int) -> isl.Map:
    """The numbers of the pieces of `size` bytes that accesses overlap."""
    return starts.apply_range(
        relation(f"[a] -> [e] : {size}e < a + {offset + nbytes} and a + {offset} < {size}e + {size}")
    )


def rescaled(numbers: isl.Set, size: int, new_size: int) -> isl.Set:
    """The pieces of a new size that some pieces overlap."""
    if size == new_size:
        return numbers
    overlap = f"{new_size}b < {size}a + {size} and {size}a < {new_size}b + {new_size}"
    return numbers.apply(relation(f"[a] -> [b] : {overlap}")).coalesce()


def is_aligned(starts: isl.Map, offset: int, size: int) -> bool:
    return size == 1 or starts.apply_range(relation(f"[a] -> [] : (a + {offset}) mod {size} > 0")).is_empty()


def stays_put(pairs: isl.Map) -> bool:
    """Whether a map takes every point to itself. Unlike a test for a subset, this eliminates no variable."""
    space = pairs.get_space().domain()
    return all(pairs.intersect(order(space)).is_empty() for order in (isl.Map.lex_lt, isl.Map.lex_gt))
