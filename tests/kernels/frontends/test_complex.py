"""Complex numbers trace as NumPy computes them, and what cannot is refused."""

import operator

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_kernels.frontends.tracing.complex_math import FORMULAS

COMPLEX = [np.complex64, np.complex128]


def numbers(*shape, dtype=np.complex128, seed=0):
    rng = np.random.default_rng(seed)
    return np.asarray(rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(dtype)


A, B, X = numbers(4, 4), numbers(4, 4, seed=1), numbers(4, 4, seed=2).real.copy()

EXPRESSIONS = """
a * x + 2j - b / 3; 1j * x; x ** 1j; 2 ** a; a ** 5; a ** -3; a ** 0; a ** 1.5; a ** 2; a[0, 0] ** 2
a.real; a.imag.T[1:]; a[1, 2].imag; a.conj(); x.conj(); x.imag; np.angle(a, deg=True); np.angle(x)
np.isreal(a * (x > 0)); np.iscomplex(a); np.iscomplexobj(a); a == a.T; a != 0; a.round(1); a[0, 0].round(1)
a.astype(np.complex64); x.astype(complex); (x > 0).astype("c8"); (a * (x > 0)).astype(bool); np.complex64(x)
np.float32(x) * 1j; np.float32(x) * np.complex128(1j); np.float16(x) + 1j; np.add(x, x, dtype=complex)
np.where(x > 0, a, 0); np.where(a, x, 1j); np.select([x > 0, x < -1], [a, b], 1j); np.polyval(b[0], a)
np.isclose(a, a.T); np.bool_(np.allclose(a, b)); np.count_nonzero(np.tril(a)); np.triu(a); np.tril(a).all(0)
a.any()
a[::-1, None, 1]; a[[0, 2], 1:]; a[(x[0] > 0).astype(int)]; B[(x[0] > 0).astype(int)]; a.T.ravel()
a.take([5])
np.take_along_axis(a, x.argmax(1)[:, None], 1); np.array([a[0, 0], 1j, x[0, 0]]); np.asfortranarray(a)
np.full((2, 3), a[0, 0]); np.full_like(a, 2j); np.zeros_like(a); np.ones_like(a).imag
np.full(3, 1 + 2j).imag * x[0, 0]
np.concatenate([a, x]); np.stack([x, a], -1); np.hstack([a, b]); np.column_stack([a[0], x[0]])
np.append(a, 1j)
np.pad(a, 1); np.pad(a, 1, constant_values=2j); np.pad(a, 2, "wrap"); np.roll(a, 1, 0); np.tile(a, 2)
a.repeat(2, 0)
np.diag(a); np.diag(a[0]); np.diagflat(a[0]); a.trace(); np.meshgrid(a[0], b[0]); np.broadcast_arrays(a, x[0])
np.lib.stride_tricks.sliding_window_view(a, 2, 0); np.split(a, 2); np.block([[a, x], [x, b]]); a[:0]
a[:0].sum()
a.sum(); a.sum(0, np.complex64); x.sum(dtype=complex); a.sum(where=x > 0, initial=1j); a[x > 0].sum()
a[x > 0].imag.sum()
a.mean(1); a.mean(where=x > 0); a.prod(); a.prod(0, keepdims=True); np.tril(a).prod(1); a[:0].prod()
a.cumsum(1)
a.var(); a.std(0, ddof=1); np.linalg.norm(a); np.linalg.norm(a, 1, axis=0); np.linalg.norm(a, np.inf)
a[x > 0].var()
np.diff(a); np.gradient(a, 0.5); np.trapezoid(a, x[0]); np.convolve(a[0], b[0, :3])
np.correlate(a[0], b[0, :3], "full")
np.correlate(a[0, :2], b[0], "full"); np.multiply.outer(a[0], b[0]); np.outer(a[0], b[0]); np.kron(a, b)
np.add.reduce(a)
a @ b; a @ x; x @ a; a @ B; a[0] @ b; a[0] @ b[0]; a.dot(b); np.dot(a, 2j); np.inner(a, b); np.vdot(a, b)
np.vdot(x, b)
np.vecdot(a, b); np.tensordot(a, b); np.linalg.multi_dot([a, b, x]); np.einsum("ij,kj,k", a, b, x[0])
np.einsum("ii", a)
np.linalg.vecdot(a, b); np.linalg.vector_norm(a); np.linalg.matrix_norm(a); np.linalg.outer(a[0], b[0])
"""
NEWER = {"vecmat": "np.vecmat(a[0], b)", "matvec": "np.matvec(a, b[0])"}


@pytest.mark.parametrize(
    "text",
    [
        *EXPRESSIONS.strip().replace("\n", "; ").split("; "),
        *(text for name, text in NEWER.items() if hasattr(np, name)),
    ],
)
def test_expressions(text, agrees):
    agrees(eval(f"lambda a, b, x: {text}", {"np": np, "B": B}), A, B, X, tolerance=1e-6)


def test_assignment(agrees):
    def f(a, b, x):
        real = a.real
        a[1:] *= b[:-1]
        a.imag = x
        b.real[0] += real[1]
        b[x > 0] = 1 / b[x > 0]
        b[[0, 2]] = 1j
        out = np.zeros((4, 4), np.complex64)
        view = out.imag
        out.real = 2
        out[1] = a[0]
        np.copyto(out, b, where=x > 1)
        np.exp(a, out=a, where=x < 0)
        np.fill_diagonal(b, a[0])
        return real, view, out, a

    agrees(f, A.T, B, X)


def test_an_array_passed_twice(run):
    def f(a, b):
        a *= 1j
        return b + 1

    z = A.copy()
    np.testing.assert_array_equal(run(fk.trace(f, z, z), z, z), A * 1j + 1)
    np.testing.assert_array_equal(z, A * 1j)


def test_casting_to_real_warns_as_numpy_does(run):
    with pytest.warns(np.exceptions.ComplexWarning):
        graph = fk.trace(lambda a: a.astype(np.float32), A)
    np.testing.assert_array_equal(run(graph, A), A.real.astype(np.float32), strict=True)


def test_scalars_may_change_between_calls():
    def f(a, c, dt):
        return a * np.exp(-1j * dt) + c.imag * c, c * c, abs(c), np.imag(dt)

    a = A.astype(np.complex64)
    program = fk.auto_plan(fk.trace(f, a, 1j, 0.1)).compile()
    for actual, expected in zip(program(a, 2 - 3j, 0.7), f(a, 2 - 3j, 0.7), strict=True):
        assert type(actual) is type(expected)
        np.testing.assert_allclose(actual, expected, rtol=1e-6, strict=True)
    assert program.verify().ok


def grid(dtype, sizes):
    line = np.array([*sizes, *(-size for size in sizes)])
    z = np.empty((len(line), len(line)), dtype)
    z.real, z.imag = line[:, None], line
    return z.ravel()


def assert_near(actual, expected, name, ulps=8):
    """Infinities and NaNs lie in the same parts, and the rest is near in proportion to the modulus."""
    assert actual.dtype == expected.dtype, name
    if expected.dtype == bool:
        return np.testing.assert_array_equal(actual, expected, name)
    limits = np.finfo(expected.dtype)
    parts = [np.nan_to_num(abs(part), posinf=0) for part in (expected.real, expected.imag)]
    bound = ulps * (limits.eps * np.maximum(*parts) + limits.smallest_subnormal)
    with np.errstate(all="ignore"):
        for one, other in ((actual.real, expected.real), (actual.imag, expected.imag)):
            good = np.where(np.isfinite(other), abs(one - other) <= bound, ~np.isfinite(one))
            good &= np.isnan(one) == np.isnan(other)
            assert good.all(), (name, np.argwhere(~good)[:5], actual[~good][:5], expected[~good][:5])


def extremes(dtype):
    limits = np.finfo(dtype)
    edge = float(np.log(limits.max))
    sizes = [
        0,
        limits.smallest_subnormal,
        limits.tiny,
        1e-9,
        0.3,
        0.6,
        0.8,
        1,
        1.5,
        3,
        25,
        edge + 0.2,
        2 * edge,
    ]
    return grid(dtype, [*sizes, limits.max / 8, limits.max / 1.5, np.inf, np.nan])


UNARY = [name for name in FORMULAS if getattr(np, name).nin == 1]


def check_unary(call, names, dtype):
    z = extremes(dtype)
    with np.errstate(all="ignore"):
        for name, actual in zip(names, call(lambda z: [getattr(np, n)(z) for n in names], z), strict=True):
            # Beyond these bounds NumPy's own result depends on how it rounds or overflows on the way.
            kept = {"exp2": abs(z) < 4, "square": abs(z) < 1e9, "log1p": ~(abs(z) < 0.1)}.get(name, ...)
            assert_near(actual[kept], getattr(np, name)(z)[kept], name)


@pytest.mark.parametrize("dtype", COMPLEX)
@pytest.mark.parametrize("name", UNARY)
def test_extremes_and_special_values(name, dtype, run):
    check_unary(lambda f, z: run(fk.trace(f, z), z), [name], dtype)


@pytest.mark.parametrize("dtype", COMPLEX)
@pytest.mark.parametrize(
    "names", [["absolute", "sqrt", "exp", "log"], pytest.param(UNARY, marks=pytest.mark.thorough)]
)
def test_extremes_on_the_device(names, dtype):
    check_unary(lambda f, z: fk.jit(f)(z), names, dtype)


def test_the_sign_of_zero_chooses_the_side_of_a_cut():
    z = np.array([complex(-4, 0.0), complex(-4, -0.0)])
    root, logarithm, angle = fk.jit(lambda z: (np.sqrt(z), np.log(z), np.angle(z)))(z)
    np.testing.assert_array_equal(root, [2j, -2j])
    np.testing.assert_allclose([logarithm.imag, angle], [[np.pi, -np.pi]] * 2)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_division_does_not_overflow(dtype):
    limits = np.finfo(dtype)
    z = grid(dtype, [0, limits.tiny * 64, 0.7, 3, limits.max / 64, np.inf, np.nan])
    with np.errstate(all="ignore"):
        assert_near(fk.jit(operator.truediv)(z[:, None], z), z[:, None] / z, "divide")


@pytest.mark.parametrize("name", [name for name in FORMULAS if name not in UNARY])
def test_binary_ufuncs(name, run):
    z, ufunc = grid(np.complex128, [0, 0.5, 1, 2.25]), getattr(np, name)
    with np.errstate(all="ignore"):
        assert_near(run(fk.trace(ufunc, z[:, None], z), z[:, None], z), ufunc(z[:, None], z), name, ulps=32)


def test_a_product_of_factors_on_the_axes_is_exact():
    z = np.tile(np.array([1j, -1, 2, -0.5j, 1j], np.complex64), 203)
    assert fk.jit(lambda z: z.prod())(z) == z.prod() == 1j


def mandelbrot(x, y):
    c = x + y[:, None] * 1j
    n, z = np.zeros(c.shape, np.int64), np.zeros(c.shape, np.complex128)
    for step in range(6):
        inside = np.less(abs(z), 2.0)
        n[inside] = step
        z[inside] = z[inside] ** 2 + c[inside]
    return z, n


def stockham(x, y, radix=2, stages=3):
    i, j = np.mgrid[0:radix, 0:radix]
    dft = np.empty((radix, radix), np.complex128)
    dft[:] = np.exp(-2.0j * np.pi * i * j / radix)
    y[:] = x
    for stage in range(stages):
        done, rest = radix**stage, radix ** (stages - stage - 1)
        turned = np.transpose(np.reshape(y, (done, radix, rest)), (1, 0, 2))
        twiddles = np.empty((radix, done, rest), np.complex128)
        i, j = np.mgrid[0:radix, 0:done]
        twiddles[:] = np.exp(-2.0j * np.pi * i * j / (radix * done))[:, :, None]
        y[:] = np.reshape(dft @ np.reshape(turned * twiddles, (radix, -1)), -1)


def self_energies(neighbours, dh, g, d, sigma):
    for energy in range(1, g.shape[0]):
        for a, b in np.ndindex(neighbours.shape):
            sigma[energy, a] += (g[energy - 1, neighbours[a, b]] @ dh[a, b]) @ (dh[a, b] * d[a, b])


def test_mandelbrot():
    x, y = np.linspace(-2, 0.5, 21), np.linspace(-1.2, 1.2, 17)
    (z, n), expected = fk.jit(mandelbrot)(x, y), mandelbrot(x, y)
    np.testing.assert_allclose(z, expected[0], 1e-12, strict=True)
    np.testing.assert_array_equal(n, expected[1], strict=True)


def test_stockham_fft(agrees):
    agrees(stockham, numbers(8), np.zeros(8, complex), tolerance=1e-13)


@pytest.mark.thorough
def test_stockham_fft_on_the_device():
    x, y = numbers(8), np.zeros(8, complex)
    fk.jit(stockham)(x, y)
    np.testing.assert_allclose(y, np.fft.fft(x), 1e-13)


def test_scattering(agrees):
    arrays = numbers(2, 2, 3, 3), numbers(3, 2, 3, 3, seed=1), numbers(2, 2), numbers(3, 2, 3, 3, seed=2)
    agrees(self_energies, np.array([[1, 0], [1, 1]]), *arrays, tolerance=1e-12)


def test_repeat():
    def f(z, w, n):
        def step(state):
            z, w, phase = state
            z.real *= 0.5
            return z * phase + 0.1, w, phase * 1j

        return fk.repeat(step, (z, w, 1j), n)

    program = fk.auto_plan(fk.trace(f, A, B, 2)).compile()
    for actual, expected in zip(program(A, B, 5), f(A, B, 5), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-13, strict=True)


@pytest.mark.parametrize("plan", [pytest.param(fk.Plan, marks=pytest.mark.thorough), fk.auto_plan])
def test_device_arrays_and_strides(plan):
    def f(a, b):
        a[1:] += b[:-1]
        return a @ b, a.sum(), a

    expected = f(A.copy(), B.T)
    program = plan(fk.trace(f, A, B)).compile()
    on_device = fk.to_device(A)
    found = program(on_device, fk.to_device(B).T)
    assert found[2] is on_device
    for from_device, from_host, wanted in zip(found, program(A.copy("F"), B.T), expected, strict=True):
        np.testing.assert_allclose(from_device.get(), wanted, 1e-13, strict=True)
        np.testing.assert_allclose(from_host, wanted, 1e-13, strict=True)
    assert program.verify().ok
    with pytest.raises(fk.ArgumentError, match=r"traced as an array complex128\[4, 4\]"):
        program(np.zeros((4, 4, 2)), B)


@pytest.mark.parametrize(
    "text",
    [
        *("a.max()", "a < 1", "a.argmin()", "np.clip(a, 0, 1)", "np.arcsin(a)", "a.cumprod()", "np.cov(a)"),
        *("np.nan_to_num(a)", "np.average(a.real, weights=a)", "a.real.cumprod(dtype=complex)"),
        "fk.grad(lambda x: abs(x * a).sum())(a.real)",
        "fk.grad(lambda x: (x + 0j).real.sum() + abs(fk.stop_gradient(x * a)).sum())(a.real)",
    ],
)
def test_refusals(text):
    with pytest.raises(fk.TraceError, match="complex numbers"):
        fk.trace(eval(f"lambda a: {text}", {"np": np, "fk": fk}), A)


def test_a_gradient_is_not_taken_by_a_complex_argument():
    with pytest.raises(fk.TraceError, match="complex128"):
        fk.trace(fk.grad(lambda a: abs(a).sum()), A)


def test_a_gradient_may_pass_beside_complex_numbers(run):
    graph = fk.trace(fk.grad(lambda x, a: (x * abs(a)).sum()), X, A)
    np.testing.assert_allclose(run(graph, X, A), abs(A))


def test_a_kernel_takes_no_complex_array():
    scale = fk.kernel("__kernel void scale(__global double2 *z) { z[get_global_id(0)] *= 2; }")
    with pytest.raises(fk.Error, match="complex"):
        fk.trace(lambda z: scale((z.size,), None, z), A)


@pytest.mark.parametrize(("f", "argument"), [(abs, A), (lambda x: x * 1j, X), (lambda c: abs(X * c), 1j)])
def test_an_export_is_refused(f, argument, tmp_path):
    with pytest.raises(fk.Error, match="complex"):
        fk.export(fk.Plan(fk.trace(f, argument)), tmp_path / "exported")
