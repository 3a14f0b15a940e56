"""The gallery in numexpr. Reductions are left to NumPy, whose own are faster than numexpr's."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numexpr
import numpy as np
from numpy.typing import NDArray

import fusion_kernels as fk

from ..case import Case
from ..contender import Contender, Unavailable
from .numpy_peer import on_host

Array = NDArray[Any]


class Runner:
    def __init__(self, device: fk.DeviceSpec) -> None:
        if device.kind != "cpu":
            raise Unavailable("it runs only on CPUs")
        numexpr.set_num_threads(device.compute_units)
        self.description = f"numexpr {numexpr.__version__}, on {numexpr.get_num_threads()} threads"

    def prepare(self, case: Case) -> Contender:
        return on_host(FUNCTIONS[case.workload.name], case)


def evaluate(expression: str, out: Array | None = None, **operands: Array | float) -> Array:
    """Floats come in by name, as float32: a literal would make numexpr compute in float64."""
    values = {name: np.float32(x) if isinstance(x, float) else x for name, x in operands.items()}
    result: Array = numexpr.evaluate(expression, local_dict=values, global_dict={}, out=out)
    return result


def gelu_layer_norm(x: Array, bias: Array, residual: Array, gamma: Array, beta: Array) -> Array:
    gelu = "half * (x + b) * (1 + tanh(c * ((x + b) + k * (x + b)**3)))"
    y = evaluate(f"{gelu} + r", x=x, b=bias, r=residual, half=0.5, c=math.sqrt(2 / math.pi), k=0.044715)
    evaluate("y - mean", out=y, y=y, mean=y.mean(axis=-1, keepdims=True))
    scale = 1 / np.sqrt(np.einsum("ij,ij->i", y, y)[:, None] / y.shape[-1] + 1e-5)
    return evaluate("y * scale * gamma + beta", out=y, y=y, scale=scale, gamma=gamma, beta=beta)


def in_place_pair(a: Array, b: Array) -> Array:
    evaluate("a + b", out=a, a=a, b=b)
    return evaluate("a * b", a=a, b=b)


def normal_cdf(x: Array) -> Array:
    k = evaluate("1 / (1 + p * abs(x))", x=x, p=0.2316419)
    series = {"a": 0.31938153, "b": -0.356563782, "c": 1.781477937, "d": -1.821255978, "e": 1.330274429}
    expression = "norm * exp(h * x * x) * k * (a + k * (b + k * (c + k * (d + k * e))))"
    tail = evaluate(expression, k, x=x, k=k, h=-0.5, norm=1 / math.sqrt(2 * math.pi), **series)
    return evaluate("where(x > 0, 1 - tail, tail)", out=tail, x=x, tail=tail)


def black_scholes(
    spot: Array, strike: Array, years: Array, rate: float, volatility: float
) -> tuple[Array, Array]:
    drift = rate + 0.5 * volatility**2
    d1 = evaluate("(log(s / k) + mu * t) / (v * sqrt(t))", s=spot, k=strike, t=years, mu=drift, v=volatility)
    d2 = evaluate("d1 - v * sqrt(t)", d1=d1, v=volatility, t=years)
    discounted = evaluate("k * exp(r * t)", k=strike, r=-rate, t=years)
    call = evaluate("s * n1 - k * n2", out=d1, s=spot, k=discounted, n1=normal_cdf(d1), n2=normal_cdf(d2))
    return call, evaluate("call - s + k", out=d2, call=call, s=spot, k=discounted)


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
    evaluate("keep * m + take * g", out=m, m=m, g=gradient, keep=beta1, take=1 - beta1)
    evaluate("keep * v + take * g * g", out=v, v=v, g=gradient, keep=beta2, take=1 - beta2)
    a, b = rate / (1 - beta1**step), 1 / (1 - beta2**step)
    evaluate("w - a * m / (sqrt(b * v) + eps)", out=weights, w=weights, m=m, v=v, a=a, b=b, eps=epsilon)


def masked_softmax(scores: Array, mask: Array, scale: float) -> Array:
    x = evaluate("where(mask, scores * scale, low)", mask=mask, scores=scores, scale=scale, low=-math.inf)
    evaluate("exp(x - top)", out=x, x=x, top=x.max(axis=-1, keepdims=True))
    return evaluate("x * scale", out=x, x=x, scale=1 / x.sum(axis=-1, keepdims=True))


def jacobi_step(u: Array, source: Array, h: float) -> Array:
    new = np.empty_like(u)
    new[0], new[-1], new[:, 0], new[:, -1] = u[0], u[-1], u[:, 0], u[:, -1]
    around = {"n": u[:-2, 1:-1], "s": u[2:, 1:-1], "w": u[1:-1, :-2], "e": u[1:-1, 2:]}
    evaluate(
        "q * (n + s + w + e + h2 * f)", new[1:-1, 1:-1], q=0.25, h2=h * h, f=source[1:-1, 1:-1], **around
    )
    return new


def unsharp_mask(image: Array, amount: float) -> Array:
    blur = "(far * (x0 + x4) + near * (x1 + x3) + centre * x2)"
    weights = {"far": 0.0625, "near": 0.25, "centre": 0.375}
    rows, columns = image.shape
    padded = np.pad(image, 2, mode="edge")
    down = evaluate(blur, None, **weights, **{f"x{i}": padded[i : i + rows] for i in range(5)})
    taps = {f"x{i}": down[:, i : i + columns] for i in range(5)}
    sharp = evaluate(f"x + amount * (x - {blur})", None, x=image, amount=amount, **weights, **taps)
    return np.clip(sharp, 0, 1, out=sharp)


def calibrate(spectra: Array, microns: Array) -> Array:
    # The curve is too short to be worth numexpr's overhead.
    sunlight = microns**-5.0 / np.expm1(14388 / 5772 / microns)
    depth = 0.0088 * microns**-4.05 + 0.1 * microns**-1.3
    response = sunlight * np.exp(-1.5 * depth) * (1 + 0.05 * np.sin(20 / microns))
    return evaluate("spectra / response", spectra=spectra, response=response)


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
