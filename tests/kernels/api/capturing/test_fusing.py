import gc
import sys
import threading

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest
from contexts import lasting_program, require_dropped_programs
from host_code import Host, N, chained, numbers

import fusion_kernels as fk
from fusion_kernels.api.capturing import compiling, holding

COMPLETE = cl.command_execution_status.COMPLETE


def in_thread(function):
    results = []
    worker = threading.Thread(target=lambda: results.append(function()))
    worker.start()
    worker.join()
    return results[0]


def programs(region):
    return [flush.compiled.program for flush in region._holder.flushes]


def test_launches_become_one_and_the_temporary_is_not_written(host):
    with fk.fusing(temporaries=[host.tmp]) as region:
        host.chain()
        assert not region.launches
    assert ([launch.nodes for launch in region.launches], region.refusals) == ([("scale_1", "add_1")], ())
    assert np.array_equal(host.read(host.out), chained())
    assert np.array_equal(host.read(host.tmp), numbers(2))


@pytest.mark.parametrize(
    "interrupt",
    [
        lambda host, event: host.read(host.a),
        lambda host, event: cl.enqueue_copy(host.queue, host.a, numbers(9)),
        lambda host, event: host.queue.finish(),
        lambda host, event: host.queue.flush(),
        lambda host, event: event.wait(),
        lambda host, event: cl.wait_for_events([event]),
        lambda host, event: event.command_execution_status,
        lambda host, event: cl.enqueue_marker(host.queue),
        lambda host, event: cl.enqueue_barrier(host.queue),
        lambda host, event: host.a.release(),
        lambda host, event: in_thread(event.wait),
        lambda host, event: in_thread(lambda: host.read(host.tmp)),
        lambda host, event: in_thread(lambda: host.scale(host.b, host.a)),
    ],
)
def test_an_early_flush_keeps_the_temporaries(host, interrupt):
    with fk.fusing(temporaries=[host.tmp]) as region:
        interrupt(host, host.scale(host.a, host.tmp))
        assert len(region.launches) == 1
        host.add(host.tmp, host.b, host.out)
    assert np.array_equal(host.read(host.out), chained())
    assert [(refusal.rule, refusal.nodes) for refusal in region.refusals] == [("host", ("scale_1", "add_1"))]


def test_held_work_runs_when_an_exception_leaves(host):
    with pytest.raises(KeyError), fk.fusing(temporaries=[host.tmp]):
        host.chain()
        raise KeyError
    assert np.array_equal(host.read(host.out), chained())
    assert np.array_equal(host.read(host.tmp), numbers(0) * 2)


def test_pyopencls_errors_surface_where_they_are_made(host):
    scale, two = host.kernels.scale, np.float32(2)

    def outcomes():
        found = []
        for mistake in [
            lambda: scale(host.queue, (N,), (7,), host.a, host.b, two),
            lambda: scale(host.queue, (N,), (16, 16), host.a, host.b, two),
            lambda: scale(host.queue, (float(N),), None, host.a, host.b, two),
            lambda: scale(host.queue, N, None, host.a, host.b, two),
            lambda: scale(host.queue, (N,), None, host.a, host.b, np.float64(2)),
            lambda: scale(host.queue, (N,), None, host.a, host.b, 2.0),
            lambda: scale(host.queue, (N,), None, host.a, host.b, two, wait_for=[None]),
            lambda: scale(None, (N,), None, host.a, host.b, two),
            lambda: cl.enqueue_nd_range_kernel(host.queue, host.kernels.gather, (N,), None),
            lambda: cl.enqueue_copy(host.queue, host.a, host.b, byte_count=8 * N),
            lambda: cl.enqueue_copy(host.queue, host.a, host.a, byte_count=64, dst_offset=4),
            lambda: cl.enqueue_copy(host.queue, host.a, host.b, no_such_option=1),
            lambda: cl.enqueue_fill_buffer(host.queue, host.a, two, 2, 8),
        ]:
            host.scale(host.a, host.tmp)
            with pytest.raises(Exception) as caught:
                mistake()
            found.append((caught.type, str(caught.value)[:40]))
        return found

    expected = outcomes()
    with fk.fusing():
        assert outcomes() == expected
    with fk.capture() as recording:
        assert outcomes() == expected
    assert (recording.segments, recording.notes) == (1, ())


