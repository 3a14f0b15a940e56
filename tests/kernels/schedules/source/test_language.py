"""Fusing kernels that use the wider parts of OpenCL C. Every buffer must end as after a plain run."""

import numpy as np
import pyopencl as cl
import pytest
from contexts import lasting_program
from running import thorough

import fusion_kernels as fk

N = 256
PRELUDE = """
#define I get_global_id(0)
#define L get_local_id(0)
#define M (255 - get_global_id(0))
#define G __global
#define K(name, ...) __kernel void name(__VA_ARGS__)
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)
"""


class Host:
    """A string stands for a buffer of small whole numbers, as floats if its name is in upper case."""

    def __init__(self, source, options=""):
        self.queue = fk.to_device(np.zeros(1)).queue
        self.program = lasting_program(self.queue.context, PRELUDE + source).build(options)
        self.buffers, self.contents = {}, {}

    def __getitem__(self, name):
        if name not in self.buffers:
            values = np.random.default_rng(list(name.encode())).integers(-99, 99, 8 * N)
            self.give(name, values.astype(np.float32 if name.isupper() else np.int32))
        return self.buffers[name]

    def give(self, name, values):
        self.contents[name] = values
        self.buffers[name] = cl.Buffer(self.queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)

    def run(self, name, *args, size=(N,), local=None, program=None, offset=None):
        args = [self[a] if isinstance(a, str) else np.int32(a) if isinstance(a, int) else a for a in args]
        cl.Kernel(program or self.program, name)(self.queue, size, local, *args, global_offset=offset)

    def take(self):
        """What the buffers hold. They get their first contents back."""
        found = {name: np.empty(values.nbytes, np.uint8) for name, values in self.contents.items()}
        for name, buffer in self.buffers.items():
            cl.enqueue_copy(self.queue, found[name], buffer)
            cl.enqueue_copy(self.queue, buffer, self.contents[name])
        return found

    def plan(self, steps, temporaries=""):
        steps(self.run)
        self.expected = self.take()
        with fk.capture() as recording:
            steps(self.run)
        self.take()
        return fk.Plan(recording.graph(temporaries=[self[name] for name in temporaries.split()]))

    def fused(self, steps, temporaries="", edit=lambda plan: plan):
        program = edit(self.plan(steps, temporaries)).fuse("*").compile()
        program()
        for name, values in self.take().items():
            if name not in temporaries.split():
                np.testing.assert_array_equal(values, self.expected[name], name)
        (launch,) = program.launches
        return launch


def away(launch):
    return " ".join(sorted(place for place in launch.residence.values() if place != "global"))


POINT = "typedef struct { float x; int tags[2]; char flag; } point;"
PAIRS = {
    "lanes": (
        "K(f, G float4 *a, G float4 *t) { t[I].xz = a[I].yw; t[I].odd = a[I].even; t[I].w += 1; }",
        "K(g, G float4 *t, G float4 *b) { b[I] = t[AT].wzyx + t[AT].x; }",
    ),
    "some lanes": (
        "K(f, G float4 *a, G float4 *t) { t[I].xz = a[I].yw; }",
        "K(g, G float4 *t, G float4 *b) { b[I] = t[AT].wzyx; }",
    ),
    "three lanes": (
        "K(f, G float *a, G float3 *t) { t[I] = vload3(I, a); }",
        "K(g, G float *t, G float *b) { b[I] = t[4 * AT] - t[4 * AT + 2]; }",
    ),
    "halves": (
        "K(f, G float *a, G half *t) { vstore_half(a[I] / 7, I, t); }",
        "K(g, G half *t, G float *b) { b[I] = vload_half(AT, t); }",
    ),
    "structs": (
        POINT + "K(f, G float *a, G point *t) { point p = {a[I], {I, 2}, 3}; t[I] = p; }",
        "K(g, G point *t, G float *b) { point p = t[AT]; b[I] = p.x + p.tags[I & 1] + t[AT].flag; }",
    ),
    "arrays in structs": (
        POINT + "K(f, G float *a, G point *t) { for (int k = 0; k < 2; k++) t[I].tags[k] = a[I] + k; }",
        "K(g, G point *t, G float *b) { G int *p = t[AT].tags; b[I] = p[0] * 3 + t[AT].tags[1]; }",
    ),
    "unions": (
        "typedef union { float f; int i; } both; K(f, G float *a, G both *t) { t[I].f = a[I]; }",
        "K(g, G both *t, G int *b) { b[I] = t[AT].i; }",
    ),
    "moved pointers": (
        "void put(G float *p, float v) { *p++ = v; *p = -v; } K(f, G float *a, G float *t) "
        "{ t += 2 * I; put(t, a[I]); }",
        "K(g, G float *t, G float *b) { G float *p = &t[2 * AT + 2]; float v = *--p; b[I] = v * 2 + p[-1]; }",
    ),
    "indices with effects": (
        "K(f, G float *a, G float *t) { int i = I; t[i++] = a[I]; }",
        "K(g, G float *t, G float *b) { int i = AT; float v = t[i++]; b[I] = v + i; }",
    ),
    "an axis with effects": (
        "K(f, G float *a, G float *t) { int d = 0; int i = get_global_id(d++); t[i] = a[i] + d; }",
        "K(g, G float *t, G float *b) { int d = 1; b[I] = get_global_size(--d) + t[AT]; b[I] += d; }",
    ),
}


