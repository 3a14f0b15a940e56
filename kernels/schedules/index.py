"""Symbolic integer indices: linear sums of atoms that know their bounds and simplify as they are built.

Bounds are what makes kernels safe: an access is emitted only with an index whose bounds lie inside the
buffer. They also make them fast, since a test or a clamp that the bounds decide disappears.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .ir import Value


class Atom:
    """An integer in `[low, high]` that is a multiple of `multiple` (0 when it is always 0)."""

    __slots__ = ("high", "key", "low", "multiple", "variables")

    def __init__(self, key: str, low: int, high: int, multiple: int, variables: frozenset[Var]) -> None:
        # Nested reshapes would double the key's length at each level.
        self.key = key if len(key) < 120 else hashlib.sha256(key.encode()).hexdigest()[:32]
        self.low, self.high, self.multiple, self.variables = low, high, multiple, variables

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    @property
    def index(self) -> Index:
        return constant(self.low) if self.low == self.high else Index(((self, 1),), 0)


class Var(Atom):
    """A loop variable."""

    __slots__ = ("name",)

    def __init__(self, name: str, high: int, low: int = 0, multiple: int = 1) -> None:
        assert low <= high, f"{name} has no values, so its bounds would vouch for any access"
        super().__init__(f"{name}[{low}:{high}:{multiple}]", low, high, multiple, frozenset())
        self.name, self.variables = name, frozenset([self])


class Loaded(Atom):
    """An index read from an array: `value` has been brought into `[0, high]`."""

    __slots__ = ("value",)

    def __init__(self, value: Value, high: int) -> None:
        super().__init__(f"loaded{value.number}[{high}]", 0, high, 1, value.variables)
        self.value = value


class Derived(Atom):
    """`inner // n`, `inner % n` (both with `inner >= 0`), or `inner` clamped to this atom's bounds."""

    __slots__ = ("inner", "n", "op")

    def __init__(self, op: str, inner: Index, n: int, low: int, high: int, multiple: int) -> None:
        super().__init__(f"{op}({inner.key},{n},{low},{high})", low, high, multiple, inner.variables)
        self.op, self.inner, self.n = op, inner, n


