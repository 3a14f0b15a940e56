"""The gallery: ordinary NumPy functions and PyOpenCL programs to explore and benchmark, one module each."""

from typing import Any

from . import (
    adam,
    black_scholes,
    calibration,
    cnn,
    conjugate_gradient,
    dg,
    gelu_layer_norm,
    image_compression,
    image_pipeline,
    in_place_pair,
    jacobi,
    masked_softmax,
    nerf,
    regression,
    resnet,
    transformer,
    unsharp_mask,
    vortex,
)
from .study import Study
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
"""The NumPy functions by name. The app opens on the first."""

OPENCL_GALLERY: dict[str, Workload] = {
    workload.name: workload
    for workload in (image_pipeline.WORKLOAD, conjugate_gradient.WORKLOAD, cnn.WORKLOAD)
}
"""The PyOpenCL programs by name."""

STUDIES: dict[str, Study[Any]] = {
    study.name: study for study in (regression.STUDY, image_compression.STUDY, nerf.STUDY, vortex.STUDY)
}
"""The case studies in training by name."""

TRAINING_GALLERY: dict[str, Workload] = {name: study.workload for name, study in STUDIES.items()}
"""One step of each."""

DG_GALLERY: dict[str, Workload] = {workload.name: workload for workload in (dg.WAVE, dg.EULER)}
"""Time steps of each discontinuous Galerkin solver."""

NETWORK_GALLERY: dict[str, Workload] = {
    workload.name: workload for workload in (resnet.WORKLOAD, transformer.WORKLOAD)
}
"""Neural networks with seeded weights."""

__all__ = [
    "DG_GALLERY",
    "GALLERY",
    "NETWORK_GALLERY",
    "OPENCL_GALLERY",
    "STUDIES",
    "TRAINING_GALLERY",
    "Study",
    "Workload",
]
