import functools
import gc
import threading
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest
from host_code import Host, N, chained
from pyopencl import enqueue_nd_range_kernel

import fusion_kernels as fk


def everything():
    classes = [each for each in vars(cl._cl).values() if isinstance(each, type)]
    return [(name, id(value)) for owner in (cl, cl._cl, *classes) for name, value in vars(owner).items()]


@pytest.mark.parametrize("block", [fk.capture, fk.fusing])
def test_pyopencl_is_left_as_it_was(host, block):
    before = everything()
    with pytest.raises(KeyError), block():
        host.chain()
        assert everything() != before
        raise KeyError
    assert everything() == before


def test_someone_elses_patch_is_called_and_kept(host, monkeypatch):
    calls, native = [], cl._cl.enqueue_nd_range_kernel

    def counting(*args):
        calls.append(args)
        return native(*args)

    monkeypatch.setattr(cl._cl, "enqueue_nd_range_kernel", counting)
    with fk.capture() as recording:
        host.chain()
    assert len(calls) == len(recording.graph().kernels) == 2
    assert cl._cl.enqueue_nd_range_kernel is counting


def test_functions_that_were_taken_before_the_block_are_seen(host):
    class Holder:
        launch = cl.enqueue_nd_range_kernel

    def defaulted(queue, kernel, size, local, launch=cl.enqueue_nd_range_kernel):
        return launch(queue, kernel, size, local)

    local, scale = cl.enqueue_nd_range_kernel, host.kernels.scale
    held = SimpleNamespace(launch=local, listed=[local], set_arg=scale.set_arg)
    partial, args = functools.partial(local, host.queue), (host.queue, scale, (N,), None)
    gc.freeze()  # As servers do. It hides objects from the search.
    for _ in range(2):
        with fk.capture() as recording:
            scale.set_args(host.a, host.a, np.float32(0))
            held.set_arg(2, np.float32(2))
            enqueue_nd_range_kernel(*args)
            local(*args)
            held.launch(*args)
            held.listed[0](*args)
            Holder().launch(*args)
            defaulted(*args)
            partial(*args[1:])
        graph = recording.graph()
        assert (len(graph.kernels), graph.examples[1]) == (7, 2)
        restored = enqueue_nd_range_kernel, local, held.launch, held.listed[0], Holder.launch, partial.func
        assert all(each is cl.enqueue_nd_range_kernel for each in (*restored, *defaulted.__defaults__))


def test_blocks_nest(host):
    with fk.fusing(temporaries=[host.tmp]) as outer:
        host.scale(host.a, host.tmp)
        with fk.fusing() as inner:
            host.add(host.tmp, host.b, host.out)
        with fk.capture() as first:
            host.scale(host.out, host.out)
            with fk.capture() as second:
                host.scale(host.out, host.out)
    assert np.array_equal(host.read(host.out), chained() * 4)
    assert (len(outer.launches), len(inner.launches)) == (1, 1)
    assert (len(first.graph().kernels), len(second.graph().kernels)) == (2, 1)
    assert "Inside fk.capture" in outer.refusals[0].reason


def test_another_thread_is_neither_held_nor_a_reason_to_flush(host):
    other, seen = Host(), []

    def work():
        seen.append(type(other.chain(3)))
        other.queue.finish()
        seen.append(other.read(other.out))

    with fk.fusing() as region:
        host.scale(host.a, host.tmp)
        worker = threading.Thread(target=work)
        worker.start()
        worker.join()
        host.add(host.tmp, host.b, host.out)
    assert seen[0] is cl.Event and np.array_equal(seen[1], chained(3))
    assert len(region.launches) == 1


def test_threads_open_and_close_blocks_at_once():
    before, results = everything(), {}

    def work(s):
        host = Host()
        for turn in range(9):
            with (fk.fusing if turn % 3 else fk.capture)() as block:
                host.chain(s + turn)
            count = len(block.launches) if turn % 3 else len(block.graph().kernels) - 1
            results[s, turn] = count == 1 and np.array_equal(host.read(host.out), chained(s + turn))

    workers = [threading.Thread(target=work, args=(s,)) for s in (0, 100, 200)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert len(results) == 27 and all(results.values())
    assert everything() == before
