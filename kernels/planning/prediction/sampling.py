"""How often each statement of a kernel runs, found by following a few work-items through its loops."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...schedules import ir
from ...schedules.index import Atom, Derived, Index, Var

_PAIRS = 128
_PRIME = 2_147_483_647

Numbers: TypeAlias = NDArray[np.int64]


@cache
def _fractions(seed: int) -> NDArray[np.float64]:
    """Evenly spread in [0, 1), in an order of their own."""
    return (np.random.default_rng(seed).permutation(_PAIRS) + 0.5) / _PAIRS


@dataclass(frozen=True)
class Walk:
    """Samples of the work-items and loop turns that reach a place. Each stands for `weights` executions.
    Values have two rows: for a work-item, and for its neighbour at the same turn."""

    weights: NDArray[np.float64]
    values: Mapping[Var, Numbers] = field(default_factory=dict)
    depth: int = 0
    moving: frozenset[Var] = frozenset()
    """What changes with the innermost loop. All else is computed before it."""

    @property
    def count(self) -> float:
        return float(self.weights.sum())

    def at(self, index: Index) -> Numbers:
        total = np.full((2, _PAIRS), index.offset, np.int64)
        for atom, factor in index.terms:
            total += factor * self._atom(atom)
        return total

    def _atom(self, atom: Atom) -> Numbers | int:
        if isinstance(atom, Var):
            return self.values.get(atom, atom.low)
        if isinstance(atom, Derived):
            inner = self.at(atom.inner)
            if atom.op == "clamp":
                return np.minimum(np.maximum(inner, atom.low), atom.high)
            return inner // atom.n if atom.op == "div" else inner % atom.n
        mixed = np.zeros((2, _PAIRS), np.int64)  # An index from memory is anywhere, but depends on its place.
        for variable in atom.variables:
            mixed += self._atom(variable) % _PRIME * (zlib.crc32(variable.name.encode()) >> 4) % _PRIME
        return mixed % (atom.high + 1)

    def binding(self, variable: Var, index: Index) -> Walk:
        moving = self.moving | {variable} if self.moving & index.variables else self.moving
        return replace(self, values={**self.values, variable: self.at(index)}, moving=moving)

    def through(self, variable: Var, start: Numbers | int, stop: Numbers | int, step: int = 1) -> Walk:
        """Inside a loop."""
        turns = np.broadcast_to(np.maximum((stop - start + step - 1) // step, 0), (2, _PAIRS))
        numbers = start + (_fractions(self.depth) * turns).astype(np.int64) * step
        moving = frozenset([variable]) | (self.moving if turns.max() <= 1 else frozenset())
        return Walk(self.weights * turns[0], {**self.values, variable: numbers}, self.depth + 1, moving)

    def split(self, tests: tuple[Index, ...]) -> tuple[Walk, Walk]:
        """Where all the tests hold, and where one does not."""
        holds = np.ones(_PAIRS, bool)
        for test in tests:
            holds &= self.at(test)[0] >= 0
        return replace(self, weights=self.weights * holds), replace(self, weights=self.weights * ~holds)


@dataclass(frozen=True)
class Stretch:
    """Statements that run equally often."""

    statements: list[ir.Statement]
    walk: Walk
    loop: ir.Loop | None
    """The innermost loop around them."""


def stretches(kernel: ir.Kernel, nest: ir.Nest) -> Iterator[Stretch]:
    walk = Walk(np.full(_PAIRS, 1 / _PAIRS)).through(nest.group, 0, nest.group.high + 1)
    walk = walk.through(kernel.item, 0, kernel.local_size)
    items = walk.values[kernel.item] ^ np.array([[0], [kernel.local_size > 1]])
    walk = replace(walk, values={**walk.values, kernel.item: items}, moving=frozenset(walk.values))
    pending: list[tuple[ir.Block, Walk, ir.Loop | None]] = [(nest.body, walk, None)]
    while pending:
        block, walk, loop = pending.pop()
        if not block or not walk.count:
            continue
        own: list[ir.Statement] = []
        for statement in block:
            match statement:
                case ir.Bind(variable, index):
                    walk = walk.binding(variable, index)
                case ir.Loop(variable, start, stop, step, body):
                    pending.append(
                        (body, walk.through(variable, walk.at(start), walk.at(stop), step), statement)
                    )
                case ir.If(tests, body, otherwise):
                    pending += zip((body, otherwise), walk.split(tests), (loop, loop), strict=True)
                case ir.Branch(value, then, otherwise):
                    test = value.args[0].index
                    arms = walk.split((test,)) if test else (walk, walk)
                    pending += zip((then, otherwise), arms, (loop, loop), strict=True)
            own.append(statement)
        yield Stretch(own, walk, loop)
