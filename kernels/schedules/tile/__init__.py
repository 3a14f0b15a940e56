"""The `tile` schedule: one matrix product, with what feeds it and what follows it element by element."""

from .schedule import Tile, prefers_tiles
from .siblings import Siblings, are_siblings

__all__ = ["Siblings", "Tile", "are_siblings", "prefers_tiles"]
