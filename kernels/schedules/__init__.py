"""From a group of nodes to kernels in a small typed IR."""
