"""The chain schedule, for both styles of code, against NumPy."""

from itertools import pairwise

import numpy as np
import pytest
from running import seeds, thorough

import fusion_kernels as fk

pytestmark = pytest.mark.parametrize("target", [None, "gpu"])


def normal(*shape, dtype=np.float32, scale=1.0):
    return (scale * np.random.default_rng(shape).standard_normal(shape)).astype(dtype)


def layers(*widths, dtype=np.float32):
    pairs = enumerate(pairwise(widths))
    return [
        (normal(n + 1, a, b, dtype=dtype, scale=a**-0.5)[n], normal(n + 1, b, dtype=dtype, scale=0.1)[n])
        for n, (a, b) in pairs
    ]


def relu(x):
    return np.maximum(x, 0)


def mlp(x, weights, activation=relu):
    for w, b in weights[:-1]:
        x = activation(x @ w + b)
    return x @ weights[-1][0] + weights[-1][1]


def fused(target, function, *args, most=1):
    program = fk.Plan(fk.trace(function, *args)).with_options(target=target).fuse("*").compile()
    check = program.verify()
    assert check.ok, check.failures
    # A GPU may prepare the weights in a launch of their own.
    assert len(program.launches) <= most + (program.plan.device.kind != "cpu" or target == "gpu")
    return program


@pytest.mark.parametrize(
    ("rows", "widths", "dtype"),
    [
        (1000, (3, 64, 64, 3), np.float32),
        (1, (20, 17, 33, 10), np.float32),
        (203, (5, 32, 24, 70), np.float64),
        (333, (3, 64, 48, 16, 4), np.float16),
        *thorough(
            (64, (64, 64, 64), np.float32),
            (131, (300, 128, 16, 1), np.float32),
            (512, (32, 128, 128, 32), np.float16),
        ),
    ],
)
def test_any_batch_and_widths(target, rows, widths, dtype):
    x, weights = normal(rows, widths[0], dtype=dtype), layers(*widths, dtype=dtype)
    program = fused(target, lambda x, weights: mlp(x, weights, np.tanh), x, weights)
    flops = sum(2 * rows * w.size for w, _ in weights)
    assert flops <= sum(launch.flops for launch in program.launches) < 3 * flops


@pytest.mark.parametrize("dtype", [np.float16, *thorough(np.float32)])
def test_skips_encodings_and_row_reductions(target, dtype):
    def network(x, weights, last):
        angles = (x[:, :, None] * 2.0 ** np.arange(4, dtype=dtype)).reshape(len(x), -1)
        encoded = np.concatenate([x, np.sin(angles), np.cos(angles)], axis=1)
        h = mlp(encoded, weights[:2])
        h = h + np.tanh(mlp(h, weights[2:]))
        h = (h - h.mean(axis=1, keepdims=True)) / h.std(axis=1, keepdims=True)
        logits = np.concatenate([h, encoded], axis=1) @ last
        e = np.exp(logits - logits.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True), h

    weights = layers(18, 32, 32, 32, dtype=dtype)
    fused(target, network, normal(150, 2, dtype=dtype), weights, normal(50, 10, dtype=dtype, scale=0.1))


def test_leading_axes_and_transposed_weights(target):
    def network(x, a, b):
        return relu(x @ a.T) @ b.T * x.sum(axis=-1, keepdims=True)

    fused(target, network, normal(5, 13, 24), normal(40, 24), normal(16, 40))


def test_samples_in_columns(target):
    def network(x, a, bias, b):
        return b @ np.tanh(a @ x + bias[:, None])

    fused(target, network, normal(6, 500), normal(32, 6), normal(32), normal(3, 32))


def step(x, y, weights, dtype):
    def loss(weights):
        cast = [(w.astype(dtype), b.astype(dtype)) for w, b in weights]
        return np.mean((mlp(x, cast, np.tanh).astype(np.float32) - y) ** 2)

    value, gradients = fk.value_and_grad(loss)(weights)
    for pair, gradient in zip(weights, gradients, strict=True):
        for parameter, slope in zip(pair, gradient, strict=True):
            parameter -= 0.5 * slope
    return value


