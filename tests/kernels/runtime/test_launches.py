"""Running, placing, verifying and measuring graphs that launch users' kernels."""

import dataclasses
import pickle
import shutil
from itertools import pairwise

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest
from captured_programs import (
    SOURCE,
    N,
    buffer,
    bump_and_pick,
    contents,
    kernels,
    numbers,
    other_device,
    scale_and_shift,
    users_queue,
)
from contexts import lasting_program
from host_code import sub_buffer
from numpy.testing import assert_array_equal
from running import assert_matches_numpy

import fusion_kernels as fk
from fusion_kernels.runtime.calls import local_size

ODD = """
__kernel void box(__global int *grid, __global const int *absent, __local int *scratch, int2 step) {
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2), l = get_local_id(0);
    scratch[l] = x * step.x + y * step.y + z;
    barrier(CLK_LOCAL_MEM_FENCE);
    grid[(z * 4 + y) * 8 + x] = scratch[1 - l] + (absent ? 1000 : 0);
}
__kernel void sample(__read_only image2d_t from, sampler_t sampler, __write_only image2d_t to) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(to, at, 2 * read_imagef(from, sampler, at + (int2)(1, 0)));
}
__kernel void append(__global int *count, __global int *list) {
    int at = atomic_inc(count);
    if (at >= 64) printf("past the end\\n"); else list[at] = 1;
}
__kernel void counted(__global const int *x, __global int *tmp, __global int *count) {
    tmp[get_global_id(0)] = 5 * x[get_global_id(0)];
    atomic_inc(count);
}
__kernel void halve(__global int *x) { while (x[get_global_id(0)] > 7) x[get_global_id(0)] *= 0.5f; }
"""


def test_a_replay_is_in_order_with_the_users_commands_and_does_not_wait():
    graph, x, tmp, y = scale_and_shift()
    program, queue = fk.Plan(graph).fuse("*").compile(), users_queue()
    for value in (2, 7):
        gate = cl.UserEvent(queue.context)
        try:
            cl.enqueue_fill_buffer(queue, x, np.int32(value), 0, x.size, wait_for=[gate])
            assert program() is None
        finally:
            gate.set_status(cl.command_execution_status.COMPLETE)
        assert_array_equal(contents(y), 5 * value + 1)
    assert_array_equal(contents(tmp), 5 * numbers())
    (launch,) = program.launches
    assert launch.residence["tmp"] != launch.residence["y"] == "global"
    assert launch.moved_bytes == 2 * x.size


def test_rebinding_verifying_and_measuring_leave_the_next_replay_as_recorded():
    graph, _, _, y = scale_and_shift()
    program, mine = fk.Plan(graph).compile(), np.zeros(N + 1, np.int32)[1:]
    program()
    for other_use in (lambda: program(y=mine, factor=2), program.verify, lambda: program.measure(budget_s=0)):
        cl.enqueue_copy(users_queue(), y, np.zeros(N, np.int32))
        other_use()
        assert not contents(y).any()
        program()
        assert_array_equal(contents(y), 5 * numbers() + 1)
    assert_array_equal(mine, 2 * numbers() + 1)


def test_a_call_keeps_no_buffer_that_it_was_given():
    program, given = fk.Plan(scale_and_shift()[0]).compile(), buffer(numbers())
    handle = cl.Buffer.from_int_ptr(given.int_ptr)
    program(y=given)
    assert_array_equal(contents(given), 5 * numbers() + 1)
    del given
    users_queue().finish()
    assert handle.reference_count == 1


@pytest.mark.parametrize(
    ("moved", "transfers"), [("*", []), ("scale_1", ["scale_1.tmp"]), ("shift_1", ["scale_1.tmp"])]
)
def test_placement_copies_only_what_matters(moved, transfers):
    graph, x, _, y = scale_and_shift()
    program = fk.Plan(graph).place(moved, other_device(graph)).compile()
    assert [transfer.node for transfer in program.transfers] == transfers
    cl.enqueue_copy(users_queue(), x, -numbers(), is_blocking=False)
    program()
    assert_array_equal(contents(y), 1 - 5 * numbers())
    assert program.verify().ok


def test_a_buffer_that_the_host_cannot_touch_goes_to_and_fro():
    x, seen = buffer(numbers(), cl.mem_flags.HOST_NO_ACCESS), buffer(numbers())
    with fk.capture() as recording:
        for _ in range(3):
            kernels()["bump"](users_queue(), (N,), None, x)
    plan = fk.Plan(recording.graph())
    for moved in ("bump_2", "bump_3", "*"):
        plan.place(moved, other_device(plan.graph)).compile()()
    cl.enqueue_copy(users_queue(), seen, x)
    assert_array_equal(contents(seen), numbers() + 36)


def test_a_temporary_that_the_next_run_reads_is_kept_on_any_device():
    graph = bump_and_pick(numbers())
    program, x, y = (
        fk.Plan(graph, other_device(graph)).with_temporaries("x").compile(),
        buffer(numbers()),
        buffer(numbers()),
    )
    for _ in range(2):
        program(x=x, y=y)
    assert_array_equal(contents(y), numbers() + 6)


