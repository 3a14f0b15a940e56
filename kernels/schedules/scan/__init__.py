"""`cumsum` and `cumprod`, with what feeds and follows them."""

from .schedule import scan_core

__all__ = ["scan_core"]
