"""One step of the Adam optimiser, in place."""

from __future__ import annotations

from typing import Any

import numpy as np

from .workload import Array, Shape, Workload, normal, uniform


def adam_step(
    weights: Array,
    gradient: Array,
    m: Array,
    v: Array,
    step: int,
    rate: float,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> None:
    m *= beta1
    m += (1 - beta1) * gradient
    v *= beta2
    v += (1 - beta2) * gradient * gradient
    m_hat = m / (1 - beta1**step)
    v_hat = v / (1 - beta2**step)
    weights -= rate * m_hat / (np.sqrt(v_hat) + epsilon)


def make_arguments(rng: np.random.Generator, shape: Shape) -> tuple[Any, ...]:
    # Under a gradient of zero, repeated steps would shrink the moments to denormals, which are slow.
    gradient = np.copysign(uniform(rng, 0.01, 1, shape), normal(rng, shape))
    weights, m, v = 0.02 * normal(rng, shape), 0.1 * normal(rng, shape), uniform(rng, 0.001, 0.01, shape)
    return weights, gradient, m, v, 10, 1e-3, 0.9, 0.999, 1e-8


WORKLOAD = Workload(
    name="adam",
    title="Adam step",
    description=(
        "Fuse everything: one kernel updates three arrays in place. The hyper-parameters are run-time "
        "values, so a new learning rate builds nothing."
    ),
    function=adam_step,
    shapes={"small": (2**16,), "default": (2**20,), "large": (2**24,)},
    make_arguments=make_arguments,
)
