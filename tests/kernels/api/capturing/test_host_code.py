"""Each piece of host code must leave the same bytes whether it runs plainly, fused, or from its capture."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pyopencl.cltypes
import pytest
from contexts import lasting_program, require_dropped_programs
from host_code import FLAGS, Host, N, numbers, sub_buffer

import fusion_kernels as fk


def set_args(h):
    h.kernels.scale.set_scalar_arg_dtypes([None, None, np.float32])
    h.kernels.scale.set_args(h.a, h.tmp, 3)
    cl.enqueue_nd_range_kernel(h.queue, h.kernels.scale, (N,), None)
    for place, value in enumerate([h.tmp, h.b, h.out, np.int32(N)]):
        h.kernels.add.set_arg(place, value)
    cl.enqueue_nd_range_kernel(h.queue, h.kernels.add, (4,), (64,), g_times_l=True)
    h.kernels.add.set_arg(2, h.a)
    cl.enqueue_nd_range_kernel(h.queue, h.kernels.add, (0,), None, allow_empty_ndrange=True)


def local_memory_and_offsets(h):
    h.scale(h.a, h.tmp, size=N - 64, global_offset=(64,))
    h.kernels.reverse(h.queue, (N,), (32,), h.tmp, h.out, cl.LocalMemory(128))


def structs_vectors_and_null(h):
    settings = np.array((2, 3), [("gain", "f4"), ("shift", "i4")])
    for _ in range(2):
        h.kernels.cube(h.queue, (8, 8, 4), None, h.out, settings, cl.cltypes.make_float4(0, 5, 0, 0), None)
        settings["gain"] = 7


def sub_buffers(h):
    low, middle = sub_buffer(h.tmp, 0, 512), sub_buffer(h.tmp, 256, 512)
    h.scale(h.a, low, size=128)
    h.scale(middle, h.out, 3, size=128)
    cl.enqueue_copy(h.queue, middle, h.b, byte_count=64, dst_offset=4)


def copies_and_fills(h):
    cl.enqueue_fill_buffer(h.queue, h.tmp, np.float32(3), 0, 4 * N)
    cl.enqueue_fill_buffer(h.queue, h.tmp, np.arange(4, dtype=np.float32), 32, 64)
    cl.enqueue_fill_buffer(h.queue, h.b, np.uint8(0), 8, 400)
    h.add(h.tmp, h.b, h.out)
    cl.enqueue_copy(h.queue, h.a, h.out)


def odd_copies_and_fills(h):
    h.scale(h.a, h.tmp)
    cl.enqueue_copy(h.queue, h.out, h.tmp, byte_count=21, src_offset=3, dst_offset=6)
    cl.enqueue_copy(h.queue, h.tmp, h.tmp, byte_count=64, src_offset=0, dst_offset=128)
    cl.enqueue_fill_buffer(h.queue, h.a, np.uint16(7), 2, 6)
    cl.enqueue_fill_buffer(h.queue, h.b, np.arange(32, dtype=np.float32), 128, 256)


def rectangles(h):
    h.scale(h.a, h.tmp)
    places = {"src_origin": (8, 1, 1), "dst_origin": (4, 2), "src_pitches": (32, 256), "dst_pitches": (64,)}
    cl.enqueue_copy(h.queue, h.out, h.tmp, region=(16, 3, 2), **places)
    places = {"buffer_origin": (8, 2), "host_origin": (4, 0), "buffer_pitches": (64,), "host_pitches": (32,)}
    cl.enqueue_copy(h.queue, h.tmp, numbers(9), region=(12, 4), **places)
    h.scale(h.tmp, h.b)


def host_writes(h):
    data = numbers(7)
    h.scale(h.a, h.tmp)
    cl.enqueue_copy(h.queue, h.a, data[:100], dst_offset=40, is_blocking=False).wait()
    data[:] = 0
    h.add(h.a, h.tmp, h.out)


def images(h):
    image, sampler = h.image(numbers(5)), h.sampler
    h.kernels.sample(h.queue, (16, 16), None, image, sampler, h.tmp)
    h.kernels.paint(h.queue, (16, 16), None, h.a, h.extra)
    h.kernels.sample(h.queue, (16, 16), None, h.extra, sampler, h.out)


def arrays(h):
    a, b, out = (cl_array.Array(h.queue, (N,), np.float32, data=each) for each in (h.a, h.b, h.out))
    out[:] = 2 * a + b
    out[8:16].fill(5)


def two_queues(h):
    other = cl.CommandQueue(h.context)
    first = h.scale(h.a, h.tmp)
    second = h.add(h.tmp, h.b, h.out, queue=other, wait_for=[first])
    other.flush()
    h.scale(h.out, h.a, wait_for=iter([second]))


def out_of_order(h):
    queue = cl.CommandQueue(h.context, properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
    h.add(h.tmp, h.b, h.out, queue=queue, wait_for=[h.scale(h.a, h.tmp, queue=queue)]).wait()


def hidden_from_the_host(h):
    hidden = h.buffer(numbers(6), FLAGS.COPY_HOST_PTR | FLAGS.HOST_NO_ACCESS)
    h.add(hidden, h.b, h.out)


def binary_program(h):
    program = lasting_program(h.context, h.context.devices, h.program.binaries).build()
    h.scale(h.a, h.tmp)
    program.scale(h.queue, (N,), None, h.tmp, h.out, np.float32(3))


def host_memory_changed_after_a_wait(h):
    data = numbers(8)
    shared = h.buffer(data, FLAGS.USE_HOST_PTR | FLAGS.READ_ONLY)
    h.scale(shared, h.tmp).wait()
    data += 1
    h.add(shared, h.tmp, h.out).wait()
    data -= 1


def reads(h):
    h.scale(h.a, h.tmp)
    h.scale(h.tmp, h.out, h.read(h.tmp)[1])


def maps(h):
    h.scale(h.a, h.tmp)
    view, _ = cl.enqueue_map_buffer(h.queue, h.tmp, cl.map_flags.READ | cl.map_flags.WRITE, 0, (N,), "f4")
    view += 1
    del view
    h.scale(h.tmp, h.out)


def overlapping_host_memory(h):
    data = numbers(8)
    first, second = (h.buffer(part, FLAGS.USE_HOST_PTR) for part in (data[:128], data[64:]))
    h.scale(h.a, first, size=128)
    h.scale(second, h.out, size=128)
    h.queue.finish()


def image_over_a_buffer(h):
    form = cl.ImageFormat(cl.channel_order.R, cl.channel_type.FLOAT)
    h.kept = image = cl.create_image(h.context, FLAGS.READ_ONLY, form, (N,), buffer=h.tmp)
    h.scale(h.a, h.tmp)
    h.kernels.fetch(h.queue, (N,), None, image, h.out)


def image_transfers(h):
    sampler = h.sampler
    h.kernels.sample(h.queue, (16, 16), None, h.extra, sampler, h.tmp)
    cl.enqueue_copy(h.queue, h.extra, h.tmp, offset=0, origin=(0, 0), region=(16, 16))
    h.kernels.sample(h.queue, (16, 16), None, h.extra, sampler, h.out)


def shared_virtual_memory(h):
    shared = cl.SVM(cl.csvm_empty(h.context, N, np.float32))
    h.scale(h.a, h.tmp)
    h.scale(h.tmp, shared)
    h.scale(shared, h.b)
    h.scale(h.b, h.out).wait()


ONE_SEGMENT = [
    *(set_args, local_memory_and_offsets, structs_vectors_and_null, sub_buffers, copies_and_fills),
    *(odd_copies_and_fills, rectangles, host_writes, images, arrays, two_queues, out_of_order),
    *(hidden_from_the_host, binary_program, host_memory_changed_after_a_wait),
]
TWO_SEGMENTS = [
    reads,
    maps,
    overlapping_host_memory,
    image_over_a_buffer,
    image_transfers,
    shared_virtual_memory,
]


def fresh():
    host = Host()
    host.extra = host.image(numbers(4))
    # PoCL keeps neither a sampler nor an image over a buffer alive for a queued launch.
    host.sampler = cl.Sampler(host.context, False, cl.addressing_mode.CLAMP_TO_EDGE, cl.filter_mode.NEAREST)
    return host


def plain(code):
    host = fresh()
    before = host.contents()
    code(host)
    assert host.contents() != before
    return host.contents()


@pytest.mark.parametrize("code", ONE_SEGMENT + TWO_SEGMENTS)
def test_fusing_changes_no_byte(code):
    if code is arrays:
        require_dropped_programs()
    host = fresh()
    with fk.fusing() as region:
        code(host)
    assert host.contents() == plain(code)
    assert region.launches
    assert not any(refusal.rule == "build" for refusal in region.refusals)


@pytest.mark.parametrize("code", ONE_SEGMENT)
def test_a_capture_runs_as_usual_and_replays(code):
    if code is arrays:
        require_dropped_programs()
    host, expected = fresh(), plain(code)
    with fk.capture() as recording:
        code(host)
    assert host.contents() == expected
    assert (recording.segments, recording.notes) == (1, ())
    host.reset()
    program = fk.auto_plan(recording.graph()).compile()
    program()
    program.finish()
    assert host.contents() == expected


@pytest.mark.parametrize("code", TWO_SEGMENTS)
def test_the_last_segment_replays_from_its_examples(code):
    host, expected = fresh(), plain(code)
    with fk.capture() as recording:
        code(host)
    assert host.contents() == expected
    assert recording.segments == 2
    whole = fk.Plan(recording.graph()).compile()
    with pytest.raises(fk.CaptureError, match=r"segment=n.*fk\.fusing"):
        whole()
    assert whole.verify().ok
    graph = recording.graph(segment=1)
    copies = {name: np.array(example) for name, example in zip(graph.inputs, graph.examples, strict=True)}
    fk.Plan(graph).compile()(**copies)
    assert copies[graph.writes[-1][0]].tobytes() == expected[3]
