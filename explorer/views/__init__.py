"""Thin viewers of a session."""
