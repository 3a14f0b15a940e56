"""A command that is like an earlier one takes a shortcut. Each case runs plainly and in a region."""

import sys
import threading
from collections import UserDict
from contextlib import nullcontext

import numpy as np
import pyopencl as cl
import pytest
from contexts import lasting_context
from host_code import FLAGS, N, numbers, sub_buffer
from pyopencl.tools import ImmediateAllocator, MemoryPool

import fusion_kernels as fk
from fusion_kernels.api.capturing import commands, events, frames


def other_values_and_aliases(h, block, turn):
    target = [h.tmp, h.tmp, h.a, cl.Buffer.from_int_ptr(h.a.int_ptr), h.tmp][turn]
    with block():
        h.typed(h.queue, (N,), None, h.a, target, [1.0, 0.0, 3.0, 4.0, -0.0][turn])
        h.add(target, h.b, h.out)


def arguments_that_stay_set(h, block, turn):
    with block():
        h.typed(h.queue, (N,), None, h.a, h.tmp, turn)
        h.typed.set_arg(1, h.out)
        cl.enqueue_nd_range_kernel(h.queue, h.typed, (N,), None)
        h.typed(h.queue, (N,), None, h.b, h.b, turn + 2)
    cl.enqueue_nd_range_kernel(h.queue, h.typed, (N,), None)


def two_objects_for_one_kernel(h, block, turn):
    twin = cl.Kernel.from_int_ptr(h.kernels.scale.int_ptr)
    with block():
        h.kernels.scale.set_args(h.a, h.out, np.float32(2))
        twin.set_arg(2, np.float32(turn))
        cl.enqueue_nd_range_kernel(h.queue, h.kernels.scale, (N,), None)


def sub_buffers_and_transfers(h, block, turn):
    whole = [h.a, h.a, h.a, h.b, h.a][turn]
    first, second = sub_buffer(h.a, 0, 2 * N), sub_buffer(whole, 2 * N, 2 * N)
    with block():
        h.scale(first, second, turn, size=N // 2)
        cl.enqueue_fill_buffer(h.queue, h.tmp, np.float32(turn), 0, 16)
        cl.enqueue_copy(h.queue, h.out, h.tmp, byte_count=32, src_offset=8 * (turn == 4))


def host_memory_that_comes_to_be_shared(h, block, turn):
    array = np.ones(2 * N, np.float32)
    first, second = (h.buffer(array[at : at + N], FLAGS.USE_HOST_PTR) for at in (0, N * (turn < 3)))
    with block():
        h.scale(h.a, first)
        h.scale(second, h.out)
    h.queue.finish()


def a_temporary_that_goes_back_to_its_pool(h, block, turn):
    pool = MemoryPool(ImmediateAllocator(h.queue))
    scratch = pool(4 * N)
    with block([scratch]):
        h.scale(h.a, scratch)
        scratch.release()
        result = pool(4 * N)
        h.scale(h.b, result, turn)
    cl.enqueue_copy(h.queue, h.out, result, byte_count=4 * N)


def mistakes(h, block, turn):
    foreign, found = cl.Buffer(lasting_context(h.context.devices), FLAGS.READ_WRITE, 4 * N), []
    with block():
        for attempt in [
            lambda: h.typed(h.queue, (N,), (16,), h.a, h.tmp, 2.0),
            lambda: h.typed(h.queue, (float(N),), (16,), h.a, h.tmp, 2.0),
            lambda: h.typed(h.queue, (N,), (16.0,), h.a, h.tmp, 2.0),
            lambda: h.typed(h.queue, (N,), (16,), h.a, h.tmp, 1e300),
            lambda: h.typed(h.queue, (N,), (16,), h.a, h.tmp, 2.0, global_offset=0),
            lambda: h.kernels.reverse(h.queue, (N,), (16,), h.a, h.b, cl.LocalMemory(64)),
            lambda: h.kernels.reverse(h.queue, (N,), (16,), h.a, h.b, cl.LocalMemory(0)),
            lambda: cl.enqueue_copy(h.queue, h.b, h.a, byte_count=64),
            lambda: cl.enqueue_copy(h.queue, h.b, h.a, byte_count=64.0),
            lambda: cl.enqueue_copy(h.queue, h.a, h.a, byte_count=64),
            lambda: cl.enqueue_copy(h.queue, foreign, h.a, byte_count=64),
            lambda: cl.enqueue_copy(h.queue, foreign, h.a, byte_count=64),
        ]:
            try:
                found.append(attempt() is None)
            except Exception as error:
                found.append(type(error))
    return found


@pytest.mark.parametrize(
    "case",
    [
        other_values_and_aliases,
        arguments_that_stay_set,
        two_objects_for_one_kernel,
        sub_buffers_and_transfers,
        host_memory_that_comes_to_be_shared,
        a_temporary_that_goes_back_to_its_pool,
        mistakes,
    ],
)
def test_the_meaning_stays(host, case):
    host.typed = cl.Kernel(host.program, "scale")
    host.typed.set_scalar_arg_dtypes([None, None, np.float32])
    for turn in range(2 if case is mistakes else 5):
        outcomes = []
        for block in (nullcontext, fk.fusing):
            host.reset()
            outcomes.append((case(host, block, turn), host.contents()))
        assert outcomes[0] == outcomes[1], turn


def test_nothing_is_examined_again(host, monkeypatch):
    def run(s):
        with fk.fusing(temporaries=[host.tmp]) as region:
            host.chain(s)
            cl.enqueue_copy(host.queue, host.b, host.out)
        return region

    run(2), run(2), host.reset()
    monkeypatch.setattr(commands.Command, "__init__", None)
    assert [launch.nodes for launch in run(3).launches] == [("scale_1", "add_1", "copy_1")]
    assert np.array_equal(host.read(host.b), numbers(0) * 3 + numbers(1) + 1)


def test_events_work_where_their_handle_cannot_be_found(host, monkeypatch):
    monkeypatch.setattr(events, "_handle_in", lambda event: None)
    with fk.fusing():
        event = host.scale(host.a, host.out)
    assert np.array_equal(
        host.read(host.out, cl.CommandQueue(host.context), wait_for=[event]), numbers(0) * 2
    )


def test_an_event_only_borrows_its_handle(host):
    gate = cl.UserEvent(host.context)
    with fk.fusing():
        first = host.scale(host.a, host.out, wait_for=[gate])
        second = host.scale(host.out, host.out)
    count = second.reference_count
    assert (first.int_ptr, first.command_type) == (second.int_ptr, cl.command_type.NDRANGE_KERNEL)
    del first
    left = second.reference_count
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert left == count


def test_setting_a_variable_does_not_undo_another_threads_work():
    shared, replaced = 0, None

    def count():
        nonlocal shared
        shared += 1

    class Late(UserDict):
        def keys(self):  # It is read after the variables have been copied.
            worker = threading.Thread(target=count)
            worker.start()
            worker.join()
            return super().keys()

    frames.assign(sys._getframe(), Late(replaced=1))
    assert (replaced, shared) == (1, 1)
