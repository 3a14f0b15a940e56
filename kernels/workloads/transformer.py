"""A small decoder of the GPT kind, with seeded weights: from tokens to the logits of the next."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .gelu_layer_norm import gelu, layer_norm
from .masked_softmax import softmax
from .workload import Array, Shape, Workload, normal, uniform

BLOCKS, VOCABULARY, HEAD = 3, 512, 32

Weights = Mapping[str, Sequence[Array]]
"""For each layer of a block, its matrix or its gain, and its bias."""


def linear(x: Array, matrix: Array, bias: Array) -> Array:
    return x @ matrix + bias


def attention(queries: Array, keys: Array, values: Array) -> Array:
    """The operands are `[batch, head, position, feature]`. A position sees those up to itself."""
    scores = queries @ keys.swapaxes(-1, -2) * (1 / math.sqrt(HEAD))
    visible = np.tri(scores.shape[-1], dtype=np.bool_)
    return softmax(np.where(visible, scores, -np.inf)) @ values


def block(x: Array, weights: Weights) -> Array:
    batch, length, _ = x.shape
    projected = linear(layer_norm(x, *weights["first"]), *weights["project"])
    heads = projected.reshape(batch, length, 3, -1, HEAD).transpose(2, 0, 3, 1, 4)
    mixed = attention(heads[0], heads[1], heads[2]).transpose(0, 2, 1, 3).reshape(x.shape)
    x = x + linear(mixed, *weights["merge"])
    return x + linear(gelu(linear(layer_norm(x, *weights["second"]), *weights["up"])), *weights["down"])


def transformer(
    tokens: NDArray[np.int32],
    words: Array,
    positions: Array,
    blocks: Sequence[Weights],
    norm: Sequence[Array],
) -> Array:
    x: Array = words[tokens] + positions
    for weights in blocks:
        x = block(x, weights)
    return layer_norm(x, *norm) @ words.T


def make_arguments(rng: np.random.Generator, shape: Shape) -> tuple[Any, ...]:
    batch, length, width = shape

    def layer(inputs: int, outputs: int) -> tuple[Array, Array]:
        return normal(rng, (inputs, outputs)) / math.sqrt(inputs), 0.1 * normal(rng, (outputs,))

    def norm() -> tuple[Array, Array]:
        return uniform(rng, 0.5, 1.5, (width,)), 0.1 * normal(rng, (width,))

    multiples = {"project": (1, 3), "merge": (1, 1), "up": (1, 4), "down": (4, 1)}
    blocks = [
        {name: layer(k * width, n * width) for name, (k, n) in multiples.items()}
        | {"first": norm(), "second": norm()}
        for _ in range(BLOCKS)
    ]
    tokens = rng.integers(VOCABULARY, size=(batch, length), dtype=np.int32)
    return tokens, 0.1 * normal(rng, (VOCABULARY, width)), 0.1 * normal(rng, (length, width)), blocks, norm()


WORKLOAD = Workload(
    name="transformer",
    title="Transformer",
    description=(
        "Lasso the attention of one block, both products included, and fuse it: the scores no longer reach "
        "memory. Then fuse each other product with what follows it, and repeat that in the other blocks."
    ),
    function=transformer,
    shapes={"small": (1, 24, 64), "default": (1, 256, 256), "large": (8, 1024, 512)},
    make_arguments=make_arguments,
)
