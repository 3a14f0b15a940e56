"""A device as plain data."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Description:
    """What the user says of hardware that is not here. Nothing in it was measured."""

    peaks: tuple[tuple[str, float], ...]
    """Flops per second by the name of the dtype. It has every float dtype that is supported."""
    bandwidth_bytes_per_s: float
    link_bytes_per_s: float
    """To and from the host."""
    link_latency_s: float
    launch_s: float
    operations: tuple[str, ...] | None = None
    """The `Node.op`s and the classes of them that it supports; None for all."""
    dtypes: tuple[str, ...] | None = None
    """The names of the dtypes that it supports; None for the floats in `peaks` and all that are no floats."""

    @property
    def peak_flops_per_s(self) -> dict[str, float]:
        return dict(self.peaks)


@dataclass(frozen=True)
class DeviceSpec:
    """What planning and code generation know about a device."""

    id: str
    """The kind and the number within it, such as `gpu:0`; `cpu:0.1` for a sub-device; a described device's
    name. Plans name devices this way."""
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
    parent: str | None = None
    """Of a sub-device, the id of the device that it is a part of. They share its memory."""
    description: Description | None = None
    """Of a described device, which gets predictions and never runs."""

    @property
    def is_described(self) -> bool:
        return self.description is not None

    @property
    def kind(self) -> str:
        """`cpu`, `gpu`, `accelerator` or `described`."""
        return "described" if self.is_described else self.id.partition(":")[0]

    def __hash__(self) -> int:
        return hash(self.id)  # Groups and slots are looked up by their device, and all its fields take long.

    def __str__(self) -> str:
        return f"{self.id} ({'described' if self.is_described else self.name})"
