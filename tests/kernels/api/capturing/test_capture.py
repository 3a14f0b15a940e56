import pickle
import threading

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pyopencl.tools
import pytest
from contexts import lasting_context, lasting_program, require_dropped_programs
from host_code import FLAGS, SOURCE, N, chained, numbers

import fusion_kernels as fk


def recorded(host, **options):
    a, b, tmp, out = host.buffers
    with fk.capture() as recording:
        host.scale(a, tmp)
        host.add(tmp, b, out)
    return recording.graph(**options)


def test_the_graph_has_the_host_codes_names_and_first_contents(host):
    graph = recorded(host, temporaries=[host.tmp, host.a])
    assert graph.inputs == ("a", "tmp", "b", "out", "s", "n")
    assert graph.kernels == ("scale_1", "add_1")
    assert graph.temporaries == {"tmp"}
    assert [name for name, _ in graph.writes] == ["tmp", "out"]
    assert (graph["tmp"].shape, graph["tmp"].dtype, graph["n"].dtype) == ((N,), np.float32, np.int32)
    assert np.array_equal(graph.examples[1], numbers(2))
    assert "self.kernels.scale(" in graph["scale_1"].origin.text


def test_equal_values_share_a_parameter_and_scopes_name_launches(host):
    with fk.capture() as recording:
        for s in (2, 3):
            with fk.scope("step"):
                host.scale(host.a, host.a, s)
        host.scale(host.a, host.a, 2)
    graph = recording.graph()
    assert graph.kernels == ("step/scale_1", "step/scale_2", "scale_1")
    assert [graph[name].inputs[1] for name in graph.kernels] == ["s", "s_2", "s"]


def test_an_array_that_the_block_makes_is_named_too(host):
    require_dropped_programs()
    a = cl_array.to_device(host.queue, numbers(0))
    with fk.capture() as recording:
        doubled = a + a
    assert recording.graph(temporaries=doubled).temporaries == {"doubled"}


def test_a_kernel_whose_program_was_dropped_is_recorded_or_says_what_to_keep(host):
    kernel = cl.Program(host.context, "__kernel void k(__global float *y) { y[0] = 7; }").build().k
    with fk.capture() as recording:
        kernel(host.queue, (1,), None, host.out)
    assert host.read(host.out)[0] == 7
    try:
        assert len(recording.graph().kernels) == 1
    except fk.CaptureError as error:
        assert "Keep the pyopencl.Program" in str(error) and "Intel" in host.queue.device.platform.name


def test_another_context_is_another_segment(host):
    require_dropped_programs()
    other = cl_array.to_device(cl.CommandQueue(lasting_context(host.context.devices)), numbers(5))
    with fk.capture() as recording:
        host.scale(host.a, host.tmp)
        other *= 2
    assert recording.segments == 2
    fk.Plan(recording.graph(segment=1)).compile()()
    assert np.array_equal(other.get(), numbers(5) * 4)


def test_keywords_rebind_buffers_arrays_and_floats(host):
    program = fk.Plan(recorded(host, temporaries=[host.tmp])).fuse("*").compile()
    out = np.zeros(N, np.float32)
    program(s=5, out=out, a=cl_array.to_device(host.queue, numbers(7)), b=host.buffer(numbers(8)))
    assert np.array_equal(out, numbers(7) * 5 + numbers(8) + 1)
    assert np.array_equal(host.read(host.out), chained())


