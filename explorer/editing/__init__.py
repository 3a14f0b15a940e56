"""Selections, edits and histories, as plain values."""
