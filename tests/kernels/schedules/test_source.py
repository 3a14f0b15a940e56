"""Groups of users' kernels: what fuses, how, and what is refused. Results are compared with a plain run."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest
from contexts import lasting_program, require_dropped_programs
from host_code import sub_buffer

import fusion_kernels as fk

N = 512
SOURCE = """
#define I get_global_id(0)
typedef __global const int *in;
typedef __global int *out;
typedef struct { int key; float weight; } entry;

int peek(in from, int at) { return *(from + at); }

__kernel void affine(in a, out b, int factor) { b[I] = a[I] * factor + 1; }
__kernel void add(in a, in b, out c) { c[I] = a[I] + b[I]; }
__kernel void bump(out a) { a[I] += 3; }
__kernel void guarded(in a, out b, int n) { int i = I; if (i >= n) return; b[i] = a[i] - i; }
__kernel void stencil(in a, out b, int n) {
    int i = I;
    b[i] = (i > 0 ? a[i - 1] : 0) + 2 * a[i] + (i + 1 < n ? a[i + 1] : 0);
}
__kernel void peeking(in a, in b, out c, int n) { c[I] = peek(a, n - 1 - I) + peek(b, I); }
__kernel void mirror_groups(in a, out b) {
    b[I] = a[get_group_id(0) * get_local_size(0) + get_local_size(0) - 1 - get_local_id(0)];
}
__kernel void sum_groups(in a, out sums, __local int *scratch) {
    int l = get_local_id(0);
    scratch[l] = a[I];
    for (int s = get_local_size(0) / 2; s > 0; s >>= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (l < s) scratch[l] += scratch[l + s];
    }
    if (l == 0) sums[get_group_id(0)] = scratch[0];
}
__kernel void flip_tiles(in a, out b) {
    __local int tile[4][8];
    __local int corner;
    int x = get_local_id(0), y = get_local_id(1), at = get_global_id(1) * get_global_size(0) + I;
    tile[y][x] = a[at];
    if (x + y == 0) corner = a[at];
    barrier(CLK_LOCAL_MEM_FENCE);
    b[at] = tile[3 - y][7 - x] + corner;
}
__kernel void plane(in a, out b, int width) {
    int at = get_global_id(1) * width + I;
    b[at] = a[at] + 100 * get_global_id(1) + get_global_size(0);
}
__kernel void pairs(in a, out b) { b[2 * I] = a[I]; b[2 * I + 1] = -a[I]; }
__kernel void differences(in a, out b) { b[I] = a[2 * I] - a[2 * I + 1]; }
__kernel void quads(in a, out b) { vstore4(vload4(I, a).wzyx * 2, I, b); }
__kernel void wide(__global const int4 *a, __global int4 *b) { b[I] = a[I] + (int4)(1, 2, 3, 4); }
__kernel void positive(in a, out b) { if (a[I] > 0) b[I] = a[I]; }
__kernel void gather(in a, in index, out b) { b[I] = a[index[I]]; }
__kernel void counted(in a, out b, out total) { b[I] = a[I]; atomic_inc(total); }
__kernel void accumulate(in a, out b) { b[I] = 0; for (int k = 0; k < 3; k++) b[I] += a[I] * k; }
__kernel void as_floats(in a, __global float *b) { b[I] = a[I]; }
__kernel void pack(in a, __global entry *b) { b[I].key = a[I]; b[I].weight = 0.5f * I; }
__kernel void unpack(__global const entry *a, out b, int n) { b[I] = a[n - 1 - I].key + 2 * a[I].weight; }
__kernel void lookup(__constant int *table, out b) { b[I] = table[I % 4]; }
__kernel void by_local_id(in a, out b) { b[I] = a[get_local_id(0)]; }
"""


class Host:
    """Buffers by name, and kernels that take those names."""

    def __init__(self, queue, program, contents):
        self.queue, self.program, self.contents, self.buffers = queue, program, contents, {}

    def __getitem__(self, name):
        if name not in self.buffers:
            values = np.random.default_rng(list(name.encode())).integers(-99, 99, 4 * N)
            self.buffers[name] = cl_array.to_device(
                self.queue, np.asarray(self.contents.get(name, values), np.int32)
            )
        return self.buffers[name].data

    def __getattr__(self, name):
        def launch(size, local, *args, **options):
            args = [self[a] if isinstance(a, str) else np.int32(a) if isinstance(a, int) else a for a in args]
            size, local = ((each,) if isinstance(each, int) else each for each in (size, local))
            cl.Kernel(self.program, name)(self.queue, size, local, *args, **options)

        return launch


@pytest.fixture(scope="module")
def hosts():
    queue = fk.to_device(np.zeros(1)).queue
    program = lasting_program(queue.context, SOURCE).build()
    return lambda **contents: Host(queue, program, contents)


def planned(host, steps, temporaries=""):
    steps(host)  # So that the buffers exist.
    initial = Host(host.queue, host.program, host.contents)
    for name, array in host.buffers.items():
        initial[name]
        array.set(initial.buffers[name].get())
    with fk.capture() as recording:
        steps(host)
    expected = {name: array.get() for name, array in host.buffers.items() if name not in temporaries.split()}
    for name, array in host.buffers.items():
        array.set(initial.buffers[name].get())
    return fk.Plan(recording.graph(temporaries=[host[name] for name in temporaries.split()])), expected


def fused(host, steps, temporaries="", edit=lambda plan: plan):
    """The one launch, after checking what it leaves in the buffers."""
    plan, expected = planned(host, steps, temporaries)
    program = edit(plan).fuse("*").compile()
    program()
    for name, values in expected.items():
        np.testing.assert_array_equal(host.buffers[name].get(), values, name)
    (launch,) = program.launches
    return launch


def away(launch):
    return sorted(place for place in launch.residence.values() if place != "global")


def refusals(host, steps, temporaries=""):
    return planned(host, steps, temporaries)[0].check("*")


def chain(k):
    k.affine(N, None, "a", "t", 3)
    k.bump(N, None, "t")
    k.add(N, None, "t", "a", "b")


def test_a_temporary_inside_one_work_item_is_private(hosts):
    host = hosts()
    launch = fused(host, chain, "t")
    assert away(launch) == ["private"]
    assert "barrier" not in launch.source
    assert launch.moved_bytes == 2 * 4 * N


def test_other_buffers_keep_their_contents(hosts):
    launch = fused(hosts(), chain)
    assert away(launch) == []
    assert launch.moved_bytes == 3 * 4 * N


def test_repeated_arguments_merge(hosts):
    def steps(k):
        k.affine(N, None, "a", "b", 3)
        k.affine(N, None, "a", "c", 3)

    signature = fused(hosts(), steps).source.rpartition("__kernel")[2].partition("{")[0]
    assert (signature.count("__global"), signature.count("factor")) == (3, 1)


@pytest.mark.parametrize("specialise", [True, False])
def test_sizes_may_be_specialised(hosts, specialise):
    def steps(k):
        k.guarded(N, 64, "a", "t", 500)
        k.guarded(N, 64, "t", "b", 500)

    launch = fused(hosts(), steps, "t", lambda plan: plan.with_options(specialise=specialise))
    assert ("500" in launch.source) == specialise
    assert away(launch) == ["private"]


@pytest.mark.parametrize(("temporaries", "places"), [("", []), ("t", ["local"])])
def test_a_dependence_inside_a_work_group_gets_a_barrier(hosts, temporaries, places):
    def steps(k):
        k.affine(N, None, "a", "t", 3)
        k.bump(N, None, "a")
        k.mirror_groups(N, 32, "t", "b")

    launch = fused(hosts(), steps, temporaries)
    assert "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)" in launch.source
    assert away(launch) == places


def test_overwriting_what_a_neighbour_reads_waits_too(hosts):
    def steps(k):
        k.mirror_groups(N, 32, "a", "b")
        k.bump(N, 32, "a")

    assert "barrier(" in fused(hosts(), steps).source


@pytest.mark.parametrize(("temporaries", "places"), [("", []), ("t u", ["recomputed"] * 2)])
def test_a_pure_producer_is_recomputed_for_a_stencil(hosts, temporaries, places):
    def steps(k):
        k.affine(N, 64, "a", "t", 3)
        k.bump(N, 64, "t")
        k.stencil(N, 64, "t", "u", N)
        k.stencil(N, 64, "u", "b", N)

    assert away(fused(hosts(), steps, temporaries)) == places


@pytest.mark.parametrize(
    "producer",
    [
        lambda k: k.guarded(N, None, "a", "t", 300),
        lambda k: k.positive(N, None, "a", "t"),
        lambda k: k.pairs(N // 2, None, "a", "t"),
        lambda k: k.quads(N // 4, None, "a", "t"),
        lambda k: k.wide(N // 4, None, "a", "t"),
        lambda k: k.accumulate(N, None, "a", "t"),
        lambda k: k.plane((32, 16), None, "a", "t", 32),
        lambda k: k.affine(N - 64, None, "a", "t", 3, global_offset=(64,)),
    ],
)
def test_recomputing_gives_what_memory_would_hold(hosts, producer):
    def steps(k):
        k.affine(N, None, "c", "t", 7)
        producer(k)
        k.peeking(N, None, "t", "a", "b", N)

    assert away(fused(hosts(), steps, "t")) == ["recomputed"]


def test_elements_that_no_kernel_writes_are_loaded(hosts):
    def steps(k):
        k.guarded(N, None, "a", "t", 300)
        k.stencil(N, None, "t", "b", N)

    assert away(fused(hosts(), steps, "t")) == ["recomputed"]


def test_structs_are_recomputed_by_field(hosts):
    def steps(k):
        k.pack(N, None, "a", "t")
        k.unpack(N, None, "t", "b", N)

    assert away(fused(hosts(), steps, "t")) == ["recomputed"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda k: k.pairs(N, None, "a", "t"), lambda k: k.differences(N, None, "t", "b")),
        (lambda k: k.quads(N, None, "a", "t"), lambda k: k.wide(N, None, "t", "b")),
        (lambda k: k.wide(N, None, "a", "t"), lambda k: k.quads(N, None, "t", "b")),
        (lambda k: k.accumulate(N, None, "a", "t"), lambda k: k.peeking(N, None, "a", "t", "b", N)),
        (lambda k: k.plane((32, 16), None, "a", "t", 32), lambda k: k.affine(N, None, "t", "b", 2)),
        (lambda k: k.affine(N, 64, "a", "t", 2), lambda k: k.plane((32, 16), (8, 8), "t", "b", 32)),
        (lambda k: k.flip_tiles((32, 16), (8, 4), "a", "t"), lambda k: k.affine(N, None, "t", "b", 2)),
        (lambda k: k.affine(N, None, "a", "t", 2), lambda k: k.flip_tiles((32, 16), (8, 4), "t", "b")),
        (
            lambda k: k.affine(N, 128, "a", "t", 2),
            lambda k: k.sum_groups(N, 32, "t", "b", cl.LocalMemory(128)),
        ),
        (
            lambda k: k.affine(N, None, "a", "t", 2),
            lambda k: k.affine(100, None, "t", "b", 2, global_offset=(37,)),
        ),
    ],
)
def test_work_items_are_matched_across_ranges(hosts, first, second):
    assert away(fused(hosts(), lambda k: (first(k), second(k)), "t")) == ["private"]


def test_independent_kernels_run_side_by_side(hosts):
    def steps(k):
        k.sum_groups(N, 32, "a", "b", cl.LocalMemory(128))
        k.flip_tiles((16, 8), (8, 4), "a", "c")
        k.affine(1001, None, "a", "d", 2)
        k.plane((3, 70), None, "a", "e", 3)

    assert away(fused(hosts(), steps)) == []


def test_memory_may_change_its_type_between_kernels(hosts):
    def steps(k):
        k.affine(N, None, "a", "t", 2)
        k.as_floats(N, None, "a", "t")
        k.affine(N, None, "t", "b", 1)

    launch = fused(hosts(), steps, "t")
    assert away(launch) == []
    assert "as another type" in launch.notes[0]


def test_a_temporary_that_the_next_run_reads_is_kept(hosts):
    def steps(k):
        k.bump(N, None, "t")
        k.affine(N, None, "t", "b", 2)

    host = hosts()
    before = hosts()
    before["t"]
    assert away(fused(host, steps, "t")) == []
    np.testing.assert_array_equal(host.buffers["t"].get()[:N], before.buffers["t"].get()[:N] + 3)


def test_a_temporary_that_a_later_group_reads_is_kept(hosts):
    def steps(k):
        chain(k)
        k.stencil(N, None, "t", "c", N)

    host = hosts()
    plan, expected = planned(host, steps, "t")
    program = plan.fuse("affine_1", "bump_1", "add_1").compile()
    program()
    np.testing.assert_array_equal(host.buffers["c"].get(), expected["c"])
    assert "a later kernel" in program.launches[0].notes[0]


def test_a_dependence_across_groups_names_the_buffer_and_both_lines(hosts):
    def steps(k):
        k.bump(N, 64, "a")
        k.stencil(N, 64, "a", "b", N)

    plan, _ = planned(hosts(), steps)
    (refusal,) = plan.check("*")
    assert (refusal.rule, refusal.nodes) == ("dependence", ("bump_1", "stencil_1"))
    assert refusal.reason.startswith(f"{plan.graph.inputs[0]}: ")
    assert "a[I] += 3" in refusal.reason
    assert "a[i - 1]" in refusal.reason
    assert [each.rule for each in plan.assume_independent("*").check("*")] == ["dependence"]


@pytest.mark.parametrize(
    ("steps", "rule", "words"),
    [
        (
            lambda k: (k.stencil(N, 64, "a", "b", N), k.bump(N, 64, "a")),
            "dependence",
            "different work-groups",
        ),
        (
            lambda k: (k.affine(N, 64, "a", "t", 2), k.stencil(N, 64, "t", "a", N)),
            "dependence",
            "as it was",
        ),
        (
            lambda k: (k.counted(N, 64, "a", "t", "c"), k.stencil(N, 64, "t", "b", N)),
            "dependence",
            "atomics",
        ),
        (
            lambda k: (k.sum_groups(N, 32, "a", "t", cl.LocalMemory(128)), k.bump(16, None, "t")),
            "dependence",
            "different work-groups",
        ),
        (
            lambda k: (k.flip_tiles((32, 16), (8, 4), "a", "t"), k.stencil(N, None, "t", "b", N)),
            "dependence",
            "work together",
        ),
        (lambda k: (k.bump(4, None, "t"), k.lookup(N, None, "t", "b")), "dependence", "work-groups"),
        (lambda k: (k.by_local_id(N, None, "a", "t"), k.bump(N, None, "t")), "opaque", "to the driver"),
    ],
)
def test_refusals(hosts, steps, rule, words):
    found = refusals(hosts(), steps)
    assert {refusal.rule for refusal in found} == {rule}
    assert any(words in refusal.reason for refusal in found)


def test_one_buffer_passed_twice_is_recognised(hosts):
    def steps(k):
        k.affine(N, 64, "a", "a", 2)
        k.stencil(N, 64, "a", "b", N)

    assert [refusal.rule for refusal in refusals(hosts(), steps)] == ["dependence"]


@pytest.mark.parametrize(("start", "is_legal"), [(0, True), (256, False), (512, True)])
def test_sub_buffers_depend_on_each_other_where_they_overlap(hosts, start, is_legal):
    def steps(k):
        k.bump(N, 64, sub_buffer(k["a"], 0, 4 * N))
        k.bump(N, 64, sub_buffer(k["a"], 4 * start, 4 * N))

    if is_legal:
        assert away(fused(hosts(), steps)) == []
    else:
        assert [refusal.rule for refusal in refusals(hosts(), steps)] == ["dependence"]


def indirect(k):
    k.affine(N, 64, "a", "t", 2)
    k.gather(N, 64, "t", "index", "b")


def test_an_assertion_stands_in_for_a_proof(hosts):
    (refusal,) = refusals(hosts(index=np.arange(N)), indirect)
    assert refusal.rule == "unproven"
    assert "assume_independent('affine_1', 'gather_1')" in refusal.fix
    launch = fused(hosts(index=np.arange(N)), indirect, "t", lambda plan: plan.assume_independent("*"))
    assert launch.assumed == (("affine_1", "gather_1"),)
    assert away(launch) == []


def test_array_arithmetic_keeps_its_intermediates_private(hosts):
    require_dropped_programs()
    queue = hosts().queue
    x = cl_array.arange(queue, 100_003, dtype=np.float32)
    with fk.capture() as recording:
        doubled = x * 2
        shifted = doubled + 1
        y = shifted - x
    y.fill(0)
    program = fk.Plan(recording.graph(temporaries=[doubled, shifted])).fuse("*").compile()
    program()
    np.testing.assert_array_equal(y.get(), np.arange(100_003) + 1)
    assert away(program.launches[0]) == ["private", "private"]


def test_a_gpu_gives_a_work_item_several_elements(hosts):
    require_dropped_programs()
    queue = hosts().queue
    count = 16_384 * queue.device.max_compute_units + 1001
    x = cl_array.arange(queue, count, dtype=np.int32)
    with fk.capture() as recording:
        doubled = x * 2
        y = doubled - 5
    y.fill(0)
    plan = fk.Plan(recording.graph(temporaries=[doubled])).with_options(target="gpu")
    program = plan.fuse("*").compile()
    program()
    np.testing.assert_array_equal(y.get(), 2 * np.arange(count) - 5)
    assert "turn < 4" in program.launches[0].source
