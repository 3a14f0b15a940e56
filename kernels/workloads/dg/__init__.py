"""Discontinuous Galerkin on tetrahedra: time steps of the wave equation and of compressible Euler."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..workload import Shape, Workload
from .problem import Problem, time_steps
from .solver import Fields, Mesh, euler, wave

_SIZES = {"small": (2, 2), "default": (6, 3), "large": (16, 4)}
"""Cells along an edge, and the order."""
_STEPS = 2


def wave_steps(mesh: Mesh, state: Fields, dt: float, steps: int) -> Fields:
    return time_steps(wave, mesh, state, dt, steps)


def euler_steps(mesh: Mesh, state: Fields, dt: float, steps: int) -> Fields:
    return time_steps(euler, mesh, state, dt, steps)


def _shape(cells: int, order: int) -> Shape:
    return 6 * cells**3, (order + 1) * (order + 2) * (order + 3) // 6


def _arguments(equation: str, rng: np.random.Generator, shape: Shape) -> tuple[Any, ...]:
    problem = Problem(equation, *next(size for size in _SIZES.values() if _shape(*size) == shape))
    return problem.mesh, problem.exact(0.1), problem.dt, _STEPS


WAVE = Workload(
    name="dg_wave",
    title="DG wave equation",
    description=(
        "Runge-Kutta steps on tetrahedra. The four fields are independent for long stretches, which several "
        "queues can use. A whole stage fuses into one kernel; two cannot, since faces read their neighbours."
    ),
    function=wave_steps,
    shapes={name: _shape(*size) for name, size in _SIZES.items()},
    make_arguments=partial(_arguments, "wave"),
)
EULER = Workload(
    name="dg_euler",
    title="DG Euler equations",
    description=(
        "Runge-Kutta steps of a compressible gas on tetrahedra, with Rusanov's flux. Compare several queues "
        "with the automatic plan, which makes one kernel of each stage's twenty products and their fluxes."
    ),
    function=euler_steps,
    shapes=WAVE.shapes,
    make_arguments=partial(_arguments, "euler"),
)

__all__ = ["EULER", "WAVE", "Problem"]
