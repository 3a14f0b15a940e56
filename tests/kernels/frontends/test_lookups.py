"""`searchsorted`, `interp` and `block` give NumPy's results."""

import numpy as np
import pytest

import fusion_kernels as fk


@pytest.mark.parametrize("size", [0, 1, 2, 32, 33, 64, 127, 1001])
@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(size, side, agrees):
    table = np.sort(np.random.default_rng(size).integers(0, size + 1, size))
    keys = np.arange(-1, size + 2, 0.5)
    agrees(lambda a, v: a.searchsorted(v, side), table, keys)
    agrees(lambda a, v: np.searchsorted(a, v, side), np.append(table, [np.inf, np.nan]), keys[:, None] / 0.5)
    agrees(lambda a: np.searchsorted(a, [np.nan, np.inf], side), np.append(table, [np.inf, np.nan, np.nan]))
    agrees(lambda v: np.searchsorted(table[::-1], v, side, np.arange(size)[::-1]), keys[0:1].reshape(()))


@pytest.mark.parametrize("size", [1, 2, 7, 100])
def test_interp(size, agrees):
    rng = np.random.default_rng(size)
    knots, heights = np.sort(rng.integers(0, 2 * size, size)), rng.normal(size=size).astype(np.float32)
    x = np.array([*np.arange(-1, 2 * size + 1, 0.25), np.nan, np.inf, -np.inf])
    agrees(np.interp, x, knots, heights, tolerance=1e-14)
    agrees(lambda x, t: (np.interp(x, knots, heights, -1, t), np.interp(t, knots, heights)), x, 0.5)
    agrees(np.interp, x, knots, np.where(heights > 0, np.inf, heights))


def test_a_periodic_interp_is_refused():
    with pytest.raises(fk.TraceError, match="interp is not supported"):
        fk.trace(lambda x: np.interp(x, [0, 1], [0, 1], period=2), np.ones(3))


def test_on_the_device():
    def f(x, knots):
        return np.searchsorted(knots, x), np.interp(x, knots, knots * knots)

    x, knots = np.linspace(-1, 11, 57), np.geomspace(0.1, 10, 100)
    for actual, expected in zip(fk.jit(f)(x, knots), f(x, knots), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-14, strict=True)


def test_block(agrees):
    def f(a, v):
        return np.block([[a, np.eye(2)], [v, 1, 2]]), np.block([v, 3]), np.block([[[v]], [[v]]]), np.block(a)

    agrees(f, np.ones((2, 2), np.float32), np.arange(2))


@pytest.mark.parametrize(("f", "error"), [(lambda a: [[a], a], ValueError), (lambda a: [(a, a)], TypeError)])
def test_blocks_that_numpy_rejects(f, error):
    with pytest.raises(error):
        fk.trace(lambda a: np.block(f(a)), np.ones(2))
