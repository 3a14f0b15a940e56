"""The graphs of functions that call hand-written kernels."""

import numpy as np
import pytest
from mixed_kernels import assert_owns_its_memory, k
from running import assert_matches_numpy, normal

import fusion_kernels as fk

N = 16
TABLE = normal(N, seed=5)
CASES = {}


def case(*kernels):
    def register(function):
        CASES[function.__name__] = function, kernels
        return function

    return register


@case("twice_1")
def an_output_that_is_all_written_needs_no_fill(x, y):
    out = np.zeros(N, np.float32)
    k.twice(N, None, x, out)
    return out.reshape(4, 4)


@case("fill_1", "twice_1", "fill_2", "evens_1", "fill_3", "positives_1", "fill_4", "bump_1")
def other_outputs_are_filled(x, y):
    outs = [np.full_like(x, 3) for _ in range(4)]
    k.twice(N - 1, None, x, outs[0])
    k.evens(N, None, x, outs[1])
    k.positives(N, None, x, outs[2])
    k.bump(N, None, outs[3], 1)
    return outs


@case("bump_1", "bump_2", "twice_1")
def arguments_are_written_in_place(x, y):
    k.bump(N, None, x, 1)
    k.bump(N, None, x.reshape(2, 8), 2)
    k.twice(N, None, x, y)
    return x


@case("bump_1", "twice_1", "twice_2")
def an_argument_is_changed_and_later_replaced(x, y):
    k.bump(N, None, x, 1)
    other = np.empty_like(x)
    k.twice(N, None, x, other)
    k.twice(N, None, other, x)


@case("multiply_1", "max_1", "bump_1")
def a_value_that_was_only_read_before_is_overwritten(x, y):
    t = x * 2
    top = t.max()
    k.bump(N, None, t, 1)
    return t, top


@case("multiply_1", "copy_1", "bump_1", "add_1")
def a_value_that_is_read_later_is_copied(x, y):
    t = x * 2
    old = t.copy()[::-1]
    k.bump(N, None, t, 1)
    return t + old


@case("multiply_1", "copy_1", "bump_1")
def a_value_that_is_returned_is_copied(x, y):
    t = x * 2
    old = t.copy()
    k.bump(N, None, t, 1)
    return t, old


@case("copy_1", "bump_1")
def a_copy_of_an_argument_is_a_real_one(x, y):
    t = x.copy()
    k.bump(N, None, t, 1)
    return t


@case("copy_1", "bump_1", "add_1")
def an_argument_whose_final_value_is_another_is_copied(x, y):
    k.bump(N, None, x, 1)
    x += y


@case("twice_1", "add_1")
def an_argument_that_is_replaced_keeps_its_old_value(x, y):
    old = y.copy()
    k.twice(N, None, x, y)
    return old + y


@case("multiply_1", "copy_1", "swap_1")
def two_arrays_with_one_value_are_two_buffers(x, y):
    t = x * 2
    u = t.copy()
    k.swap(N, None, t, u)
    return t, u


@case("plus_1", "swap_1", "plus_2")
def the_same_memory_is_one_operand(x, y):
    k.plus(N, None, x, x.copy(), y)
    k.swap(N, None, y, y.reshape(4, 4))
    k.plus(N, None, x, y, x)


