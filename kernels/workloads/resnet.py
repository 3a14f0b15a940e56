"""A small residual network in NumPy, with seeded weights. Its images have their channels last."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .workload import Array, Shape, Workload, normal, uniform

WIDTHS, CLASSES = (32, 64, 128), 10


class Layer(NamedTuple):
    filters: Array
    """`[row, column, channel, filter]`."""
    scale: Array
    shift: Array


def convolve(x: Array, filters: Array, stride: int) -> Array:
    size = len(filters)
    padded = np.pad(x, [(0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)]) if size > 1 else x
    windows = sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]
    return np.tensordot(np.moveaxis(windows, 3, -1), filters, 3)


def layer(x: Array, weights: Layer, stride: int = 1) -> Array:
    """A convolution, and a batch norm as it is after training."""
    return convolve(x, weights.filters, stride) * weights.scale + weights.shift


def block(x: Array, first: Layer, second: Layer, shortcut: Layer) -> Array:
    y = layer(np.maximum(layer(x, first, 2), 0), second)
    return np.maximum(y + layer(x, shortcut, 2), 0)


def resnet(images: Array, stem: Layer, blocks: Sequence[Sequence[Layer]], head: Array) -> Array:
    x = np.maximum(layer(images, stem), 0)
    for weights in blocks:
        x = block(x, *weights)
    logits: Array = x.mean(axis=(1, 2)) @ head
    return logits


def make_arguments(rng: np.random.Generator, shape: Shape) -> tuple[Any, ...]:
    def weights(size: int, channels: int, width: int) -> Layer:
        filters = normal(rng, (size, size, channels, width)) / math.sqrt(size * size * channels)
        return Layer(filters, uniform(rng, 0.5, 1.5, (width,)), 0.1 * normal(rng, (width,)))

    blocks = [(weights(3, n // 2, n), weights(3, n, n), weights(1, n // 2, n)) for n in WIDTHS]
    return (
        normal(rng, shape),
        weights(3, shape[-1], WIDTHS[0] // 2),
        blocks,
        normal(rng, (WIDTHS[-1], CLASSES)),
    )


WORKLOAD = Workload(
    name="resnet",
    title="Residual network",
    description=(
        "Each convolution is one product of sliding windows. Fuse one with its padding, its batch norm and "
        "what follows, then repeat that in the layers like it."
    ),
    function=resnet,
    shapes={"small": (1, 16, 16, 3), "default": (4, 64, 64, 3), "large": (32, 128, 128, 3)},
    make_arguments=make_arguments,
)
