"""An entry of the gallery: a NumPy function and seeded arguments for it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ArgumentError

Array = NDArray[np.floating[Any]]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Workload:
    """Ordinary NumPy code, with arguments at a `small`, a `default` and a `large` size."""

    name: str
    title: str
    description: str
    """What to try, and why."""
    function: Callable[..., Any]
    shapes: Mapping[str, Shape] = field(hash=False)
    """The shape of the main array at each size. Benchmark figures are tied to these."""
    make_arguments: Callable[[np.random.Generator, Shape], tuple[Any, ...]]

    def arguments(self, size: str = "default") -> tuple[Any, ...]:
        """New arguments for `function`, with the same values every time."""
        if size not in self.shapes:
            raise ArgumentError(f"There is no size {size!r}. Choose from {', '.join(self.shapes)}.")
        return self.make_arguments(np.random.default_rng(0), self.shapes[size])


def normal(rng: np.random.Generator, shape: Shape) -> Array:
    """Standard normal float32 values."""
    return rng.standard_normal(shape, dtype=np.float32)


def uniform(rng: np.random.Generator, low: float, high: float, shape: Shape) -> Array:
    """float32 values spread evenly between `low` and `high`."""
    return low + (high - low) * rng.random(shape, dtype=np.float32)