@pytest.mark.parametrize(
    ("rows", "widths", "dtype"),
    [
        (1001, (3, 32, 32, 1), np.float32),
        (777, (3, 64, 32, 3), np.float16),
        *thorough(
            (64, (64, 64, 64), np.float32), (700, (5, *[64] * 5, 3), np.float32), (9, (7, 10, 3), np.float32)
        ),
    ],
)
def test_a_training_step_is_a_few_launches(target, rows, widths, dtype):
    args = normal(rows, widths[0], dtype=dtype), normal(rows, widths[-1]), layers(*widths), dtype
    fused(target, step, *args, most=3)


@pytest.mark.parametrize("dtype", [np.float32, *thorough(np.float16)])
def test_a_table_is_gathered_and_trained_in_the_chain(target, dtype):
    def train(table, cells, shares, w, v):
        def loss(table, w):
            features = (table.astype(dtype)[cells] * shares[..., None]).sum(axis=2).reshape(len(cells), -1)
            return np.sum(np.tanh(features @ w.astype(dtype)) @ v, dtype=np.float32)

        return fk.grad(loss, argnums=(0, 1))(table, w)

    cells = np.random.default_rng(0).integers(-50, 50, (300, 8, 4))
    args = normal(50, 2), cells, normal(300, 8, 4, dtype=dtype), normal(16, 32, scale=0.1)
    program = fused(target, train, *args, normal(32, 3, dtype=dtype), most=3)
    cells[299, 7, 3] = 50
    with pytest.raises(fk.OutOfRangeError):
        program(*args, normal(32, 3, dtype=dtype))


def test_every_combination_over_the_rows(target):
    def network(x, weights):
        y = mlp(x, weights)
        return y.max(axis=0), y.min(), (y > 2).any(axis=0), y.mean(axis=0), (y > 0).sum(), y.argmax(axis=1)

    fused(target, network, normal(999, 8), layers(8, 16, 6), most=3)


@pytest.mark.parametrize(
    ("between", "culprit"),
    [
        (lambda h: h - h.mean(axis=0), "mean_1"),
        (lambda h: np.roll(h, 1, axis=0), "matmul_1"),
        (lambda h: h[::-1], "matmul_1"),
        (lambda h: h.T, "matmul_1"),
    ],
)
def test_what_needs_other_rows_is_refused(target, between, culprit):
    def network(x, a, b):
        h = x @ a
        return (between(h) + h) @ b

    plan = fk.Plan(fk.trace(network, normal(32, 8), normal(8, 32), normal(32, 4))).with_options(target=target)
    (refusal,) = plan.check("*")
    assert refusal.nodes[0].endswith(culprit)
    assert refusal.nodes[0] in refusal.fix


def test_a_layer_that_is_too_wide_names_the_resource_and_the_cut(target):
    plan = fk.Plan(fk.trace(mlp, normal(100, 8), layers(8, 16, 4096, 4))).with_options(target=target)
    (refusal,) = plan.check("*")
    assert "4,096 wide" in refusal.reason
    assert "bytes of" in refusal.reason
    assert refusal.nodes[0] in refusal.fix
    assert not plan.check(refusal.nearest)


def test_intensity_rises_with_each_layer(target):
    def intensity(depth):
        graph = fk.trace(mlp, normal(4096, 32), layers(*[32] * (depth + 1)))
        launches = fk.Plan(graph).with_options(target=target).fuse("*").compile().launches
        return sum(launch.flops for launch in launches) / sum(launch.moved_bytes for launch in launches)

    assert 1.9 * intensity(1) < intensity(2) < intensity(3) / 1.4


def test_a_deep_step_over_many_blocks(target):
    if target or not fk.Plan(fk.trace(relu, normal(1))).device.has_tensor_cores:
        pytest.skip("Only tensor cores make activations again, and add their sums to memory")
    rows = 40_001
    args = normal(rows, 64, dtype=np.float16), normal(rows, 16), layers(*[64] * 10, 16), np.float16
    fused(target, step, *args, most=3)


