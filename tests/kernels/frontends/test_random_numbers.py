"""Counter-based random numbers: their statistics, and that they are the same traced or not."""

import numpy as np
import pytest

import fusion_kernels as fk
from fusion_kernels.frontends.tracing import random_numbers

N = 1 << 16


def chi_square_score(cells, count):
    """In standard deviations from what a uniform draw gives."""
    seen = np.bincount(cells, minlength=count)
    expected = len(cells) / count
    return abs(((seen - expected) ** 2 / expected).sum() - (count - 1)) / np.sqrt(2 * (count - 1))


def test_the_mix_is_splitmix64():
    words = random_numbers._mixed(np.arange(1, 3, dtype=np.uint64) * random_numbers._GAMMA)
    assert words.tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


def test_uniform_and_independent_along_places_counters_and_streams():
    first = fk.random_uniform(0, N)
    assert first.dtype == np.float32
    assert 0 <= first.min() < first.max() < 1
    assert chi_square_score((first * 1024).astype(int), 1024) < 4
    others = [np.roll(first, 1), fk.random_uniform(1, N), fk.random_uniform(0, N, stream=1)]
    for other in (*others, fk.random_integers(0, 32, N) / 32):
        assert chi_square_score((first * 32).astype(int) * 32 + (other * 32).astype(int), 1024) < 4
    over_counters = np.array([fk.random_uniform(step, ()) for step in range(2000)])
    assert chi_square_score((over_counters * 50).astype(int), 50) < 4
    assert not np.array_equal(fk.random_uniform(1, 8, 2), fk.random_uniform(2, 8, 1))


def test_integers_have_no_bias():
    assert chi_square_score(fk.random_integers(3, 1000, N), 1000) < 4
    large = fk.random_integers(3, 3 * 2**29, N)  # A 32-bit multiplication would favour two residues of three.
    assert chi_square_score(large % 3, 3) < 4
    assert fk.random_integers(3, 2**31, N).min() >= 0
    assert not fk.random_integers(3, 1, (2, 3)).any()


def draw(step, n):
    return (
        fk.random_uniform(step, (33, 5)),
        fk.random_integers(step, 1000, 70, stream=3),
        fk.random_uniform(n, (), stream=step),
        fk.random_integers(7, 10, (2, 9), stream=n),
    )


def test_a_device_draws_the_same_numbers():
    graph = fk.trace(draw, np.array(0, np.int32), 0)
    assert not graph.constants
    plan = fk.Plan(graph)
    assert len(plan.groups) == 4
    program = plan.compile()
    for step, n in ((0, 0), (12345, 2**70 + 1), (-3, -4)):
        counter = np.array(step, np.int32)
        for found, expected in zip(program(counter, n), draw(step, n), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: fk.random_uniform(0.5, 3), "counter must be an integer"),
        (lambda: fk.random_uniform(np.arange(2), 3), "counter must be an integer"),
        (lambda: fk.random_uniform(0, 3, "a"), "stream must be an integer"),
        (lambda: fk.random_uniform(0, (2, -1)), "shape must be"),
        (lambda: fk.random_uniform(0, 2.5), "shape must be"),
        (lambda: fk.random_integers(0, 0, 3), "high must be"),
        (lambda: fk.random_integers(0, 2**31 + 1, 3), "high must be"),
    ],
)
def test_bad_arguments(function, message):
    for call in (function, lambda: fk.trace(function)):
        with pytest.raises(fk.ArgumentError, match=message):
            call()
