"""Ways in which scientific code bins, splices and indexes its arrays give NumPy's results."""

import numpy as np
import pytest

import fusion_kernels as fk

RNG = np.random.default_rng(0)
A, V, ORDER = RNG.normal(size=(4, 5)), RNG.normal(size=4).astype(np.float32), np.array([2, -4, 3, 1])
TENTHS = RNG.permutation(np.arange(3, 124)) / 10
"""Many of them lie within a rounding error of an edge."""


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "u1"])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.histogram(x),
        lambda x: np.histogram(x.reshape(11, 11), 60, density=True),
        lambda x: np.histogram(x, 1, weights=x),
        lambda x: np.histogram(x, 30, (1, 4), weights=np.sqrt(x, dtype=np.float32)),
        lambda x: np.histogram(x, 7, (0, x.max() // 2)),
        lambda x: np.histogram(x, [1, 2, 2, 7.5, 9]),
        lambda x: np.histogram(x, np.linspace(x.min(), 9, 5)),
        lambda x: np.histogram(np.arange(121), 4, weights=x),
        lambda x: np.histogram(x * 0, 3),
        lambda x: np.histogram(x[:0], 3),
        lambda x: (np.digitize(x, [1, 2, 2, 9]), np.digitize(x, [9, 2, 1], right=True), np.digitize(x, [])),
    ],
)
def test_histograms(f, dtype, agrees):
    agrees(f, TENTHS.astype(dtype))


def test_a_histogram_on_the_device_has_numpys_edges_to_the_bit():
    histogram = fk.jit(lambda x: np.histogram(x, 120))
    for samples in (TENTHS, TENTHS * 0.7 - 3):
        for actual, expected in zip(histogram(samples), np.histogram(samples, 120), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)
    for bad in (np.nan, np.inf):
        with pytest.raises(fk.OutOfRangeError):
            histogram(np.append(TENTHS[1:], bad))


def test_a_histogram_with_a_range_leaves_out_what_is_not_finite(agrees):
    agrees(lambda x, top: np.histogram(x, 3, (0, top)), np.append(V, [np.nan, np.inf, -np.inf, 2]), 2.0)


@pytest.mark.parametrize(
    "f",
    [
        lambda a, v, i: np.linspace(v.min(), v.max(), 7, retstep=True),
        lambda a, v, i: np.linspace(0, v, 3, endpoint=False, axis=1),
        lambda a, v, i: np.linspace(i[1], [5, 9], 6, dtype=np.int16),
        lambda a, v, i: [np.linspace(v[0], a[0, 0], count) for count in (0, 1, 2)],
        lambda a, v, i: (np.r_[0, v, 1.5], np.r_[i[0], 0:3, [7, 8]], np.r_[v, 0:1:3j], np.r_[a, a * 1j]),
        lambda a, v, i: (np.c_[v, a, 0:4], np.c_[v], np.c_[v[0], 1]),
        lambda a, v, i: (np.delete(a, 1), np.delete(a, [0, -1], 1), np.delete(v * 1j, slice(1, 3))),
        lambda a, v, i: (np.insert(v, 0, 1), np.insert(a, 1, v, axis=1), np.insert(i, [1, 1], v[:2] * 9)),
        lambda a, v, i: (np.insert(np.ones((4, 2)), [1], v[:, None], 1), np.insert(a, 3, [v[0], 1j.imag])),
        lambda a, v, i: (np.fft.fftshift(a * 1j), np.fft.ifftshift(a), np.fft.fftshift(a, -1)),
        lambda a, v, i: (a[np.ix_(i, i[:2])], a[np.ix_([True, False, True, True], i)], a[np.ix_(i, [])]),
        lambda a, v, i: (a[np.triu_indices_from(a, 1)], a[np.tril_indices_from(a, k=-1)]),
        lambda a, v, i: a[np.diag_indices_from(a[:, :4])],
        lambda a, v, i: (np.exp([v[0], 1]), np.add((v, v), [1, 2, 3, 4]), np.full((2, 2), [v[0], 1])),
        lambda a, v, i: (np.mgrid[0:4, 0:2][0][i], np.ogrid[0:1:4j, 0:2][0][i], np.r_[3, 1, 4, 1][i]),
    ],
)
def test_expressions(f, agrees):
    agrees(f, A, V, ORDER)


def test_a_grid_takes_traced_data(agrees):
    def f(v, n):
        x, y = np.mgrid[0:1:4j, 0:n]
        x[:, 1] += v
        return x * y

    agrees(f, V, 3)


def test_assignment_through_indices_that_a_scalar_argument_selects(agrees):
    def f(a, limit):
        rows, columns = np.indices(a.shape)
        near = rows + columns < limit
        a[rows[near], columns[near]] = 2 * a[near]

    agrees(f, A, 2.5)


def pivot(a, v, i):
    largest = np.argmax(abs(a[:, 0]))
    first = a[0].copy()
    a[0] = a[largest]
    a[largest] = first


def tally(a, v, i):
    totals = np.zeros(4, np.float32)
    for place, amount in zip(i % 3, v, strict=True):
        totals[place] += amount
    return totals


def several_axes(a, v, i):
    a[i[0], i[1]] = 7
    a[1:, i[1]] = v[1:]
    cube = np.ones((4, 5, 4), complex)
    cube[i[1], :, i[2]] = a[:1] * 1j
    cube.T[None, i[0], ::-2] = v
    return cube


@pytest.mark.parametrize("f", [pivot, tally, several_axes])
def test_assignment_at_a_traced_place(f, agrees):
    agrees(f, A[::-1].copy(), V, ORDER)


def test_a_loop_records_its_history_and_reports_a_step_too_many():
    def decay(x, n):
        def step(state):
            x, history, k = state
            history[k] = x
            return x / 2, history, k + 1

        return fk.repeat(step, (x, np.zeros((3, 4), np.float32), 0), n)[1]

    program = fk.auto_plan(fk.trace(decay, V, 3)).compile()
    np.testing.assert_array_equal(program(V, 2), [V, V / 2, 0 * V])
    with pytest.raises(fk.OutOfRangeError):
        program(V, 4)


def test_the_gradient_of_an_assignment_at_a_traced_place(run):
    def loss(x, i):
        y = x * 3
        y[i] = x[0] * 5
        return y.sum()

    graph = fk.trace(lambda x, i: fk.grad(loss)(x, i[0]), V, ORDER)
    np.testing.assert_array_equal(run(graph, V, ORDER), [8, 3, 0, 3])
