"""The `tile` schedule: one matrix product, with what feeds it and what follows it element by element."""

from .schedule import Tile, prefers_tiles

__all__ = ["Tile", "prefers_tiles"]
