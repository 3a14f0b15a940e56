"""The `chain` schedule: contractions that are local to a block of rows, and all that lies between them."""

from .schedule import Chain

__all__ = ["Chain"]
