import itertools
import random

import pytest

from fusion_kernels.schedules.index import Var, constant, flatten, unflatten

VARIABLES = [Var("a", 6), Var("b", 24, multiple=8), Var("c", 3), Var("d", 9, low=3, multiple=3)]
POINTS = list(itertools.product(*(range(v.low, v.high + 1, v.multiple) for v in VARIABLES)))


def random_expression(rng, depth):
    """An index, and its value at each of POINTS by Python's own arithmetic."""
    if depth == 0:
        which = rng.randrange(len(VARIABLES))
        return VARIABLES[which].index, [point[which] for point in POINTS]
    index, values = random_expression(rng, depth - 1)
    n, k = rng.choice([1, 2, 3, 4, 6, 8, 12, 16]), rng.randint(-9, 9)
    match rng.randrange(7):
        case 0:
            return index // n, [value // n for value in values]
        case 1:
            return index % n, [value % n for value in values]
        case 2:
            return index * k + n, [value * k + n for value in values]
        case 3:
            return index.clamp(k, k + n), [min(max(value, k), k + n) for value in values]
        case 4:
            shape = (5, n, abs(k) + 1)
            return flatten(unflatten(index, shape), shape), values
    other, others = random_expression(rng, rng.randrange(depth))
    return index * n + other, [a * n + b for a, b in zip(values, others, strict=True)]


@pytest.mark.parametrize("seed", range(20))
def test_simplified_indices_keep_their_values_within_their_bounds(seed):
    rng = random.Random(seed)
    for _ in range(40):
        index, values = random_expression(rng, 5)
        assert index.low <= min(values) and max(values) <= index.high
        assert all(value % index.multiple == 0 if index.multiple else value == 0 for value in values)
        for place in rng.sample(range(len(POINTS)), 8):
            at = dict(zip(VARIABLES, map(constant, POINTS[place]), strict=True))
            assert index.substitute(at) == constant(values[place])


@pytest.mark.parametrize("shape", [(7, 5, 3), (4, 1, 16), (2, 3, 5, 7), (3, 64)])
def test_flatten_undoes_unflatten(shape):
    size = 1
    for extent in shape:
        size *= extent
    flat = Var("i", size - 1).index
    assert flatten(unflatten(flat, shape), shape) == flat


def test_lanes_stay_consecutive_through_a_reshape_that_they_fit():
    lane, column = Var("lane", 15), Var("col", 1008, multiple=16)
    assert ((column.index + lane.index) % 64).stride(lane) == 1
    assert ((column.index + lane.index) // 64).stride(lane) == 0
    assert ((column.index + lane.index) % 24).stride(lane) is None
