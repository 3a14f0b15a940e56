"""The gallery as parallel Numba loops: one pass over memory, in float32, with inner loops that vectorise."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import prange
from numpy.typing import NDArray

import fusion_kernels as fk

from ..case import Case
from ..contender import Contender, Unavailable
from .numba_math import exp, f32, inlined, log, ordered, parallel
from .numpy_peer import on_host

Array = NDArray[Any]

_BAND = 16
"""The rows of an image that share one scratch row."""


class Runner:
    def __init__(self, device: fk.DeviceSpec) -> None:
        if device.kind != "cpu":
            raise Unavailable("it runs only on CPUs")
        numba.set_num_threads(device.compute_units)
        threads = f"{numba.get_num_threads()} threads ({numba.threading_layer()})"
        self.description = f"Numba {numba.__version__}, parallel with fastmath, on {threads}"

    def prepare(self, case: Case) -> Contender:
        return on_host(FUNCTIONS[case.workload.name], case)


@parallel
def gelu_layer_norm(x: Array, bias: Array, residual: Array, gamma: Array, beta: Array) -> Array:
    rows, columns = x.shape
    out = np.empty_like(x)
    for i in prange(rows):
        total = f32(0)
        for j in range(columns):
            z = x[i, j] + bias[j]
            # (1 + tanh(t)) / 2 is 1 / (1 + exp(-2t)).
            power = f32(-2 * math.sqrt(2 / math.pi)) * (z + f32(0.044715) * z * z * z)
            y = z / (f32(1) + exp(power)) + residual[i, j]
            out[i, j] = y
            total += y
        mean, squares = total / f32(columns), f32(0)
        for j in range(columns):
            squares += (out[i, j] - mean) * (out[i, j] - mean)
        scale = f32(1) / np.sqrt(squares / f32(columns) + f32(1e-5))
        for j in range(columns):
            out[i, j] = (out[i, j] - mean) * scale * gamma[j] + beta[j]
    return out


@parallel
def in_place_pair(a: Array, b: Array) -> Array:
    out = np.empty_like(a)
    for i in prange(a.size):
        total = a[i] + b[i]
        out[i] = total * b[i]
        a[i] = total
    return out


@inlined
def normal_cdf(x: Any) -> Any:
    k = f32(1) / (f32(1) + f32(0.2316419) * abs(x))
    series = f32(1.781477937) + k * (f32(-1.821255978) + k * f32(1.330274429))
    series = k * (f32(0.31938153) + k * (f32(-0.356563782) + k * series))
    tail = exp(f32(-0.5) * x * x) * series * f32(1 / math.sqrt(2 * math.pi))
    return f32(1) - tail if x > f32(0) else tail


@parallel
def black_scholes(
    spot: Array, strike: Array, years: Array, rate: float, volatility: float
) -> tuple[Array, Array]:
    calls, puts = np.empty_like(spot), np.empty_like(spot)
    decay, sigma, drift = f32(-rate), f32(volatility), f32(rate + 0.5 * volatility * volatility)
    for i in prange(spot.size):
        price, spread = spot[i], sigma * np.sqrt(years[i])
        d1 = (log(price / strike[i]) + drift * years[i]) / spread
        discounted = strike[i] * exp(decay * years[i])
        call = price * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
        calls[i] = call
        puts[i] = call - price + discounted
    return calls, puts


@parallel
def adam_step(
    weights: Array,
    gradient: Array,
    m: Array,
    v: Array,
    step: int,
    rate: float,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> None:
    keep1, take1, keep2, take2 = f32(beta1), f32(1 - beta1), f32(beta2), f32(1 - beta2)
    stride, unbias, floor = f32(rate / (1 - beta1**step)), f32(1 / (1 - beta2**step)), f32(epsilon)
    for i in prange(weights.size):
        first = keep1 * m[i] + take1 * gradient[i]
        second = keep2 * v[i] + take2 * gradient[i] * gradient[i]
        m[i] = first
        v[i] = second
        weights[i] -= stride * first / (np.sqrt(second * unbias) + floor)


@inlined
def softmax_row(scores: Array, mask: Array, scale: Any, out: Array) -> None:
    lowest = f32(-1e30)  # fastmath rules out infinities.
    highest, total = ordered(f32(lowest).view(np.int32)), f32(0)
    for j in range(out.size):
        scaled = scores[j] * scale
        x = scaled if mask[j] else lowest
        out[j] = x
        highest = max(highest, ordered(f32(x).view(np.int32)))
    top = np.int32(ordered(highest)).view(np.float32)
    for j in range(out.size):
        weight = exp(out[j] - top)
        out[j] = weight
        total += weight
    share = f32(1) / total
    for j in range(out.size):
        out[j] *= share


@parallel
def masked_softmax(scores: Array, mask: Array, scale: float) -> Array:
    heads, rows, _ = scores.shape
    out = np.empty_like(scores)
    for line in prange(heads * rows):
        head, row = np.int64(line) // rows, np.int64(line) % rows
        softmax_row(scores[head, row], mask[row], f32(scale), out[head, row])
    return out


@parallel
def jacobi_step(u: Array, source: Array, h: float) -> Array:
    rows, columns = u.shape
    new, area = np.empty_like(u), f32(h * h)
    for i in prange(rows):
        here, out = u[i], new[i]
        if i == 0 or i == rows - 1:
            for j in range(columns):
                out[j] = here[j]
        else:
            above, below, load = u[np.int64(i) - 1], u[np.int64(i) + 1], source[i]
            out[0], out[-1] = here[0], here[-1]
            # Indices that only count up from 0 need no test for wrapping around.
            for j in range(columns - 2):
                neighbours = above[j + 1] + below[j + 1] + here[j] + here[j + 2]
                out[j + 1] = f32(0.25) * (neighbours + area * load[j + 1])
    return new


@inlined
def blur(a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
    return f32(0.0625) * (a + e) + f32(0.25) * (b + d) + f32(0.375) * c


@inlined
def sharpen_rows(image: Array, amount: Any, start: int, out: Array) -> None:
    rows, columns = image.shape
    down = np.empty(columns + 4, np.float32)
    for i in range(start, min(start + _BAND, rows)):
        a, b, c = image[max(i - 2, 0)], image[max(i - 1, 0)], image[i]
        d, e, row = image[min(i + 1, rows - 1)], image[min(i + 2, rows - 1)], out[i]
        for j in range(columns):
            down[j + 2] = blur(a[j], b[j], c[j], d[j], e[j])
        down[0] = down[1] = down[2]
        down[-1] = down[-2] = down[-3]
        for j in range(columns):
            blurred = blur(down[j], down[j + 1], down[j + 2], down[j + 3], down[j + 4])
            row[j] = min(max(c[j] + amount * (c[j] - blurred), f32(0)), f32(1))


@parallel
def unsharp_mask(image: Array, amount: float) -> Array:
    out = np.empty_like(image)
    for band in prange((image.shape[0] + _BAND - 1) // _BAND):
        sharpen_rows(image, f32(amount), int(np.int64(band)) * _BAND, out)
    return out


@parallel
def calibrate(spectra: Array, microns: Array) -> Array:
    rows, columns = spectra.shape
    gain, out = np.empty_like(microns), np.empty_like(spectra)
    for j in range(columns):  # The sine has its own loop, so that the next one vectorises.
        gain[j] = f32(1) + f32(0.05) * np.sin(f32(20) / microns[j])
    for j in range(columns):
        ln = log(microns[j])
        depth = f32(0.0088) * exp(f32(-4.05) * ln) + f32(0.1) * exp(f32(-1.3) * ln)
        light = exp(f32(-5) * ln - f32(1.5) * depth)
        gain[j] = (exp(f32(14388 / 5772) / microns[j]) - f32(1)) / (light * gain[j])
    for i in prange(rows):
        for j in range(columns):
            out[i, j] = spectra[i, j] * gain[j]
    return out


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
