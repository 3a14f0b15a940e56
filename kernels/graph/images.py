"""An OpenCL image as plain data."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class ImageFormat:
    """The numbers are OpenCL's. As an array, an image has the shape `(*extents[::-1], channels)`."""

    kind: int
    channel_order: int
    channel_type: int
    extents: tuple[int, ...]
    """Width first."""
