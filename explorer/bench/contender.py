"""What the benchmark needs from a library."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

import fusion_kernels as fk

from .case import Case


class Unavailable(Exception):
    """A library cannot run on the chosen device."""


@dataclass(frozen=True)
class Contender:
    """One library's version of one case, with its own copy of the data on the device."""

    call: Callable[[], Any]
    """Start one call, and return its result, which need not be ready."""
    wait: Callable[[Any], object]
    """Given the latest result, block until every call has finished."""
    fetch: Callable[[Any], Sequence[NDArray[Any]]]
    """Given the latest result, bring the outputs to the host, in the order of `Case.expected`."""
    flops: int | None = None
    """The arithmetic in one call, where the library counts it."""


class Library(Protocol):
    """A library that is set up for one device.

    Its constructor takes the device and any settings, or raises `Unavailable`.
    """

    description: str
    """Its version, and where it runs."""

    def prepare(self, case: Case) -> Contender:
        """Copy the data to the device. Compiling may be left to the first call."""


def find_gpu(names: Sequence[str], device: fk.DeviceSpec) -> int:
    """Which of a peer's GPUs is the same model as our device."""
    if device.name in names:
        return names.index(device.name)
    if device.target == "nvidia" and len(names) == 1 and "NVIDIA" in names[0]:
        return 0
    raise Unavailable(f"it does not see {device.name}")
