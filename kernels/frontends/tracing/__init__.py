"""Tracing of unmodified NumPy code."""
