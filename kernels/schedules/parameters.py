"""The choices of the schedules that a plan may make instead. docs/tuning.md says what each means."""

from __future__ import annotations

from dataclasses import dataclass

Values = tuple[tuple[str, int], ...]
"""Names and values, sorted."""

PARAMETERS: dict[str, tuple[int, ...]] = {
    "block_rows": (12, 16, 24, 32, 48, 64, 96, 128, 192),
    "group_size": (64, 128, 256, 512),
    "items_per_core": (0, 1, 2, 4, 8, 32),
    "rows_together": (1, 2, 4, 8),
    "stream": (0, 1),
    "tile_depth": (128, 256, 512),
    "tile_height": (2, 4, 6, 8, 12),
    "tile_side": (32, 64, 128),
    "tile_vectors": (1, 2, 3, 4),
    "unroll": (1, 2, 4, 8),
    "vector_width": (1, 2, 4, 8, 16),
    "vectors_per_item": (1, 2, 4, 8),
}
"""All values that each may have. A schedule offers those with which it is correct and not absurd."""


@dataclass(frozen=True)
class Offer:
    """One place where a schedule asked for a parameter."""

    name: str
    taken: int
    values: tuple[int, ...]
