"""Convolutions, pools and constant weights, against NumPy. Small whole numbers make every order exact."""

import dataclasses

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import fusion_kernels as fk
from fusion_kernels.planning.options import Options
from fusion_kernels.planning.steps import Steps
from fusion_kernels.schedules.machine import Machine
from fusion_kernels.schedules.tile.sliced import SlicedTile

MACHINES = {
    "cpu": ("cpu", {}),
    "large gpu": ("gpu", {"compute_units": 132, "local_memory_bytes": 48 << 10}),
    "small gpu": ("gpu", {"compute_units": 1, "local_memory_bytes": 32 << 10}),
    "wide cpu": ("cpu", {"vector_bytes": 64, "compute_units": 24}),
    "tiny gpu": ("gpu", {"max_work_group_size": 64, "local_memory_bytes": 8 << 10}),
}


@pytest.fixture
def machine(request, monkeypatch):
    """The code that another device would get, run on this one."""
    target, limits = MACHINES[request.param]

    def described(options, device):
        least = {name: min(n, getattr(device, name)) for name, n in limits.items() if "local" in name}
        return Machine(dataclasses.replace(device, **limits | least), target, options.strict)

    monkeypatch.setattr(Options, "machine", described)


def on(*names):
    return pytest.mark.parametrize("machine", names, indirect=True)