def test_sub_buffers_follow_whatever_is_bound():
    whole = buffer(numbers())
    first, second = sub_buffer(whole, 1024, 2048), sub_buffer(whole, 2048, 2048)
    with fk.capture() as recording:
        kernels()["bump"](users_queue(), (N,), None, whole)
        for part in (first, second):
            kernels()["bump"](users_queue(), (512,), None, part)
    added = contents(whole) - numbers()
    program = fk.Plan(recording.graph()).compile()
    large = cl_array.zeros(users_queue(), 3 * N + 1, np.int32)
    program(whole=sub_buffer(large.data, 0, 4 * N))
    program(whole=large[N : 2 * N])
    program(whole=large[2 * N + 1 :])
    assert_array_equal(large.get(), np.concatenate([added, added, [0], added]))
    assert set(added) == {3, 6, 9} and program.verify().ok


def test_offsets_local_memory_vectors_and_null_pointers():
    grid = buffer(np.zeros(96, np.int32))
    arguments = grid, None, cl.LocalMemory(8), cl.cltypes.make_int2(100, 10)
    with fk.capture() as recording:
        kernels(ODD)["box"](users_queue(), (4, 2, 2), (2, 1, 1), *arguments, global_offset=(2, 1, 1))
    result, expected = np.zeros(96, np.int32), np.zeros((3, 4, 8), np.int32)
    z, y, x = np.ogrid[1:3, 1:3, 2:6]
    expected[1:3, 1:3, 2:6] = (x ^ 1) * 100 + y * 10 + z
    fk.Plan(recording.graph()).compile()(grid=result)
    assert_array_equal(result, expected.ravel())


@pytest.mark.parametrize("moved", [None, "sample_2", "*"])
def test_images_are_sampled_and_moved(moved):
    queue, pixels = users_queue(), np.random.default_rng(0).random((6, 8, 4), np.float32)
    form = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT)
    images = [cl.create_image(queue.context, cl.mem_flags.READ_WRITE, form, (8, 6)) for _ in range(3)]
    sampler = cl.Sampler(queue.context, False, cl.addressing_mode.CLAMP_TO_EDGE, cl.filter_mode.NEAREST)
    whole = {"origin": (0, 0), "region": (8, 6)}
    cl.enqueue_copy(queue, images[0], pixels, **whole)
    with fk.capture() as recording:
        for source, target in pairwise(images):
            kernels(ODD)["sample"](queue, (8, 6), None, source, sampler, target)
    plan = fk.Plan(recording.graph())
    program = (plan.place(moved, other_device(plan.graph)) if moved else plan).compile()
    cl.enqueue_copy(queue, images[0], pixels + 1, **whole)
    program()
    result = np.empty_like(pixels)
    cl.enqueue_copy(queue, result, images[2], **whole)
    assert_array_equal(result, 4 * (pixels + 1)[:, np.minimum(np.arange(8) + 2, 7)])
    assert program.verify().ok and program.measure(budget_s=0).median_s > 0


def capture_with_header(source, options=""):
    x = buffer(numbers())
    program = lasting_program(
        users_queue().context, source + "\n__kernel void f(__global int *x) { x[0] = K; }"
    )
    with fk.capture() as recording:
        program.build(options).f(users_queue(), (1,), None, x)
    return fk.Plan(recording.graph())


@pytest.mark.parametrize("found_by", ["option", "directory"])
def test_headers_are_those_that_were_recorded(found_by, tmp_path, monkeypatch):
    folder, x = tmp_path / "headers", np.zeros(N, np.int32)
    (folder / "inner").mkdir(parents=True)
    (folder / "k.h").write_text('#include "inner/value.h"\n')
    (folder / "inner" / "value.h").write_text("#define K 41\n")
    monkeypatch.chdir(folder if found_by == "directory" else tmp_path)
    plan = capture_with_header('#include "k.h"', f"-I {folder}" * (found_by == "option"))
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(folder)
    (other := tmp_path / "k.h").write_text("#define K 13\n")
    with pytest.raises(fk.DeviceError, match="working directory"):
        plan.compile()
    other.unlink()
    plan.compile()(x=x)
    assert x[0] == 41


def test_a_changed_header_with_an_absolute_path_is_named(tmp_path):
    (header := tmp_path / "k.h").write_text("#define K 41\n")
    plan = capture_with_header(f'#include "{header}"')
    header.write_text("#define K 42\n")
    with pytest.raises(fk.DeviceError, match=r"k\.h.*capture again"):
        plan.compile()


def test_a_binary_runs_and_says_why_it_is_not_fused():
    queue, x = users_queue(), buffer(numbers())
    binaries = lasting_program(queue.context, SOURCE).build().binaries
    with fk.capture() as recording:
        lasting_program(queue.context, [queue.device], binaries).build().bump(queue, (N,), None, x)
    program = fk.Plan(recording.graph()).compile()
    program()
    assert_array_equal(contents(x), numbers() + 6)
    assert "binary" in program.launches[0].notes[0] and program.measure(budget_s=0).flops is None


