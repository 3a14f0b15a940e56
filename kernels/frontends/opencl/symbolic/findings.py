"""Turns the accesses in a ledger into isl's maps, and proves that barriers are reached by whole groups."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import islpy as isl

from ..accesses import Access, UnanalysableError
from .formulas import TRUE, Condition, Symbol, Term, hash_steps
from .ledger import Touch
from .rewriting import weakened
from .run import Run
from .solver import CONTEXT, MAX_PIECES, Solver, TooHardError, value
from .terms import all_of, conjuncts

_IN, _OUT = isl.dim_type.in_, isl.dim_type.out
_MAX_COVERING_WRITES = 16
_MAX_DIVISIONS = 10
_MAX_SIZE = 200
_MAX_HASH_STEPS = 1
"""With more, isl's numbers grow so fast that its budget of operations no longer bounds its time."""
_SIMPLE = 2


@dataclass(frozen=True)
class _Found:
    starts: isl.Map
    located: bool
    certain: bool


def relation(solver: Solver, path: Condition, offset: Term, turns: tuple[Symbol, ...] = ()) -> isl.Map:
    """From a work-item and the given turns to the offset, for any values of all other symbols."""
    if path.size + offset.size > _MAX_SIZE or max(map(hash_steps, (path, offset))) > _MAX_HASH_STEPS:
        raise TooHardError
    space = solver.space(path.symbols | offset.symbols, turns)
    pairs = isl.Map.from_pw_aff(space.function(offset).intersect_domain(space.points(path)))
    pairs = pairs.project_out(_IN, 3 + len(turns), len(space.symbols) - len(turns))
    return _compact(pairs)


def _compact(pairs: isl.Map) -> isl.Map:
    if pairs.n_basic_map() > 1:
        pairs = pairs.coalesce()
    # What is intricate here would be so for every proof that is built on it.
    if pairs.n_basic_map() > MAX_PIECES or any(
        piece.dim(isl.dim_type.div) > _MAX_DIVISIONS for piece in pairs.get_basic_maps()
    ):
        raise TooHardError
    return pairs


