"""Runs a kernel once for all work-items, on symbols in place of ids, loop turns and data."""
