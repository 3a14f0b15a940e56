import numpy as np
import pytest
from running import TARGETS, assert_matches_numpy, check_fused, fused, normal, thorough

import fusion_kernels as fk
from fusion_kernels.planning.steps import Steps

pytestmark = pytest.mark.parametrize("target", TARGETS)


def separable_blur(x):
    x = np.pad(x, [(2, 2), (2, 2)] + [(0, 0)] * (x.ndim - 2), mode="reflect")
    x = x[:-4] + 4 * x[1:-3] + 6 * x[2:-2] + 4 * x[3:-1] + x[4:]
    return x[:, :-4] + 4 * x[:, 1:-3] + 6 * x[:, 2:-2] + 4 * x[:, 3:-1] + x[:, 4:]


def strided_updates(x):
    out = np.zeros_like(x)
    out[::2, 1::3] = x[::2, 1::3] * 2
    out[::-3, 5:1:-1] += x[::3, :4]
    return out


CASES = {
    "broadcast": (lambda a, b, c: a * b + c, [(37, 1, 70), (5, 1), (70,)]),
    "short last axis": (lambda a, b: a * b, [(1001, 3), (3,)]),
    "transpose": (lambda a, b: a.T * 2 + b, [(48, 33), (33, 48)]),
    "reversed": (lambda a: a[::-1, ::-2] + a[:, 1::2], [(9, 100)]),
    "reshape of a transpose": (lambda a: (a.T.reshape(6, 70) + 1).T.ravel() * 2, [(20, 21)]),
    "concatenate": (lambda a, b: np.concatenate([a * 2, b, a[:, :3], -b], 1) + 1, [(7, 45), (7, 64)]),
    "concatenate rows": (lambda a, b: np.concatenate([a * 2, b, a[:0], a]) + 1, [(3, 40), (8, 40)]),
    "stack last": (lambda a, b: np.stack([a, b, a * b], -1), [(5, 67), (5, 67)]),
    "roll": (lambda a: np.roll(a, 3, 1) - np.roll(a, (-1, -70), (0, 1)) + np.roll(a, 5), [(12, 128)]),
    "pad": (lambda a: np.pad(a + 1, ((1, 2), (20, 3)), constant_values=7) * 2, [(9, 73)]),
    "wide pads": (
        lambda a: [np.pad(a, 23, mode) for mode in ("edge", "wrap", "reflect", "symmetric")],
        [(2, 7)],
    ),
    "blur": (separable_blur, [(24, 128)]),
    "wide blur": (separable_blur, [(8, 700)]),
    "wide stencil of a stencil": (
        lambda a: np.diff(np.diff(np.exp(np.roll(a, 2, 1)), 3)[:, ::-1], 2),
        [(3, 600)],
    ),
    "tiled transpose": (lambda a: a.T + 1, [(300, 520)]),
    "colour blur": (separable_blur, [(13, 44, 3)]),
    "strided updates": (strided_updates, [(12, 50)]),
    "side by side": (lambda a, b, c: (a + 1, b * 2, c - 1, b / 3), [(1000,), (17, 3), ()]),
    "many work-items": (lambda a, b: np.diff(a) * b, [(3, 400_003), (3, 1)]),
}
RARER = ("short last axis", "transpose", "concatenate rows", "stack last", "wide pads", "blur", "colour blur")


@pytest.mark.parametrize("case", [*(case for case in CASES if case not in RARER), *thorough(*RARER)])
def test_one_kernel_matches_numpy(case, target):
    function, shapes = CASES[case]
    args = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    assert len(check_fused(function, *args, target=target).launches) == 1


@pytest.mark.parametrize(
    "dtype", ["bool", "uint64", "float16", *thorough("int8", "uint16", "int32", "float64")]
)
def test_every_storage_type_moves_through_vectors_and_lanes(dtype, target):
    a = (normal(12, 68) * 3).round().clip(0).astype(dtype)
    check_fused(lambda a: (a[:, 1:-3] * a[:, 4:], np.pad(a.T, 1)), a, target=target)


def test_empty_results_launch_nothing(target):
    assert check_fused(lambda a: a * 2 + 1, normal(0, 5), target=target).launches == ()


def test_gathers_wrap_negative_indices(target):
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(-9, 9, (5, 37)), rng.integers(0, 40, 37).astype(np.uint8)
    check_fused(
        lambda t, i, j: ((t * 2)[i] + 1, t[i, j], t[:, j]), normal(9, 40), rows, columns, target=target
    )


@pytest.mark.parametrize(
    "bad", [np.int64(-10), np.uint64(2**64 - 1), *thorough(np.int64(9), np.int64(2**40))]
)
def test_an_index_out_of_range_raises_even_if_its_element_is_unused(bad, target):
    def function(total, table, index):
        total += table[index][:4]

    total, table, index = normal(4), normal(9), np.ones(50, bad.dtype)
    program, before = fused(function, total, table, index, target=target), total.copy()
    index[40] = bad
    with pytest.raises(IndexError, match=r"size 9.*test_map\.py") as caught:
        program(total, table, index)
    assert isinstance(caught.value, fk.Error)
    np.testing.assert_array_equal(total, before)
    assert_matches_numpy(program, function, total, table, np.ones(50, bad.dtype))


def test_a_negative_integer_exponent_raises(target):
    base, exponent = np.arange(20), np.arange(20) % 3
    program = check_fused(np.power, base, exponent, target=target)
    with pytest.raises(ValueError, match="negative integer powers"):
        program(base, -exponent)


def test_positions_past_two_to_the_31(target):
    def function(x):
        huge = np.broadcast_to(x, (2**22, 1000)).reshape(2**22 * 500, 2)
        return huge[2**30 + 77 :: 2**22 + 1] + 1

    x = normal(1000)
    rows = np.arange(2**30 + 77, 2**22 * 500, 2**22 + 1)
    expected = x[(rows[:, None] * 2 + np.arange(2)) % 1000] + 1
    np.testing.assert_array_equal(fused(function, x, target=target)(x), expected)


@pytest.mark.thorough
def test_more_parts_than_a_kernel_has_arguments_can_be_stacked(target):
    def function(x):
        return np.stack([x[row] * x[row - 1] for row in range(len(x))])

    x = normal(150, 3)
    assert_matches_numpy(fk.Plan(fk.trace(function, x)).with_options(target=target).compile(), function, x)


def test_a_legal_group_is_never_too_large_to_generate(target):
    def function(x, y):
        z = np.concatenate([x, y], -1)
        for _ in range(700):
            z = np.sqrt(z * z + 1) + z
        return z

    plan = fk.Plan(fk.trace(function, normal(100, 4), normal(100, 4))).with_options(target=target)
    (step,) = Steps(plan.fuse("*")).steps
    assert len(step.schedule.kernels) == 1


@pytest.mark.parametrize("shape", [(41, 5), (100, 41)])
def test_a_loop_of_assignments_is_not_chosen_lane_by_lane(shape, target):
    def function(x, y):
        for i in range(40):
            place = np.s_[i] if len(x) == 41 else np.s_[:, i]
            x[place] = y[place] * 2

    (launch,) = check_fused(function, normal(*shape), normal(*shape, seed=1), target=target).launches
    assert launch.source.rpartition("__kernel")[2].count("(int16)(0, 1,") <= 32  # 512 lanes, of 640
