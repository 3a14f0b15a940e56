from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import islpy as isl
import numpy as np
import pytest
from analysed_kernels import analysis_of, call_of, only, pairs

from fusion_kernels.frontends.opencl.accesses import UnanalysableError
from fusion_kernels.frontends.opencl.analysis import analyse_call, written_parameters
from fusion_kernels.frontends.opencl.calls import MemoryArgument
from fusion_kernels.frontends.opencl.syntax import Builtin, Element, walk

BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"
HELPERS = """
typedef struct { char tag; float x[3]; int y; } item;
constant int shifts[3] = {0, 7, 100};
void put(global float *p, int *at) { p[(*at)++] = 1; }
"""


@pytest.mark.parametrize(
    ("body", "nbytes", "expected"),
    [
        ("if (i >= n) return; a[i] = 1;", 4, "x < 50 and p = 4x"),
        ("size_t j = i; if (j - 1 < n) a[j - 1] = 1;", 4, "1 <= x <= 50 and p = 4x - 4"),
        (
            "a[(i - 9) / 4 + 2] = 1;",
            4,
            "p = 4k + 8 and (0 <= x - 9 - 4k < 4 <= x - 5 or x < 9 and -4 < x - 9 - 4k <= 0)",
        ),
        ("a[i ^ 1] = 1;", 4, "x = 2k + l and 0 <= l <= 1 and p = 8k + 4 - 4l"),
        ("a[(uchar)(i + 250)] = 1;", 4, "p = 4 * ((x + 250) mod 256)"),
        ("a[mad24((int)get_group_id(0), 16, (int)get_local_id(0))] = 1;", 4, "p = 4x + 32 * floor(x / 8)"),
        (
            "for (int j = i; j < 1000; j += get_global_size(0)) a[j] = 1;",
            4,
            "k >= 0 and p = 4x + 256k < 4000",
        ),
        ("for (int j = 0; j <= i; j++) a[j] = 1;", 4, "0 <= k <= x and p = 4k"),
        ("for (uint j = i; j > 0; j--) a[j] = 1;", 4, "0 < k <= x and p = 4k"),
        ("for (int s = 8; s > 0; s >>= 1) a[s] = 1;", 4, "p = 4 or p = 8 or p = 16 or p = 32"),
        (
            "int s = i; for (int j = 0; j < 99; j++) { a[s] = 1; s = (s + 64) & 255; }",
            4,
            "0 <= k < 4 and p = 4x + 256k",
        ),
        (
            "for (global float *p = a + i; p < a + 900; p += 100) *p = 1;",
            4,
            "k >= 0 and p = 4x + 400k < 3600",
        ),
        ("int j = 0; while (j < i) j += 3; a[j] = 1;", 4, "p = 12k and x <= 3k < x + 3"),
        ("int j = i; for (int r = 0; r < 99; r++) put(a, &j);", 4, "x <= k < x + 99 and p = 4k"),
        ("for (int j = 0; j < 3; j++) a[i + shifts[j]] = 1;", 4, "p = 4x or p = 4x + 28 or p = 4x + 400"),
        ("int at[2]; for (int j = 0; j < 2; j++) at[j] = i * j; a[at[1]] = 1;", 4, "p = 4x"),
        ("int2 at = (int2)(i, 2) * 3; a[at.x + at.y] = 1;", 4, "p = 12x + 24"),
        ("*(i < 5 ? a : b) = 1;", 4, "x < 5 and p = 0"),
        ("((global item *)a)[i].y = 1;", 4, "p = 20x + 16"),
        ("((global item *)a)[i].x[2] = 1;", 4, "p = 20x + 12"),
        ("((global float4 *)a)[i].xw = (float2)(1, 2);", 4, "p = 16x or p = 16x + 12"),
        ("vstore3((float3)(1), i, a + 1);", 12, "p = 12x + 4"),
        ("vstore_half4((float4)(1), i, (global half *)a);", 8, "p = 8x"),
        ("vstorea_half3((float3)(1), i, (global half *)a);", 6, "p = 8x"),
        ("b[i] = sincos(1.0f, a + i);", 4, "p = 4x"),
    ],
)
def test_exact_writes(body, nbytes, expected):
    access = only(analysis_of(body, before=HELPERS))
    assert (access.certain, access.located, access.nbytes) == (True, True, nbytes)
    assert isinstance(access.site, Element | Builtin) and access.starts.is_equal(pairs(expected))


