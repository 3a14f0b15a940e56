"""The `source` schedule: users' kernels in one launch, alone or with array nodes."""
