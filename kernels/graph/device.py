"""A device as plain data."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class DeviceSpec:
    """What planning and code generation know about a device."""

    id: str
    """The kind and the number within it, such as `gpu:0`. Plans name devices this way."""
    name: str
    platform: str
    driver: str
    target: str
    """The code generator that suits it: `cpu`, `gpu` or `nvidia`."""
    compute_units: int
    vector_bytes: int
    max_work_group_size: int
    local_memory_bytes: int
    cache_bytes: int
    memory_bytes: int
    max_allocation_bytes: int
    max_argument_bytes: int
    has_float64: bool
    has_tensor_cores: bool = False
    """Those of NVIDIA, from Ampere on."""
    has_exact_division: bool = True
    """Whether float32 division and square roots can be correctly rounded."""

    @property
    def kind(self) -> str:
        """`cpu`, `gpu` or `accelerator`."""
        return self.id.partition(":")[0]

    def __str__(self) -> str:
        return f"{self.id} ({self.name})"
