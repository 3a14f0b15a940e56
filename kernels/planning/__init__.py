"""How a graph is computed: plans, their legality and their files."""