@pytest.mark.parametrize(("at", "place"), [("I", "private"), *thorough(("M", "recomputed"))])
@pytest.mark.parametrize("name", PAIRS)
def test_temporaries_of_any_type_leave_global_memory(name, at, place):
    launch = Host("\n".join(PAIRS[name]).replace("AT", at)).fused(
        lambda run: (run("f", "A", "T", size=(N, 1)), run("g", "T", "B", size=(N, 1))), "T"
    )
    assert away(launch) == ("" if (name, at) == ("some lanes", "I") else place)


def test_an_axis_is_evaluated_once():
    host = Host("""
        K(f, G int *t) { int d = 1, y = get_global_id(d--), x = get_global_id(d--); t[16 * y + x] = x + d; }
        K(g, G int *t, G int *b) { b[I] = t[I]; }""")
    launch = host.fused(lambda run: (run("f", "t", size=(16, 16)), run("g", "t", "b")), "t")
    assert away(launch) == "private"


def test_an_assertion_about_grid_stride_loops_speaks_of_their_work_items():
    host = Host("""
        #define EACH for (int i = I; i < 256; i += get_global_size(0))
        K(f, G int *a, G int *t) { EACH t[i] = 2 * a[i]; }
        K(g, G int *t, G int *at, G int *b) { EACH b[i] = t[at[i]]; }""")
    host.give("at", (np.arange(N, dtype=np.int32) + 128) % N)

    def steps(run):
        run("f", "a", "t", size=(32,))
        run("g", "t", "at", "b", size=(32,))

    assert host.fused(steps, edit=lambda plan: plan.assume_independent("*")).assumed


def test_loops_of_unequal_length_keep_each_work_items_own_values():
    host = Host("""
        K(f, G uint *a, G uint *b, int m) {
            int gid = I, j = 0, p = 0;
            uint s = 0;
            do { j++; p += 5; for (int k = 0; k < m; k++) s += a[k]; } while (j < gid);
            b[gid] = s + p;
        }""")
    plan = host.plan(lambda run: (run("f", "a", "b", 3), run("f", "a", "c", 4)))
    plan.fuse("*").compile()()
    turns = np.maximum(np.arange(N), 1)
    np.testing.assert_array_equal(
        host.take()["b"].view(np.int32)[:N], turns * (5 + host.contents["a"][:3].sum())
    )


def test_a_single_work_item_does_not_shrink_the_others_groups():
    host = Host("K(f, G int *a) { a[I] += 1; }")
    launch = host.fused(lambda run: (run("f", "a", size=(1,), local=(1,)), run("f", "b")))
    assert "reqd_work_group_size" not in launch.source


def test_loops_that_all_work_items_run_alike_are_left_to_the_driver():
    host = Host("K(f, G int *a, G int *b, int n) { for (int k = 0; k < n; k++) b[I] += a[k]; }")
    assert "CAREFUL" not in host.fused(lambda run: (run("f", "a", "b", 3), run("f", "a", "b", 5))).source


@pytest.fixture(scope="module")
def constants():
    return Host("""
        __constant int STEPS[3] = {3, 5, 7};
        int pick(__constant int *from, int at) { return from[at]; }
        K(twice, G int *a) { a[I] *= 2; }
        K(look, __constant int *a, G int *b) {
            __constant int *p = a + I;
            b[I] += pick(p, 0) * pick(STEPS, I % 3);
        }
        K(either, __constant int *a, G int *b) { b[I] = (b[I] > 0 ? a : STEPS)[0]; }""")


