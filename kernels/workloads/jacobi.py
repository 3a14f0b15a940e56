"""One Jacobi sweep for Poisson's equation on a square, with fixed boundary values."""

from __future__ import annotations

from typing import Any

import numpy as np

from .workload import Array, Shape, Workload, normal, uniform


def jacobi_step(u: Array, source: Array, h: float) -> Array:
    neighbours = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    new = u.copy()
    new[1:-1, 1:-1] = 0.25 * (neighbours + h * h * source[1:-1, 1:-1])
    return new


def make_arguments(rng: np.random.Generator, shape: Shape) -> tuple[Any, ...]:
    h = 1 / (shape[0] - 1)
    return uniform(rng, 0, 1, shape), normal(rng, shape) * (0.1 / h**2), h


WORKLOAD = Workload(
    name="jacobi",
    title="Jacobi stencil",
    description=(
        "The shifted slices are views, and cost nothing. Fuse the arithmetic with the assignment, and the "
        "field is read once and written once."
    ),
    function=jacobi_step,
    shapes={"small": (256, 256), "default": (1024, 1024), "large": (4096, 4096)},
    make_arguments=make_arguments,
)
