"""Regression: an MLP learns a surface from noisy samples of it."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..frontends.tracing.random_numbers import random_integers
from .network import Layers, initial_layers, mlp
from .optimiser import Settings, State, descend, initial_state
from .study import Device, Study, relative_error
from .workload import Array, normal, uniform

_SAMPLES, _NOISE = 2**17, 0.05


def train_regression(state: State, points: Array, targets: Array, settings: Settings) -> Any:
    rows = random_integers(state.count, len(points), settings.batch)
    x, y = points[rows].astype(settings.dtype, copy=False), targets[rows]

    def loss(layers: Layers) -> Any:
        return np.mean((mlp(x, layers) - y) ** 2)

    return descend(loss, state, settings)


def surface(points: Array) -> Array:
    """A spiral wave that fades from the middle of the square from -1 to 1."""
    x, y = points[..., :1], points[..., 1:]
    radius = np.hypot(x, y)
    heights: Array = np.sin(9 * radius + 2 * np.arctan2(y, x)) * 5 * radius * np.exp(-2 * radius)
    return heights


def pictures(layers: Layers, pixels: int = 128) -> tuple[Array, Array]:
    """The network's surface and the true one, on a grid that it was not trained on."""
    edge = np.linspace(-1, 1, pixels, dtype=np.float32)
    points = np.stack(np.meshgrid(edge, edge), axis=-1)
    return mlp(points, layers)[..., 0], surface(points)[..., 0]


def prepare(rng: np.random.Generator, settings: Settings) -> tuple[Any, ...]:
    points = uniform(rng, -1, 1, (_SAMPLES, 2))
    targets = surface(points) + _NOISE * normal(rng, (_SAMPLES, 1))
    return initial_state(initial_layers(rng, [2, *[settings.width] * settings.depth, 1])), points, targets


def judge(layers: Layers, _settings: Settings, _device: Device) -> float:
    return relative_error(*pictures(layers))


STUDY = Study(
    name="regression",
    title="Training: regression",
    description=(
        "A whole training step: sampling, the MLP, its backward pass and Adam. Add one layer after another "
        "to the lasso and watch the intensity rise, then fuse everything."
    ),
    step=train_regression,
    sizes={
        "small": Settings(steps=40, batch=256, width=16, depth=2, rate=0.01),
        "default": Settings(steps=1500, batch=4096, width=64, depth=3, rate=0.01),
        "large": Settings(steps=3000, batch=2**18, width=64, depth=4, rate=0.01, half=True),
    },
    prepare=prepare,
    judge=judge,
    unit="%",
)
