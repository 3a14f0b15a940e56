"""A physics-informed network for the incompressible Navier-Stokes equations on a periodic square.

It is given the velocity at time zero and the equations. The exact Taylor-Green vortex only judges it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..api.gradients import grad
from ..frontends.tracing.random_numbers import random_uniform
from .network import Layers, initial_layers, mlp
from .optimiser import Settings, State, descend, initial_state
from .study import Device, Study, relative_error
from .workload import Array

VISCOSITY, DURATION = 0.1, 2.0

Field = Callable[[Array], Array]
"""From rows of x, y and t to rows of the velocity's two components and the pressure."""
Quantities = Callable[[Array], dict[str, Array]]


def train_vortex(state: State, settings: Settings) -> Any:
    extents = np.array([2 * np.pi, 2 * np.pi, DURATION], np.float32)
    points = random_uniform(state.count, (settings.batch, 3)) * extents
    starts = points * np.array([1, 1, 0], np.float32)

    def loss(layers: Layers) -> Any:
        field = partial(flow, layers=layers)
        mismatch = field(starts)[:, :2] - initial_velocity(starts)
        return np.mean(residuals(field, points) ** 2) + np.mean(mismatch**2)

    return descend(loss, state, settings)


def flow(points: Array, layers: Layers) -> Array:
    """The network sees x and y through a sine and a cosine, so it is periodic whatever its weights."""
    place, time = points[:, :2], points[:, 2:]
    return mlp(np.concatenate([np.sin(place), np.cos(place), time / DURATION], axis=1), layers, np.tanh)


def differentiated(field: Quantities, name: str) -> Quantities:
    """The same quantities, and the derivatives of one of them: `u` adds `u_x`, `u_y` and `u_t`."""

    def total(points: Array) -> tuple[Any, dict[str, Array]]:
        values = field(points)
        return values[name].sum(), values  # Rows are independent, so the sum's gradient holds each row's.

    def extended(points: Array) -> dict[str, Array]:
        slopes, values = grad(total, has_aux=True)(points)
        return {**values, **{f"{name}_{axis}": slopes[:, k] for k, axis in enumerate("xyt")}}

    return extended


def residuals(field: Field, points: Array) -> Array:
    """What is left of the two momentum equations and of continuity, in three columns."""
    quantities: Quantities = lambda at: dict(zip("uvp", field(at).T, strict=True))  # noqa: E731
    for name in ("u", "v", "p", "u_x", "u_y", "v_x", "v_y"):
        quantities = differentiated(quantities, name)
    q = SimpleNamespace(**quantities(points))
    along_x = q.u_t + q.u * q.u_x + q.v * q.u_y + q.p_x - VISCOSITY * (q.u_x_x + q.u_y_y)
    along_y = q.v_t + q.u * q.v_x + q.v * q.v_y + q.p_y - VISCOSITY * (q.v_x_x + q.v_y_y)
    return np.stack([along_x, along_y, q.u_x + q.v_y], axis=1)


def initial_velocity(points: Array) -> Array:
    x, y = points[:, 0], points[:, 1]
    return np.stack([np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y)], axis=1)


def taylor_green(points: Array) -> Array:
    """The exact solution."""
    x, y, decay = points[:, :1], points[:, 1:2], np.exp(-2 * VISCOSITY * points[:, 2:])
    pressure = (np.cos(2 * x) + np.cos(2 * y)) / 4 * decay**2
    return np.concatenate([initial_velocity(points) * decay, pressure], axis=1)


def snapshots(layers: Layers, times: int = 9, pixels: int = 64) -> tuple[Array, Array]:
    """The network's fields and the exact ones, by time, y, x and column.

    The equations fix the pressure only up to a constant at each time, so its mean is taken out.
    """
    edge = np.linspace(0, 2 * np.pi, pixels, endpoint=False, dtype=np.float32)
    t, y, x = np.meshgrid(np.linspace(0, DURATION, times, dtype=np.float32), edge, edge, indexing="ij")
    points = np.stack([x, y, t], axis=-1)
    learnt = flow(points.reshape(-1, 3), layers).reshape(points.shape)
    learnt[..., 2] -= learnt[..., 2].mean(axis=(1, 2), keepdims=True)
    return learnt, taylor_green(points.reshape(-1, 3)).reshape(points.shape)


def errors(layers: Layers) -> dict[str, float]:
    """Of each field over all of space and time, in per cent."""
    learnt, exact = snapshots(layers)
    return {name: relative_error(learnt[..., k], exact[..., k]) for k, name in enumerate("uvp")}


def prepare(rng: np.random.Generator, settings: Settings) -> tuple[Any, ...]:
    return (initial_state(initial_layers(rng, [5, *[settings.width] * settings.depth, 3], gain=1.0)),)


def judge(layers: Layers, _settings: Settings, _device: Device) -> float:
    return max(errors(layers).values())


STUDY = Study(
    name="vortex",
    title="Training: Navier-Stokes",
    description=(
        "A physics-informed network. Its loss holds second derivatives, so the step differentiates three "
        "times. All of it is still local to a row, and fuses into one chain."
    ),
    step=train_vortex,
    sizes={
        "small": Settings(steps=40, batch=96, width=16, depth=1, rate=0.01),
        "default": Settings(steps=15000, batch=192, width=32, depth=2, rate=0.01),
        "large": Settings(steps=4000, batch=2**13, width=64, depth=2, rate=0.01),
    },
    prepare=prepare,
    judge=judge,
    unit="%",
)