def test_products_over_very_many_rows_share_them_out(target):
    def moments(x, g):
        return x.T @ g, x.T @ x

    program = fused(target, moments, normal(20_000, 16, scale=0.1), normal(20_000, 8, scale=0.1), most=3)
    assert "_parts" in "".join(launch.source for launch in program.launches)


def random_network(seed):
    """A float16 network of any widths, or its gradient; and its arguments."""
    rng = np.random.default_rng(seed)
    widths = [
        int(rng.choice([1, 3, 16, 20, 32, 48, 64, 64, 96, 128, 150])) for _ in range(rng.integers(3, 7))
    ]
    rows, trains = int(rng.choice([1, 15, 129, 1000, 20_001])), rng.random() < 0.5
    steps = [
        np.tanh,
        lambda h: h * np.tanh(h),
        lambda h: np.sin(h) + h[:, ::-1],
        lambda h: h - h.mean(axis=1, keepdims=True),
        lambda h: h * np.tanh(h[:, :1]),
        lambda h: np.tanh(h.astype(np.float32) * 0.5).astype(np.float16),
        *([] if trains else [relu, lambda h: np.where(h > 0, h, h * 0.125), lambda h: np.minimum(-h, 1)]),
    ]
    chosen = [steps[rng.integers(len(steps))] for _ in widths]

    def network(weights, x):
        for (w, b), activation in zip(weights, chosen, strict=False):
            h = activation(x @ w.astype(np.float16) + b.astype(np.float16))
            x = h + x if h.shape == x.shape else h
        return x

    def loss(weights, x):
        return np.mean(network(weights, x).astype(np.float32) ** 2)

    function = fk.value_and_grad(loss, loss_scale=float(rows)) if trains else network
    return function, layers(*widths), normal(rows, widths[0], dtype=np.float16)


@pytest.mark.parametrize("seed", seeds(1, 3))
def test_random_float16_networks(target, seed):
    fused(target, *random_network(seed), most=3)


def picked_by_index(p, labels):
    return p[np.arange(len(p)), labels]


def picked_along_axis(p, labels):
    return np.take_along_axis(p, labels[:, None], axis=1)


@pytest.mark.parametrize("pick", [picked_by_index, *thorough(picked_along_axis)])
def test_a_classifier_with_integer_labels_trains_in_one_group(target, pick):
    def loss(weights, x, labels):
        logits = np.tanh(x @ weights[0]) @ weights[1]
        return -pick(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)), labels).mean()

    x, labels = normal(101, 5), np.arange(101) * 7 % 20 - 10
    first, last = weights = [normal(5, 12), normal(12, 10, scale=0.3)]
    program = fused(target, fk.value_and_grad(loss), weights, x, labels, most=2)
    value, gradients = program(weights, x, labels)
    e = np.exp((h := np.tanh(x @ first)) @ last)
    slope = (e / e.sum(axis=1, keepdims=True) - np.eye(10)[labels]) / len(x)
    assert value == pytest.approx(loss(weights, x, labels), rel=1e-5)
    np.testing.assert_allclose(gradients[1], h.T @ slope, atol=1e-6)
    with pytest.raises(fk.OutOfRangeError):
        program(weights, x, labels + 1)


def test_rows_in_another_order_are_not_taken_for_their_own(target):
    def network(x, weights, labels):
        return mlp(x, weights)[np.arange(len(x))[::-1], labels] @ x

    graph = fk.trace(network, normal(50, 20), layers(20, 20, 20), np.arange(50) % 20)
    assert fk.Plan(graph).with_options(target=target).check("*")


def test_a_sum_over_nothing_after_a_product_does_not_break_planning(target):
    def loss(w, x):
        h = (w @ x.T).T + x[::-1, :1]
        return np.sin(h[1:] - h[:-1]).sum()

    args = normal(3, 32), normal(1, 32)
    plan = fk.Plan(fk.trace(fk.value_and_grad(loss), *args)).with_options(target=target)
    value, gradient = (plan if plan.check("*") else plan.fuse("*")).compile()(*args)
    assert value == 0
    assert not gradient.any()
