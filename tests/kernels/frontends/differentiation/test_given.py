"""Functions and hand-written kernels whose derivative is given."""

import numpy as np
import pytest

import fusion_kernels as fk

X = np.linspace(-1, 1, 8, dtype=np.float32)


@pytest.fixture(scope="module")
def product():
    kernel = fk.kernel("""
        __kernel void product(__global const float *a, __global const float *b, __global float *y) {
            int i = get_global_id(0);
            y[i] = a[i] * b[i];
        }""")

    def product(a, b):
        y = np.empty_like(a)
        kernel(a.size, None, a, b, y)
        return y

    return product


def test_a_kernel_to_second_order(product):
    times = fk.with_derivative(product, lambda g, y, a, b: (times(g, b), times(g, a)))
    slope = fk.grad(lambda x: times(times(x, x), np.sin(x)).sum())
    first, second = fk.jit(lambda x: (slope(x), fk.grad(lambda x: slope(x).sum())(x)))(X)
    np.testing.assert_allclose(first, 2 * X * np.sin(X) + X * X * np.cos(X), atol=1e-6)
    np.testing.assert_allclose(second, (2 - X * X) * np.sin(X) + 4 * X * np.cos(X), atol=1e-6)


def test_a_kernel_without_a_derivative(product):
    for function in (
        lambda x: product(x, X).sum(),
        lambda x: product(fk.stop_gradient(x), x).sum(),  # The launch gets one buffer for both.
    ):
        with pytest.raises(
            fk.TraceError, match=r"(?s)kernel product, which has no derivative.*with_derivative"
        ):
            fk.trace(fk.grad(function), X)
    gradient = fk.grad(lambda x: (x * product(*fk.stop_gradient((x, x)))).sum())
    np.testing.assert_allclose(gradient(X), X * X)


def test_trees_settings_and_several_results(run):
    def forward(pair, count, *, gain):
        return {"sum": np.rint(pair[0] + pair[1]) * gain, "top": pair[0].argmax(), "unused": pair[0] * 2}

    def backward(g, result, pair, count, *, gain):
        assert g["top"] is None
        return [g["sum"] * gain * count + g["unused"], g["sum"] * pair[1]], None

    def loss(a, b):
        result = fk.with_derivative(forward, backward)([a, b], 3, gain=2.0)
        b *= 0  # The derivative sees the argument as it was.
        return (result["sum"] * X).sum()

    graph = fk.trace(fk.grad(loss, (0, 1)), X, X)
    np.testing.assert_allclose(run(graph, X, X), (6 * X, X * X))
    assert all(name.startswith("grad/backward/") for name in graph.kernels)


def test_without_differentiation_it_is_the_function():
    rounded = fk.with_derivative(np.rint, lambda g, y, x: g)
    assert np.array_equal(rounded(X), np.rint(X))
    assert fk.trace(rounded, X).kernels == ("rint_1",)


def doubled(x):
    x *= 2
    return x + 1


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (
            lambda x: fk.with_derivative(lambda a: a * x, lambda g, y, a: g)(x).sum(),
            "not among its positional",
        ),
        (
            lambda x: fk.with_derivative(lambda a: a * x, lambda g, y, a: g)(X).sum(),
            "not among its positional",
        ),
        (lambda x: (fk.with_derivative(doubled, lambda g, y, a: g)(x) + x).sum(), "writes or stores"),
        (lambda x: fk.with_derivative(np.sin, lambda g, y, a: g[1:])(x).sum(), r"the shape \(7,\)"),
        (lambda x: fk.with_derivative(np.add, lambda g, y, a, b: g)(x, x).sum(), "each of the 2 items"),
        (lambda x: fk.with_derivative(np.sin, None), "takes two functions"),
    ],
)
def test_errors(loss, message):
    with pytest.raises(fk.Error, match=message):
        fk.trace(fk.grad(loss), X)