@case("copy_1", "copy_2", "axpy_1", "update_1")
def views_are_copied_in_and_back(x, y):
    k.axpy(N // 2, None, 2, x[::2], x[::-2], N // 2)


@case("twice_1", "copy_1")
def a_transposed_output(x, y):
    out = np.empty((4, 4), np.float32)
    k.twice(N, None, x, out.T)
    return out


@case("plus_1", "copy_1", "bump_1")
def constants_are_read_and_never_overwritten(x, y):
    k.plus(N, None, x, TABLE, y)
    counted = np.arange(N, dtype=np.float32)
    k.bump(N, None, counted, 1)
    return counted


@case("split_1")
def dead_launches_are_dropped(x, y):
    low, high, unused = np.empty_like(x), np.empty_like(x), np.empty_like(x)
    k.split(N, None, x, low, high)
    k.twice(N, None, low, unused)
    k.twice(0, None, x, y)
    k.twice(N, None, y, low)
    return high


@case("optional_1", "optional_2")
def null_pointers(x, y):
    k.optional(N, None, None, x)
    k.optional(N, None, x[:0], y)


@case("max_1", "scaled_1", "fill_1", "scaled_2")
def scalars_for_pointers(x, y):
    k.scaled(N, None, x.max(), y)
    k.scaled(N, None, np.float32(3), y)


@pytest.mark.parametrize("name", CASES)
def test_copies_stand_only_where_they_must(name):
    function, kernels = CASES[name]
    args = normal(N), normal(N, seed=1)
    graph = fk.trace(function, *args)
    assert graph.kernels == kernels
    assert_owns_its_memory(graph)
    assert_matches_numpy(fk.Plan(graph).compile(), function, *args, tolerance=0)


def test_launches_are_named_in_their_scope():
    def layer(x):
        k.bump(N, None, x, 1)

    def f(x):
        layer(x)
        with fk.scope("last"):
            k.bump(N, None, x, 1)

    graph = fk.trace(f, normal(N))
    assert graph.kernels == ("layer/bump_1", "last/bump_1")
    assert graph.writes == (("x", "last/bump_1.x"),)
    assert graph["last/bump_1"].origin.text == "k.bump(N, None, x, 1)"


def test_only_scalars_that_decide_accesses_or_sizes_are_pinned():
    def f(x, y, a, n, size, tag):
        labels = np.empty(N, np.int32)
        k.axpy(size, None, a / 2, x, y, n)
        k.label(N, None, labels, tag, tag % 7)
        return labels

    x, y = normal(N), normal(N, seed=1)
    program = fk.Plan(fk.trace(f, x, y, 1.0, 9, N, np.int64(5))).compile()
    assert_matches_numpy(program, f, x, y, 3.0, 9, N, np.int64(-100))
    with pytest.raises(fk.ArgumentError, match="`n` is 10 but was traced as 9"):
        program(x, y, 1.0, 10, N, np.int64(5))
    with pytest.raises(fk.ArgumentError, match="`size` is 12"):
        program(x, y, 1.0, 9, 12, np.int64(5))
    with pytest.raises(OverflowError):
        program(x, y, 1.0, 9, N, np.int64(2**40))


def test_arguments_that_are_one_array():
    def f(x, y):
        old = y.copy()
        k.swap(N, None, x, y)
        return old + y

    x, expected = normal(N), normal(N)
    program = fk.Plan(fk.trace(f, x, x)).compile()
    np.testing.assert_array_equal([program(x, x), x], [f(expected, expected), expected])
    with pytest.raises(fk.ArgumentError, match="overlap"):
        fk.trace(lambda a, b: k.twice(N - 1, None, a, b), x[1:], x[:-1])


def test_a_kernel_that_cannot_be_analysed_is_an_opaque_node():
    def f(x, y):
        k.tangled(N, None, x * 2, y)
        k.tangled(N, None, TABLE, y)

    args = normal(N), normal(N, seed=1)
    plan = fk.Plan(fk.trace(f, *args))
    assert "goto" in plan.graph["tangled_1"].attrs["problem"]
    assert [refusal.rule for refusal in plan.check("multiply_1", "tangled_1")] == ["opaque"]
    assert_matches_numpy(fk.auto_plan(plan).compile(), f, *args)


def branches_on_a_result(x):
    known = np.zeros(1, np.float32)
    k.bump(1, None, known, 1)
    return x if known[0] else -x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda x: k.twice(N, None, x, TABLE),
            "from outside the traced function, so the write would be lost",
        ),
        (lambda x: k.bump(N, None, x, x.sum()), "(?s)takes no array.*Declare the parameter as a pointer"),
        (lambda x: k.bump(N, None, x[x > 0], 1), "depends on the data"),
        (branches_on_a_result, "A branch"),
    ],
)
def test_what_a_graph_cannot_hold(function, message):
    with pytest.raises(fk.TraceError, match=message):
        fk.trace(function, normal(N))
