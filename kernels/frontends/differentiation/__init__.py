"""Reverse-mode differentiation of what a trace has recorded. The backward pass is ordinary nodes."""

from .entry import differentiated, stop_gradient
from .given import with_derivative

__all__ = ["differentiated", "stop_gradient", "with_derivative"]