class Findings:
    def __init__(self, run: Run, sizes: Sequence[int]) -> None:
        self._run, self._solver, self._sizes = run, run.solver, sizes
        self._found: dict[tuple[object, ...], _Found | None] = {}
        self._exported: dict[str, isl.Map] = {}

    def accesses(self) -> tuple[Access, ...]:
        sites: dict[tuple[object, ...], list[tuple[Touch, _Found, isl.Map | None]]] = {}
        writes: dict[int, list[Touch]] = {}
        for touch in self._run.ledger.touches:
            if (found := self._starts(touch)) is None:
                continue
            exposed: isl.Map | None = found.starts
            if touch.kind == "read":
                exposed = self._exposed(touch, found, writes.get(touch.parameter, []))
            elif touch.sure:
                writes.setdefault(touch.parameter, []).append(touch)
            sites.setdefault((touch.site, touch.parameter, touch.kind), []).append((touch, found, exposed))
        return tuple(self._merged(parts) for parts in sites.values())

    def _starts(self, touch: Touch) -> _Found | None:
        """None if it never happens."""
        key = touch.path, touch.offset, touch.nbytes, self._sizes[touch.parameter], touch.located, touch.sure
        if key not in self._found:
            found = self._bounded(touch)
            self._found[key] = None if self._solver.attempt(found.starts.is_empty) else found
        return self._found[key]

    def _bounded(self, touch: Touch) -> _Found:
        guesses = touch.offset.guesses
        path = weakened(touch.path, guesses)
        simpler = all_of(part for part in conjuncts(weakened(path)) if part.size <= _SIMPLE)
        for condition, is_rough in dict.fromkeys(((path, False), (simpler, False), (simpler, True))):
            offset = self._roughly(touch.offset) if is_rough else touch.offset
            starts = self._solver.attempt(partial(relation, self._solver, condition, offset))
            if starts is not None:
                located = touch.located and not offset.guesses
                certain = located and touch.sure and not touch.path.guesses and condition is path
                is_endless = not self._run.uncounted.isdisjoint(offset.symbols)
                if not certain and (offset.guesses or is_endless or condition is not path):
                    starts = self._clipped(starts, touch) if touch.located else starts
                return _Found(starts, located, certain)
        return _Found(self._anywhere(touch), False, False)

    def _roughly(self, offset: Term) -> Term:
        simple = Term(offset.constant, {atom: n for atom, n in offset.parts.items() if atom.size <= _SIMPLE})
        if not (rest := offset - simple).parts:
            return offset
        return simple + self._run.guess(rest.low // rest.stride, rest.high // rest.stride) * rest.stride

    def _clipped(self, starts: isl.Map, touch: Touch) -> isl.Map:
        last = value(self._sizes[touch.parameter] - touch.nbytes)
        return starts.lower_bound_val(_OUT, 0, value(0)).upper_bound_val(_OUT, 0, last)

    def _anywhere(self, touch: Touch) -> isl.Map:
        last = self._sizes[touch.parameter] - touch.nbytes if touch.located else 0
        x, y, z = self._solver.size
        text = f"{{ [x, y, z] -> [a] : 0 <= x < {x} and 0 <= y < {y} and 0 <= z < {z} and 0 <= a <= {last} }}"
        return isl.Map.read_from_str(CONTEXT, text)

    def _exposed(self, read: Touch, found: _Found, writes: list[Touch]) -> isl.Map | None:
        """None if nothing is. Only writes in the same turn of the loops around both count."""
        writes = [write for write in writes if write.nbytes >= read.nbytes]
        known = conjuncts(read.path)
        for write in writes:
            is_around = write.turns == read.turns[: len(write.turns)]
            if is_around and write.offset == read.offset and conjuncts(write.path) <= known:
                return None
        low, high = read.offset.low, read.offset.high
        near = [w for w in writes if w.offset.low <= high and low < w.offset.high + w.nbytes]
        certain = [write for write in near if (own := self._starts(write)) and own.certain]
        if not certain or not found.located:
            return found.starts
        rest = self._solver.attempt(lambda: self._unwritten(read, found, certain[-_MAX_COVERING_WRITES:]))
        return found.starts if rest is None else rest

    def _unwritten(self, read: Touch, found: _Found, writes: list[Touch]) -> isl.Map:
        whole = rest = relation(self._solver, weakened(read.path), read.offset, read.turns)
        for write in writes:
            shared = tuple(turn for turn in read.turns if turn in write.turns)
            written = relation(self._solver, write.path, write.offset, shared)
            if slack := write.nbytes - read.nbytes:
                within = isl.Map.read_from_str(CONTEXT, f"{{ [a] -> [b] : a <= b <= a + {slack} }}")
                written = written.apply_range(within)
            written = written.add_dims(_IN, len(read.turns) - len(shared))
            if not rest.is_disjoint(written):
                rest = _compact(rest.subtract(written))
        if rest is whole:
            return found.starts
        rest = rest.project_out(_IN, 3, len(read.turns))
        return _compact(rest if found.certain else rest.intersect(found.starts))

    def _merged(self, parts: list[tuple[Touch, _Found, isl.Map | None]]) -> Access:
        touch = parts[0][0]
        starts = self._union([found.starts for _, found, _ in parts])
        located, certain = all(f.located for _, f, _ in parts), all(f.certain for _, f, _ in parts)
        if starts is None:
            starts, located, certain = self._anywhere(touch), False, False
        exposed: isl.Map | None = starts
        if any(own is not found.starts for _, found, own in parts):
            nothing = isl.Map.empty(starts.get_space())
            exposed = self._union([nothing, *(own for _, _, own in parts if own is not None)])
        public = self._export(starts)
        access = Access(
            touch.parameter, touch.kind, touch.site, public, touch.nbytes, located, certain, public
        )
        return (
            access if exposed is None or exposed is starts else replace(access, exposed=self._export(exposed))
        )

    def _union(self, maps: list[isl.Map]) -> isl.Map | None:
        maps = list({id(each): each for each in maps}.values())

        def union() -> isl.Map:
            level = maps
            while len(level) > 1:
                pairs = zip(level[::2], level[1::2], strict=False)
                level = [_compact(a.union(b)) for a, b in pairs] + level[len(level) // 2 * 2 :]
            return level[0]

        return maps[0] if len(maps) == 1 else self._solver.attempt(union)

    def _export(self, pairs: isl.Map) -> isl.Map:
        """The same map in isl's default context."""
        text = pairs.to_str()
        if text not in self._exported:
            self._exported[text] = isl.Map.read_from_str(isl.DEFAULT_CONTEXT, text)
        return self._exported[text]


def check_barriers(run: Run) -> None:
    proven: set[Condition] = {TRUE}
    for barrier in run.ledger.barriers:
        if barrier.path not in proven and not _is_uniform(run, barrier.path):
            raise UnanalysableError("some work-items of a group may not reach the barrier", barrier.origin)
        proven.add(barrier.path)


def _is_uniform(run: Run, path: Condition) -> bool:
    varying = all_of(part for part in conjuncts(path) if part.varies)
    local = run.range.local
    if varying is TRUE or local == (1, 1, 1):
        return True
    assert local is not None
    if any(symbol.varying for symbol in varying.guesses):
        return False

    def is_closed() -> bool:
        """Whether the whole group gets there when one of its work-items does."""
        whole = weakened(path, varying.guesses)
        space = run.solver.space(whole.symbols)
        points = space.points(whole)
        rest = "".join(f", s{at}" for at in range(len(space.symbols)))
        groups = ", ".join(f"floor({axis} / {size})" for axis, size in zip("xyz", local, strict=True))
        to_group = isl.Map.read_from_str(CONTEXT, f"{{ [x, y, z{rest}] -> [{groups}{rest}] }}")
        return points.apply(to_group).apply(to_group.reverse()).is_subset(points)

    return bool(run.solver.attempt(is_closed))
