"""Programs on the caller's queue."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest
from captured_programs import cpus, users_queue
from contexts import lasting_context
from running import assert_same, normal

import fusion_kernels as fk

OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE


def pair(a, b):
    a += b
    return a * b


@pytest.fixture(scope="module")
def plan():
    return fk.Plan(fk.trace(pair, normal(1000), normal(1000, seed=1)), "cpu:0")


@pytest.mark.parametrize("kind", ["in order", "out of order", "arrays of another queue"])
def test_a_call_takes_its_turn_among_the_callers_commands_and_does_not_wait(plan, kind):
    context = users_queue().context
    queue = cl.CommandQueue(context, properties=OUT_OF_ORDER * (kind == "out of order"))
    arrays_queue = users_queue() if kind == "arrays of another queue" else queue
    program = plan.compile(queue=queue)
    a, b, late = normal(1000), normal(1000, seed=1), normal(1032, seed=2)
    whole, second, source = (cl_array.to_device(arrays_queue, x) for x in (np.zeros_like(late), b, late))
    first = whole[32:]
    gate = cl.UserEvent(context)
    try:
        cl.enqueue_copy(arrays_queue, whole.data, source.data, wait_for=[gate])
        result = program(first, second)  # A copy through the host would wait here for ever.
        read = cl.enqueue_copy(arrays_queue, a, whole.data, src_offset=128, is_blocking=False)
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    read.wait()
    assert result.queue == queue
    assert_same((a, result.get()), (late[32:] + b, (late[32:] + b) * b))


def test_numpy_arrays_a_sub_device_and_a_context_of_two_devices_work(plan):
    if len(devices := cpus()) < 2:
        pytest.skip("needs two CPU devices of one platform")
    part = devices[0].create_sub_devices([cl.device_partition_property.EQUALLY, 1])[0]
    both = cl.CommandQueue(lasting_context(devices), devices[1])
    for queue, placed in (
        (cl.CommandQueue(lasting_context([part])), plan),
        (both, plan.place("add_1", "cpu:1")),
    ):
        program = placed.compile(queue=queue)
        assert program.verify().ok and program.measure(budget_s=0).median_s > 0


def test_a_queue_that_the_plan_would_not_use_is_refused(plan):
    with pytest.raises(fk.DeviceError, match=r"queue is on cpu:0.*runs on cpu:1"):
        plan.place("*", "cpu:1").compile(queue=users_queue())
    with pytest.raises(fk.ArgumentError, match="not Context"):
        plan.compile(queue=users_queue().context)


def test_builds_are_kept_for_each_context(plan):
    queue = cl.CommandQueue(lasting_context([users_queue().device]))
    plan.compile()
    assert plan.compile(queue=queue).built == ("add_1", "multiply_1")
    assert plan.compile(queue=cl.CommandQueue(queue.context)).built == ()
