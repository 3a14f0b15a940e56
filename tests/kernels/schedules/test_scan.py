"""Scans, for both styles of code, against NumPy."""

import numpy as np
import pytest
from running import TARGETS, assert_matches_numpy, check_fused, fused, normal, thorough

import fusion_kernels as fk

pytestmark = pytest.mark.parametrize("target", TARGETS)


def check_apart(function, *args, target, tolerance=2e-5):
    program = fk.Plan(fk.trace(function, *args)).with_options(target=target).compile()
    assert_matches_numpy(program, function, *args, tolerance=tolerance)


def whole(*shape, dtype=np.int32):
    return np.random.default_rng(shape).integers(-100, 100, shape).astype(dtype)


def test_every_axis_and_length(target):
    shapes = [(1,), (37,), (0, 4), (50, 3), (21, 64), (3, 5, 19), (2, 700, 9), (3, 4500), (5000, 11)]

    def scans(arrays):
        return [np.cumsum(x, axis, dtype=x.dtype) for x in arrays for axis in range(x.ndim)]

    check_apart(scans, [whole(*shape) for shape in shapes], target=target)


def test_every_dtype(target):
    def scans(arrays):
        both = (np.cumsum, np.cumprod)
        return [scan(x, 1, dtype=x.dtype) for x in arrays[:-1] for scan in both], np.cumsum(arrays[-1])

    arrays = [whole(5, 43, dtype=dtype) | 1 for dtype in (np.int8, np.uint16, np.uint64)]
    arrays += [
        normal(5, 43) > 1.5,
        normal(5, 43) > -1.5,
        1 + normal(5, 43, dtype=np.float64) / 8,
        normal(9) > 0,
    ]
    check_apart(scans, arrays, target=target, tolerance=1e-13)


def test_float16_is_carried_in_float32(target):
    for length in (3000, 20_000):
        x = np.ones(length, np.float16)
        expected = np.arange(1, length + 1).astype(np.float16)
        np.testing.assert_array_equal(fused(np.cumsum, x, target=target)(x), expected)


def test_a_very_long_row_is_split_and_accurate(target):
    x = np.full(5_000_011, 0.1, np.float32)
    program = fused(lambda x: np.cumsum(2 * x) / 2, x, target=target)
    assert len(program.launches) > 1
    np.testing.assert_allclose(program(x), np.cumsum(x, dtype=np.float64), rtol=1e-5)


def test_long_scans_in_sequence_and_a_total_after_them(target):
    check_fused(lambda x: np.cumsum(np.cumsum(x)[::-1] % 7).max(), whole(70_001), target=target)


def render(density, colours, steps):
    alpha = 1 - np.exp(-np.maximum(density, 0) * steps)
    through = np.cumprod(np.concatenate([np.ones_like(alpha[:, :1]), 1 - alpha[:, :-1]], axis=1), axis=1)
    weights = alpha * through
    return (weights[..., None] * colours).sum(axis=1) + (1 - weights.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("samples", [45, *thorough(32)])
def test_volume_rendering_and_its_gradient_are_one_kernel(target, samples):
    args = normal(70, samples), normal(70, samples, 3), np.abs(normal(70, samples, seed=1))
    args[0][3, 5] = 1e4  # Nothing shines through, and the product has a zero.
    assert len(check_fused(render, *args, target=target).launches) == 1

    def slopes(density, colours, steps):
        return fk.grad(lambda d, c: np.sum(render(d, c, steps) ** 2), argnums=(0, 1))(density, colours)

    program = fused(slopes, *args, target=target)
    assert len(program.launches) == 1
    assert program.verify().ok


@pytest.mark.parametrize(
    ("shape", "axis"), [((19, 40), 1), ((40, 19), 0), *thorough(((3, 21, 10), 1), ((33, 5), 1))]
)
def test_reductions_before_and_after(target, shape, axis):
    def sample(x):
        e = np.exp(x - x.max(axis, keepdims=True))
        below = np.cumsum(e / e.sum(axis, keepdims=True), axis)
        return below - below.mean(axis, keepdims=True), (below > 0.5).argmax(axis), below.take(-1, axis), e

    assert len(check_fused(sample, normal(*shape), target=target).launches) == 1


def test_gathers_are_checked_and_arguments_change(target):
    def step(table, places, out):
        out += np.cumsum(table[places], axis=1)

    args = normal(9), whole(6, 20) % 9, normal(6, 20)
    program = check_fused(step, *args, target=target)
    args[1][5, 19] = 9
    with pytest.raises(fk.OutOfRangeError):
        program(*args)


@pytest.mark.parametrize(
    ("function", "culprit"),
    [
        (lambda x: np.cumsum(np.cumsum(x, 1), 0), "cumsum_1"),
        (lambda x: np.cumsum(x, 1)[::-1] + 1, "cumsum_1"),
        (lambda x: np.cumsum(x, 1).sum(), "cumsum_1"),
        (lambda x: np.cumsum(x / x.sum(), 1), "sum_1"),
        (lambda x: np.cumsum(x - x.mean(0), 1), "mean_1"),
    ],
)
def test_what_needs_other_rows_is_refused(target, function, culprit):
    (refusal,) = fk.Plan(fk.trace(function, normal(16, 16))).with_options(target=target).check("*")
    assert refusal.nodes[0].endswith(culprit)
    assert refusal.nodes[0] in refusal.reason
