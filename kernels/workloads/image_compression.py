"""Image compression: a hash encoding and a small MLP learn a photograph, and are stored in its place."""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..api.jit import jit
from ..frontends.tracing.random_numbers import random_integers
from .encoding import FEATURES, Grids, hash_encoder, initial_table
from .network import initial_layers, mlp
from .optimiser import Settings, State, descend, initial_state, leaves, mapped
from .study import Device, Study, psnr
from .workload import Array

ENTRIES = {
    "small": (2**7, 2**8),
    "default": [2**n for n in range(10, 15)],
    "large": [2**n for n in range(10, 17)],
}
"""The sizes of table to compare."""
_STEPS_PER_DEVIATION = 6
"""How finely a level's features are rounded for storing."""


@dataclass(frozen=True, kw_only=True)
class ImageSettings(Settings):
    grids: Grids


def train_image(state: State, photo: NDArray[np.uint8], settings: ImageSettings) -> Any:
    height, width, _ = photo.shape
    rows = random_integers(state.count, height, settings.batch, stream=0)
    columns = random_integers(state.count, width, settings.batch, stream=1)
    points, wanted = centres(rows, columns, max(height, width)), photo[rows, columns] / np.float32(255)

    def loss(parameters: dict[str, Any]) -> Any:
        return np.mean((colours(points, parameters, settings) - wanted) ** 2)

    return descend(loss, state, settings)


def centres(rows: NDArray[np.int32], columns: NDArray[np.int32], edge: int) -> Array:
    """Of pixels, in the unit square."""
    return (np.stack([columns, rows], axis=1).astype(np.float32) + 0.5) / edge


def colours(points: Array, parameters: dict[str, Any], settings: ImageSettings) -> Array:
    table = parameters["table"].astype(settings.dtype, copy=False)
    return mlp(hash_encoder(points, table, settings.grids), parameters["layers"])


@cache
def photograph() -> NDArray[np.uint8]:
    """The portrait of Grace Hopper in Matplotlib's sample data, 600 by 512 pixels."""
    from matplotlib import cbook, image  # Slow to import, and only this needs it.

    return np.asarray(image.imread(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)), np.uint8)


def compress(parameters: dict[str, Any], settings: ImageSettings) -> bytes:
    """Deflated: each level's scale and the layers in float16, then the table in steps of those scales."""
    table = parameters["table"].reshape(settings.grids.levels, -1)
    scales = np.maximum(table.std(axis=1) / _STEPS_PER_DEVIATION, 1e-4).astype(np.float16)
    floats = np.concatenate([array.ravel() for array in (scales, *leaves(parameters["layers"]))])
    steps = np.rint(table / scales[:, None]).clip(-127, 127).astype(np.int8)
    return zlib.compress(floats.astype("<f2").tobytes() + steps.tobytes(), 9)


def decompress(data: bytes, settings: ImageSettings, device: Device = None) -> Array:
    """The picture, from nothing but the bytes and the settings."""
    raw, levels = zlib.decompress(data), settings.grids.levels
    split = len(raw) - levels * settings.grids.entries * FEATURES
    floats = iter(np.frombuffer(raw[:split], "<f2"))
    scales = np.fromiter(floats, np.float32, levels)
    layers = mapped(
        lambda like: np.fromiter(floats, np.float32, like.size).reshape(like.shape),
        initial_layers(np.random.default_rng(0), _widths(settings)),
    )
    table = np.frombuffer(raw[split:], np.int8).reshape(levels, -1) * scales[:, None]

    shape = photograph().shape
    rows, columns = np.indices(shape[:2], np.int32).reshape(2, -1)
    parameters = {"table": table.reshape(-1, FEATURES), "layers": layers}
    pixels = jit(colours, device=device)(centres(rows, columns, max(shape)), parameters, settings)
    picture: Array = np.clip(pixels.astype(np.float32), 0, 1).reshape(shape)
    return picture


def with_entries(settings: ImageSettings, entries: int) -> ImageSettings:
    return replace(settings, grids=replace(settings.grids, entries=entries))


def _widths(settings: ImageSettings) -> list[int]:
    return [settings.grids.levels * FEATURES, *[settings.width] * settings.depth, 3]


def prepare(rng: np.random.Generator, settings: ImageSettings) -> tuple[Any, ...]:
    parameters = {
        "table": initial_table(rng, settings.grids),
        "layers": initial_layers(rng, _widths(settings)),
    }
    return initial_state(parameters), photograph().copy()


def judge(parameters: dict[str, Any], settings: ImageSettings, device: Device) -> float:
    picture = decompress(compress(parameters, settings), settings, device)
    return psnr(picture, photograph() / np.float32(255))


STUDY = Study(
    name="image_compression",
    title="Training: image compression",
    description=(
        "A hash encoding and an MLP learn a photograph. Fuse everything: the gathers become the start of the "
        "chain, and the scatter-adds of their gradient its end."
    ),
    step=train_image,
    sizes={
        "small": ImageSettings(
            steps=30, batch=512, width=16, depth=1, rate=0.02, grids=Grids(4, 2**8, 8, 64)
        ),
        "default": ImageSettings(
            steps=1500, batch=4096, width=32, depth=2, rate=0.02, grids=Grids(8, 2**13, 32, 600)
        ),
        "large": ImageSettings(
            steps=3000, batch=2**17, width=64, depth=2, rate=0.02, half=True, grids=Grids(8, 2**14, 32, 600)
        ),
    },
    prepare=prepare,
    judge=judge,
    unit="dB",
)