def test_events_work_after_the_block_and_it_does_not_wait(host):
    queue = cl.CommandQueue(host.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    gate = cl.UserEvent(host.context)
    with fk.fusing() as region:
        first = host.scale(host.a, host.tmp, queue=queue, wait_for=[gate])
        event = host.add(host.tmp, host.b, host.out, queue=queue, wait_for=[first])
    assert len(region.launches) == 1
    assert isinstance(event, cl.Event) and event.command_execution_status != COMPLETE
    result = np.zeros(N, np.float32)
    reading = cl.enqueue_copy(host.queue, result, host.out, wait_for=[event], is_blocking=False)
    gate.set_status(COMPLETE)
    del reading  # This waits, without releasing the interpreter's lock.
    assert np.array_equal(result, chained())
    in_thread(lambda: cl.wait_for_events([first, event]))
    assert event.profile.end > event.profile.start


def test_array_arithmetic_fuses(host):
    require_dropped_programs()
    a, b = (cl_array.to_device(host.queue, numbers(seed)) for seed in range(2))
    with fk.fusing() as region:
        result = 2 * a + b + 1
    assert len(region.launches) == 1
    assert np.array_equal(result.get(cl.CommandQueue(host.context)), chained())


def test_arguments_stay_set_after_the_block(host):
    with fk.fusing():
        host.scale(host.a, host.a)
    cl.enqueue_nd_range_kernel(host.queue, host.kernels.scale, (N,), None)
    assert np.array_equal(host.read(host.a), numbers(0) * 4)


def test_a_region_run_again_is_not_compiled_again():
    def run(s=2, n=N, alias=False):
        host = Host()
        host.b = host.a if alias else host.b
        with fk.fusing(temporaries=[host.tmp]) as region:
            host.chain(s, n)
        expected = numbers(0) * s + numbers(0 if alias else 1) + 1
        assert np.array_equal(host.read(host.out), np.where(np.arange(N) < n, expected, numbers(3)))
        return programs(region)[0]

    first = run()
    assert run(s=7) is first
    assert run(alias=True) is not first
    assert run(n=100) is not first
    assert run(n=100) is run(s=3, n=100)
    assert run() is first


def test_integers_that_keep_changing_share_a_build(host):
    built = []
    for n in range(10, 16):
        with fk.fusing() as region:
            host.add(host.a, host.b, host.tmp, n)
            host.add(host.tmp, host.b, host.out, n)
        built.append(bool(programs(region)[0].built))
        assert host.read(host.out)[n - 1 : n + 1].tolist() == [
            (numbers(0) + 2 * numbers(1) + 2)[n - 1],
            numbers(3)[n],
        ]
    assert not any(built[3:])


def test_flushes_in_a_loop_share_a_program_and_have_their_own_names(host):
    with fk.fusing() as region:
        for _ in range(2):
            host.chain()
            host.queue.finish()
    assert len(set(programs(region))) == 1
    assert [launch.nodes for launch in region.launches] == [("scale_1", "add_1"), ("scale_2", "add_2")]


def test_no_buffer_is_kept_alive_and_the_cache_is_bounded(host, monkeypatch):
    monkeypatch.setattr(compiling, "MAX_SHAPES", 1)
    compiling._cache.clear()
    for size in (N, N // 2):
        before = [(sys.getrefcount(each), each.reference_count) for each in host.buffers]
        with fk.fusing():
            host.scale(host.a, host.tmp, size=size)
        host.queue.finish()
        gc.collect()
        assert [(sys.getrefcount(each), each.reference_count) for each in host.buffers] == before
    assert len(compiling._cache) == 1


def test_only_so_many_launches_are_held(host, monkeypatch):
    monkeypatch.setattr(holding, "MAX_HELD", 2)
    with fk.fusing() as region:
        for _ in range(5):
            host.scale(host.a, host.a)
    assert [len(launch.nodes) for launch in region.launches] == [2, 2, 1]
    assert np.array_equal(host.read(host.a), numbers(0) * 32)


def test_launches_that_cannot_be_built_again_run_as_given(host, tmp_path):
    header = tmp_path / "gain.h"
    header.write_text("#define GAIN 3\n")
    source = '#include "gain.h"\n__kernel void k(__global float *y) { y[get_global_id(0)] *= GAIN; }'
    kernel = lasting_program(host.context, source).build(["-I", str(tmp_path)]).k
    header.unlink()
    with fk.fusing() as region:
        cl.enqueue_fill_buffer(host.queue, host.a, np.float32(2), 0, 16)
        kernel(host.queue, (N,), None, host.a)
        cl.enqueue_copy(host.queue, host.out, host.a, byte_count=32, src_offset=8)
    assert host.read(host.out)[:3].tolist() == [6, 6, numbers(0)[4] * 3]
    assert "build" in {refusal.rule for refusal in region.refusals}


def test_unknown_arguments_run_in_their_place_and_say_so(host):
    host.kernels.add.set_args(host.tmp, host.b, host.out, np.int32(N))
    with fk.fusing(temporaries=[host.tmp]) as region:
        host.scale(host.a, host.tmp)
        cl.enqueue_nd_range_kernel(host.queue, host.kernels.add, (N,), None)
    assert np.array_equal(host.read(host.out), chained())
    assert "set before the block" in str(region.refusals[0])


def test_a_program_with_variables_of_its_own_keeps_them(host):
    source = "__global int count = 0; __kernel void tick(__global float *y) { y[0] = ++count; }"
    tick = lasting_program(host.context, source).build("-cl-std=CL3.0").tick
    tick(host.queue, (1,), None, host.out)
    with fk.fusing() as region:
        tick(host.queue, (1,), None, host.out)
    assert host.read(host.out)[0] == 2
    assert "keeps variables" in str(region.refusals[0])


def test_our_own_programs_see_the_held_work(host):
    x, double = fk.to_device(numbers(0)), fk.jit(lambda x: x * 2)
    double(x)
    with fk.fusing():
        x += 1
        y = double(x) + 1
    assert np.array_equal(y.get(), numbers(0) * 2 + 3)


class TestSavedPlans:
    @staticmethod
    def code(host, at, scratch):
        host.scale(host.a, host.b)
        host.read(host.b)
        host.scale(host.b, host.b)
        host.kernels.gather(host.queue, (N,), None, host.b, at, scratch)
        host.scale(scratch, host.out)

    @pytest.fixture
    def at(self, host):
        return host.buffer(np.arange(N, dtype=np.int32))

    @pytest.fixture
    def plan(self, host, at):
        with fk.capture() as recording:
            self.code(host, at, host.tmp)
        host.reset()
        plan = fk.Plan(recording.graph()).with_temporaries("scratch")
        return plan.assume_independent("scale_2", "gather_1").fuse("scale_2", "gather_1", "scale_3")

    def test_without_one_the_refusal_is_told(self, host, at):
        with fk.fusing() as region:
            self.code(host, at, host.tmp)
        assert "unproven" in {refusal.rule for refusal in region.refusals}

    @pytest.mark.parametrize("as_file", [False, True])
    def test_assumptions_and_temporaries_apply(self, host, at, plan, tmp_path, as_file):
        plan.save(tmp_path / "plan.json")
        for _ in range(2):
            with fk.fusing(plan=tmp_path / "plan.json" if as_file else plan) as region:
                self.code(host, at, host.tmp)
            assert [each.nodes for each in region.launches] == [
                ("scale_1",),
                ("scale_2", "gather_1", "scale_3"),
            ]
            assert np.array_equal(host.read(host.out), numbers(0) * 8)
            assert np.array_equal(host.read(host.tmp), numbers(2))

    def test_other_launches_run_and_then_raise(self, host, plan):
        with pytest.raises(fk.PlanError, match="add_1 is new"), fk.fusing(plan=plan):
            host.chain()
        assert np.array_equal(host.read(host.out), chained())
        assert np.array_equal(host.read(host.tmp), numbers(0) * 2)
