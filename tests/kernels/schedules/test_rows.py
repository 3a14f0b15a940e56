import dataclasses

import numpy as np
import pytest
from running import TARGETS, check_fused, fused, normal, thorough

from fusion_kernels.planning.options import Options
from fusion_kernels.schedules.machine import Machine

pytestmark = pytest.mark.parametrize("target", TARGETS)


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def everything(x, axis):
    reductions = (np.sum, np.max, np.min, np.mean, np.var, np.argmax, np.argmin)
    return [reduce(x, axis) for reduce in reductions], (x > 2).any(axis), (x > -2).all(axis)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((5, 77), 1),
        ((300, 3), 1),
        ((3, 5000), 1),
        ((70, 37), 0),
        ((6, 20, 32), 1),
        *thorough(((33, 1024), 1), ((40, 64), 0)),
    ],
)
def test_softmax_is_one_kernel(shape, axis, target):
    program = check_fused(lambda x: softmax(x * 3, axis) + 1, normal(*shape), target=target)
    assert len(program.launches) == 1 or (target == "gpu" and shape[axis] > 4096)


def test_softmax_down_many_columns(target):
    check_fused(lambda x: softmax(x, 0), normal(200, 1001), target=target)


def test_layer_norm_with_its_surroundings_and_statistics_is_one_kernel(target):
    def function(x, residual, gamma):
        h = np.tanh(x) + residual
        mean, deviation = h.mean(-1, keepdims=True), h.std(-1, keepdims=True)
        return (h - mean) / deviation * gamma, h, mean[..., 0], deviation

    program = check_fused(function, normal(3, 7, 200), normal(3, 7, 200, seed=1), normal(200), target=target)
    assert len(program.launches) == 1
    assert program.launches[0].source.rpartition("__kernel")[2].count("tanh_1 =") == 1


def test_group_norm_is_one_kernel(target):
    def function(x):
        groups = x.reshape(len(x), 4, -1)
        return (groups - groups.mean(-1, keepdims=True)).reshape(x.shape) * x

    assert len(check_fused(function, normal(5, 128), target=target).launches) == 1


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((9, 130), 1),
        ((130, 19), 0),
        ((1, 1), 0),
        ((200_003,), 0),
        *thorough(((4, 5, 33), 1), ((70_001, 20), 0), ((2, 70_001), 1)),
    ],
)
def test_all_reductions_side_by_side(shape, axis, target):
    check_fused(everything, normal(*shape, dtype=np.float64), axis, target=target, tolerance=1e-11)


@pytest.mark.parametrize("axes", [(0, 2), None, *thorough(((0, 1),), ((1, 2),))])
def test_several_axes(axes, target):
    check_fused(
        lambda x: (x - x.mean(axes, keepdims=True), x.var(axes, ddof=1)), normal(6, 7, 48), target=target
    )


@pytest.mark.parametrize("dtype", ["bool", "float16", *thorough("int8", "uint32", "int64")])
def test_other_dtypes(dtype, target):
    x = np.abs(normal(20, 70) * 2).round().astype(dtype)
    check_fused(lambda x: (x.sum(1), x.max(1), x.argmin(1), x.mean(1), x[:, :3].prod(1)), x, target=target)


def test_nan_wins_and_ties_go_to_the_first(target):
    x = normal(4, 100).round()
    x[1, [40, 99]], x[2], x[3, 7] = np.nan, -np.inf, np.inf
    check_fused(
        lambda x: (x.max(1), x.min(1), x.argmax(1), x.argmin(1), x.sum(1)), x, target=target, tolerance=0
    )


def test_empty_rows_give_the_identity(target):
    check_fused(lambda x: (x.sum(1), x.prod(1), (x > 0).all(1), x.sum(0)), normal(5, 0), target=target)


@pytest.mark.parametrize("kind", ["constant", *thorough("uniform")])
def test_long_sums_are_as_accurate_as_numpys(kind, target):
    size = 20_000_003
    x = (
        np.full(size, 0.1, np.float32)
        if kind == "constant"
        else np.random.default_rng(0).random(size, np.float32)
    )
    exact = x.sum(dtype=np.float64)
    error = abs(float(fused(np.sum, x, target=target)(x)) - exact)
    assert error <= max(abs(float(x.sum()) - exact), 2 * np.finfo(np.float32).eps * exact)


def test_a_scaled_row_reaches_its_own_maximum(target):
    x = normal(8, 100)
    result = fused(lambda x: x * 1e20 - (x * 1e20).max(1, keepdims=True), x, target=target)(x)
    assert (result.max(1) == 0).all()
    check_fused(lambda x: softmax(x * 1e20), x, target=target)


def test_gathering_by_argmax(target):
    check_fused(lambda x, table: table[x.argmax(1)] * 2, normal(30, 20), normal(20, 33), target=target)


def test_passes_share_a_test_on_a_gathered_index(target):
    def function(a, b, rows):
        a, b = (np.pad(x, ((1, 1), (0, 0)))[rows] for x in (a, b))
        return b - a.sum(0)

    check_fused(function, normal(50, 32), normal(50, 32, seed=1), np.arange(101) * 7 % 52, target=target)


def schedule_for(monkeypatch, **limits):
    """The code that a smaller device gets, which runs on this one too."""

    def machine(options, device):
        return Machine(dataclasses.replace(device, **limits), options.target or device.target, options.strict)

    monkeypatch.setattr(Options, "machine", machine)


@pytest.mark.parametrize("columns", [25, *thorough(61)])
def test_one_core_takes_no_more_rows_at_a_time_than_there_are(columns, target, monkeypatch):
    schedule_for(monkeypatch, compute_units=1)
    x = normal(20_000, columns)
    program = check_fused(lambda x: x.sum(0), x, target=target)
    assert program.verify().ok


def test_many_kinds_of_reduction_fit_in_local_memory(target, monkeypatch):
    schedule_for(monkeypatch, local_memory_bytes=32 << 10)
    x = (normal(8192, 8) * 9).astype(np.int32)
    program = check_fused(lambda x: (x.sum(0), x.mean(0), x.max(0)), x, target=target)
    assert all(step.source.local_bytes <= 32 << 10 for step in program._replay.steps)
