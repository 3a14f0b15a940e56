"""Reverse-mode differentiation of what a trace has recorded. The backward pass is ordinary nodes."""

from .entry import differentiated
from .given import with_derivative
from .stopping import stop_gradient

__all__ = ["differentiated", "stop_gradient", "with_derivative"]
