"""What is computed: nodes, graphs, the table of operations and their NumPy meaning."""
