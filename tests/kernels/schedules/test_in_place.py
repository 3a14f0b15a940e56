import pytest
from running import TARGETS, assert_matches_numpy, check_fused, normal, thorough

import fusion_kernels as fk

pytestmark = pytest.mark.parametrize("target", TARGETS)


def neumann(u):
    u[0], u[-1] = u[1], u[-2]
    u[:, 0], u[:, -1] = u[:, 1], u[:, -2]


@pytest.mark.parametrize("fuse", [False, True])
def test_a_boundary_condition_does_not_copy_the_field(fuse, target):
    u = normal(300, 301)
    plan = fk.Plan(fk.trace(neumann, u)).with_options(target=target)
    program = (plan.fuse("*") if fuse else plan).compile()
    assert_matches_numpy(program, neumann, u)
    assert program.transfers == ()
    stores = sum(launch.moved_bytes for launch in program.launches)
    assert stores < u.nbytes / 20


@pytest.mark.parametrize("shape", [(37, 50), *thorough(((1003,),), ((64, 64),))])
def test_elementwise_updates_need_no_copy_back(shape, target):
    def function(a, b):
        a += b
        a[1:] *= 2
        b -= a
        return a * b

    assert check_fused(function, normal(*shape), normal(*shape, seed=1), target=target).transfers == ()


@pytest.mark.parametrize("axis", [0, 1])
def test_rows_are_normalised_in_place(axis, target):
    def function(x):
        x -= x.max(axis, keepdims=True) - 1
        return x * 2

    assert check_fused(function, normal(37, 50), target=target).transfers == ()


@pytest.mark.parametrize(
    ("shape", "axis"), [((37, 50), 0), ((70001, 3), 0), *thorough(((37, 500), 1), ((2, 70001), 1))]
)
def test_a_sum_is_added_in_place(shape, axis, target):
    def function(x, mean, weights):
        mean += 0.5 * (x.sum(axis) - mean)
        weights -= mean

    args = normal(*shape), normal(shape[1 - axis], seed=1), normal(shape[1 - axis], seed=2)
    assert check_fused(function, *args, target=target).transfers == ()


def test_what_a_whole_row_reads_is_not_overwritten(target):
    def function(x, centre):
        y = x - centre[:, None]
        centre += x.mean(axis=1)
        return y

    assert len(check_fused(function, normal(37, 500), normal(37, seed=1), target=target).transfers) == 1


def test_a_shifted_read_sees_the_old_values(target):
    def function(u):
        u[1:-1] = u[:-2] + u[2:]

    assert len(check_fused(function, normal(5000), target=target).transfers) == 1


def test_a_red_black_sweep_works_in_place(target):
    def function(u):
        u[1:-1:2] = u[:-2:2] + u[2::2]

    assert check_fused(function, normal(5001), target=target).transfers == ()


def test_arguments_can_swap_their_contents(target):
    def function(a, b):
        old = a.copy()
        a[...] = b
        b[1:] = old[1:]
        return old

    args = normal(100), normal(100, seed=1)
    check_fused(function, *args, target=target)
    assert_matches_numpy(
        fk.Plan(fk.trace(function, *args)).with_options(target=target).compile(), function, *args
    )
