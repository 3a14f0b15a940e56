"""Arguments that share memory: a write to one shows in the other."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...graph.node import Shape
from ...graph.sharing import Overlap
from . import values
from .recorder import Value, refusal
from .storage import Storage

_WAY_OUT = "Pass a copy of one of them, or pass the whole array and slice it inside the function."


@dataclass(eq=False)
class Alias:
    """The effect on `target` of writes to `source`."""

    source: Storage
    target: Storage
    overlap: Overlap
    names: str
    written: Value | None = None

    @property
    def is_exact(self) -> bool:
        """Whether the two are the same elements in the same order."""
        return (
            (self.source.shape, self.source.dtype) == (self.target.shape, self.target.dtype)
            and self.overlap.distance == 0
            and self.overlap.first_strides == self.overlap.second_strides
        )

    def follow(self, written: Value) -> None:
        if self.target.version and not self.is_exact:
            raise refusal(
                f"Arguments {self.names} overlap in part, and the function writes to both.", _WAY_OUT
            )
        pending = self.target.behind
        if pending is not None and pending is not self:
            self.target.value()
        self.written, self.target.behind = written, self

    def carry(self, old: Value) -> Value:
        """The target's value after the last write to the source."""
        assert self.written is not None
        if self.is_exact:
            return self.written
        shared, places = self._shared_elements
        flat = values.reshape(self.written, (math.prod(self.source.shape),))
        return values.select(
            values.constant(shared), values.gather(flat, [values.constant(places)]), old, old.dtype
        )

    @cached_property
    def _shared_elements(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """For each element of the target: whether the source has it too, and where in C order."""
        overlap, itemsize = self.overlap, self.source.dtype.itemsize
        offsets = (overlap.distance, *overlap.first_strides, *overlap.second_strides)
        if self.source.dtype != self.target.dtype or any(offset % itemsize for offset in offsets):
            raise refusal(f"Arguments {self.names} read the same bytes as different elements.", _WAY_OUT)
        sources = _addresses(self.source.shape, overlap.first_strides).ravel()
        targets = _addresses(self.target.shape, overlap.second_strides) + overlap.distance
        order = np.argsort(sources)
        places = order[np.searchsorted(sources, targets, sorter=order).clip(max=sources.size - 1)]
        return np.asarray(sources[places] == targets), np.asarray(places)


def _addresses(shape: Shape, strides: tuple[int, ...]) -> NDArray[np.int64]:
    total = np.zeros(shape, np.int64)
    for positions, step in zip(np.indices(shape, sparse=True), strides, strict=True):
        total += positions * step
    return total


def link(
    storages: Mapping[int, Storage], names: list[str], shared: Mapping[tuple[int, int], Overlap]
) -> None:
    for (first, second), overlap in shared.items():
        one, other = storages[first], storages[second]
        both = f"`{names[first]}` and `{names[second]}`"
        backwards = Overlap(-overlap.distance, overlap.second_strides, overlap.first_strides)
        one.aliases.append(Alias(one, other, overlap, both))
        other.aliases.append(Alias(other, one, backwards, both))