@pytest.mark.parametrize(
    ("body", "located", "expected"),
    [
        ("if (i < n && b[i] > 0) a[i] = 1;", True, "x < 50 and p = 4x"),
        ("for (int j = 0; j < 9; j++) { if (b[j] > 0) break; a[j] = 1; }", True, "0 <= k < 9 and p = 4k"),
        ("for (int j = 0; j < index[i]; j++) a[j] = 1;", True, "0 <= k < 1024 and p = 4k"),
        ("a[index[i]] = 1;", False, "0 <= k < 1024 and p = 4k"),
        ("a[(uchar)index[i]] = 1;", False, "0 <= k < 256 and p = 4k"),
        ("a[i * 8 + (uint)index[i] % 8] = 1;", False, "0 <= k < 8 and p = 32x + 4k"),
        ("a[i * 8 + clamp(index[i], 0, 7)] = 1;", False, "0 <= k < 8 and p = 32x + 4k"),
        ("int j = index[i]; if (j >= 0 && j < 8) a[i * 8 + j] = 1;", False, "0 <= k < 8 and p = 32x + 4k"),
        ("a[i * i % 7] = 1;", False, "0 <= k < 7 and p = 4k"),
        ("atomic_cmpxchg((global int *)a + i, 0, 1);", True, "p = 4x"),
        (
            "local float t[8]; event_t e = async_work_group_copy(a + 8 * get_group_id(0), t, 8, 0);"
            "wait_group_events(1, &e);",
            True,
            "0 <= k < 8 and p = 32 * floor(x / 8) + 4k",
        ),
    ],
)
def test_bounded_writes(body, located, expected):
    access = only(analysis_of(body))
    assert (access.certain, access.located) == (False, located)
    assert access.starts.is_equal(pairs(expected))


def test_work_items_are_counted_from_the_offset():
    body = "a[get_global_id(1) * get_global_size(0) + i] = 1;"
    starts = only(analysis_of(body, size=(8, 4, 2), offset=3)).starts
    assert starts.is_equal(
        isl.Map("{ [x, y, z] -> [4x + 32y + 12] : 0 <= x < 8 and 0 <= y < 4 and 0 <= z < 2 }")
    )


def test_pointers_that_swap_reach_both_buffers():
    body = "for (int j = 0; j < index[0]; j++) { a[i] = 1; global float *t = a; a = b; b = t; }"
    assert written_parameters(call_of(body)) == {0, 1}


def test_a_null_argument_is_not_touched():
    call = call_of("if (b) b[i] = 1; else a[i] = 1;")
    assert written_parameters(call) == {1}
    assert written_parameters(replace(call, arguments=(call.arguments[0], None, *call.arguments[2:]))) == {0}


def test_images_are_one_byte_and_queries_are_no_access():
    signature = "read_only image2d_t a, write_only image2d_t b, read_only image2d_t c"
    body = "write_imagef(b, (int2)(i, get_image_width(c)), read_imagef(a, (int2)(i, 0)));"
    analysis = analysis_of(body, signature=signature)
    assert [(each.parameter, each.kind, each.nbytes) for each in analysis.accesses] == [
        (0, "read", 1),
        (1, "write", 1),
    ]
    assert only(analysis, 1).starts.is_equal(pairs("p = 0")) and not only(analysis, 1).certain


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a[i] = 0; for (int j = 0; j < index[i]; j++) a[i] += 1;", "false"),
        ("if (i < 9) a[i] = 0; b[i] = a[i];", "x >= 9 and p = 4x"),
        ("for (int j = 0; j < 4; j++) a[4 * i + j] = 0; b[i] = a[4 * i + 2];", "false"),
        ("vstore4((float4)(0), i, a); b[i] = a[4 * i + 3];", "false"),
        ("b[i] = a[i]; a[i] = 0;", "p = 4x"),
        ("if (index[i]) a[i] = 0; b[i] = a[i];", "p = 4x"),
        ("b[i] = 0; index[i] = a[i];", "p = 4x"),
        ("for (int j = 0; j < 99; j++) { a[j] = 0; b[i] = a[j + 1]; }", "1 <= k <= 99 and p = 4k"),
    ],
)
def test_exposed_reads(body, expected):
    assert only(analysis_of(body), 0, "read").exposed.is_equal(pairs(expected))


