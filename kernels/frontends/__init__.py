"""Ways to obtain a graph."""
