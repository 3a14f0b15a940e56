"""Tracing of unmodified NumPy code."""

from .entry import trace
from .recorder import NODE_LIMIT, is_tracing, scope

__all__ = ["NODE_LIMIT", "is_tracing", "scope", "trace"]
