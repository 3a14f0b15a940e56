"""Cuts the unit cube into tetrahedra, and gives them their nodes and operators."""

from __future__ import annotations

from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..workload import Array
from .solver import Mesh

Integers = NDArray[np.integer[Any]]

_OTHERS = np.array([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])
"""The vertices of each face. A face has the number of the vertex that it lacks."""
_ASKEW = np.array([1, np.exp(1), np.pi**2])
"""A direction along which no two nodes of a face are level."""
_BEND = 0.03


class Element(NamedTuple):
    """The reference tetrahedron."""

    barycentric: Array
    """`[nodes, 4]`."""
    mass: Array
    derivatives: tuple[Array, ...]
    lift: Array
    face_nodes: Integers


def reference_element(order: int) -> Element:
    import modepy

    def basis(dimensions: int) -> Any:
        return modepy.orthonormal_basis_for_space(modepy.PN(dimensions, order), modepy.Simplex(dimensions))

    nodes = modepy.warp_and_blend_nodes(3, order)
    barycentric = np.column_stack([-(1 + nodes.sum(axis=0)), *(1 + nodes)]) / 2
    face_nodes = np.array([np.flatnonzero(np.abs(weights) < 1e-10) for weights in barycentric.T], np.int32)
    mass, face_mass = modepy.mass_matrix(basis(3), nodes), np.zeros((len(barycentric), *face_nodes.shape))
    for face, own in enumerate(face_nodes):
        on_triangle = 2 * barycentric[own][:, _OTHERS[face, 1:]].T - 1
        face_mass[own, face] = modepy.mass_matrix(basis(2), on_triangle)
    lift = np.linalg.solve(mass, face_mass.reshape(len(mass), -1))
    derivatives = tuple(np.ascontiguousarray(each) for each in modepy.diff_matrices(basis(3), nodes))
    return Element(barycentric, mass, derivatives, lift, face_nodes)


def discretise(cells: int, element: Element, periodic: bool) -> tuple[Mesh, Array, Array]:
    """Six tetrahedra in each of `cells**3` bent cubes; their nodes, `[3, elements, nodes]`; and their
    Jacobians."""
    steps = np.eye(3, dtype=int)
    paths = np.array([np.cumsum([0 * steps[0], *turns], axis=0) for turns in permutations(steps)])
    lattice = (np.indices((cells,) * 3).reshape(3, -1).T[:, None, None] + paths).reshape(-1, 4, 3)
    waves = np.sin(2 * np.pi * lattice / cells)
    vertices = lattice / cells + _BEND * waves * np.roll(waves, 1, axis=-1)  # The cube's sides stay flat.

    edges = (vertices[:, 1:] - vertices[:, :1]).transpose(0, 2, 1) / 2
    metric = np.linalg.inv(edges)
    outward = np.concatenate([metric.sum(axis=1, keepdims=True), -metric], axis=1)
    face_scale = np.linalg.norm(outward, axis=-1, keepdims=True)
    neighbours, walls = _connect(lattice, element, cells if periodic else cells + 1)
    mesh = Mesh(
        element.derivatives,
        element.lift,
        element.face_nodes,
        neighbours,
        walls,
        tuple(tuple(metric[:, r, x, None].copy() for x in range(3)) for r in range(3)),
        tuple(outward[..., x, None] / face_scale for x in range(3)),
        face_scale,
    )
    points = np.ascontiguousarray((element.barycentric @ vertices).transpose(2, 0, 1))
    return mesh, points, np.abs(np.linalg.det(edges))


def _connect(lattice: Integers, element: Element, period: int) -> tuple[Integers, NDArray[np.bool_]]:
    """Faces meet if their centres do. Their nodes then match in the order of their heights."""
    centres = lattice[:, _OTHERS].sum(axis=2).reshape(-1, 3) % (3 * period)
    keys = np.asarray(np.ravel_multi_index(tuple(centres.T), (3 * period,) * 3))
    order, across = np.argsort(keys), np.arange(len(keys))
    pairs = np.flatnonzero(np.diff(keys[order]) == 0)
    across[order[pairs]], across[order[pairs + 1]] = order[pairs + 1], order[pairs]

    heights = (lattice @ _ASKEW) @ element.barycentric.T
    nodes = np.arange(heights.size, dtype=np.int32).reshape(heights.shape)[:, element.face_nodes]
    nodes = nodes.reshape(len(keys), -1)
    ranked = np.argsort(heights.ravel()[nodes], axis=1)
    neighbours = np.empty_like(nodes)
    np.put_along_axis(neighbours, ranked, np.take_along_axis(nodes, ranked, axis=1)[across], axis=1)
    return neighbours.reshape(len(lattice), 4, -1), (across == np.arange(len(keys))).reshape(-1, 4, 1)
