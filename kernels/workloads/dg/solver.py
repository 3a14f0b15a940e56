"""A nodal discontinuous Galerkin solver in strong form, for the wave equation and compressible Euler.

A field is `[elements, nodes]`, and its trace on the faces `[elements, 4, face nodes]`. `xp` is NumPy, or a
library like it. This file imports nothing of the project, so that any interpreter can load it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Field: TypeAlias = Any
Fields: TypeAlias = Sequence[Field]

GAMMA = 1.4


class Mesh(NamedTuple):
    """Straight-sided tetrahedra, and the operators of the reference element."""

    derivatives: Fields
    """Along each reference axis, `[nodes, nodes]`."""
    lift: Field
    """`[nodes, 4 * face nodes]`: the face mass matrices, and then the inverse of the volume's."""
    face_nodes: Field
    """`[4, face nodes]`: which of an element's nodes lie on each face."""
    neighbours: Field
    """`[elements, 4, face nodes]`: the node across the face, in a flat field. On a wall, the node itself."""
    walls: Field
    """`[elements, 4, 1]`, true for a face without a neighbour."""
    metric: Sequence[Fields]
    """The slope of each reference coordinate along x, y and z, `[elements, 1]`."""
    normal: Fields
    """Outward, along x, y and z, `[elements, 4, 1]`."""
    face_scale: Field
    """`[elements, 4, 1]`: a face's Jacobian over its element's."""


def dot(a: Fields, b: Fields) -> Field:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def gradient(mesh: Mesh, u: Field) -> Fields:
    slopes = [u @ derivative.T for derivative in mesh.derivatives]
    return [dot(along, slopes) for along in zip(*mesh.metric, strict=True)]


def divergence(mesh: Mesh, flux: Fields) -> Field:
    """The metric is constant in an element, so it can go inside: three products instead of nine."""
    r, s, t = (dot(row, flux) @ d.T for row, d in zip(mesh.metric, mesh.derivatives, strict=True))
    return r + s + t


def inside(mesh: Mesh, state: Fields) -> Fields:
    return [u[:, mesh.face_nodes] for u in state]


def outside(mesh: Mesh, state: Fields) -> Fields:
    return [u.reshape(-1)[mesh.neighbours] for u in state]


def lift(mesh: Mesh, flux: Field) -> Field:
    """A flux on the faces, as a contribution to the volume."""
    return (mesh.face_scale * flux).reshape(len(flux), -1) @ mesh.lift.T


def upwind(mesh: Mesh, state: Fields, xp: Any) -> Fields:
    """The wave's own normal flux, less the upwind flux. The pressure is zero on a wall."""
    (p, *v), (p_out, *v_out) = inside(mesh, state), outside(mesh, state)
    p_jump = p - xp.where(mesh.walls, -p_out, p_out)
    v_jump = dot(mesh.normal, [own - other for own, other in zip(v, v_out, strict=True)])
    incoming = 0.5 * (p_jump - v_jump)
    return [-incoming, *(n * incoming for n in mesh.normal)]


def wave(mesh: Mesh, state: Fields, xp: Any = np) -> Fields:
    """The rates of pressure and velocity: `p_t + div v = 0` and `v_t + grad p = 0`."""
    p, *v = state
    volume = [divergence(mesh, v), *gradient(mesh, p)]
    return [lift(mesh, flux) - term for flux, term in zip(upwind(mesh, state, xp), volume, strict=True)]


def primitives(state: Fields) -> tuple[Fields, Field]:
    """Velocity and pressure."""
    density, *momentum, energy = state
    volume = 1 / density
    velocity = [m * volume for m in momentum]
    return velocity, (GAMMA - 1) * (energy - 0.5 * dot(momentum, velocity))


def flux_along(direction: Fields, state: Fields, velocity: Fields, pressure: Field) -> Fields:
    _, *momentum, energy = state
    speed = dot(direction, velocity)
    carried = [m * speed + n * pressure for m, n in zip(momentum, direction, strict=True)]
    return [dot(direction, momentum), *carried, (energy + pressure) * speed]


def side(mesh: Mesh, trace: Fields, xp: Any) -> tuple[Fields, Field]:
    """The normal flux on one side of the faces, and the speed of its fastest wave."""
    velocity, pressure = primitives(trace)
    fastest = xp.abs(dot(mesh.normal, velocity)) + xp.sqrt(GAMMA * pressure / trace[0])
    return flux_along(mesh.normal, trace, velocity, pressure), fastest


def rusanov(mesh: Mesh, state: Fields, xp: Any) -> Fields:
    """The gas's own normal flux, less Rusanov's."""
    own, other = inside(mesh, state), outside(mesh, state)
    (own_flux, own_speed), (other_flux, other_speed) = side(mesh, own, xp), side(mesh, other, xp)
    speed = xp.maximum(own_speed, other_speed)
    sides = zip(own_flux, other_flux, own, other, strict=True)
    return [0.5 * (f - f_out + speed * (u_out - u)) for f, f_out, u, u_out in sides]


def flux_divergence(mesh: Mesh, state: Fields) -> Fields:
    velocity, pressure = primitives(state)
    r, s, t = (
        [flux @ derivative.T for flux in flux_along(row, state, velocity, pressure)]
        for row, derivative in zip(mesh.metric, mesh.derivatives, strict=True)
    )
    return [a + b + c for a, b, c in zip(r, s, t, strict=True)]


def euler(mesh: Mesh, state: Fields, xp: Any = np) -> Fields:
    """The rates of density, momentum and energy of an ideal gas, on a periodic mesh."""
    volume = flux_divergence(mesh, state)
    return [lift(mesh, flux) - term for flux, term in zip(rusanov(mesh, state, xp), volume, strict=True)]


def advance(state: Fields, rates: Fields, dt: float) -> Fields:
    return [u + dt * rate for u, rate in zip(state, rates, strict=True)]


def runge_kutta(
    equation: Callable[..., Fields], mesh: Mesh, state: Fields, dt: float, xp: Any = np
) -> Fields:
    """One step of the classical method of order four."""
    stage, result = state, state
    for weight, ahead in ((1 / 6, 1 / 2), (1 / 3, 1 / 2), (1 / 3, 1), (1 / 6, 0)):
        rates = equation(mesh, stage, xp)
        result = advance(result, rates, weight * dt)
        if ahead:
            stage = advance(state, rates, ahead * dt)
    return result
