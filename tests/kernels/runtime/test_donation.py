import pickle

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest
from captured_programs import scale_and_shift, users_queue
from running import assert_same, normal

import fusion_kernels as fk


def step(state, force):
    velocity = state["velocity"] + force
    return {"position": state["position"] + velocity, "velocity": velocity}


def start():
    return {"position": normal(1000), "velocity": normal(1000, seed=1)}


def smooth(x, y):
    return x + y[::-1]


@pytest.fixture(scope="module")
def plan():
    return fk.Plan(fk.trace(smooth, normal(256), normal(256)))


@pytest.mark.parametrize("donate", ["state", 0, -2, ["state.position", "state.velocity"]])
def test_results_take_the_memory_of_donated_arrays(donate):
    fast, force, expected = fk.jit(step, donate=donate), fk.to_device(normal(1000, seed=2)), start()
    state = {
        "position": fk.to_device(normal(1000)),
        "velocity": fk.jit(np.copy)(fk.to_device(start()["velocity"])),
    }
    buffers = {name: array.data.int_ptr for name, array in state.items()}
    for _ in range(3):
        state, expected = fast(state, force), step(expected, force.get())
    assert {name: array.data.int_ptr for name, array in state.items()} == buffers
    assert_same({name: array.get() for name, array in state.items()}, expected)


def test_a_donated_array_cannot_be_used_again(plan):
    program, x, y = plan.compile(donate="x"), fk.to_device(normal(256)), fk.to_device(normal(256))
    program(x, y)
    uses = (
        x.get,
        lambda: x + 1,
        lambda: y + x,
        lambda: x[1:],
        lambda: fk.to_device(x),
        lambda: program(y.copy(), x),
    )
    for use in (*uses, lambda: program(x, y), lambda: fk.jit(smooth)(x, y), lambda: program.verify(x, y)):
        with pytest.raises(fk.ArgumentError, match="was donated"):
            use()
    assert "donated" in repr(x)
    assert_same(y.get(), normal(256), 0)


def test_what_is_read_in_another_order_is_not_overwritten(plan):
    x, y = normal(256), normal(256, seed=1)
    program = pickle.loads(pickle.dumps(plan.compile(donate="y")))
    donated = fk.to_device(y)
    assert_same(program(x, donated).get(), smooth(x, y))
    assert "donated" in repr(donated)


def test_numpy_arrays_are_left_alone_and_results_stay_apart(plan):
    program, x, y = plan.compile(donate="x"), normal(256), normal(256, seed=1)
    results = [program(x * k, given) for k in (1, 2) for given in (y, fk.to_device(y))]
    assert program.verify(x, y).ok and program.measure(x, y, budget_s=0).median_s > 0
    results = [*results, program(x, y)]
    expected = [smooth(x * k, y) for k in (1, 1, 2, 2, 1)]
    assert_same([r if isinstance(r, np.ndarray) else r.get() for r in results], expected)
    assert_same(x, normal(256), 0)


def test_a_view_or_a_read_only_buffer_is_copied(plan):
    queue, whole, y = users_queue(), normal(512), normal(256, seed=1)
    program = plan.place("*", "cpu").compile(queue=queue, donate="x")
    flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
    fixed = cl_array.Array(queue, 256, np.float32, data=cl.Buffer(queue.context, flags, hostbuf=whole[:256]))
    plain = cl_array.to_device(queue, whole)
    for array, part in (
        (plain, np.s_[:256]),
        (plain, np.s_[256:]),
        (plain, np.s_[::2]),
        (plain, np.s_[1:257]),
        (fixed, np.s_[:256]),
    ):
        assert_same(
            (program(array[part], y).get(), array.get()), (smooth(whole[part], y), whole[: array.size])
        )


def test_arguments_that_are_changed_or_returned_stay_the_callers():
    def function(x, y):
        x += y
        return y

    x, y = fk.to_device(normal(256)), fk.to_device(normal(256))
    assert fk.jit(function, donate=("x", "y"))(x, y) is y
    assert_same((x.get(), y.get()), (2 * normal(256), normal(256)))


def test_a_refused_call_consumes_nothing(plan):
    program, x = plan.compile(donate="x"), fk.to_device(normal(256))
    with pytest.raises(fk.ArgumentError, match="`x` and `y` share memory, and `x` is donated"):
        program(x, x)
    with pytest.raises(fk.ArgumentError, match="was traced as"):
        program(x, normal(3))
    assert_same(x.get(), normal(256), 0)


def test_what_cannot_be_donated_is_refused(plan):
    for wrong in ("z", 2, ["x", "x.0"]):
        with pytest.raises(fk.ArgumentError, match="The arrays are x, y"):
            plan.compile(donate=wrong)
    for wrong in (True, None, 1.5, [["x"]]):
        with pytest.raises(fk.ArgumentError, match="names or positions"):
            fk.jit(smooth, donate=wrong)
    with pytest.raises(fk.ArgumentError, match="no array argument"):
        fk.jit(lambda x, dt: x * dt, donate="dt")(normal(3), 0.5)
    with pytest.raises(fk.ArgumentError, match="with_temporaries"):
        fk.Plan(scale_and_shift()[0]).compile(donate="x")
