"""Scalar arguments are run-time values, unless tracing needs them."""

import math

import numpy as np
import pytest

from fusion_kernels.errors import ArgumentError, Error
from fusion_kernels.frontends.tracing import trace

X = np.arange(1, 7, dtype=np.float32)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a, n: x * (1 - a**n),
        lambda x, a, n: x * np.sqrt(a),
        lambda x, a, n: x * np.float32(a) + n // 2,
        lambda x, a, n: x / 2 if a > 0 and n else x,
        lambda x, a, n: (a * 2, round(a * 10), n < 100, np.exp(a)),
        lambda x, a, n: np.where(x > n, a, 0) + np.clip(x, a, n),
        lambda x, a, n: x.astype(np.uint8) + n,
        lambda x, a, n: x.astype(np.uint8) < n,
        lambda x, a, n: x[n] + np.full(6, a) + np.full_like(x, n) + np.array([a, n])[0],
        lambda x, a, n: np.arange(6) * a + np.asarray(a) * x,
        lambda x, a, n: x * a if isinstance(a, float) and np.isscalar(n) else None,
    ],
)
def test_other_values_need_no_new_trace(function, agrees, run):
    graph = agrees(function, X, 0.9, 3)
    np.testing.assert_equal(run(graph, X, 0.25, 4), function(X, 0.25, 4))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: sum(x * k for k in range(n)),
        lambda x, n: x[:n],
        lambda x, n: x.reshape(n, -1),
        lambda x, n: x * math.sqrt(n),
        lambda x, n: x if n > 2 else -x,
        lambda x, n: x[0] + np.zeros(n) + np.linspace(0, 1, n),
        lambda x, n: x * len([0] * n),
        lambda x, n: x * {3: 1, 2: 5}[n],
        lambda x, n: x[0] * np.sort(np.ones(2) * n),
        lambda x, n: x[np.arange(6) < n] * 2,
    ],
)
def test_a_value_that_tracing_needs_is_pinned(function, agrees, run):
    graph = agrees(function, X, 3)
    with pytest.raises(ArgumentError, match=r"(?s)`n` is 2 but was traced as 3.*test_scalars\.py.*jit"):
        run(graph, X, 2)


def test_a_guard_is_checked_before_what_it_protects(run):
    graph = trace(lambda x, a: x * math.sqrt(1 / a) if a != 0 else x, X, 2.0)
    with pytest.raises(ArgumentError):
        run(graph, X, 0.0)


def test_a_power_that_changes_type_is_noticed(run):
    graph = trace(lambda x, n: x * 2**n, np.arange(3), 2)
    assert run(graph, np.arange(3), 3).tolist() == [0, 8, 16]
    with pytest.raises(ArgumentError):
        run(graph, np.arange(3), -1)


def test_an_integer_that_does_not_fit_raises_as_in_numpy(run):
    small = np.arange(3, dtype=np.uint8)
    with pytest.raises(OverflowError):
        run(trace(lambda x, n: x + n, small, 1), small, 300)


def test_a_comparison_with_an_integer_that_does_not_fit(agrees):
    agrees(lambda x, n: x < n, np.arange(3, dtype=np.uint8), 300)


def test_a_numpy_scalar_is_strong(agrees):
    assert agrees(lambda x, a: x * a, X, np.float64(2))["multiply_1"].dtype == np.float64


def test_bools_strings_and_static_arguments_are_fixed(run):
    def f(x, flag, mode, power):
        return x**power if flag is True and mode == "on" else x

    graph = trace(f, X, True, "on", power=2, static="power")
    assert (graph.inputs, graph["power_1"].op) == (("x",), "square")
    assert trace(f, X, True, "on", 2, static=[3]).inputs == ("x",)
    for others in [(False, "on", 2), (True, "off", 2), (True, "on", 2.0)]:
        with pytest.raises(ArgumentError, match="fixed value"):
            run(graph, X, *others)
    with pytest.raises(ArgumentError, match="static names 'p'"):
        trace(f, X, True, "on", 2, static="p")


@pytest.mark.parametrize(
    ("function", "traced", "given", "builtin"),
    [
        (lambda x, k: x + k, 1, 300, OverflowError),
        (lambda x, k: x * (1 / k), 2.0, 0.0, ZeroDivisionError),
        (lambda x, k: x if 1 / k > 0 else -x, 2.0, 0.0, ZeroDivisionError),
        (lambda x, k: x * 10.0**k, 2, 400, OverflowError),
        (lambda x, k: x * (1 << k), 2, -1, ValueError),
    ],
)
def test_scalar_arithmetic_fails_as_in_python_and_names_the_line(run, function, traced, given, builtin):
    x = np.ones(3, np.uint8)
    with pytest.raises(builtin, match=f"test_scalars.py:{function.__code__.co_firstlineno}") as caught:
        run(trace(function, x, traced), x, given)
    assert isinstance(caught.value, Error)
    assert not isinstance(caught.value, ArgumentError)
