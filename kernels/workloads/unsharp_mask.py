"""Sharpening a photograph by adding back its difference from a blurred copy."""

from __future__ import annotations

from typing import Any

import numpy as np

from .workload import Array, Shape, Workload


def blur_down(x: Array) -> Array:
    blurred: Array = 0.0625 * (x[:-4] + x[4:]) + 0.25 * (x[1:-3] + x[3:-1]) + 0.375 * x[2:-2]
    return blurred


def blur_across(x: Array) -> Array:
    blurred: Array = 0.0625 * (x[:, :-4] + x[:, 4:]) + 0.25 * (x[:, 1:-3] + x[:, 3:-1]) + 0.375 * x[:, 2:-2]
    return blurred


def unsharp_mask(image: Array, amount: float) -> Array:
    blurred = blur_across(blur_down(np.pad(image, 2, mode="edge")))
    return np.clip(image + amount * (image - blurred), 0.0, 1.0)


def photograph() -> Array:
    """The US Navy's portrait of Grace Hopper (public domain) that Matplotlib ships, in grey from 0 to 1."""
    from matplotlib import cbook, image

    path = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    luminance = image.imread(path) @ np.array([0.299, 0.587, 0.114]) / 255
    return np.asarray(luminance, dtype=np.float32)


def make_arguments(rng: np.random.Generator, shape: Shape) -> tuple[Any, ...]:
    tile = photograph()
    rows, columns = np.arange(shape[0]) % tile.shape[0], np.arange(shape[1]) % tile.shape[1]
    return tile.take(columns, axis=1).take(rows, axis=0), 1.5


WORKLOAD = Workload(
    name="unsharp_mask",
    title="Unsharp mask",
    description=(
        "Fuse each blur on its own, then everything. One kernel moves the fewest bytes, but repeats some "
        "of the first blur for neighbouring pixels: measure which wins on your device."
    ),
    function=unsharp_mask,
    shapes={"small": (256, 256), "default": (1024, 512), "large": (8192, 4096)},
    make_arguments=make_arguments,
)
