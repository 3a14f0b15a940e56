"""Diagonals, covariances, outer products and filters follow NumPy, at special values too."""

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_kernels.frontends.tracing import trace

DTYPES = ["bool", "int8", "uint32", "float16", "float32", "float64"]
MODES = ["valid", "same", "full"]


def sample(dtype, *shape):
    return np.random.default_rng(len(shape)).integers(0, 100 if dtype != "bool" else 2, shape).astype(dtype)


def diagonals(x):
    offsets = (-5, -1, 0, 2)
    return (
        [(np.diag(x[0], k), np.diag(x[0, 0], k), x.diagonal(k, 2, 0), x.trace(k, 1, 2)) for k in offsets],
        (np.trace(x[0]), np.trace(x, dtype=float), np.linalg.trace(x, offset=1), np.linalg.diagonal(x)),
        (np.diagflat(x[0, :2, :2], 1), np.diag(x[0, 0, :0], 1)),
    )


def outer_products(x):
    return (
        (np.kron(x[0], x[1]), np.kron(x[0, 0], x), np.kron(x.T, [1, 2]), np.kron(x, 2)),
        (np.meshgrid(x[0, 0], [1.0, 2.0], x[1, :2]), np.meshgrid(x[0, 0], x[0, 1, :2], indexing="ij")),
        (np.meshgrid(x[0, 0], x[1, 0], sparse=True), np.meshgrid(x[0, 0, 0])),
    )


def filters(x):
    lengths = [(7, 1), (7, 2), (7, 3), (4, 4), (2, 7), (3, 6), (4, 6)]
    pairs = [(x.ravel()[:n], x.ravel()[-m:]) for n, m in lengths]
    return [f(*pair, mode) for f in (np.convolve, np.correlate) for pair in pairs for mode in MODES]


def covariances(x):
    a, b = x
    return (
        (np.cov(a), np.cov(a, b, rowvar=False), np.cov(a[0], b[0], bias=True), np.cov(a[0], ddof=2)),
        (np.cov(a, ddof=9), np.cov(a.T, b[0], rowvar=False), np.cov(a, dtype=np.float32)),
        (np.corrcoef(a), np.corrcoef(a[0]), np.corrcoef(a, b, rowvar=False)),
    )


def crosses(x):
    u = x[..., :3]
    return (
        np.cross(u, u[0, 0]),
        np.cross(u[0], [1, 0, 2]),
        (
            np.cross(x, x[::-1], axis=1),
            np.cross(x[0], u[0, 0], axisa=0, axisc=0),
            np.linalg.cross(u, u[::-1]),
        ),
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("function", [diagonals, outer_products, filters, covariances, crosses])
def test_dtypes(function, dtype, agrees):
    if (function, dtype) != (crosses, "bool"):
        agrees(function, sample(dtype, 2, 3, 4), tolerance=1e-5)


@pytest.mark.parametrize("function", [diagonals, outer_products, filters, covariances, crosses])
def test_special_values_stay_where_numpy_has_them(function, agrees):
    x = sample("float64", 2, 3, 4)
    x[0, 0, 1], x[0, 2, 3], x[1, 2, 3] = np.inf, np.nan, -np.inf
    agrees(function, x)


def test_on_the_device():
    def f(a, v):
        return np.convolve(a[0], v), np.correlate(v, a[2], "same"), np.diag(v, -1), np.trace(a), np.cov(a)

    a, v = sample("float32", 5, 9), np.array([1, 2, np.inf], np.float32)
    a[1, 0] = np.nan
    with np.errstate(all="ignore"):
        for actual, expected in zip(fk.auto_plan(fk.trace(f, a, v)).compile()(a, v), f(a, v), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-10, strict=True)


def test_new_arrays_can_be_written(agrees):
    def f(a):
        d, matrix, (grid, _) = np.diag(a).copy(), np.diag(a[0]), np.meshgrid(a[0], a[1])
        a -= np.diag(np.diag(a))
        matrix.ravel()[1] = grid[0, 0] = d[0] = a.trace() + 1
        return d, matrix, grid, np.diag(a)

    agrees(f, sample("float64", 3, 3))


def stale_diagonal(a):
    d = np.diag(a)
    a[0, 0] = 1
    return d + 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (stale_diagonal, "take it again"),
        (lambda a: a.diagonal().fill(0), "read-only"),
        (lambda a: np.cov(a, aweights=a[0]), "aweights"),
        (lambda a: np.cross(a[0, :2], a[1, :2]), "with these arguments"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(fk.TraceError, match=message):
        trace(function, sample("float64", 3, 3))
