"""Programs written as scientists write NumPy run on the device, under the automatic plan, as in NumPy."""

import numpy as np
import pytest

import fusion_kernels as fk


def jacobi(a, b):
    for _ in range(2):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])


def electromagnetic_waves(ex, ey, hz, source):
    for t in range(len(source)):
        ey[0, :] = source[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


def correlation(data):
    reference = np.corrcoef(data, rowvar=False)
    rows, columns = data.shape
    deviation = np.std(data, axis=0)
    deviation[deviation <= 0.1] = 1.0
    data -= np.mean(data, axis=0)
    data /= np.sqrt(rows) * deviation
    result = np.eye(columns, dtype=data.dtype)
    for i in range(columns - 1):
        result[i + 1 :, i] = result[i, i + 1 :] = data[:, i] @ data[:, i + 1 :]
    return result, reference


def cholesky(a):
    a = a + a.T + 2 * len(a) * np.eye(len(a))
    for i in range(len(a)):
        for j in range(i):
            a[i, j] -= np.dot(a[i, :j], a[j, :j])
            a[i, j] /= a[j, j]
        a[i, i] = np.sqrt(a[i, i] - np.dot(a[i, :i], a[i, :i]))
    return np.tril(a), 2 * np.log(np.diag(a)).sum()


def forward_substitution(lower, b):
    lower = lower + np.diag(b + 1)
    x = np.empty_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
    return x


def thomas(below, middle, above, d):
    n, middle = len(d), middle + 2
    c, x = np.zeros(n), np.zeros(n)
    c[0], x[0] = above[0] / middle[0], d[0] / middle[0]
    for i in range(1, n):
        pivot = middle[i] - below[i] * c[i - 1]
        c[i] = above[i] / pivot
        x[i] = (d[i] - below[i] * x[i - 1]) / pivot
    for i in reversed(range(n - 1)):
        x[i] -= c[i] * x[i + 1]
    return x


def horizontal_diffusion(field, out, coefficient):
    lap = 4 * field[1:-1, 1:-1] - (field[2:, 1:-1] + field[:-2, 1:-1] + field[1:-1, 2:] + field[1:-1, :-2])
    fx, fy = np.diff(lap[:, 1:-1], axis=0), np.diff(lap[1:-1], axis=1)
    fx = np.where(fx * (field[2:-1, 2:-2] - field[1:-2, 2:-2]) > 0, 0, fx)
    fy = np.where(fy * (field[2:-2, 2:-1] - field[2:-2, 1:-2]) > 0, 0, fy)
    out[:] = field[2:-2, 2:-2] - coefficient * (fx[1:] - fx[:-1] + fy[:, 1:] - fy[:, :-1])


def vertical_advection(tendency, u, w):
    levels = u.shape[2]
    c, d = np.ndarray(u.shape, dtype=u.dtype), np.empty(u.shape, u.dtype)
    c[:, :, 0] = d[:, :, 0] = 0
    for k in range(1, levels):
        wind = 0.25 * (w[1:, :, k] + w[:-1, :, k])
        divisor = 1.0 / (3 + wind * c[:, :, k - 1])
        c[:, :, k] = wind * divisor
        d[:, :, k] = (3 * u[:, :, k] + tendency[:, :, k] + wind * d[:, :, k - 1]) * divisor
    column = np.zeros(u.shape[:2])
    for k in range(levels - 1, -1, -1):
        column[:] = d[:, :, k] - c[:, :, k] * column
        tendency[:, :, k] = 3 * (column - u[:, :, k])


def n_body(position, velocity, mass):
    dx, dy, dz = (position[:, i : i + 1].T - position[:, i : i + 1] for i in range(3))
    inverse = dx**2 + dy**2 + dz**2
    inverse[inverse > 0] = inverse[inverse > 0] ** -1.5
    velocity += 0.01 * np.hstack([(d * inverse) @ mass for d in (dx, dy, dz)])
    position += 0.01 * velocity
    potential = -np.sum(np.triu(mass * mass.T * np.cbrt(inverse), 1))
    return potential, np.sum(mass * np.cross(position, velocity), axis=0)


def cavity_flow(u, v, p):
    dx, dt, inner = 0.25, 0.001, np.s_[1:-1, 1:-1]
    b = np.zeros_like(p)
    b[inner] = (u[1:-1, 2:] - u[1:-1, :-2] + v[2:, 1:-1] - v[:-2, 1:-1]) / (2 * dx * dt)
    for _ in range(2):
        old = p.copy()
        p[inner] = (old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1] - dx**2 * b[inner]) / 4
        p[:, -1], p[0, :] = p[:, -2], p[1, :]
        p[-1, :] = 0
    u[inner] -= dt / dx * (u[inner] * (u[inner] - u[1:-1, :-2]) + (p[1:-1, 2:] - p[1:-1, :-2]) / 2)
    u[0, :] = u[:, 0] = u[:, -1] = 0
    u[-1, :] = 1
    return np.gradient(v, dx, axis=1, edge_order=2) - np.gradient(u, dx, axis=0, edge_order=2)


def perceptron(x, w1, w2):
    xp = x.__array_namespace__()
    logits = xp.maximum(x @ w1 - 1, 0) @ w2
    weights = xp.exp(logits - xp.max(logits, axis=-1, keepdims=True))
    return weights / xp.sum(weights, axis=-1, keepdims=True)


def field_energy(dx, dy):
    x, y = np.cumsum(dx + 0.1), np.cumsum(dy + 0.1)
    xs, ys = np.meshgrid(x, y, indexing="ij")
    along_x, along_y = np.gradient(np.sin(xs) * ys, x, y, edge_order=2)
    return np.trapezoid(np.trapezoid(along_x**2 + along_y**2, y), x)


def smoothed_spectrum(signal, taps, a):
    smooth = np.convolve(signal, taps / taps.sum(), "same")
    operator = np.kron(a, np.eye(2)) + np.kron(np.eye(2), a)
    return np.correlate(smooth, smooth, "full"), np.trace(operator @ operator)


PROGRAMS = {
    jacobi: [(9, 11)] * 2,
    electromagnetic_waves: [(7, 9)] * 3 + [(2,)],
    correlation: [(12, 3)],
    cholesky: [(3, 3)],
    forward_substitution: [(4, 4), (4,)],
    thomas: [(4,)] * 4,
    horizontal_diffusion: [(9, 10, 3), (5, 6, 3), (5, 6, 3)],
    vertical_advection: [(4, 5, 3), (4, 5, 3), (5, 5, 3)],
    n_body: [(7, 3), (7, 3), (7, 1)],
    cavity_flow: [(7, 9)] * 3,
    perceptron: [(5, 6), (6, 8), (8, 3)],
    field_energy: [(6,), (7,)],
    smoothed_spectrum: [(19,), (4,), (3, 3)],
}


def arrays_of(result):
    return [] if result is None else list(result) if isinstance(result, tuple) else [result]


@pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
def test_program(function):
    random = np.random.default_rng(0)
    examples, ours = ([random.random(shape) for shape in PROGRAMS[function]] for _ in range(2))
    numpys = [each.copy() for each in ours]
    program = fk.auto_plan(fk.trace(function, *examples)).compile()
    found, wanted = arrays_of(program(*ours)), arrays_of(function(*numpys))
    for actual, expected in zip(found + ours, wanted + numpys, strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-12, strict=True)
