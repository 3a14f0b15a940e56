"""Prices of European options."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .workload import Array, Shape, Workload, uniform


def normal_cdf(x: Array) -> Array:
    """The polynomial approximation of Abramowitz and Stegun, 26.2.17."""
    k = 1 / (1 + 0.2316419 * np.abs(x))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = np.exp(-0.5 * x * x) * series * (1 / math.sqrt(2 * math.pi))
    return np.where(x > 0, 1 - tail, tail)


def black_scholes(
    spot: Array, strike: Array, years: Array, rate: float, volatility: float
) -> tuple[Array, Array]:
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + 0.5 * volatility * volatility) * years) / spread
    d2 = d1 - spread
    discounted = strike * np.exp(-rate * years)
    call = spot * normal_cdf(d1) - discounted * normal_cdf(d2)
    put = call - spot + discounted
    return call, put


def make_arguments(rng: np.random.Generator, shape: Shape) -> tuple[Any, ...]:
    spot, strike = uniform(rng, 50, 150, shape), uniform(rng, 50, 150, shape)
    return spot, strike, uniform(rng, 0.25, 5, shape), 0.02, 0.3


WORKLOAD = Workload(
    name="black_scholes",
    title="Black-Scholes",
    description=(
        "Some sixty cheap operations, each a full pass over memory. Fuse one normal CDF, then everything, "
        "and watch the point move right along the roofline."
    ),
    function=black_scholes,
    shapes={"small": (2**16,), "default": (2**19,), "large": (2**24,)},
    make_arguments=make_arguments,
)
