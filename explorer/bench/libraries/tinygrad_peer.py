"""The gallery under `TinyJit`, on tinygrad's OpenCL back end and the same device as ours."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np
from tinygrad import Context, Device, Tensor, TinyJit
from tinygrad.runtime.autogen import opencl
from tinygrad.runtime.ops_cl import CLDevice, check

import fusion_kernels as fk

from ..case import Case, as_tuple
from ..contender import Contender, Unavailable

_BEAM_WIDTH = 2


class Runner:
    def __init__(self, device: fk.DeviceSpec, *settings: str) -> None:
        # Left alone, tinygrad looks only at the first platform.
        CLDevice.device_ids = (opencl.cl_device_id * 1)(_find(device))
        self.device = Device["CL"]
        self.beam = _BEAM_WIDTH if "beam" in settings else 0
        self.description = f"TinyJit {version('tinygrad')}, BEAM={self.beam}, on {self.device.device_name}"

    def prepare(self, case: Case) -> Contender:
        function = FUNCTIONS[case.workload.name]
        arguments = [_upload(x) if isinstance(x, np.ndarray) else x for x in case.arguments]

        def step() -> tuple[Tensor, ...]:
            """It closes over the tensors: TinyJit would inspect arguments at every call."""
            outputs = case.outputs([x.contiguous() for x in as_tuple(function(*arguments))], arguments)
            Tensor.realize(*outputs)
            return outputs

        jitted = TinyJit(step)
        with Context(BEAM=self.beam):
            for _ in range(2):  # It runs, then captures. The call that is checked is a replay.
                jitted()
        for i in case.mutated:
            arguments[i].assign(_upload(case.arguments[i])).realize()
        return Contender(
            call=jitted,
            wait=lambda result: self.device.synchronize(),
            fetch=lambda result: [tensor.numpy() for tensor in result],
        )


def _upload(array: Any) -> Tensor:
    return Tensor(array.copy(), device="CL").realize()


def _find(device: fk.DeviceSpec) -> Any:
    """tinygrad's handle of the OpenCL device with the same name."""
    most, count = 64, ctypes.c_uint32()
    platforms = (opencl.cl_platform_id * most)()
    check(opencl.clGetPlatformIDs(most, platforms, count))
    for platform in platforms[: count.value]:
        handles, name = (opencl.cl_device_id * most)(), ctypes.create_string_buffer(1024)
        if opencl.clGetDeviceIDs(platform, opencl.CL_DEVICE_TYPE_ALL, most, handles, count) != 0:
            continue
        for handle in handles[: count.value]:
            check(opencl.clGetDeviceInfo(handle, opencl.CL_DEVICE_NAME, len(name), name, None))
            if name.value.decode().strip() == device.name:
                return handle
    raise Unavailable(f"it does not see {device.name}")


def gelu_layer_norm(x: Tensor, bias: Tensor, residual: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return ((x + bias).gelu() + residual).layernorm(eps=1e-5) * gamma + beta


def in_place_pair(a: Tensor, b: Tensor) -> Tensor:
    return a.assign(a + b) * b


def normal_cdf(x: Tensor) -> Tensor:
    k = 1 / (1 + 0.2316419 * x.abs())
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = (-0.5 * x * x).exp() * series * (1 / math.sqrt(2 * math.pi))
    return (x > 0).where(1 - tail, tail)


def black_scholes(
    spot: Tensor, strike: Tensor, years: Tensor, rate: float, volatility: float
) -> tuple[Tensor, Tensor]:
    spread = volatility * years.sqrt()
    d1 = ((spot / strike).log() + (rate + 0.5 * volatility * volatility) * years) / spread
    discounted = strike * (-rate * years).exp()
    # A kernel has one output, so the second reads the first and does not compute it again.
    call = (spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)).contiguous()
    return call, call - spot + discounted


def adam_step(
    weights: Tensor,
    gradient: Tensor,
    m: Tensor,
    v: Tensor,
    step: int,
    rate: float,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> None:
    m.assign(beta1 * m + (1 - beta1) * gradient)
    v.assign(beta2 * v + (1 - beta2) * gradient * gradient)
    weights.assign(weights - rate / (1 - beta1**step) * m / ((v / (1 - beta2**step)).sqrt() + epsilon))


def masked_softmax(scores: Tensor, mask: Tensor, scale: float) -> Tensor:
    return mask.where(scores * scale, -math.inf).softmax(-1)


def jacobi_step(u: Tensor, source: Tensor, h: float) -> Tensor:
    neighbours = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    inner, border = 0.25 * (neighbours + h * h * source[1:-1, 1:-1]), (1, 1, 1, 1)
    return (inner.const_like(1).pad(border) > 0).where(inner.pad(border), u)


def unsharp_mask(image: Tensor, amount: float) -> Tensor:
    x = image.pad((2, 2, 2, 2), mode="replicate")
    x = 0.0625 * (x[:-4] + x[4:]) + 0.25 * (x[1:-3] + x[3:-1]) + 0.375 * x[2:-2]
    x = 0.0625 * (x[:, :-4] + x[:, 4:]) + 0.25 * (x[:, 1:-3] + x[:, 3:-1]) + 0.375 * x[:, 2:-2]
    return (image + amount * (image - x)).clip(0.0, 1.0)


def calibrate(spectra: Tensor, microns: Tensor) -> Tensor:
    sunlight = microns**-5.0 / ((14388 / 5772 / microns).exp() - 1)
    depth = 0.0088 * microns**-4.05 + 0.1 * microns**-1.3
    # Without `contiguous`, the curve would be computed again for every spectrum.
    return spectra / (sunlight * (-1.5 * depth).exp() * (1 + 0.05 * (20 / microns).sin())).contiguous()


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "gelu_layer_norm": gelu_layer_norm,
    "in_place_pair": in_place_pair,
    "black_scholes": black_scholes,
    "adam": adam_step,
    "masked_softmax": masked_softmax,
    "jacobi": jacobi_step,
    "unsharp_mask": unsharp_mask,
    "calibration": calibrate,
}
