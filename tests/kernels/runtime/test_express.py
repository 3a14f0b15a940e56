"""From its second call on, a program takes a short path. It must act as the first call did."""

import sys
import weakref

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest
from running import assert_same, normal

import fusion_kernels as fk


def step(a, b, rate):
    a += rate * b
    return np.tanh(a).sum(axis=0), a * b


def warmed(function, *arguments, plan=fk.Plan):
    program = plan(fk.trace(function, *arguments)).compile()
    program(*(fk.to_device(each) if isinstance(each, np.ndarray) else each for each in arguments))
    assert program._express is not None
    return program


@pytest.mark.parametrize("plan", [fk.Plan, fk.auto_plan])
def test_calls_of_all_kinds_may_alternate(plan):
    a, b = normal(6, 40), normal(6, 40) + 1
    program, on_device = warmed(step, a, b, 0.5, plan=plan), fk.to_device(a)
    kept, expected = [], []
    for rate in (0.5, 0.5, 2.0, 0.5, -0.0, 0.0):
        kept += program._express((on_device, fk.to_device(b), rate))
        expected += step(a, b, rate)
        assert_same(program(a.copy(), b, rate=7.0), step(a.copy(), b, 7.0))
        program.measure(budget_s=0)
    assert_same([each.get() for each in (on_device, *kept)], [a, *expected])


def test_arrays_that_are_not_as_traced_take_the_general_path():
    x = normal(8, 8)
    program, device = warmed(lambda x: x + 1, x), fk.to_device(x)
    longer = fk.to_device(np.concatenate([x, 2 * x]))
    elsewhere = cl_array.to_device(cl.CommandQueue(device.context), x)
    for given, meant in ((device.T, x.T), (longer[8:], 2 * x), (elsewhere, x), (device.with_queue(None), x)):
        assert_same(program(given).get(), meant + 1)
    for wrong in ([longer], [device.view(np.int32)], [device, device], []):
        with pytest.raises(fk.ArgumentError):
            program(*wrong)


def test_shared_memory_is_still_refused():
    program, a = warmed(step, normal(6, 40), normal(6, 40), 0.5), fk.to_device(normal(6, 40))
    result = program(a, a.copy(), 0.5)[1]
    for first, second in ((a, a), (a, a.reshape(6, 40)), (result, result)):
        with pytest.raises(fk.ArgumentError, match="share memory"):
            program(first, second, 0.5)


def test_a_value_that_tracing_needed_is_still_checked():
    def shifted(x, times):
        return sum(x + turn for turn in range(times))

    x = normal(9)
    program, fast, device = warmed(shifted, x, 2), fk.jit(shifted), fk.to_device(x)
    assert_same(program(device, 2).get(), shifted(x, 2))
    with pytest.raises(fk.ArgumentError, match="times"):
        program(device, 3)
    for times in (2, 2, 3, 3, 2):
        assert_same(fast(device, times).get(), shifted(x, times))


def test_no_array_is_kept():
    program, device = warmed(lambda x, s: x * s, normal(9), 2.0), fk.to_device(normal(9))
    before = sys.getrefcount(device), sys.getrefcount(device.base_data)
    program(device, 3.0)
    assert (sys.getrefcount(device), sys.getrefcount(device.base_data)) == before


def test_nested_arguments_and_keywords():
    def layers(x, weights, *, scale):
        return {"y": (x @ weights["first"] @ weights["rest"][0]) * scale}

    def arguments(place, seed):
        first, second, third = (place(normal(8, 8, seed=seed + at)) for at in range(3))
        return first, {"first": second, "rest": [third]}

    program = fk.Plan(fk.trace(layers, *arguments(np.asarray, 0), scale=2.0)).compile()
    for seed in range(3):
        got = program(*arguments(fk.to_device, seed), scale=seed + 0.5)["y"].get()
        assert_same(got, layers(*arguments(np.asarray, seed), scale=seed + 0.5)["y"])
    assert program._express is not None


def test_launches_that_are_held_stay_ahead_of_a_call():
    program, device = warmed(lambda x: x + 1, normal(64)), fk.to_device(normal(64))
    with fk.fusing():
        device *= 2
        result = program(device)
    assert_same(result.get(), 2 * normal(64) + 1)


def test_a_dropped_program_frees_its_buffers_at_once():
    program = warmed(lambda x: x + 1, normal(9))
    function = weakref.ref(program._express)
    del program
    assert function() is None
