"""Sums by index outside chains, for both styles of code, against NumPy."""

import numpy as np
import pytest
from running import TARGETS, assert_matches_numpy, check_fused, fused, normal

import fusion_kernels as fk

pytestmark = pytest.mark.parametrize("target", TARGETS)


def places(extent, *shape):
    return np.random.default_rng(shape).integers(-extent, extent, shape)


def added(base, where, values):
    result = base.copy()
    np.add.at(result, where, values)
    return result


def check_apart(cases, target):
    def function(cases):
        return [added(*case) for case in cases]

    program = fk.Plan(fk.trace(function, cases)).with_options(target=target).compile()
    assert_matches_numpy(program, function, cases)


def test_every_dtype(target):
    dtypes = [bool, np.int8, np.uint16, np.int32, np.uint64, np.float16, np.float32, np.float64]
    where, amounts = places(40, 77), places(100, 77) * (places(2, 77, 1)[:, 0] > 0)
    check_apart([(places(9, 40).astype(d), where, amounts.astype(d)) for d in dtypes], target)


def test_rows_of_any_length_and_tables_of_any_size(target):
    sizes = [((5,), (40_003,)), ((3000, 2), (7, 3)), ((6, 21), (4001,)), ((7, 2, 4), (9,)), ((4,), (0,))]
    cases = [(normal(*table), places(table[0], *at), normal(*at, *table[1:])) for table, at in sizes]
    cases.append((normal(5, 6, 3), (places(5, 8, 1), places(6, 9)), normal(8, 9, 3)))
    check_apart(cases, target)


def test_values_indices_and_what_follows_are_fused(target):
    def splat(grid, x, weight):
        cell = np.floor(x * 15).astype(np.int32)
        share, total = x * 15 - cell, np.zeros_like(grid)
        for corner in ([0, 0], [0, 1], [1, 0], [1, 1]):
            amount = np.where(np.array(corner) > 0, share, 1 - share).prod(axis=1)
            np.add.at(total, ((cell + corner) * [16, 1]).sum(axis=1), amount[:, None] * weight)
        grid -= total / np.abs(total).max()

    x = np.random.default_rng(0).random((1003, 2), np.float32)
    assert len(check_fused(splat, normal(256, 2), x, normal(1003, 2), target=target).launches) <= 4


def test_a_base_that_follows_from_a_scatter_or_a_reduction(target):
    def twice(base, where, values):
        first = added(base - base.mean(), where, values)
        return first, added(first, where[::-1], values), added(2 * first, where, 1)

    check_fused(twice, normal(12), places(12, 50), normal(50), target=target)


def test_an_index_out_of_range_raises_and_changes_nothing(target):
    table, where = normal(10), places(10, 37)
    program = fused(lambda table, where: np.add.at(table, where, 1), table, where, target=target)
    for wrong in (10, -11, 2**40):
        where[36] = wrong
        with pytest.raises(fk.OutOfRangeError, match="size 10"):
            program(table, where)
        np.testing.assert_array_equal(table, normal(10))


@pytest.mark.parametrize(
    "function",
    [lambda x, at: added(x, at, added(x, at, 1)[at]), lambda x, at: np.cumsum(added(x, at, 1))],
)
def test_what_needs_a_finished_table_is_refused(target, function):
    plan = fk.Plan(fk.trace(function, normal(9), places(9, 20))).with_options(target=target)
    (refusal,) = plan.check("*")
    assert plan.graph[refusal.nodes[0]].op == "scatter_add"