def test_keywords_that_do_not_fit_are_refused(host):
    bind = recorded(host).signature.bind
    elsewhere = cl.Buffer(lasting_context(host.context.devices), FLAGS.READ_WRITE, 4 * N)
    frozen = numbers(0)
    frozen.flags.writeable = False
    for keywords, cause in [
        ({"nothing": 1}, "no input `nothing`"),
        ({"a": host.buffer(numbers(0)[:8])}, "has 32 bytes"),
        ({"a": np.zeros(N, np.int32)}, "holds int32"),
        ({"a": [1.0] * N}, "not list"),
        ({"a": host.image(numbers(0))}, "must be a buffer"),
        ({"a": elsewhere}, "another context"),
        ({"a": host.out}, "share memory"),
        ({"b": host.tmp.get_sub_region(0, 4 * N)}, "share memory"),
        ({"out": frozen}, "read-only"),
        ({"n": 7}, "worked out for that value"),
        ({"n": 256.0}, "must be an integer"),
        ({"n": 1 << 40}, "does not fit"),
        ({"s": "2"}, "must be a number"),
    ]:
        with pytest.raises(fk.ArgumentError, match=cause):
            bind((), keywords)
    with pytest.raises(fk.ArgumentError, match="only keywords"):
        bind((host.a,), {})
    assert bind((), {"b": host.a, "n": N})[2] is host.a


def test_a_pickled_graph_verifies_and_needs_keywords(host):
    program = fk.Plan(pickle.loads(pickle.dumps(recorded(host)))).fuse("*").compile()
    assert program.verify().ok
    with pytest.raises(fk.ArgumentError, match="Pass a, tmp, b, out by keyword"):
        program()


def test_a_released_buffer_stays_valid_for_the_graph(host):
    graph = recorded(host)
    host.a.release()
    cl.enqueue_copy(host.queue, host.out, numbers(0))
    fk.Plan(graph).compile()()
    assert np.array_equal(host.read(host.out), chained())


def test_arrays_keep_their_shape_and_pooled_ones_their_dtype(host):
    pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(host.queue))
    grid = cl_array.to_device(host.queue, numbers(0).reshape(16, 16))
    pooled, other = (cl_array.zeros(host.queue, N, np.float32, allocator=pool) for _ in range(2))
    with fk.capture() as recording:
        host.scale(grid.data, pooled.data)
        host.scale(pooled.data, host.out)
    graph = recording.graph(temporaries=[pooled])
    assert (graph["grid"].shape, graph["pooled"].dtype, graph.temporaries) == ((16, 16), "f4", {"pooled"})
    fk.Plan(graph).with_temporaries().compile()(pooled=other)
    assert np.array_equal(other.get(), numbers(0) * 2)


