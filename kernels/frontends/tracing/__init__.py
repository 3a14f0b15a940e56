"""Tracing of unmodified NumPy code."""

from .entry import trace
from .recorder import NODE_LIMIT, is_tracing, scope, scope_prefix

__all__ = ["NODE_LIMIT", "is_tracing", "scope", "scope_prefix", "trace"]