def test_a_constant_argument_may_be_written_by_another_kernel(constants):
    constants.fused(lambda run: (run("twice", "a"), run("look", "a", "b"), run("twice", "a")))
    plan = constants.plan(lambda run: (run("twice", "a"), run("either", "a", "b")))
    assert "Constant memory cannot change" in plan.check("*")[0].reason


@pytest.mark.parametrize(("count", "nbytes", "kept"), [(2, 1024, 2), (9, 1024, 0), (2, 40_000, 0)])
def test_constant_arguments_stay_within_what_any_device_allows(constants, count, nbytes, kept):
    names = [f"table{number}_{nbytes}" for number in range(count)]
    for name in names:
        constants.give(name, np.arange(nbytes // 4, dtype=np.int32))
    source = constants.fused(lambda run: [run("look", name, "b") for name in names]).source
    assert source.rpartition("__kernel")[2].count("__constant") == kept


@pytest.fixture(scope="module")
def teams():
    return Host("""
        K(total, G int *a, G int *sums, __local int *s) {
            s[L] = a[I];
            for (int step = get_local_size(0) / 2; step > 0; step >>= 1) {
                SYNC;
                if (L < step) s[L] += s[L + step];
            }
            if (L == 0) sums[get_group_id(0)] = s[0];
        }
        K(flip, G int *a, G int *b) {
            __local int tile[2][4], corner;
            int y = get_local_id(1), at = get_global_id(1) * get_global_size(0) + I;
            tile[y][L] = a[at];
            if (L + y == 0) corner = a[at];
            SYNC;
            b[at] = tile[1 - y][3 - L] + corner;
        }
        #define ROTATE(turns) __local int s[8]; s[L] = a[I]; SYNC; \\
            for (int k = turns; k > 0; k--) { int v = s[(L + 1) % 8]; SYNC; s[L] = v; SYNC; } b[I] = s[L];
        K(evenly, G int *a, G int *b) { ROTATE(3) }
        K(by_group, G int *a, G int *b) { ROTATE(get_group_id(0)) }
        K(by_data, G int *a, G int *b) { ROTATE(s[0] & 3) }""")


def test_small_work_groups_share_a_large_one(teams):
    def steps(run):
        run("total", "a", "b", cl.LocalMemory(64), local=(16,))
        run("flip", "a", "c", size=(16, 8), local=(4, 2))
        run("total", "a", "d", cl.LocalMemory(256), size=(2 * N,), local=(64,))
        run("evenly", "a", "t", local=(8,))
        run("total", "t", "e", cl.LocalMemory(128), local=(32,))

    assert away(teams.fused(steps, "t")) == "private"


@pytest.mark.parametrize(("kernel", "size"), [("by_group", N), ("by_data", N), ("evenly", 72)])
def test_work_groups_that_might_miss_a_barrier_share_none(teams, kernel, size):
    def steps(run):
        run(kernel, "a", "b", size=(size,), local=(8,))
        run("total", "a", "d", cl.LocalMemory(256), local=(64,))

    assert [refusal.rule for refusal in teams.plan(steps).check("*")] == ["work-group"]


def test_helpers_and_tables_are_printed_once_if_they_are_the_same():
    text = """__constant float T[2] = {1, %s}; float h(float x) { return x / T[1]; }
        float same(float x) { return -x; }
        K(f, G float *a) { a[I] = same(h(a[I])) + h(get_global_size(0) / 2); }"""
    host, other = Host(text % "0.0f"), Host(text % "-0.0f").program
    source = host.fused(lambda run: [run("f", "A", program=each) for each in (None, other, None)]).source
    assert [source.count(word) for word in ("__constant", "float h", "float same")] == [2, 2, 1]
    assert not any(word in source for word in ("0U", "UL /", "(ulong)"))


@pytest.mark.parametrize("quotes", ['""', "<>"])
def test_a_header_in_the_working_directory_hides_another(quotes, tmp_path, monkeypatch):
    if "Portable" not in fk.devices()[0].platform:
        pytest.skip("only PoCL is known to search the working directory first")
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "scale.h").write_text("#define SCALE 3\n")
    (tmp_path / "scale.h").write_text("#define SCALE 5\n")
    monkeypatch.chdir(tmp_path)
    source = f"#include {quotes[0]}scale.h{quotes[1]}\nK(f, G int *a) {{ a[I] *= SCALE; }}"
    Host(source, f"-I {tmp_path / 'more'}").fused(lambda run: (run("f", "a"), run("f", "a")))
