"""Calibrating many spectra with one costly response curve: a case where fusing loses."""

from __future__ import annotations

from typing import Any

import numpy as np

from .workload import Array, Shape, Workload, uniform


def response(microns: Array) -> Array:
    """Sunlight at 5772 K, dimmed by air and haze, with the fringes of a thin detector."""
    sunlight = microns**-5.0 / np.expm1(14388 / 5772 / microns)
    depth = 0.0088 * microns**-4.05 + 0.1 * microns**-1.3
    fringes = 1 + 0.05 * np.sin(20 / microns)
    curve: Array = sunlight * np.exp(-1.5 * depth) * fringes
    return curve


def calibrate(spectra: Array, microns: Array) -> Array:
    return spectra / response(microns)


def make_arguments(rng: np.random.Generator, shape: Shape) -> tuple[Any, ...]:
    return uniform(rng, 0.01, 0.2, shape), np.linspace(0.4, 1.0, shape[-1], dtype=np.float32)


WORKLOAD = Workload(
    name="calibration",
    title="Spectral calibration (fusing loses)",
    description=(
        "Fuse everything, and it gets slower: the costly response curve is computed again for every "
        "spectrum. Undo, and fuse only the nodes named response."
    ),
    function=calibrate,
    shapes={"small": (64, 1024), "default": (1024, 1024), "large": (32768, 1024)},
    make_arguments=make_arguments,
)
