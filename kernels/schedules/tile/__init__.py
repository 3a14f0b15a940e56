"""The `tile` schedule: one matrix product, with what feeds it and what follows it element by element."""

from .schedule import Tile

__all__ = ["Tile"]
