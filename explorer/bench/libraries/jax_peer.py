"""The gallery under `jax.jit`.

Where NumPy mutates arguments, the function returns their new values after its results. The old buffers
are donated, and the new values feed the next call.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import fusion_kernels as fk

from ..case import Case, as_tuple
from ..contender import Contender, Unavailable, find_gpu


class Runner:
    def __init__(self, device: fk.DeviceSpec) -> None:
        if device.kind == "cpu":
            self.device = jax.devices("cpu")[0]
            place = f"{device.compute_units} threads"
        else:
            try:
                gpus = jax.devices("gpu")
            except RuntimeError as error:
                raise Unavailable(f"it sees no GPU ({error})") from error
            self.device = gpus[find_gpu([gpu.device_kind for gpu in gpus], device)]
            place = self.device.device_kind
        self.description = f"jax.jit {jax.__version__}, on {place}"

    def prepare(self, case: Case) -> Contender:
        function = FUNCTIONS[case.workload.name]
        # In every workload, the arrays come before the scalars.
        arrays = [jax.device_put(x.copy(), self.device) for x in case.arguments if isinstance(x, np.ndarray)]
        scalars = case.arguments[len(arrays) :]
        compiled = jax.jit(lambda *inputs: function(*inputs, *scalars), donate_argnums=case.mutated)
        feedback = list(enumerate(case.mutated, start=-len(case.mutated)))

        def call_and_feed_back() -> Any:
            outputs = compiled(*arrays)
            for output, argument in feedback:
                arrays[argument] = outputs[output]
            return outputs

        return Contender(
            call=call_and_feed_back if feedback else partial(compiled, *arrays),
            wait=jax.block_until_ready,
            # A view of a buffer would keep it from being donated.
            fetch=lambda result: [np.asarray(jnp.copy(array)) for array in as_tuple(result)],
        )


def gelu_layer_norm(x: Array, bias: Array, residual: Array, gamma: Array, beta: Array) -> Array:
    y = jax.nn.gelu(x + bias, approximate=True) + residual
    return jax.nn.standardize(y, axis=-1, epsilon=1e-5) * gamma + beta


def in_place_pair(a: Array, b: Array) -> tuple[Array, Array]:
    a = a + b
    return a * b, a


def normal_cdf(x: Array) -> Array:
    k = 1 / (1 + 0.2316419 * jnp.abs(x))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = jnp.exp(-0.5 * x * x) * series * (1 / math.sqrt(2 * math.pi))
    return jnp.where(x > 0, 1 - tail, tail)


def black_scholes(
    spot: Array, strike: Array, years: Array, rate: float, volatility: float
) -> tuple[Array, Array]:
    spread = volatility * jnp.sqrt(years)
    d1 = (jnp.log(spot / strike) + (rate + 0.5 * volatility * volatility) * years) / spread
    discounted = strike * jnp.exp(-rate * years)
    call = spot * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
    return call, call - spot + discounted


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
) -> tuple[Array, Array, Array]:
    m = beta1 * m + (1 - beta1) * gradient
    v = beta2 * v + (1 - beta2) * gradient * gradient
    m_hat = m / (1 - beta1**step)
    v_hat = v / (1 - beta2**step)
    return weights - rate * m_hat / (jnp.sqrt(v_hat) + epsilon), m, v


def masked_softmax(scores: Array, mask: Array, scale: float) -> Array:
    return jax.nn.softmax(jnp.where(mask, scores * scale, -jnp.inf), axis=-1)


def jacobi_step(u: Array, source: Array, h: float) -> Array:
    neighbours = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    return u.at[1:-1, 1:-1].set(0.25 * (neighbours + h * h * source[1:-1, 1:-1]))


def unsharp_mask(image: Array, amount: float) -> Array:
    x = jnp.pad(image, 2, mode="edge")
    x = 0.0625 * (x[:-4] + x[4:]) + 0.25 * (x[1:-3] + x[3:-1]) + 0.375 * x[2:-2]
    x = 0.0625 * (x[:, :-4] + x[:, 4:]) + 0.25 * (x[:, 1:-3] + x[:, 3:-1]) + 0.375 * x[:, 2:-2]
    return jnp.clip(image + amount * (image - x), 0.0, 1.0)


def calibrate(spectra: Array, microns: Array) -> Array:
    sunlight = microns**-5.0 / jnp.expm1(14388 / 5772 / microns)
    depth = 0.0088 * microns**-4.05 + 0.1 * microns**-1.3
    return spectra / (sunlight * jnp.exp(-1.5 * depth) * (1 + 0.05 * jnp.sin(20 / microns)))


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