def whole(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(dtype)


def windows(x, size, stride=1, pad=0, dilation=1, fill=0):
    """`[batch, *windows, channel, *taps]`, of an array with its channels last."""
    rank = x.ndim - 2
    x = np.pad(x, [(0, 0), *[(pad, pad)] * rank, (0, 0)], constant_values=fill) if pad else x
    every = sliding_window_view(x, [(size - 1) * dilation + 1] * rank, tuple(range(1, rank + 1)))
    return every[:, *[slice(None, None, stride)] * rank, :, *[slice(None, None, dilation)] * rank]


def convolve(x, w, **options):
    """`w` is `[*taps, channel, filter]`."""
    return np.tensordot(np.moveaxis(windows(x, len(w), **options), x.ndim - 1, -1), w, x.ndim - 1)


def assert_exact(function, *args, launches=None):
    program = fk.auto_plan(fk.trace(function, *args)).compile()
    for number, (ours, theirs) in enumerate(zip(program(*args), function(*args), strict=True)):
        np.testing.assert_array_equal(ours, theirs, f"result {number}", strict=True)
    assert launches is None or len(program.launches) <= launches


@on("cpu", "large gpu")
def test_convolutions_take_one_launch_each(machine):
    filters = [whole(3, 3, 96, 21), whole(5, 5, 3, 16), whole(3, 10, 8), whole(2, 2, 2, 4, 5)]
    bias = whole(21)

    def layers(deep, image, line, volume, residual):
        return (
            np.maximum(convolve(deep, filters[0], pad=1) + bias + residual, 0),
            np.einsum("nyxcij,ijcf->nfyx", windows(image.transpose(0, 2, 3, 1), 5, 2, 2), filters[1]) * 2,
            convolve(line * 2, filters[2], pad=3, dilation=2, stride=3, fill=1),
            convolve(volume, filters[3]),
        )

    shapes = (2, 5, 7, 96), (1, 3, 23, 21), (3, 40, 10), (1, 3, 4, 5, 4), (2, 5, 7, 21)
    assert_exact(layers, *(whole(*shape) for shape in shapes), launches=4)


@on("cpu", "large gpu")
def test_constant_weights_in_any_shape(machine):
    wide, deep, stacked, bias = whole(40, 1300), whole(1500, 35), whole(3, 6, 20), whole(1300)

    def layers(row, few, batch):
        return row @ wide + bias, few @ deep, np.einsum("bmk,bnk->bmn", batch, stacked)

    assert_exact(layers, whole(1, 40), whole(13, 1500), whole(3, 9, 20), launches=3)


@on("cpu")
def test_a_large_matrix_by_a_vector_or_by_few_rows(machine):
    def products(a, u, v, few):
        return np.maximum(a @ v + u, 0), u @ a - v, few @ a

    assert_exact(products, whole(523, 531), whole(523), whole(531), whole(7, 523))


@pytest.mark.parametrize("target", [None, "gpu"])
def test_pools_and_depthwise_convolutions(target):
    w = whole(12, 3, 3)

    def layers(x):
        depthwise = np.clip((windows(x, 3, pad=1) * w).sum((-2, -1)), 0, 6)
        return depthwise, windows(x, 3, 2, 1, fill=-np.inf).max((-2, -1)), windows(x, 2, 2).mean((-2, -1))

    x = whole(2, 9, 8, 12)
    x[0, 0, 0, 0], x[1, 4, 4, 5] = np.nan, np.inf
    program = fk.Plan(fk.trace(layers, x)).with_options(target=target).fuse("*").compile()
    assert len(program.launches) == 1
    with np.errstate(invalid="ignore"):
        for ours, theirs in zip(program(x), layers(x), strict=True):
            np.testing.assert_array_equal(ours, theirs)


@on("cpu")
def test_weights_are_packed_once_for_all_plans(machine):
    w = whole(40, 50)
    graph = fk.trace(lambda x: x @ w + 1, whole(8, 40))
    programs = fk.Plan(graph).compile(), fk.Plan(graph).fuse("*").compile()
    held = [
        [
            (slot.packing, memory.int_ptr)
            for slot, memory in p._replay.fixed.items()
            if slot.kind == "constant"
        ]
        for p in programs
    ]
    assert held[0] == held[1] and len(held[0]) == 1 and held[0][0][0]


@on("large gpu")
def test_a_layer_at_batch_one_fills_a_gpu(machine):
    for side, channels in ((56, 64), (28, 128), (14, 256), (7, 512)):
        w = np.zeros((3, 3, channels, channels), np.float32)
        graph = fk.trace(lambda x, w=w: convolve(x, w, pad=1), whole(1, side, side, channels))
        (step,) = Steps(fk.Plan(graph).fuse("*")).steps
        (kernel,) = step.schedule.kernels
        assert isinstance(step.schedule.core._code, SlicedTile)
        assert kernel.local_size == 256 and kernel.global_size >= 96 * 256


def test_a_window_of_a_product_is_not_taken_for_a_reshape():
    def function(a):
        return (sliding_window_view(a @ a, 8, 0) + 1,)

    assert_exact(function, whole(8, 8))


def test_windows_are_read_only_views():
    def later_write(x):
        x = x.copy()
        seen = sliding_window_view(x, (2, 3, 2), (0, 1, 0))
        x[1] = 7
        return (seen + 0,)

    assert_exact(later_write, whole(5, 6))
    with pytest.raises(fk.Error, match="read-only"):
        fk.trace(lambda x: sliding_window_view(x, 2).__setitem__(0, 1), whole(5))
    with pytest.raises(fk.Error, match="writeable"):
        fk.trace(lambda x: sliding_window_view(x, 2, writeable=True), whole(5))
    with pytest.raises(ValueError, match="larger than input"):
        fk.trace(lambda x: sliding_window_view(x, 6), whole(5))


def test_derivatives_of_a_convolution():
    x, w, g = whole(1, 6, 5, 2), whole(3, 3, 2, 3), whole(1, 3, 3, 3)

    def loss(x, w):
        return (convolve(x, w, stride=2, pad=1) * g).sum() + sliding_window_view(x, (2, 3), (1, 1)).sum()

    def by_difference(array, function):
        """It is linear in either argument."""
        units = np.eye(array.size, dtype=np.float32).reshape(-1, *array.shape)
        return np.reshape([function(array + unit) - function(array) for unit in units], array.shape)

    dx, dw = fk.jit(fk.grad(loss, argnums=(0, 1)))(x, w)
    np.testing.assert_array_equal(dx, by_difference(x, lambda x: loss(x, w)))
    np.testing.assert_array_equal(dw, by_difference(w, lambda w: loss(x, w)))


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(4))
@on(*MACHINES)
def test_random_layers(machine, seed):
    random, layers, args = np.random.default_rng(seed), [], []
    for _ in range(10):
        rank, size, stride, dilation, pad = map(int, random.integers(1, [3, 5, 4, 3, 4]) - [0, 0, 0, 0, 1])
        channels, filters = map(int, random.choice([1, 2, 3, 8, 12, 17, 32, 70, 200, 700], 2))
        space = random.integers(1, 18, rank) + max((size - 1) * dilation - 2 * pad, 0)
        dtype = random.choice([np.float32, np.float32, np.float64, np.float16])
        options = {"stride": stride, "pad": pad, "dilation": dilation}
        w = whole(*[size] * rank, channels, filters, dtype=dtype)
        layers.append((w, options, *(random.random(2) < 0.7)))
        args.append((whole(int(random.integers(1, 4)), *map(int, space), channels, dtype=dtype), w))

    def function(args):
        results = []
        for (x, given), (w, options, is_constant, is_plain) in zip(args, layers, strict=True):
            y = convolve(x if is_plain else -x, w if is_constant else given, **options)
            results.append(y + 1 if is_plain else np.moveaxis(y, -1, 1) * 2)
        return results

    assert_exact(function, args)
