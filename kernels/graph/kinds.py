"""The classes of operation that are not elementwise; `node` says what each one means."""

OF_LOOPS = frozenset({"carried", "final", "carried_scalar", "final_scalar"})
HOST = frozenset({"parameter", "literal", "scalar", "carried_scalar", "final_scalar"})
SOURCES = HOST | OF_LOOPS | {"input", "constant", "empty"}
VIEWS = frozenset({"reshape", "transpose", "slice", "broadcast", "window"})
MOVEMENTS = frozenset({"update", "concatenate", "pad", "roll", "gather"})
REDUCTIONS = frozenset(
    {"sum", "prod", "min", "max", "any", "all", "mean", "norm", "var", "std", "argmin", "argmax"}
)
SCANS = frozenset({"cumsum", "cumprod"})
ACCUMULATIONS = SCANS | {"matmul", "scatter_add"}
"""Besides the reductions, the operations in which an element depends on many."""
