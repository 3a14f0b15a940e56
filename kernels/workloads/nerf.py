"""A neural radiance field: it learns a scene from pictures, and is judged from a new viewpoint."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..api.jit import jit
from ..frontends.tracing.random_numbers import random_integers, random_uniform
from . import scene
from .encoding import FEATURES, Grids, hash_encoder, initial_table
from .network import initial_layers, mlp
from .optimiser import Settings, State, descend, initial_state
from .study import Device, Study, psnr
from .workload import Array

HELD_OUT = scene.camera(0.2, 0.7)
_GEOMETRY = 16
"""What the first network tells the second of a point. The first of these numbers gives the density."""


@dataclass(frozen=True, kw_only=True)
class NerfSettings(Settings):
    """The batch is of rays."""

    samples: int
    """Along each ray."""
    grids: Grids
    views: int
    pixels: int
    """Along a picture's edge."""


def train_nerf(state: State, cameras: Array, pictures: Array, settings: NerfSettings) -> Any:
    origins, ways, wanted = pick_rays(state.count, cameras, pictures, settings.batch)
    jitter = random_uniform(state.count, (settings.batch, settings.samples), stream=3)
    points, spacing = ray_sampler(origins, ways, jitter)

    def loss(parameters: dict[str, Any]) -> Any:
        density, colour = radiance_field(points, ways, parameters, settings)
        return np.mean((volume_rendering(density, colour, spacing)[0] - wanted) ** 2)

    return descend(loss, state, settings)


def pick_rays(count: Any, cameras: Array, pictures: Array, rays: int) -> tuple[Array, Array, Array]:
    """The origins, directions and colours of random pixels."""
    views, pixels, _, _ = pictures.shape
    view, row, column = (random_integers(count, n, rays, k) for k, n in enumerate((views, pixels, pixels)))
    across, down = ((index[:, None].astype(np.float32) + 0.5) / pixels for index in (column, row))
    chosen = cameras[view]
    return chosen[:, 0], scene.directions(chosen, across, down), pictures[view, row, column]


def ray_sampler(origins: Array, ways: Array, jitter: Array) -> tuple[Array, Array]:
    """One point in each of a ray's equal stretches within the scene, in the unit cube; and their length."""
    samples = jitter.shape[1]
    near, far = scene.crossing(origins, ways, scene.BOUNDS)
    spacing = (far - near) / samples
    distances = near + spacing * (np.arange(samples, dtype=np.float32) + jitter)
    points = origins[:, None] + distances[..., None] * ways[:, None]
    return np.clip((points + 1) / 2, 0, 1), spacing


def radiance_field(
    points: Array, ways: Array, parameters: dict[str, Any], settings: NerfSettings
) -> tuple[Array, Array]:
    """The density at each point of each ray, and its colour as seen along the ray."""
    table = parameters["table"].astype(settings.dtype, copy=False)
    geometry = mlp(hash_encoder(points.reshape(-1, 3), table, settings.grids), parameters["geometry"])
    seen_along = np.broadcast_to(ways[:, None], points.shape).reshape(-1, 3).astype(table.dtype, copy=False)
    shades = mlp(np.concatenate([geometry, seen_along], axis=1), parameters["colour"])
    density = np.exp(np.minimum(geometry[:, 0].astype(np.float32, copy=False), 10))
    colour = 0.5 + 0.5 * np.tanh(shades.astype(np.float32, copy=False))
    return density.reshape(points.shape[:2]), colour.reshape(points.shape)


def volume_rendering(density: Array, colour: Array, spacing: Array) -> tuple[Array, Array]:
    """Each ray's colour before a white background, and the share of it that comes from each stretch."""
    clarity = np.exp(-density * spacing)
    passing = np.cumprod(clarity, axis=1)
    reaching = np.concatenate([np.ones_like(passing[:, :1]), passing[:, :-1]], axis=1)
    weights = reaching * (1 - clarity)
    return 1 - (weights[..., None] * (1 - colour)).sum(axis=1), weights


def render_rays(
    origins: Array, ways: Array, parameters: dict[str, Any], settings: NerfSettings
) -> tuple[Array, Array]:
    """Their colours, and the distances at which half their light is stopped: NaN if it never is."""
    middles = np.full((len(ways), settings.samples), 0.5, np.float32)
    points, spacing = ray_sampler(origins, ways, middles)
    colours, weights = volume_rendering(*radiance_field(points, ways, parameters, settings), spacing)
    clear = (np.cumsum(weights, axis=1) < 0.5).sum(axis=1, keepdims=True, dtype=np.float32)
    depths = scene.crossing(origins, ways, scene.BOUNDS)[0] + (clear + 0.5) * spacing
    return colours, np.where(clear < settings.samples, depths, np.nan)


def render(
    parameters: dict[str, Any], settings: NerfSettings, cameras: Array, device: Device = None
) -> tuple[Array, Array]:
    """For each camera, a picture and a depth map."""
    pixels, function = settings.pixels, jit(render_rays, device=device)
    down, across = (np.indices((pixels, pixels), np.float32).reshape(2, -1, 1) + 0.5) / pixels
    found = []
    for camera in cameras:
        ways = scene.directions(camera, across, down)
        found.append(function(np.tile(camera[0], (len(ways), 1)), ways, parameters, settings))
    colours, depths = map(np.array, zip(*found, strict=True))
    return colours.reshape(-1, pixels, pixels, 3), depths.reshape(-1, pixels, pixels)


def prepare(rng: np.random.Generator, settings: NerfSettings) -> tuple[Any, ...]:
    encoded, hidden = settings.grids.levels * FEATURES, [settings.width] * settings.depth
    parameters = {
        "table": initial_table(rng, settings.grids),
        "geometry": initial_layers(rng, [encoded, *hidden, _GEOMETRY]),
        "colour": initial_layers(rng, [_GEOMETRY + 3, *hidden, 3]),
    }
    return initial_state(parameters), *map(np.copy, scene.views(settings.views, settings.pixels))


def judge(parameters: dict[str, Any], settings: NerfSettings, device: Device) -> float:
    pictures, _ = render(parameters, settings, HELD_OUT[None], device)
    return psnr(pictures[0], scene.photograph(HELD_OUT, settings.pixels))


STUDY = Study(
    name="nerf",
    title="Training: NeRF",
    description=(
        "A ray sampler, a hash encoder, two MLPs and volume rendering. The field works point by point and "
        "the rendering ray by ray, so a block of whole rays can go through all of it in one chain."
    ),
    step=train_nerf,
    sizes={
        "small": NerfSettings(
            steps=30,
            batch=48,
            width=16,
            depth=1,
            rate=0.02,
            samples=8,
            grids=Grids(2, 2**8, 4, 8),
            views=6,
            pixels=16,
        ),
        "default": NerfSettings(
            steps=1200,
            batch=256,
            width=32,
            depth=1,
            rate=0.02,
            samples=32,
            grids=Grids(4, 2**14, 8, 48),
            views=32,
            pixels=64,
        ),
        "large": NerfSettings(
            steps=2000,
            batch=4096,
            width=64,
            depth=1,
            rate=0.02,
            half=True,
            samples=128,
            grids=Grids(8, 2**16, 16, 256),
            views=64,
            pixels=160,
        ),
    },
    prepare=prepare,
    judge=judge,
    unit="dB",
)
