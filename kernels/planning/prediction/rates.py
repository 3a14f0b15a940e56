"""What the model knows of a real device. Each figure comes from a microbenchmark."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

Curve: TypeAlias = Sequence[Sequence[float]]
"""Pairs of a size in bytes and a time, by rising size."""

TIMED_OPERATIONS = ("divide", "sqrt", "exp", "log", "sin", "tanh", "power")
"""The dear operations that are timed. The others count as so many flops of `exp`."""


@dataclass(frozen=True, eq=False)
class Rates:
    """Times are averages over a device that is wholly busy with one kind of work."""

    units: int
    """The compute units that were measured. A sub-device has a part of them."""
    enqueue_s: float
    """The host's time for a launch."""
    launch_s: float
    """The device's time between two kernels of one queue."""
    lone_launch_s: float
    """The same for kernels of one work-group."""
    resident_kernels: int
    reload_s: float
    """What a launch costs more if over `resident_kernels` different ones have run since its kernel did."""
    signal_s: float
    """From the end of a command to the start of one that waits for it in another queue."""
    wait_s: float
    """For the host to learn that a command has ended, and to start the next."""
    instruction_s: Mapping[str, float]
    """For a vector instruction on a CPU, and for one lane of it elsewhere:

        float32, float64   a multiply-add; the dear operations are named like `exp float32`
        float16            a work-item's share of a tensor-core instruction
        load, store        in the nearest cache
        local              four bytes of local memory
        lane               one element of a vector that is not contiguous in memory
        scalar             one operation of a loop that nobody has vectorised
        atomic, barrier
    """
    latency_s: Mapping[str, float]
    """On a CPU, for a dear operation or a `multiply-add` that needs the result of the one before."""
    window: float
    """How many instructions a CPU runs ahead of one that it waits for."""
    byte_s: Curve
    """For a byte of a stream, by how much memory is used before it is needed again."""
    gather_s: Curve
    """For an element at a random place, by the size of the table."""
    streamed_byte_s: float
    """In main memory, with stores that bypass the caches."""
    item_byte_s: float
    """In main memory, for one work-item alone."""
    overlap: float
    """The part of the shorter of arithmetic and memory traffic that hides behind the longer."""
    link_byte_s: Curve
    """To or from pinned memory of the host, by the size of the transfer."""
    link_latency_s: float
    was_busy: bool
    """Whether other work took a share of the device while it was measured."""


def read_off(curve: Curve, nbytes: float) -> float:
    sizes, times = zip(*curve, strict=True)
    return float(np.interp(np.log(max(nbytes, 1)), np.log(sizes), times))
