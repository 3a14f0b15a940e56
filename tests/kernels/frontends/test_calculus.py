"""`gradient` and `trapezoid` follow NumPy for every kind of spacing."""

import numpy as np
import pytest

from fusion_kernels.frontends.tracing import trace

FIELD = np.random.default_rng(0).normal(size=(3, 6)) * 20
UNEVEN = np.array([0, 1, 3, 4, 8, 9.0])
EVEN = np.arange(6.0) / 2


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
def test_gradient(order, dtype, agrees):
    field = FIELD.astype(dtype)
    agrees(lambda f: np.gradient(f, edge_order=order), field)
    agrees(lambda f, h, x: np.gradient(f, h, x, edge_order=order), field, 0.3, UNEVEN)
    for step in (0.3, np.float64(2), np.array(0.5), EVEN, UNEVEN.astype(np.uint8), UNEVEN.astype(np.float32)):
        agrees(lambda f, step: np.gradient(f, step, axis=-1, edge_order=order), field, step)
        agrees(lambda f, step=step: np.gradient(f[0], step, edge_order=order), field)
    agrees(lambda f: np.gradient(f, [0, 1, 5], axis=0, edge_order=order), field)
    agrees(lambda x: np.gradient([1, 4, 2, 8, 5, 7], x, edge_order=order), UNEVEN)


def test_whether_coordinates_are_even_is_decided_in_each_call(run):
    samples = np.array([1, 2, np.nan, 4, 5, 7])
    graph = trace(lambda f, x: np.gradient(f, x), samples, UNEVEN)
    for x in (EVEN, UNEVEN):
        np.testing.assert_array_equal(run(graph, samples, x), np.gradient(samples, x))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda f: np.gradient(f[:2], edge_order=2), ValueError),
        (lambda f: np.gradient(f, edge_order=3), ValueError),
        (lambda f: np.gradient(f, UNEVEN, axis=0), ValueError),
        (lambda f: np.gradient(f, f, axis=0), ValueError),
        (lambda f: np.gradient(f, UNEVEN), TypeError),
        (lambda f: np.gradient(f > 0), TypeError),
    ],
)
def test_what_numpy_rejects(function, error):
    for attempt in (function, lambda f: trace(function, f)):
        with pytest.raises(error):
            attempt(FIELD)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float32", "float64"])
def test_trapezoid(dtype, agrees):
    def f(y, x, dx):
        plain = np.trapezoid(y), np.trapezoid(y, dx=dx, axis=0), np.trapezoid(y[0, :1])
        return plain, np.trapezoid(y, x), np.trapezoid(y.T, UNEVEN, axis=0), np.trapezoid(y, y * x)

    agrees(f, FIELD.astype(dtype), UNEVEN, 0.1)
