"""A loop that fills an array row by row passes on the rows, and not the whole array."""

import numpy as np
import pytest

import fusion_kernels as fk


def thomas(a, b, c, d):
    b, d = b + 3, d.copy()
    for i in range(1, len(d)):
        factor = a[i] / b[i - 1]
        b[i] -= factor * c[i - 1]
        d[i] -= factor * d[i - 1]
    x = np.empty_like(d)
    x[-1] = d[-1] / b[-1]
    for i in reversed(range(len(d) - 1)):
        x[i] = (d[i] - c[i] * x[i + 1]) / b[i]
    return x


@pytest.mark.parametrize("shape", [(32,), pytest.param((32, 50), marks=pytest.mark.thorough)])
def test_the_thomas_algorithm_is_a_few_launches(shape):
    arrays = np.random.default_rng(0).random((4, *shape))
    graph = fk.trace(thomas, *arrays)
    assert sum(node.op == "update" for node in graph.nodes) < 8
    program = fk.auto_plan(graph).compile()
    assert len(program.launches) < 8
    np.testing.assert_allclose(program(*arrays), thomas(*arrays), 1e-12)


@pytest.mark.parametrize("seed", range(40))
def test_rows_among_other_reads_and_writes(seed, agrees):
    def f(a):
        rng, seen = np.random.default_rng(seed), []
        for _ in range(5):
            axis = rng.integers(2)
            part = [slice(None), slice(1, -1), slice(None, None, -1), slice(None, None, 2)][rng.integers(4)]
            lines = a.T if axis else a
            for i, j in rng.integers(-5, 5, (rng.integers(1, 14), 2)):
                lines[i, part] = 0.5 * lines[j, part] + i if i else 1
                if rng.random() < 0.1:
                    seen.append([a.copy(), a[j] + 0, a[i, j], a[:, j], lines[j, None, part]][rng.integers(5)])
            if rng.random() < 0.2:
                a[...] = rng.random(a.shape)
        return seen

    agrees(f, np.arange(25).reshape(5, 5) * (1j if seed % 2 else 1.0))


def filled(x):
    y = np.zeros(5)
    for i in range(5):
        y[i] = x[i] + 2 * y[i - 1]
    return y


def test_a_gradient_passes_through_the_rows(run):
    x = np.ones(5)
    np.testing.assert_array_equal(run(fk.trace(fk.grad(lambda x: filled(x).sum()), x), x), [31, 15, 7, 3, 1])


def test_a_step_of_a_repeat_may_read_the_array():
    def f(x):
        y = filled(x)
        return fk.repeat(lambda z: filled(z) + y, x, 2) * y

    x = np.arange(5.0)
    np.testing.assert_array_equal(fk.jit(f)(x), f(x))