class Index:
    """`offset` plus the sum of `atom * factor` over `terms`."""

    __slots__ = ("high", "key", "low", "offset", "terms", "variables")

    def __init__(self, terms: tuple[tuple[Atom, int], ...], offset: int) -> None:
        self.terms, self.offset = terms, offset
        self.low = self.high = offset
        self.variables: frozenset[Var] = frozenset()
        self.key = str(offset)
        for atom, factor in terms:
            self.low += factor * (atom.low if factor > 0 else atom.high)
            self.high += factor * (atom.high if factor > 0 else atom.low)
            self.variables |= atom.variables
            self.key += f"+{factor}*{atom.key}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Index) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return self.key

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.offset + other) if other else self
        return _sum((*self.terms, *other.terms), self.offset + other.offset)

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __mul__(self, factor: int) -> Index:
        if factor in (0, 1):
            return self if factor else ZERO
        return Index(tuple((atom, own * factor) for atom, own in self.terms), self.offset * factor)

    def __floordiv__(self, n: int) -> Index:
        return self.divide(n)[0]

    def __mod__(self, n: int) -> Index:
        return self.divide(n)[1]

    @property
    def multiple(self) -> int:
        """A number that divides every value of the index."""
        return math.gcd(self.offset, *(factor * atom.multiple for atom, factor in self.terms))

    def factor(self, atom: Atom) -> int:
        return next((factor for own, factor in self.terms if own == atom), 0)

    def divide(self, n: int) -> tuple[Index, Index]:
        """The quotient, rounded down, and the remainder."""
        quotient = Index(tuple((atom, f // n) for atom, f in self.terms if f % n == 0), self.offset // n)
        rest = Index(tuple((atom, f) for atom, f in self.terms if f % n), self.offset % n)
        if rest.low < 0 or rest.low // n == rest.high // n:
            blocks = rest.low // n
            quotient, rest = quotient + blocks, rest - blocks * n
        if rest.high < n:
            return quotient, rest
        coarse, fine = _separate(rest, n)
        step = math.gcd(coarse.multiple, n)
        return quotient + _quotient(coarse, n), Derived("mod", coarse, n, 0, n - step, step).index + fine

    def clamp(self, low: int, high: int) -> Index:
        if low <= self.low and self.high <= high:
            return self
        if self.high <= low or self.low >= high:
            return constant(low if self.high <= low else high)
        low, high = max(low, self.low), min(high, self.high)
        return Derived("clamp", self, 0, low, high, math.gcd(self.multiple, low, high)).index

    def substitute(self, values: Mapping[Var, Index]) -> Index:
        """The index with some variables replaced. Loaded atoms stay as they are."""
        result = constant(self.offset)
        for atom, factor in self.terms:
            part = atom.index
            if isinstance(atom, Var):
                part = values.get(atom, part)
            elif isinstance(atom, Derived) and not atom.variables.isdisjoint(values):
                inner = atom.inner.substitute(values)
                if atom.op == "clamp":
                    part = inner.clamp(atom.low, atom.high)
                else:
                    part = inner // atom.n if atom.op == "div" else inner % atom.n
            result += part * factor
        return result

    def atoms(self) -> Iterator[Atom]:
        """Every atom, at any depth, once."""
        seen: set[Atom] = set()
        pending = [self]
        while pending:
            for atom, _ in pending.pop().terms:
                if atom not in seen:
                    seen.add(atom)
                    yield atom
                    if isinstance(atom, Derived):
                        pending.append(atom.inner)

    def stride(self, variable: Var) -> int | None:
        """How far the index moves when the variable grows by one; None if that is not always the same."""
        if any(variable in atom.variables and atom != variable for atom, _ in self.terms):
            return None
        return self.factor(variable)


def constant(value: int) -> Index:
    return Index((), value)


ZERO = constant(0)


def _sum(terms: Iterable[tuple[Atom, int]], offset: int) -> Index:
    factors: dict[Atom, int] = {}
    for atom, factor in terms:
        factors[atom] = factors.get(atom, 0) + factor
    return Index(tuple(sorted((term for term in factors.items() if term[1]), key=lambda t: t[0].key)), offset)


def _separate(index: Index, n: int) -> tuple[Index, Index]:
    """Split off the part that is too small to carry the rest over a multiple of `n`, such as a lane."""
    steps = {math.gcd(factor * atom.multiple, n) for atom, factor in index.terms}
    for step in sorted(steps - {1}, reverse=True):
        fine = Index(tuple((a, f) for a, f in index.terms if f * a.multiple % step), index.offset % step)
        if fine.low >= 0 and fine.high < step:
            return index - fine, fine
    return index, ZERO


def _quotient(index: Index, n: int) -> Index:
    common = math.gcd(n, index.offset, *(factor for _, factor in index.terms))
    index = Index(tuple((atom, factor // common) for atom, factor in index.terms), index.offset // common)
    n //= common
    if len(index.terms) == 1 and index.offset == 0:
        atom, factor = index.terms[0]
        if factor == 1 and isinstance(atom, Derived) and atom.op == "div":
            return atom.inner // (atom.n * n)
    multiple = index.multiple // n if index.multiple % n == 0 else 1
    return Derived("div", index, n, index.low // n, index.high // n, multiple).index


def flatten(indices: Sequence[Index], shape: Sequence[int]) -> Index:
    """The position in C order. Undoes `unflatten`, so that a contiguous access is seen as one."""
    flat = ZERO
    for index, extent in zip(indices, shape, strict=True):
        flat = _rejoin(flat * extent + index)
    return flat


def _rejoin(index: Index) -> Index:
    """Turn `x // n * n + x % n` back into `x`."""
    for atom, factor in index.terms:
        if isinstance(atom, Derived) and atom.op == "mod":
            quotient, remainder = atom.inner.divide(atom.n)
            parts = (quotient * atom.n + remainder) * factor
            if all(index.factor(part) == own for part, own in parts.terms) and parts.factor(atom):
                index = index - parts + atom.inner * factor
    return index


def unflatten(flat: Index, shape: Sequence[int]) -> tuple[Index, ...]:
    """The index at a position in C order. A position outside the shape gives an index outside it."""
    indices = [ZERO] * len(shape)
    long_axes = [axis for axis, extent in enumerate(shape) if extent > 1]
    for axis in reversed(long_axes[1:]):
        flat, indices[axis] = flat.divide(shape[axis])
    if long_axes:
        indices[long_axes[0]] = flat
    return tuple(indices)