def with_call(graph, **changes):
    def changed(node):
        call = dataclasses.replace(node.attrs["call"], **changes)
        return dataclasses.replace(node, attrs={**node.attrs, "call": call})

    return dataclasses.replace(
        graph, nodes=tuple(changed(n) if n.name == "bump_1" else n for n in graph.nodes)
    )


def test_what_a_device_cannot_build_or_fit_is_an_error():
    graph = bump_and_pick(numbers())
    call = graph["bump_1"].attrs["call"]
    broken = dataclasses.replace(call.code, source=SOURCE + "int f() { return undeclared; }")
    with pytest.raises(fk.DeviceError, match="undeclared"):
        fk.Plan(with_call(graph, code=broken)).compile()
    huge = dataclasses.replace(call.range, size=(1 << 16, 1, 1), local=(1 << 16, 1, 1))
    with pytest.raises(fk.DeviceError, match="bump_1 has work-groups"):
        fk.Plan(with_call(graph, range=huge)).compile()


def test_a_local_size_divides_the_range_within_the_kernels_limit():
    sizes = [(1_000_000,), (1009,), (28, 28, 6), (640, 480)]
    assert [local_size(size, 256, (1024, 1024, 64)) for size in sizes] == [(64,), (1,), (28, 7, 1), (128, 2)]


@pytest.mark.parametrize("reads", ["its own", "the next", "the one before"])
def test_verify_catches_a_false_assumption_in_either_direction(reads):
    index = np.clip(numbers(32) + {"its own": 0, "the next": 1, "the one before": -1}[reads], 0, 31)
    program = fk.Plan(bump_and_pick(index)).assume_independent("*").fuse("*").compile()
    outcome = pickle.loads(pickle.dumps(program)).verify()
    assert program.launches[0].assumed == (("bump_1", "pick_1"),)
    assert outcome.ok == (reads == "its own")
    assert outcome.ok or ("y[" in outcome.failures[0] and "bump_1 and pick_1" in outcome.failures[-1])
    assert program.verify(index=buffer(numbers(32))).ok


def test_verify_is_not_deceived_by_what_an_earlier_run_left():
    x, tmp, index, y = map(buffer, (numbers(), 5 * numbers(), numbers()[::-1].copy(), numbers()))
    count = buffer(numbers(1))
    with fk.capture() as recording:
        kernels(ODD)["counted"](users_queue(), (N,), None, x, tmp, count)
        kernels()["pick"](users_queue(), (N,), None, tmp, index, y)
    program = fk.Plan(recording.graph()).assume_independent("*").fuse("*").compile()
    assert program.launches[0].assumed and not program.verify().ok


def test_measuring_restores_what_steers_a_kernel(capfd):
    count, items = buffer(np.zeros(1, np.int32)), buffer(numbers(64))
    with fk.capture() as recording:
        kernels(ODD)["append"](users_queue(), (64,), None, count, items)
        kernels(ODD)["halve"](users_queue(), (64,), None, items)
    timing = fk.Plan(recording.graph()).compile().measure(budget_s=0)
    assert "past the end" not in capfd.readouterr().out
    assert timing.flops is None and timing.launches[1].flops is None


@pytest.fixture(scope="module")
def mixed():
    scale, bump = (fk.kernel(SOURCE, name) for name in ("scale", "bump"))

    def function(x, state, factor):
        state += x
        bump((N,), None, state)
        tmp = np.empty_like(x)
        scale((N,), None, state * 2, tmp, factor)
        before = tmp[::-1] + 1
        bump((N,), None, tmp)
        return before, tmp

    return function, (numbers(N + 1)[1:], numbers(), 3)


def test_traced_launches_work_in_place_in_every_placement(mixed):
    function, args = mixed
    plan = fk.Plan(fk.trace(function, *args), "cpu:0")
    assert plan.compile().transfers == ()
    for each in (plan, fk.auto_plan(plan), *(plan.place(name, "cpu:1") for name in plan.graph.kernels)):
        program = each.compile()
        assert_matches_numpy(program, function, *args[:2], -4)
        assert program.verify().ok


def test_a_temporary_that_no_kernel_touches_has_no_memory(mixed):
    function, args = mixed
    plan = fk.Plan(fk.trace(function, *args))
    assert plan.compile()._replay.fixed
    assert not plan.fuse("multiply_1", "scale_1").compile()._replay.fixed


def test_a_temporary_of_a_numpy_function_is_not_copied_back():
    def function(x, scratch):
        scratch[...] = x + 1
        return x * 2

    plan = fk.Plan(fk.trace(function, numbers(), numbers()))
    for each, left in ((plan, numbers() + 1), (plan.with_temporaries("scratch"), 0)):
        program, scratch = each.compile(), np.zeros(2 * N, np.int32)[::2]
        assert_array_equal(program(numbers(), scratch), 2 * numbers())
        assert_array_equal(scratch, left)
        assert program.verify().ok


def test_verify_leaves_out_what_no_kernel_wrote():
    scale = fk.kernel(SOURCE, "scale")

    def half(x):
        out = np.empty_like(x)
        scale((N // 2,), None, x + 1, out, 2)
        return out

    assert fk.Plan(fk.trace(half, numbers())).compile().verify().ok
