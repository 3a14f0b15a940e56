"""The multiresolution hash encoding of Instant NGP (Müller, Evans, Schied and Keller, 2022)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from itertools import product
from operator import mul, xor

import numpy as np

from ..errors import ArgumentError
from .workload import Array, uniform

FEATURES = 2
"""The numbers in an entry of the table."""
_PRIMES = (1, 2654435761, 805459861)


@dataclass(frozen=True)
class Grids:
    """Grids over the unit square or cube, from `coarsest` to `finest` cells along an edge."""

    levels: int
    entries: int
    """In each level's part of the table. The corners of a finer grid share them."""
    coarsest: int
    finest: int

    def __post_init__(self) -> None:
        if self.entries < 1 or self.entries & (self.entries - 1):
            raise ArgumentError(f"A level's entries must be a power of two, not {self.entries}.")


def hash_encoder(points: Array, table: Array, grids: Grids) -> Array:
    """For each row of `points`, the table's features interpolated in every grid, in the table's dtype."""
    levels, entries = int(grids.levels), int(grids.entries)
    resolutions = np.geomspace(int(grids.coarsest), int(grids.finest), levels, dtype=np.float32)
    first_entries = np.arange(levels, dtype=np.uint32) * entries

    sides = []  # Along each axis, the hash and the share of the corner below and of that above.
    for axis in range(points.shape[1]):
        position = points[:, axis, None] * resolutions
        below = np.floor(position)
        cell, share = below.astype(np.int32).astype(np.uint32), position - below
        sides.append([(cell * _PRIMES[axis], 1 - share), ((cell + 1) * _PRIMES[axis], share)])

    terms = []
    for corner in product(*sides):
        hashes, shares = zip(*corner, strict=True)
        entry = first_entries + (reduce(xor, hashes) & (entries - 1))
        terms.append(table[entry] * reduce(mul, shares)[..., None])
    features: Array = sum(terms[1:], terms[0])
    return features.reshape(len(points), -1).astype(table.dtype, copy=False)


def initial_table(rng: np.random.Generator, grids: Grids) -> Array:
    return uniform(rng, -1e-4, 1e-4, (grids.levels * grids.entries, FEATURES))
