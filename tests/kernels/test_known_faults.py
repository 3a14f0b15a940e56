"""Kinds of fault that have been reported against other compilers."""

import numpy as np
import pytest
from running import TARGETS, check_fused, fused, normal

pytestmark = pytest.mark.parametrize("target", TARGETS)


def test_assigning_an_array_its_own_transpose(target):
    def function(a):
        a[...] = a.swapaxes(1, 2) + 1

    check_fused(function, normal(80000, 5, 5), target=target, tolerance=0)


def test_dividing_by_a_maximum_that_spans_work_groups(target):
    def function(a):
        b = abs(a) + 1
        return b / b.max()

    check_fused(function, normal(100_003), target=target, tolerance=0)


def test_outputs_keep_their_own_shapes(target):
    def function(v, m):
        r = v * 2
        return r, m - r

    assert len(check_fused(function, normal(70), normal(9, 70), target=target, tolerance=0).launches) == 1


@pytest.mark.parametrize("size", [1, 67])
def test_a_narrow_product_wraps_before_it_is_widened(size, target):
    a, b = np.full(size, 200, np.uint8), np.full(size, 2, np.uint8)
    result = fused(lambda a, b: (a * b).astype(np.int32), a, b, target=target)(a, b)
    np.testing.assert_array_equal(result, np.full(size, 144, np.int32), strict=True)


def test_remainder_and_floor_division_follow_python(target):
    a, b = np.array([-7, 7, 5]), np.array([3, -3, 0])
    remainder, quotient = fused(lambda a, b: (a % b, a // b), a, b, target=target)(a, b)
    assert (remainder.tolist(), quotient.tolist()) == ([2, -2, 0], [-3, -3, 0])


@pytest.mark.parametrize("size", [1, 64])
def test_the_strict_option_rounds_every_product(size, target):
    p, q, r, s = (np.full(size, 4097, np.float32) for _ in range(4))
    assert not fused(lambda p, q, r, s: p * q - r * s, p, q, r, s, target=target, strict=True)(
        p, q, r, s
    ).any()

    # 4097 * 4097 is odd and above 2^24, so a fused multiply-add sees the 1 that rounding drops.
    args = p, q, r * s
    assert not fused(lambda p, q, c: p * q - c, *args, target=target, strict=True)(*args).any()
    assert (fused(lambda p, q, c: p * q - c, *args, target=target)(*args) == 1).all()
