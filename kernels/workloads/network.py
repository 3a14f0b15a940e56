"""The multilayer perceptron of the case studies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from .workload import Array, normal

Layers = list[tuple[Array, Array]]
"""The weights and the bias of each layer, in float32."""
Activation = Callable[[Array], Array]


def relu(x: Array) -> Array:
    return np.maximum(x, 0)


def layer(x: Array, weights: Array, bias: Array, activation: Activation | None) -> Array:
    """It computes in the dtype of `x`. The gradients of the weights are float32 all the same."""
    y = x @ weights.astype(x.dtype, copy=False) + bias.astype(x.dtype, copy=False)
    return activation(y) if activation else y


def mlp(x: Array, layers: Layers, activation: Activation = relu) -> Array:
    """The last layer is linear."""
    for number, (weights, bias) in enumerate(layers, 1):
        x = layer(x, weights, bias, activation if number < len(layers) else None)
    return x


def initial_layers(rng: np.random.Generator, widths: Sequence[int], gain: float = 2.0) -> Layers:
    """A weight's variance is `gain` over its layer's inputs: 2 suits `relu`, and 1 `tanh`."""
    return [
        ((gain / inputs) ** 0.5 * normal(rng, (inputs, outputs)), np.zeros(outputs, np.float32))
        for inputs, outputs in pairwise(widths)
    ]