@pytest.mark.parametrize(
    "body",
    [
        f"if (i >= 48) return; {BARRIER}",
        f"if (get_group_id(0) == 2) {BARRIER}",
        f"for (int j = 0; j < index[get_group_id(0)]; j++) {BARRIER}",
        f"for (int j = i; j < 640; j += 64) {BARRIER}",
        f"for (int s = get_local_size(0); s; s /= 2) {{ if (get_local_id(0) < s) a[i] = 1; {BARRIER} }}",
        f"local int more; do {{ {BARRIER} if (i % 8 == 0) more = index[i]; {BARRIER} }} while (more);",
        "local int t[8]; t[i % 8] = 1;",
    ],
)
def test_groups_that_cooperate(body):
    assert analysis_of(body).cooperates


@pytest.mark.parametrize(
    "body",
    [
        f"if (i >= n) return; {BARRIER}",
        f"if (b[i] > 0) {BARRIER}",
        f"for (int j = i; j < 100; j += 64) {BARRIER}",
        f"float x = 0; if (i == 3) x = 1; if (x > 0) {BARRIER}",
        f"float x = 0; for (int j = 0; j < i; j++) x += 1; if (x > 3) {BARRIER}",
        f"int x = 0; for (int j = 0; j < i + 99; j++) x = index[j]; if (x) {BARRIER}",
        f"float x = 0; for (int j = 0; j < 99; j++) {{ if (x > 1) {BARRIER} x = b[i]; }}",
        f"float x[2] = {{0, 0}}; x[i & 1] = 1; if (x[0] > 0) {BARRIER}",
        f"for (int j = 0; j < 99; j++) {{ {BARRIER} if (b[i] > j) break; }}",
        f"if (atomic_inc(index) > 3) {BARRIER}",
    ],
)
def test_barriers_that_some_may_miss(body):
    with pytest.raises(UnanalysableError, match="may not reach the barrier") as caught:
        analysis_of(body)
    assert caught.value.origin.line == 3


def test_local_ids_alone_are_no_cooperation():
    assert not analysis_of("a[get_group_id(0) * 8 + get_local_id(0)] = 1;").cooperates


def test_barriers_in_the_drivers_groups_must_order_nothing():
    call = call_of(f"a[i] = 1; {BARRIER} index[i] = b[i + 1];", local=None)
    analysis = analyse_call(call)
    assert not analysis.cooperates and analysis.is_exact
    assert "barrier" not in {node.name for node in walk(analysis.routine.kernel) if isinstance(node, Builtin)}
    with pytest.raises(UnanalysableError, match="to the driver"):
        analyse_call(replace(call, arguments=(call.arguments[0], call.arguments[0], *call.arguments[2:])))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("a[get_local_id(0)] = 1;", "get_local_id.*to the driver"),
        ("local float t[8]; t[0] = 1;", "local memory.*to the driver"),
        ("index[i] = (size_t)a % 16;", "address of a buffer"),
        ("if (a == b) a[i] = 1;", "different buffers"),
        ("*(global float *)(size_t)index[i] = 1;", "which memory"),
        ("union { global float *p; ulong bits; } u; u.p = a; index[i] = u.bits;", "cannot be followed"),
    ],
)
def test_refusals_name_the_line(body, reason):
    call = call_of(body, local=None)
    with pytest.raises(UnanalysableError, match=reason) as caught:
        analyse_call(call)
    assert caught.value.origin.line == 3
    assert written_parameters(call) == {0, 1, 2}


def test_arguments_that_do_not_fit_are_refused():
    call = call_of("a[i] = n;")
    for arguments in (call.arguments[:3], (*call.arguments[:3], MemoryArgument(3, 0, 4))):
        with pytest.raises(UnanalysableError, match="argument"):
            analyse_call(replace(call, arguments=arguments))


