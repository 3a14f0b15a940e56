"""float32 quotients and roots have NumPy's bits, also where a target has its own code for them."""

import numpy as np
import pytest
from running import fused
from spelling_harness import TARGETS, WIDE, launch

from fusion_kernels.targets.spelling import Speller


def floats(seed, *shape):
    """Runs of sixteen of one magnitude, from all of the range and from its middle, with special values."""
    rng = np.random.default_rng(seed)
    runs = -(-np.prod(shape) // 16)
    exponents = np.where(rng.random(runs) < 0.5, rng.integers(0, 256, runs), rng.integers(80, 175, runs))
    bits = rng.integers(0, 2**32, 16 * runs) & 0x807FFFFF | np.repeat(exponents, 16) << 23
    bits[rng.random(bits.size) < 0.05] |= 0x7FFFFF
    values = bits.astype(np.uint32).view(np.float32)
    special = np.float32([0, -0.0, 0, -0.0, 1, np.inf, -np.inf, np.nan, 1e-45, -1e-45])
    values = np.where(rng.random(bits.size) < 0.1, rng.choice(special, bits.size), values)
    return values[: np.prod(shape)].reshape(shape)


def assert_same_bits(got, expected):
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(np.signbit(got[expected == 0]), np.signbit(expected[expected == 0]))


def test_quotients_and_roots_are_correctly_rounded():
    def divisions(a, b, by_row):
        return a / b, a / by_row, a / 3, a / 8, 1 / b, np.reciprocal(a), np.sqrt(a)

    arguments = floats(0, 2048, 64), floats(1, 2048, 64), floats(2, 2048, 1)
    with np.errstate(all="ignore"):
        results = fused(divisions, *arguments)(*arguments)
        for got, expected in zip(results, divisions(*arguments), strict=True):
            assert_same_bits(got, expected)


@pytest.mark.parametrize("target", TARGETS)
def test_a_vector_is_divided_by_a_scalar_through_its_reciprocal(target):
    speller, width = Speller(target), WIDE[target]
    a, b = floats(3, 2**16, width), floats(4, 2**16, 1)
    body = f"int i = get_global_id(0); a[i] = {speller.divide_by('a[i]', 'b[i]', width)};"
    head = f"__kernel void test(__global float{width} *a, __global float *b)"
    source = f"{speller.preamble()}{head} {{ {body} }}"
    with np.errstate(all="ignore"):
        assert_same_bits(launch(source, len(a), a, b)[0], a / b)


def test_a_gpu_loads_before_it_divides():
    arguments = [np.full(4096, value, np.float32) for value in (6, 3, 5)]
    program = fused(lambda a, b, later: a / b + later, *arguments, target="gpu")
    source = program.launches[0].source
    assert source.index("later_val =") < source.index("divide_1 =")
    assert (program(*arguments) == 7).all()