def test_a_part_of_a_buffer_is_a_temporary_only_if_the_rest_is_not_written(host):
    half = cl_array.Array(host.queue, (N,), np.float32, data=host.tmp)[: N // 2]
    with fk.capture() as recording:
        host.scale(host.a, host.tmp, size=N // 2)
        host.read(host.a)
        host.scale(host.a, host.tmp, size=N // 2 + 1)
    assert len(recording.graph([half], segment=0).temporaries) == 1
    with pytest.warns(UserWarning, match="only a part"):
        assert not recording.graph([half], segment=1).temporaries


def test_a_read_ends_a_segment_and_a_wait_does_not(host):
    with fk.capture() as recording:
        host.scale(host.a, host.tmp).wait()
        host.scale(host.tmp, host.tmp)
        host.read(host.tmp)
        host.add(host.tmp, host.b, host.out)
        host.read(host.out)
    graph = recording.graph()
    assert [graph[name].attrs["segment"] for name in graph.kernels] == [0, 0, 1]
    assert [node.inputs[0] for node in graph.nodes if node.attrs.get("observed")] == ["scale_2"]
    assert "host" in {refusal.rule for refusal in fk.Plan(graph).check("*")}
    assert np.array_equal(recording.graph(segment=1).examples[0], numbers(0) * 4)


def test_what_the_host_writes_through_a_map_is_in_the_graph(host):
    with fk.capture() as recording:
        cl.enqueue_copy(host.queue, host.a, numbers(5))
        host.scale(host.a, host.tmp)
        view, _ = cl.enqueue_map_buffer(host.queue, host.a, cl.map_flags.WRITE, 0, (N,), np.float32)
        view[:] = numbers(6)
        view.base.release(host.queue)
        host.scale(host.a, host.out)
    graph = recording.graph()
    assert graph.kernels == ("scale_1", "upload_1", "scale_2")
    assert np.array_equal(graph.examples[0], numbers(5))
    assert np.array_equal(graph.constants["upload_1.data"], numbers(6))


def test_arguments_from_before_the_block_are_never_guessed(host):
    with fk.capture():
        host.kernels.add.set_args(host.a, host.a, host.a, np.int32(N))
    host.kernels.add.set_args(host.tmp, host.b, host.out, np.int32(N))
    with fk.capture() as recording:
        host.scale(host.a, host.tmp)
        cl.enqueue_nd_range_kernel(host.queue, host.kernels.add, (N,), None)
    assert np.array_equal(host.read(host.out), chained())
    assert "`x` of add was set before the block" in recording.notes[0]
    with pytest.raises(fk.CaptureError, match="set before the block"):
        fk.Plan(recording.graph()).compile()()
    assert recording.graph(segment=0).kernels == ("scale_1",)


def test_a_launch_behind_a_user_event_does_not_block(host):
    gate, data = cl.UserEvent(host.context), np.zeros(N, np.float32)
    with fk.capture() as recording:
        written = cl.enqueue_copy(host.queue, host.a, data, is_blocking=False, wait_for=[gate])
        host.scale(host.a, host.tmp)
    data[:] = 3
    gate.set_status(cl.command_execution_status.COMPLETE)
    written.wait()
    assert np.array_equal(recording.graph().examples[0], data)


def test_a_program_from_pyopencls_cache_has_its_source(host):
    cached = lasting_program(host.context, host.context.devices, host.program.binaries).build("-DBIAS=1")
    cached._source = SOURCE  # This is how PyOpenCL leaves a program that it found in its cache.
    with fk.capture() as recording:
        cached.scale(host.queue, (N,), None, host.a, host.tmp, np.float32(2))
    assert not recording.graph()["scale_1"].attrs["problem"]


def test_our_own_programs_run_inside_a_block(host):
    double = fk.jit(lambda x: x * 2)
    replay = fk.Plan(recorded(host)).compile()
    with fk.capture() as recording:
        assert np.array_equal(double(numbers(0)), numbers(0) * 2)
        host.scale(host.a, host.a)
    assert (recording.notes, recording.graph().kernels) == ((), ("scale_1",))
    with fk.capture() as recording:
        host.scale(host.a, host.a, 0.5)
        replay(s=3)
    assert np.array_equal(host.read(host.out), chained(3))
    assert "compiled program" in recording.notes[0]


def test_memory_is_bounded_and_equal_contents_are_kept_once(host):
    with fk.capture(max_bytes=8 * 4 * N) as steady:
        for _ in range(20):
            host.scale(host.a, host.tmp)
            host.read(host.tmp)
    assert steady.segments == 20
    with fk.capture(max_bytes=8 * 4 * N) as growing:
        for _ in range(20):
            host.scale(host.a, host.a)
            host.read(host.a)
    assert np.array_equal(host.read(host.a), numbers(0) * 2**20)
    with pytest.raises(fk.CaptureError, match=r"max_bytes.*first 8 segments"):
        growing.graph()
    assert np.array_equal(growing.graph(segment=7).examples[0], numbers(0) * 2**7)


def test_only_the_first_commands_can_be_kept(host):
    with fk.capture(first=1) as recording:
        host.chain()
    assert recording.graph().kernels == ("scale_1",)
    assert np.array_equal(host.read(host.out), chained())


def test_bad_requests_name_their_cause(host):
    with fk.capture() as empty:
        worker = threading.Thread(target=host.chain)
        worker.start()
        worker.join()
    with pytest.raises(fk.CaptureError, match="Only the thread"):
        empty.graph()
    with pytest.raises(fk.CaptureError, match="made once"), empty:
        pass
    with pytest.raises(fk.CaptureError, match=r"with fk\.capture"):
        fk.capture().graph()
    for options, cause in [
        ({"segment": 1}, "from 0 to 0"),
        ({"temporaries": ["tmp"]}, "not str"),
        ({"temporaries": [host.buffer(numbers(0))]}, "not used"),
    ]:
        with pytest.raises(fk.ArgumentError, match=cause):
            recorded(host, **options)
