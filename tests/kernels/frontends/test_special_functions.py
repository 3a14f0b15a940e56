"""The ufuncs of `scipy.special` give SciPy's results on the device, tails and special values included."""

import subprocess
import sys

import numpy as np
import pytest

import fusion_kernels as fk

special = pytest.importorskip("scipy.special")

UNARY = "erf expit log_expit logit entr exprel expm1 log1p exp2 exp10 cbrt"
BINARY = "xlogy xlog1py rel_entr huber"
UFUNCS = [getattr(special, name) for name in f"{UNARY} {BINARY}".split()]


def arguments(dtype):
    limits = np.finfo(dtype)
    steps = 2.0 ** -np.arange(1, limits.nmant, 3)
    edges = [0, 0.25, 0.5, 1, 2, 30, 80.5, 88, 89, 93, 95, 709, 712, 720, 800, np.inf, np.nan]
    spread = [*np.geomspace(limits.tiny, limits.max / 2, 30), *np.linspace(0.01, 6, 30), limits.max]
    sizes = np.concatenate([edges, spread, steps, 1 - steps, 1 + steps, 0.5 + steps, 0.5 - steps])
    return np.concatenate([sizes, -sizes]).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_on_the_device(dtype):
    def f(x):
        return [ufunc(x) if ufunc.nin == 1 else ufunc(x[:, None], x) for ufunc in UFUNCS]

    x, limits = arguments(dtype), np.finfo(dtype)
    found = fk.auto_plan(fk.trace(f, x)).compile()(x)
    with np.errstate(all="ignore"):
        for ufunc, actual, expected in zip(UFUNCS, found, f(x), strict=True):
            bounds = {"rtol": 8 * limits.eps, "atol": 8 * limits.smallest_subnormal}
            np.testing.assert_allclose(actual, expected, **bounds, err_msg=ufunc.__name__, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tails_and_poles_on_the_device(dtype):
    def f(x):
        return special.erfc(x), special.ndtr(x), special.gammaln(x)

    x, limits = np.concatenate([arguments(dtype), np.linspace(-37, 26, 300, dtype=dtype)]), np.finfo(dtype)
    # SciPy works in float64, where its own error in a tail grows with x**2.
    tail = 8 * limits.eps + np.finfo(np.float64).eps * np.fmin(abs(x), 40) ** 2
    bounds = [(tail, limits.tiny), (tail, limits.tiny), (8 * limits.eps, 8 * limits.eps)]
    for actual, expected, (rtol, atol) in zip(fk.jit(f)(x), f(x), bounds, strict=True):
        assert actual.dtype == expected.dtype
        assert x[~np.isclose(actual, expected, rtol, atol, equal_nan=True)].tolist() == []


@pytest.mark.parametrize(
    "ufunc", [*UFUNCS, special.erfc, special.ndtr, special.gammaln], ids=lambda ufunc: ufunc.__name__
)
def test_promotion(ufunc, agrees):
    for dtype in ("bool", "int8", "uint16", "int32", "float16", "float32", "float64"):
        x = np.array([0, 1, 3]).astype(dtype)
        for rest in [()] if ufunc.nin == 1 else [(2,), (0.5,), (np.float32(2),), (x[::-1].copy(),)]:
            agrees(lambda *args: ufunc(*args), x, *rest)
            agrees(lambda x, rest=rest: ufunc(*rest, x[1]), x)


def test_options_selections_and_scalars(agrees):
    def f(x, t):
        special.expit(x, out=x, where=x < 0)
        x[x > 1] = special.entr(x[x > 1])
        return special.erf(x, dtype=np.float32), special.logit(t), special.xlogy(t, 2)

    agrees(f, np.linspace(-2, 2, 7), 0.3)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
def test_functions_that_scipy_writes_in_numpy(name, agrees):
    x = np.array([[1, 2, 3], [1000, 1000, -np.inf], [-np.inf] * 3, [0, np.inf, 1], [np.nan, 0, 0]])
    agrees(lambda x: getattr(special, name)(x, axis=1), x, tolerance=1e-14)


def test_gradients_are_finite_where_the_slope_is(run):
    def slope(function, x):
        return run(fk.trace(fk.grad(lambda x: function(x).sum()), x), x)

    x, p = np.array([-1000.0, -1, 0, 2, 1000]), np.array([1e-30, 0.25, 0.5, 0.9])
    np.testing.assert_allclose(slope(special.expit, x), special.expit(x) * special.expit(-x))
    np.testing.assert_allclose(slope(special.log_expit, x), special.expit(-x))
    np.testing.assert_allclose(slope(special.erfc, x), -2 * np.exp(-x * x) / np.sqrt(np.pi))
    np.testing.assert_allclose(slope(special.ndtr, x - 3), np.exp(-((x - 3) ** 2) / 2) / np.sqrt(2 * np.pi))
    with pytest.raises(fk.TraceError, match="gammaln"):
        slope(special.gammaln, p)
    np.testing.assert_allclose(slope(special.logit, p), 1 / (p * (1 - p)))
    np.testing.assert_allclose(slope(lambda x: special.xlogy(x, 3), x), np.log(3))
    np.testing.assert_allclose(slope(lambda p: special.rel_entr(p, 0.5), p), np.log(2 * p) + 1)
    np.testing.assert_allclose(slope(special.exprel, np.array([0, 1e-12, 1])), [0.5, 0.5, 1])


@pytest.mark.parametrize("name", ["log_ndtr", "gamma"])
def test_the_others_are_refused(name):
    with pytest.raises(fk.TraceError, match=rf"scipy\.special\.{name} is not supported"):
        fk.trace(lambda x: getattr(special, name)(x), np.ones(3))


def test_tracing_does_not_import_scipy():
    script = "import sys, numpy, fusion_kernels as fk; fk.trace(lambda x: x + 1, numpy.ones(3))"
    subprocess.run([sys.executable, "-c", f"{script}; assert 'scipy' not in sys.modules"], check=True)