@pytest.mark.parametrize(
    ("body", "has_effects"),
    [
        ("a[i] += 1;", False),
        ("local int t; atomic_inc(&t);", False),
        ("atomic_add(index, 1);", True),
        ("a[i] = ((volatile global float *)b)[i];", True),
        ('printf("%d", i);', True),
    ],
)
def test_effects(body, has_effects):
    assert analysis_of(body).has_effects == has_effects


@pytest.mark.parametrize(
    ("body", "is_pinned"),
    [
        ("a[i + n] = 1;", True),
        ("if (n > 99) a[i] = 1;", True),
        ("int j = 0; if (n & 1) j = 1; a[j] = 1;", True),
        ("a[i ^ n] = 1;", True),
        ("for (int j = 0; j < n; j++) a[i] += 1;", True),
        ("a[i] = n * b[i];", False),
        ("uint h = i * 747796405u + n; h ^= h >> 15; a[i] = n & 1 ? h : -h;", False),
        ("if (index[i] == n) a[i] = 1;", False),
        ("a[(index[i] + n) & 255] = 1;", False),
    ],
)
def test_only_arguments_that_matter_are_pinned(body, is_pinned):
    first, second = analysis_of(body, 5), analysis_of(body, 6)
    assert first.pinned == ({3} if is_pinned else set())
    assert (first is second) != is_pinned


def test_structs_and_vectors_by_value():
    shape = np.dtype([("scale", "f4"), ("stride", "i4")])
    launch = {
        "signature": "global float *a, shape s, int2 v, float f",
        "before": "typedef struct { float scale; int stride; } shape;",
    }
    first, second = (
        analysis_of(
            "a[i * s.stride + v.y] = f * s.scale;",
            np.array((x, 3), shape),
            np.int32([9, 2]),
            np.float32(x),
            **launch,
        )
        for x in (1, 2)
    )
    assert first is second and first.pinned == {1, 2}
    assert only(first).starts.is_equal(pairs("p = 12x + 8"))


@pytest.mark.parametrize(
    ("body", "flops"),
    [
        ("if (i < n) a[i] = 2 * b[i] + 1;", 100),
        ("a[i] = exp(b[i]) + index[i] * 2;", 64 * 16),
        ("vstore4(fma(vload4(i, b), 2.0f, 1.0f), i, a);", 64 * 8),
        ("for (int j = 0; j < i; j++) a[i] += 1;", 63 * 32),
        ("if (index[i]) a[i] = b[i] * 2; else a[i] = b[i] * 2 + 1;", 128),
        ("for (int j = 0; j < index[i]; j++) a[i] += 1;", None),
        ("for (int j = 0; j < index[i]; j++) a[j] = 0; b[i] *= 2;", 64),
    ],
)
def test_flops(body, flops):
    analysis = analysis_of(body)
    assert analysis.flops == flops and analysis.operations >= (flops or 1) // 4


def test_what_is_too_intricate_is_bounded():
    scramble = "j = (j * 5 + j / 3 + (j % 7 < 3 ? i : j % 11)) % 1000;" * 40
    access = only(analysis_of(f"int j = i; {scramble} a[j] = 1;"))
    for x in range(64):
        j = x
        for _ in range(40):
            j = (j * 5 + j // 3 + (x if j % 7 < 3 else j % 11)) % 1000
        assert pairs(f"x = {x} and p = {4 * j}").is_subset(access.starts)


def test_threads_share_the_analysis():
    calls = [call_of("for (int j = i; j < n; j += 64) a[j] = 1;", n) for n in range(200, 216)]
    with ThreadPoolExecutor(4) as pool:
        for n, analysis in enumerate(pool.map(analyse_call, calls), 200):
            assert only(analysis).starts.is_equal(pairs(f"k >= 0 and p = 4x + 256k < {4 * n}"))


@pytest.mark.parametrize(
    ("index", "located"),
    [
        ("(i * 7919 + 13) % 509", True),
        ("(8 * i + 1) % 64 / 3 % 5", True),
        ("(i * 7919 + 13) % 10007 % 509", False),
        ("i * 7919 % 1009 / 7", False),
        ("i * 211 % 503 + i * 113 % 499", False),
    ],
)
def test_a_hash_of_several_steps_is_only_bounded(index, located):
    """Following one exactly is quick, and the proofs that are built on it are not."""
    assert only(analysis_of(f"a[{index}] = 1;")).located == located
