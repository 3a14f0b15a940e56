"""Regression: an MLP learns a surface from noisy samples of it."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

from ..frontends.tracing import trace
from ..frontends.tracing.random_numbers import random_integers
from ..planning.plan import Plan
from .network import Layers, initial_layers, mlp
from .optimiser import Settings, State, descend, initial_state, mapped
from .study import Device, Study, relative_error
from .workload import Array, normal, uniform

SWEEPS = {
    "small": {"width": (16, 24), "depth": (1, 2), "batch": (128, 256)},
    "default": {"width": (16, 32, 64, 128), "depth": (1, 2, 3, 6), "batch": (128, 512, 2048, 8192)},
    "large": {"width": (16, 32, 64, 128), "depth": (1, 2, 4, 8), "batch": (2**12, 2**15, 2**18, 2**21)},
}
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


def inference_plans(settings: Settings, device: Device = None) -> dict[str, Plan]:
    """The network alone: unfused, and with ever more layers in one kernel and the others in one each."""
    state, *_ = prepare(np.random.default_rng(0), settings)
    layers = mapped(lambda array: array.astype(settings.dtype), state.parameters)
    points = uniform(np.random.default_rng(1), -1, 1, (settings.batch, 2)).astype(settings.dtype)
    unfused = Plan(trace(mlp, points, layers), device)
    scopes = [f"layer.{number}/*" for number in range(len(layers))]
    plans = {"unfused": unfused}
    for count in range(1, len(layers) + 1):
        plans[str(count)] = reduce(Plan.fuse, scopes[count:], unfused.fuse(*scopes[:count]))
    return plans


def training_plans(settings: Settings, device: Device = None) -> dict[str, Plan]:
    return {name: STUDY.plan(settings, fused=name == "fused", device=device) for name in ("unfused", "fused")}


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
        "small": Settings(steps=60, batch=256, width=16, depth=2, rate=0.02),
        "default": Settings(steps=3000, batch=2048, width=64, depth=3, rate=0.01),
        "large": Settings(steps=3000, batch=2**18, width=64, depth=4, rate=0.01, half=True),
    },
    prepare=prepare,
    judge=judge,
    unit="%",
)
