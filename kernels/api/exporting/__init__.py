"""A plan as files that run without this package. docs/export.md describes them."""

from .entry import export

__all__ = ["export"]
