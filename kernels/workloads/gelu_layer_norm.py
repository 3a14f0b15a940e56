"""What follows a matrix product in a transformer: bias, GELU, residual and layer norm."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .workload import Array, Shape, Workload, normal, uniform


def gelu(x: Array) -> Array:
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
    activation: Array = 0.5 * x * (1 + np.tanh(inner))
    return activation


def layer_norm(x: Array, gamma: Array, beta: Array) -> Array:
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = (centred * centred).mean(axis=-1, keepdims=True)
    normalised: Array = centred / np.sqrt(variance + 1e-5)
    return normalised * gamma + beta


def gelu_layer_norm(x: Array, bias: Array, residual: Array, gamma: Array, beta: Array) -> Array:
    return layer_norm(gelu(x + bias) + residual, gamma, beta)


def make_arguments(rng: np.random.Generator, shape: Shape) -> tuple[Any, ...]:
    features = shape[-1:]
    x, residual = normal(rng, shape), normal(rng, shape)
    bias, beta = 0.1 * normal(rng, features), 0.1 * normal(rng, features)
    return x, bias, residual, uniform(rng, 0.5, 1.5, features), beta


WORKLOAD = Workload(
    name="gelu_layer_norm",
    title="Bias + GELU + residual + layer norm",
    description=(
        "Lasso the GELU and fuse it, then take in the layer norm too. As one kernel, each row is read "
        "once and stays on the chip through both reductions."
    ),
    function=gelu_layer_norm,
    shapes={"small": (64, 1024), "default": (512, 1024), "large": (16384, 1024)},
    make_arguments=make_arguments,
)
