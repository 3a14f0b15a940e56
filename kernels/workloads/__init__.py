"""The gallery: ordinary NumPy functions to explore and to benchmark, one module each."""

from . import (
    adam,
    black_scholes,
    calibration,
    gelu_layer_norm,
    in_place_pair,
    jacobi,
    masked_softmax,
    unsharp_mask,
)
from .workload import Workload

GALLERY: dict[str, Workload] = {
    workload.name: workload
    for workload in (
        gelu_layer_norm.WORKLOAD,
        in_place_pair.WORKLOAD,
        black_scholes.WORKLOAD,
        adam.WORKLOAD,
        masked_softmax.WORKLOAD,
        jacobi.WORKLOAD,
        unsharp_mask.WORKLOAD,
        calibration.WORKLOAD,
    )
}
"""The workloads by name. The app opens on the first."""

__all__ = ["GALLERY", "Workload"]
