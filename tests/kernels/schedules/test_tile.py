"""The tile schedule, for both styles of code, against NumPy."""

import dataclasses

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_kernels.planning.options import Options
from fusion_kernels.runtime.verify import verify
from fusion_kernels.schedules.machine import Machine

both = pytest.mark.parametrize("target", [None, "gpu"])


def whole(*shape, dtype=np.float32):
    """Small integers, whose products and sums are exact in any order and in tf32."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def fused(function, *args, **options):
    return fk.Plan(fk.trace(function, *args)).with_options(**options).fuse("*").compile()


def assert_products(pairs, product, **options):
    """All in one program, which builds faster than many."""

    def products(pairs):
        return [product(a, b) for a, b in pairs]

    program = fk.Plan(fk.trace(products, pairs)).with_options(**options).compile()
    for (a, b), ours, theirs in zip(pairs, program(pairs), products(pairs), strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_array_equal(ours, theirs, f"{a.shape} by {b.shape}")


@both
def test_any_size(target):
    sizes = [(0, 5, 3), (4, 0, 3), (1, 1, 1), (1, 70, 33), (33, 70, 1), (9, 1, 31), (2, 3, 9), (3, 900, 4)]
    sizes += [(7, 13, 5), (131, 259, 67), (600, 8, 3), (5, 520, 300), (256, 64, 128), (590, 37, 257)]
    assert_products([(whole(m, k), whole(k, n)) for m, k, n in sizes], np.matmul, target=target)


@pytest.mark.parametrize(("target", "precision"), [(None, "exact"), (None, "tf32"), ("gpu", "exact")])
def test_transposed_batched_and_strided_operands(target, precision):
    def products(a, b, c):
        return a.T @ b, b @ b.T, a.T @ c[0].T, c @ a[:, ::-2], c[:, None, :9] @ c.transpose(0, 2, 1)

    args = whole(264, 50), whole(264, 72), whole(3, 21, 264)
    program = fk.Plan(fk.trace(products, *args)).with_options(target=target, precision=precision).compile()
    for ours, theirs in zip(program(*args), products(*args), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@both
def test_every_dtype(target):
    dtypes = np.float16, np.float64, np.int8, np.uint32, np.int64
    pairs = [(whole(37, 70, dtype=dtype), whole(70, 29, dtype=dtype)) for dtype in dtypes]
    pairs += [
        (whole(37, 20) > 2, whole(20, 29) > 2),
        (whole(5, 9, dtype=np.float16), whole(9, dtype=np.float16)),
    ]
    assert_products(pairs, np.matmul, target=target)


@pytest.mark.parametrize(
    ("target", "limits"),
    [
        ("cpu", {"vector_bytes": 64, "compute_units": 24}),
        ("gpu", {"compute_units": 60}),
        ("gpu", {"max_work_group_size": 16, "local_memory_bytes": 6000}),
    ],
)
def test_the_code_that_other_devices_get(target, limits, monkeypatch):
    def machine(options, device):
        return Machine(dataclasses.replace(device, **limits), target, options.strict)

    monkeypatch.setattr(Options, "machine", machine)
    assert_products([(whole(m, k), whole(k, n)) for m, k, n in [(203, 300, 150), (40, 9001, 70)]], np.matmul)


@both
def test_operands_and_results_that_are_too_scattered_for_vectors(target):
    def function(a, b, c):
        for column in range(0, 70, 2):
            b[:, column], c[:, column] = b[:, column] + 1, c[:, column] * 2
        return (a @ b + c).astype(np.int32)

    a, b, c = whole(20, 12), whole(12, 70), whole(20, 70)
    program = fused(lambda a, b, c: function(a, b.copy(), c.copy()), a, b, c, target=target)
    np.testing.assert_array_equal(program(a, b, c), function(a, b.copy(), c.copy()))


def test_a_narrow_layer_of_many_rows():
    x, w = whole(1 << 17, 5, dtype=np.float16), whole(5, 12, dtype=np.float16)
    program = fused(lambda x, w: np.maximum(x @ w + w[0], 0), x, w)
    np.testing.assert_array_equal(program(x, w), np.maximum(x @ w + w[0], 0))


def test_float16_in_every_layout():
    def products(a, b):
        return np.stack([a @ b, a.T @ b, a @ b.T, a.T @ b.T])

    pairs = [(whole(n, n, dtype=np.float16), whole(2, n, n, dtype=np.float16)[1]) for n in (43, 136)]
    assert_products(pairs, products)


@both
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_prologue_and_an_epilogue_share_the_launch(target, dtype):
    def layer(x, extra, table, ids, bias, residual, scale):
        h = np.concatenate([np.tanh(x), extra * scale], axis=1) @ table[ids] + bias
        heads = (np.maximum(h, 0) + residual).reshape(5, 14, 3, 12).transpose(0, 2, 1, 3)
        return h, heads * 2, h.T > 1

    shapes = (70, 20), (70, 7), (40, 36), (36,), (70, 36)
    x, extra, table, bias, residual = (normal(*shape, dtype=dtype) for shape in shapes)
    program = fused(layer, x, extra, table, np.arange(27)[::-1] + 5, bias, residual, 0.5, target=target)
    assert program.verify().ok
    assert len(program.launches) == 2  # The second checks the indices.
    assert program.launches[0].flops >= 2 * 70 * 27 * 36
    with pytest.raises(fk.Error, match="out of range"):
        program(x, extra, table, np.arange(27) + 20, bias, residual, 0.5)


@both
def test_padding_does_not_leak(target):
    """Past the end of k the prologue would give infinity, and the last row and column hold NaN."""
    a, b = whole(19, 13) * 0 + 2, whole(13, 23)
    a[-1, -1] = b[-1, -1] = np.nan
    b[-1, 0] = np.inf
    program = fused(lambda a, b: (4 / a) @ b - 1, a, b, target=target)
    assert len(program.launches) == 1
    np.testing.assert_array_equal(program(a, b), (4 / a) @ b - 1)


@both
def test_a_long_sum_is_split_and_stays_accurate(target):
    a, b = np.full((300_001, 5), 0.1, np.float32), np.full((300_001, 8), 1.1, np.float32)
    program = fused(lambda a, b: np.sqrt(a.T @ b), a, b, target=target)
    assert len(program.launches) > 1
    np.testing.assert_allclose(program(a, b), np.sqrt(a.T.astype(float) @ b), rtol=5e-6)


@both
def test_an_operand_may_be_overwritten(target):
    def step(w, x, v):
        w -= w @ x
        v[:] = x @ v

    args = whole(40, 33), whole(33, 33), whole(33)
    w, x, v = (arg.copy() for arg in args)
    fk.Plan(fk.trace(step, *args)).with_options(target=target).fuse("matmul_1", "subtract_1").compile()(
        w, x, v
    )
    step(*args)
    np.testing.assert_array_equal(w, args[0])
    np.testing.assert_array_equal(v, args[2])


def test_precision_is_lowered_only_on_request_and_on_tensor_cores():
    a, b = normal(70, 200), normal(200, 90)
    exact, lowered = (fused(lambda a, b: a @ b + 1, a, b, precision=p).verify() for p in (None, "tf32"))
    assert exact.ok and exact.max_rel_error < 1e-5 and not exact.rounded
    if fk.Plan(fk.trace(np.matmul, a, b)).device.has_tensor_cores:
        assert lowered.ok and lowered.max_rel_error > 1e-4 and lowered.rounded == ("matmul_1",)
    else:
        assert lowered == exact


def test_only_what_follows_a_rounded_product_gets_its_tolerance():
    def function(a, b):
        return a @ b, a + 1

    args = normal(30, 40), normal(40, 50)
    graph, (product, other) = fk.trace(function, *args), function(*args)

    def check(product, other, *rounded):
        return verify(graph, lambda _: [product, other], args, rounded=rounded)

    coarse = np.matmul(*(arg.astype(np.float16).astype(np.float32) for arg in args))
    assert not check(coarse, other).ok
    assert check(coarse, other, "matmul_1").ok
    assert check(coarse, other, "matmul_1").max_abs_error == pytest.approx(abs(coarse - product).max())
    assert not check(coarse * 1.03, other, "matmul_1").ok
    assert not check(coarse, other * 1.001, "matmul_1").ok


def test_a_check_on_the_result_is_made():
    a, b = abs(whole(9, 2, dtype=np.int64)), abs(whole(2, 11, dtype=np.int64))
    program = fused(lambda a, b: 2 ** (a @ b), a, b)
    np.testing.assert_array_equal(program(a, b), 2 ** (a @ b))
    with pytest.raises(fk.Error, match="negative integer powers"):
        program(-a, b)


def test_what_is_independent_or_needs_whole_rows_is_held():
    x, w = normal(50, 24), normal(24, 24)
    assert fused(lambda x, w: (x @ w + 1, x.sum(axis=0)), x, w).verify().ok
    assert fused(lambda x, w: ((x - x.mean(axis=1, keepdims=True)) @ w).max(axis=1), x, w).verify().ok


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (
            lambda a: (y := a @ a) + y.transpose(0, 2, 1),
            "add_1 does not follow from matmul_1 element by element",
        ),
        (lambda a: (a @ a)[:, ::-1] * 2, "multiply_1 does not follow from matmul_1"),
        (lambda a: np.roll(a @ a, 1, 0), "roll_1 does not follow"),
        (lambda a: (a @ a).sum(axis=1), "sum_1 does not follow"),
        (lambda a: (a - a.max(axis=1)[:, None]) @ a, "max_1 must be finished first"),
        (lambda a: a @ a + a.sum(), "sum_1 must be finished first"),
    ],
)
def test_refusals_give_the_reason(function, reason):
    with pytest.raises(fk.FusionError, match=reason):
        fk.Plan(fk.trace(function, whole(2, 8, 8))).fuse("*")
