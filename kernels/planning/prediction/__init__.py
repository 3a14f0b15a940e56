"""A plan's time and memory, foreseen from its tasks and from rates that are given as data."""
