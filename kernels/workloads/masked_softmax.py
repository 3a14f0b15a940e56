"""Attention weights: a scaled softmax under a causal mask."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .workload import Array, Shape, Workload, normal


def softmax(x: Array) -> Array:
    exponentials = np.exp(x - x.max(axis=-1, keepdims=True))
    weights: Array = exponentials / exponentials.sum(axis=-1, keepdims=True)
    return weights


def masked_softmax(scores: Array, mask: NDArray[np.bool_], scale: float) -> Array:
    return softmax(np.where(mask, scores * scale, -np.inf))


def make_arguments(rng: np.random.Generator, shape: Shape) -> tuple[Any, ...]:
    return 8 * normal(rng, shape), np.tri(shape[-1], dtype=np.bool_), 0.125


WORKLOAD = Workload(
    name="masked_softmax",
    title="Masked softmax",
    description=(
        "Fuse the two nodes above the max, then lasso across the max and the sum. Both reduce the same "
        "rows, so the whole function fits in one kernel."
    ),
    function=masked_softmax,
    shapes={"small": (4, 128, 128), "default": (4, 512, 512), "large": (32, 1024, 1024)},
    make_arguments=make_arguments,
)
