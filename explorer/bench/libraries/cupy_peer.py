"""The gallery under `cupy.fuse`.

A fused function is elementwise work and at most one reduction at its end, so slices are taken outside it.
Each case is a function of the scalars, which become constants, and returns a function of the arrays.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import cupy
import numpy as np

import fusion_kernels as fk

from ..case import Case
from ..contender import Contender, Unavailable, find_gpu

Array = Any
Function = Callable[..., Any]


class Runner:
    def __init__(self, device: fk.DeviceSpec) -> None:
        if device.kind == "cpu":
            raise Unavailable("it runs only on GPUs")
        runtime = cupy.cuda.runtime
        names = [runtime.getDeviceProperties(i)["name"].decode() for i in range(runtime.getDeviceCount())]
        self.device = cupy.cuda.Device(find_gpu(names, device))
        self.device.use()
        self.description = f"cupy.fuse {cupy.__version__}, on {names[self.device.id]}"

    def prepare(self, case: Case) -> Contender:
        arrays = [cupy.asarray(x) for x in case.arguments if isinstance(x, np.ndarray)]
        function = FUNCTIONS[case.workload.name](*case.arguments[len(arrays) :])
        return Contender(
            call=partial(function, *arrays),
            wait=lambda result: self.device.synchronize(),
            fetch=lambda result: [array.get() for array in case.outputs(result, arrays)],
        )


def fuse(function: Function) -> Function:
    fused: Function = cupy.fuse(function)
    return fused


def gelu_layer_norm() -> Function:
    @fuse
    def activate(x: Array, bias: Array, residual: Array) -> Array:
        x = x + bias
        return 0.5 * x * (1.0 + cupy.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))) + residual

    @cache
    def for_width(columns: int) -> tuple[Function, Function]:
        def sum_squares(y: Array, total: Array) -> Array:
            centred = y - total * (1 / columns)
            return cupy.sum(centred * centred, axis=1)

        def normalise(y: Array, total: Array, squares: Array, gamma: Array, beta: Array) -> Array:
            return (y - total * (1 / columns)) / cupy.sqrt(squares * (1 / columns) + 1e-5) * gamma + beta

        return fuse(sum_squares), fuse(normalise)

    def run(x: Array, bias: Array, residual: Array, gamma: Array, beta: Array) -> Array:
        sum_squares, normalise = for_width(x.shape[1])
        y = activate(x, bias, residual)
        total = y.sum(axis=1, keepdims=True)
        return normalise(y, total, sum_squares(y, total)[:, None], gamma, beta)

    return run


def in_place_pair() -> Function:
    @fuse
    def add_and_multiply(a: Array, b: Array) -> Array:
        a += b
        return a * b

    return add_and_multiply


def normal_cdf(x: Array) -> Array:
    k = 1.0 / (1.0 + 0.2316419 * cupy.abs(x))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = cupy.exp(-0.5 * x * x) * series * (1 / math.sqrt(2 * math.pi))
    return cupy.where(x > 0.0, 1.0 - tail, tail)


def black_scholes(rate: float, volatility: float) -> Function:
    @fuse
    def prices(spot: Array, strike: Array, years: Array) -> tuple[Array, Array]:
        spread = volatility * cupy.sqrt(years)
        d1 = (cupy.log(spot / strike) + (rate + 0.5 * volatility * volatility) * years) / spread
        discounted = strike * cupy.exp(-rate * years)
        call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
        return call, call - spot + discounted

    return prices


def adam_step(step: int, rate: float, beta1: float, beta2: float, epsilon: float) -> Function:
    @fuse
    def update(weights: Array, gradient: Array, m: Array, v: Array) -> None:
        m *= beta1
        m += (1 - beta1) * gradient
        v *= beta2
        v += (1 - beta2) * gradient * gradient
        weights -= rate / (1 - beta1**step) * m / (cupy.sqrt(v * (1 / (1 - beta2**step))) + epsilon)

    return update


def masked_softmax(scale: float) -> Function:
    def logits(scores: Array, mask: Array) -> Array:
        return cupy.where(mask, scores * scale, -math.inf)

    @fuse
    def row_max(scores: Array, mask: Array) -> Array:
        return cupy.amax(logits(scores, mask), axis=2)

    @fuse
    def row_sum(scores: Array, mask: Array, top: Array) -> Array:
        return cupy.sum(cupy.exp(logits(scores, mask) - top), axis=2)

    @fuse
    def weights(scores: Array, mask: Array, top: Array, total: Array) -> Array:
        return cupy.exp(logits(scores, mask) - top) / total

    def run(scores: Array, mask: Array) -> Array:
        top = row_max(scores, mask)[:, :, None]
        return weights(scores, mask, top, row_sum(scores, mask, top)[:, :, None])

    return run


def jacobi_step(h: float) -> Function:
    @fuse
    def relax(out: Array, north: Array, south: Array, west: Array, east: Array, source: Array) -> None:
        out[...] = 0.25 * (north + south + west + east + h * h * source)

    def run(u: Array, source: Array) -> Array:
        new, last_row, last_column = cupy.empty_like(u), u.shape[0] - 1, u.shape[1] - 1
        new[::last_row], new[:, ::last_column] = u[::last_row], u[:, ::last_column]
        relax(new[1:-1, 1:-1], u[:-2, 1:-1], u[2:, 1:-1], u[1:-1, :-2], u[1:-1, 2:], source[1:-1, 1:-1])
        return new

    return run


def unsharp_mask(amount: float) -> Function:
    def blur(a: Array, b: Array, c: Array, d: Array, e: Array) -> Array:
        return 0.0625 * (a + e) + 0.25 * (b + d) + 0.375 * c

    blur_down = fuse(blur)

    @fuse
    def sharpen(image: Array, a: Array, b: Array, c: Array, d: Array, e: Array) -> Array:
        return cupy.minimum(cupy.maximum(image + amount * (image - blur(a, b, c, d, e)), 0.0), 1.0)

    def run(image: Array) -> Array:
        x = cupy.pad(image, 2, mode="edge")
        x = blur_down(x[:-4], x[1:-3], x[2:-2], x[3:-1], x[4:])
        return sharpen(image, x[:, :-4], x[:, 1:-3], x[:, 2:-2], x[:, 3:-1], x[:, 4:])

    return run


def calibrate() -> Function:
    @fuse
    def response(microns: Array) -> Array:
        sunlight = microns**-5.0 / cupy.expm1(14388 / 5772 / microns)
        depth = 0.0088 * microns**-4.05 + 0.1 * microns**-1.3
        return sunlight * cupy.exp(-1.5 * depth) * (1.0 + 0.05 * cupy.sin(20.0 / microns))

    return lambda spectra, microns: spectra / response(microns)


FUNCTIONS: dict[str, Callable[..., Function]] = {
    "gelu_layer_norm": gelu_layer_norm,
    "in_place_pair": in_place_pair,
    "black_scholes": black_scholes,
    "adam": adam_step,
    "masked_softmax": masked_softmax,
    "jacobi": jacobi_step,
    "unsharp_mask": unsharp_mask,
    "calibration": calibrate,
}
