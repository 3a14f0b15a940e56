"""The smallest fusion there is: `A += B; C = A * B`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .workload import Array, Shape, Workload, uniform


def in_place_pair(a: Array, b: Array) -> Array:
    a += b
    return a * b


def make_arguments(rng: np.random.Generator, shape: Shape) -> tuple[Any, ...]:
    return uniform(rng, 0.5, 1.5, shape), uniform(rng, 0.5, 1.5, shape)


WORKLOAD = Workload(
    name="in_place_pair",
    title="In-place pair: A += B; C = A * B",
    description=(
        "Fuse the two nodes. Six passes over memory become four, because A and B are read once, "
        "and A is still updated in place."
    ),
    function=in_place_pair,
    shapes={"small": (2**16,), "default": (2**20,), "large": (2**24,)},
    make_arguments=make_arguments,
)
