"""An equation on a mesh, with an exact solution to start from and to compare with."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...api.repeat import repeat
from ...errors import ArgumentError
from ...frontends.tracing import trace
from ...graph.graph import Graph
from ..workload import Array
from .meshing import discretise, reference_element
from .solver import GAMMA, Fields, Mesh, euler, runge_kutta, wave

_MOST_CELLS, _HIGHEST_ORDER = 64, 8
_AMPLITUDE, _WIND = 0.01, (0.5, 0.3, -0.2)


def standing_wave(points: Array, time: float) -> Fields:
    """The lowest mode of a cube whose walls hold no pressure."""
    sines, cosines, phase = np.sin(np.pi * points), np.cos(np.pi * points), math.sqrt(3) * np.pi * time
    slopes = [cosines[axis] * sines[axis - 1] * sines[axis - 2] for axis in range(3)]
    return [sines.prod(axis=0) * math.cos(phase), *(-s * math.sin(phase) / math.sqrt(3) for s in slopes)]


def steepening_wave(points: Array, time: float) -> Fields:
    """Riemann's simple wave, along the cube's diagonal in a wind. It breaks at time 7.6."""
    distance, speed = points.sum(axis=0) / math.sqrt(3), np.zeros(points.shape[1:])
    drift = 1 + sum(_WIND) / math.sqrt(3)
    wavenumber, steepening = 2 * np.pi * math.sqrt(3), (GAMMA + 1) / 2 * time
    for _ in range(6):  # Newton's method finds where each characteristic began.
        phase = wavenumber * (distance - drift * time - steepening * speed)
        slope = 1 + _AMPLITUDE * wavenumber * steepening * np.cos(phase)
        speed = speed - (speed - _AMPLITUDE * np.sin(phase)) / slope
    density = (1 + (GAMMA - 1) / 2 * speed) ** (2 / (GAMMA - 1))
    velocity = [wind + speed / math.sqrt(3) for wind in _WIND]
    energy = density**GAMMA / (GAMMA * (GAMMA - 1)) + 0.5 * density * sum(v * v for v in velocity)
    return [density, *(density * v for v in velocity), energy]


def time_steps(equation: Callable[..., Fields], mesh: Mesh, state: Fields, dt: float, steps: int) -> Fields:
    fields: Fields = list(state)
    return repeat(lambda state: runge_kutta(equation, mesh, state, dt), fields, steps)


class Equation(NamedTuple):
    rates: Callable[..., Fields]
    solution: Callable[[Array, float], Fields]
    periodic: bool
    fastest: float


EQUATIONS = {
    "wave": Equation(wave, standing_wave, False, 1.0),
    "euler": Equation(euler, steepening_wave, True, 1.65),
}


class Problem:
    """`wave` or `euler` on `6 * cells**3` tetrahedra, with polynomials of degree `order`."""

    def __init__(self, equation: str, cells: int, order: int) -> None:
        if equation not in EQUATIONS:
            raise ArgumentError(f"There is no equation {equation!r}. Choose from {', '.join(EQUATIONS)}.")
        for name, value, most in (("cells", cells, _MOST_CELLS), ("order", order, _HIGHEST_ORDER)):
            if not isinstance(value, int | np.integer) or not 1 <= value <= most:
                raise ArgumentError(f"{name} must be an integer from 1 to {most}, not {value!r}.")
        self.equation, self._element = EQUATIONS[equation], reference_element(int(order))
        self.mesh, self.points, self._jacobians = discretise(cells, self._element, self.equation.periodic)
        self.dt: float = 1.4 / (float(self.mesh.face_scale.max()) * self.equation.fastest * (order + 1) ** 2)
        """A stable time step."""

    def exact(self, time: float = 0.0) -> Fields:
        """The state at the nodes."""
        return self.equation.solution(self.points, time)

    def advance(self, state: Fields, dt: float, steps: int) -> Fields:
        return time_steps(self.equation.rates, self.mesh, state, dt, steps)

    def graph(self, steps: int = 1) -> Graph:
        """Of `advance`, with the mesh as a constant. Its programs take any number of steps; `steps` is that
        of the example, which `verify`, `measure` and `predict` use."""
        return trace(self.advance, self.exact(), self.dt, steps)

    def error(self, state: Fields, time: float) -> float:
        """The L2 norm, over all fields, of the difference from the exact solution's interpolant."""
        differences = np.array(state) - self.exact(time)
        squares = ((differences @ self._element.mass) * differences).sum(axis=(0, 2))
        return math.sqrt(squares @ self._jacobians)

    def solve(self, advance: Callable[[Fields, float, int], Fields], time: float) -> Fields:
        """The state at a time, by one call of `advance` or of a program made from it."""
        if not isinstance(time, int | float | np.floating) or not 0 < time < math.inf:
            raise ArgumentError(f"time must be a positive number, not {time!r}.")
        steps = math.ceil(time / self.dt)
        return advance(self.exact(), time / steps, steps)
