"""From OpenCL C to the syntax tree, through libclang."""
