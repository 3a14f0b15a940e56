"""`verify` on products, scans and scatters: it passes correct programs, and catches wrong ones."""

import itertools

import numpy as np
import pytest
from running import TARGETS, normal, thorough

import fusion_kernels as fk
from fusion_kernels.runtime.verify import verify


def planned(function, *args, target=None):
    return fk.auto_plan(fk.Plan(fk.trace(function, *args)).with_options(target=target)).compile()


def passes_for(function, other, *args):
    """Whether one function's program passes for another's."""
    graph, program = fk.trace(function, *args), planned(other, *args)
    return verify(graph, lambda _: [np.asarray(result) for result in program(*args)], graph.examples).ok


def layers(*widths):
    pairs = enumerate(itertools.pairwise(widths))
    return [normal(a, b, seed=n) * (2 / a) ** 0.5 for n, (a, b) in pairs]


def mlp(x, weights):
    for w in weights[:-1]:
        x = np.maximum(x @ w.astype(x.dtype), 0)
    return x @ weights[-1].astype(x.dtype)


def slopes(x, y, weights):
    return fk.grad(lambda weights: np.sum((mlp(x, weights).astype(np.float32) - y) ** 2) / 64)(weights)


def added(where, values):
    total = np.zeros(8, np.float32)
    np.add.at(total, where, values)
    return total


@pytest.mark.parametrize("target", TARGETS)
def test_long_sums_that_cancel(target):
    def sums(x, w, where):
        return x @ w, np.cumsum(x, axis=1)[:, -9:], added(where, x[0]), np.cumprod(1 + x[1] / 1e5)

    half, w = 100 * normal(20, 15_000), normal(15_000, 20)
    x = np.concatenate([half, -half[:, ::-1]], axis=1)
    where = np.arange(15_000) % 8
    args = x, np.concatenate([w, w[::-1]]), np.concatenate([where, where[::-1]])
    check = planned(sums, *args, target=target).verify()
    assert check.failures == ()
    assert check.max_rel_error > 1e-2


def test_units_that_are_zero_but_for_rounding_and_a_step_by_their_sign():
    def step(x, y, weights):
        return [
            w - 0.01 * g / (np.abs(g) + 1e-12) for w, g in zip(weights, slopes(x, y, weights), strict=True)
        ]

    x, weights = normal(400, 48), layers(48, 32, 32, 2)
    for row in range(32):
        x[row] -= weights[0][:, row] * (x[row] @ weights[0][:, row]) / np.sum(weights[0][:, row] ** 2)
    for function in (slopes, step):
        assert planned(function, x, normal(400, 2), weights, target="gpu").verify().failures == ()


def test_twelve_layers_in_float16_and_a_choice_by_them():
    def classify(x, weights):
        y = mlp(x, weights)
        return y, y.argmax(axis=1)

    x, weights = normal(3000, 16, dtype=np.float16), layers(16, *[32] * 11, 8)
    assert planned(classify, x, weights).verify().failures == ()
    assert not passes_for(
        classify, lambda x, weights: classify(x[:, [1, 0, *range(2, 16)]], weights), x, weights
    )


@pytest.mark.parametrize(("dtype", "rows"), [(np.float16, 500), *thorough((np.float32, 8000))])
def test_gradients_that_lack_a_row(dtype, rows):
    args = normal(rows, 8, dtype=dtype), normal(rows, 2), layers(8, 32, 32, 2)
    assert passes_for(slopes, slopes, *args)
    assert not passes_for(slopes, lambda x, y, weights: slopes(x[:-1], y[:-1], weights), *args)


def test_sums_that_lack_a_term():
    x, where = normal(30_000), np.arange(30_000) % 8
    without = np.float32(np.arange(30_000) != 20_000)
    x[20_000] = 0.25
    for function in (
        lambda x: [np.cumsum(x)],
        lambda x: [added(where, x)],
        lambda x: [x.reshape(10, -1) @ normal(3000, 20)],
        lambda x: [np.cumsum(x > 0)],
    ):
        assert not passes_for(function, lambda x: function(x * without), x)  # noqa: B023
