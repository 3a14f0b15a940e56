"""The names of the peers. Each is a library, then any settings after hyphens."""

BASELINE = ("numpy", "numexpr", "torch", "jax")
"""What a NumPy user tries first, at default settings."""

PEERS = (*BASELINE, "torch-graphs", "torch-tuned", "torch-tuned-graphs", "numba", "cupy", "tinygrad")
"""Those that run unless others are chosen."""

ON_REQUEST = ("tinygrad-beam",)
"""Those that take many minutes to compile."""


def split(peer: str) -> tuple[str, list[str]]:
    """The library, and its settings."""
    library, *settings = peer.split("-")
    return library, settings
