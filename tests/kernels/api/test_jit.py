from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from running import assert_same, normal

import fusion_kernels as fk


def smooth(x, rate, steps):
    for _ in range(steps):
        x = x + rate * (np.roll(x, 1) - x)
    return x


def test_it_traces_once_for_each_shape_and_needed_value():
    traces = []

    @fk.jit
    def counted(x, rate, steps):
        traces.append(x.shape)
        return smooth(x, rate, steps)

    for size, rate, steps in [(50, 0.1, 2), (50, 0.3, 2), (50, 0.3, 3), (70, 0.1, 2), (50, 0.2, 2)]:
        assert_same(counted(normal(size), rate, steps=steps), smooth(normal(size), rate, steps))
    assert traces == [(50,), (50,), (70,)]


def test_it_follows_a_saved_plan_and_says_when_that_no_longer_fits(tmp_path):
    x = normal(50)
    fk.Plan(fk.trace(smooth, x, 0.1, 2)).fuse("*_1").save(tmp_path / "plan.json")
    jitted = fk.jit(plan=tmp_path / "plan.json")(smooth)
    assert_same(jitted(normal(999), 0.2, 2), smooth(normal(999), 0.2, 2))
    with pytest.raises(fk.PlanError, match="roll_3 is new"):
        jitted(x, 0.1, 3)


def test_it_is_inlined_in_another_trace():
    inner = fk.jit(smooth)
    assert len(fk.trace(lambda x: inner(x, 0.5, 1) * 2, normal(9)).kernels) == 5


def test_it_runs_where_its_device_arrays_are():
    x = normal(50)
    on_device = fk.to_device(x, fk.devices()[-1])
    result = fk.jit(smooth)(on_device, 0.1, 1)
    assert result.queue is on_device.queue
    assert_same(result.get(), smooth(x, 0.1, 1))


def test_a_path_in_place_of_the_function_is_explained():
    with pytest.raises(fk.ArgumentError, match="plan="):
        fk.jit("plan.json")


def test_it_follows_its_arrays_to_another_device():
    jitted = fk.jit(lambda x: x + 1)
    for device in fk.devices():
        x = fk.to_device(normal(50), device)
        assert jitted(x).queue is x.queue


def test_threads_that_arrive_together_trace_once():
    traces, x = [], normal(77)

    @fk.jit
    def counted(x):
        traces.append(x.shape)
        return x * 3

    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(counted, [x] * 4)), [x * 3] * 4)
    assert len(traces) == 1


def test_a_method_sees_its_attributes_replaced():
    class Layer:
        @fk.jit
        def __call__(self, x):
            return x * self.weights

    layer, x = Layer(), normal(9)
    for seed in (1, 2):
        layer.weights = normal(9, seed=seed)
        assert_same(layer(x), x * layer.weights)


def test_misuse_of_static_is_explained():
    with pytest.raises(fk.ArgumentError, match="names or positions"):
        fk.jit(smooth, static=None)
    with pytest.raises(fk.ArgumentError, match="by position"):
        fk.jit(lambda x, static: x * static)(normal(3), static=2.0)
