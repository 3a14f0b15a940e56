"""A kernel that is parsed and printed again gives the same bits as the user's own text."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from contexts import lasting_context

from fusion_kernels.frontends.opencl import syntax as s
from fusion_kernels.frontends.opencl.parsing import describe_program, kernel_names, parse
from fusion_kernels.frontends.opencl.types import VOID, Scalar
from fusion_kernels.frontends.opencl.vocabulary import standard_macros
from fusion_kernels.runtime.macros import driver_macros
from fusion_kernels.targets.spelling import Speller
from fusion_kernels.targets.syntax import print_routine, print_unit

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

FEATURES = Path(__file__).with_name("features.cl").read_text()
HEAD = "__kernel void k(__global uint *out, __global const float *f, __global const int *n)"
ITEMS = 24


@pytest.fixture(scope="module")
def queue():
    return cl.CommandQueue(lasting_context(cl.get_platforms()[0].get_devices()[:1]))


@pytest.fixture(scope="module")
def features(queue):
    # It has generic pointers and variables outside functions, which only PoCL takes without being asked.
    is_pocl = "Portable" in queue.device.platform.name
    return cl.Program(queue.context, FEATURES).build("" if is_pocl else "-cl-std=CL2.0")


def strictly_built(queue, source):
    # Under this option PoCL 7.1 does not declare the functions for images.
    return cl.Program(queue.context, source).build("" if "image" in source else "-cl-std=CL1.2")


def run(queue, program, name, *more):
    random = np.random.default_rng(0)
    out = np.zeros((ITEMS, 64), np.uint32)
    f, n = random.normal(size=16 * ITEMS), random.integers(-30_000, 30_000, 16 * ITEMS)
    flags = cl.mem_flags.COPY_HOST_PTR
    arrays = (out, f.astype(np.float32), n.astype(np.int32))
    buffers = [cl.Buffer(queue.context, flags, hostbuf=array) for array in arrays]
    cl.Kernel(program, name)(queue, (ITEMS,), (8,), *buffers, *more)
    cl.enqueue_copy(queue, out, buffers[0])
    assert out.any()
    return out


def assert_round_trip(queue, source, name="k", options=(), original=None, more=()):
    original = original or cl.Program(queue.context, source).build(options)
    code = describe_program(source, options, driver_macros(queue.device, source, options))
    printed = print_routine(parse(code, name))
    expected = run(queue, original, name, *more)
    np.testing.assert_array_equal(run(queue, strictly_built(queue, printed), name, *more), expected, printed)


@pytest.mark.parametrize(
    "name", [name for name in kernel_names(describe_program(FEATURES)) if name != "inner"]
)
def test_corners_of_the_language(queue, features, name):
    assert_round_trip(queue, FEATURES, name, original=features)


def test_comparisons_are_never_chained():
    source = f"{HEAD} {{ out[0] = (n[0] < n[1]) >= n[2]; }}"
    assert "(n[0] < n[1]) >= n[2]" in print_routine(parse(describe_program(source), "k"))


def random_expression(random, depth):
    def pick(words):
        return random.choice(words.split())

    if depth == 0:
        return pick("c u s w i l z t x d c u s w i l z t 1 7u -3L 'a' 0.1f 2.5 true")
    a, b, c = (f"({random_expression(random, random.integers(depth))})" for _ in range(3))
    whole = f"({pick('char uchar short int uint long ulong bool')})"
    return random.choice(
        [
            f"{a} {pick('+ - * / < >= == && || ,')} {b}",
            f"{a} {pick('+ - *')} {b}",
            f"{whole}{a} {pick('% & | ^ << >>')} {whole}{b}",
            f"{whole}{a} ? {b} : {c}",
            f"{pick('- + ! (float) (double) ~' + whole)}{a}",
            f"{pick('c u w l t x d')} {pick('= += *= /=')} {a}",
            f"{pick('c s w z')} {pick('<<= &= %=')} {whole}{a}",
            f"(v {pick('+ * <')} (float){a}).y",
        ]
    )


def meaning(node):
    """The tree, whether its conversions were written or not."""
    parts = [meaning(child) for child in s.children(node)]
    if isinstance(node, s.Literal):
        return node.type, node.value
    if isinstance(node, s.Cast) and isinstance(node.type, Scalar) and len(parts[0]) == 2:
        return node.type, parts[0][1]
    name = node.variable.name if isinstance(node, s.Name) else getattr(node, "op", "")
    return type(node), getattr(node, "type", None), name, parts


def test_what_is_left_out_of_random_expressions_is_implied():
    random = np.random.default_rng(0)
    head = "char c, uchar u, short s, uint w, int i, long l, ulong z, float x, double d, float4 v"
    lines = [f"d = ({random_expression(random, 4)});" for _ in range(300)]
    first = parse(describe_program(f"__kernel void k({head}) {{ bool t; {' '.join(lines)} }}"), "k")
    second = parse(describe_program(print_routine(first)), "k")
    pairs = zip(first.kernel.body.statements[1:], second.kernel.body.statements[1:], lines, strict=True)
    assert [line for one, other, line in pairs if meaning(one) != meaning(other)] == []


def test_every_standard_constant_has_the_drivers_value_and_type(queue):
    skipped = ("as_", "__", "kernel_exec", "NULL", "HALF_", "CLK_IMAGE_MEM", "CLK_DEPTH", "CLK_UNORM_INT24")
    names = sorted(
        name for name in standard_macros() if not (name.startswith(skipped) or name.endswith("_H"))
    )
    assert {"M_PI_F", "DBL_EPSILON", "ULONG_MAX", "CLK_RGBA"} <= set(names)
    body = "".join(f"*p++ = as_ulong((double){name}); *p++ = sizeof({name});\n" for name in names)
    assert_round_trip(queue, f"{HEAD} {{ __global ulong *p = (__global ulong *)out;\n{body} }}")


def test_samplers_keep_their_flags(queue):
    source = f"""
    enum {{ EDGE = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST }};
    const sampler_t smooth = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_REPEAT | CLK_FILTER_LINEAR;
    float at(read_only image2d_t image, sampler_t how, float x) {{
        return read_imagef(image, how, (float2)(x, 0.3f)).y;
    }}
    {HEAD[:-1]}, image2d_t image, sampler_t given) {{
        const int flags = CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
        const sampler_t edge = EDGE, border = flags, copy = given;
        int id = get_global_id(0);
        float x = 4 * f[id];
        float2 own = (float2)(at(image, edge, x), at(image, border, x));
        vstore4(as_uint4((float4)(own, at(image, smooth, x), at(image, copy, x))), id, out);
    }}"""
    pixels = np.random.default_rng(1).random((4, 4, 4), np.float32)
    sampler = cl.Sampler(queue.context, True, cl.addressing_mode.MIRRORED_REPEAT, cl.filter_mode.NEAREST)
    assert_round_trip(queue, source, more=(cl.image_from_array(queue.context, pixels, 4), sampler))


@pytest.mark.parametrize(
    "options",
    [
        "-D A=3 -DB -D C=0.1 -cl-single-precision-constant",
        ["-DA=(1+2) -D B=2", "-D", 'C="0.1 + 1"', "-cl-std=CL3.0"],
    ],
)
def test_build_options_mean_what_they_mean_to_the_driver(queue, options):
    body = "vstore4((uint4)(A * B, sizeof(C), as_uint((float)(f[0] * C)), __OPENCL_C_VERSION__), 0, out);"
    assert_round_trip(queue, f"{HEAD} {{ {body} }}", options=options)


def test_pyopencls_own_headers(queue):
    source = f"""
    #include <pyopencl-complex.h>
    #include <pyopencl-random123/philox.cl>
    {HEAD} {{
        int id = get_global_id(0);
        philox4x32_ctr_t counter = {{{{id, n[id]}}}};
        philox4x32_key_t key = {{{{1, 2}}}};
        out[2 * id] = philox4x32(counter, key).v[2];
        out[2 * id + 1] = as_uint(cfloat_divide(cfloat_new(f[id], 1), cfloat_new(2, f[id + 1])).imag);
    }}"""
    assert_round_trip(queue, source)


def test_equal_names_from_two_programs_stay_apart(queue):
    first = f"""struct S {{ char a; int b; }}; __constant struct S table[] = {{{{1, 2}}}};
    {HEAD} {{ __constant int dot = 5; int x = table[0].b, max = 7, half_ = 1;
        out[0] = x + max + dot + half_; }}"""
    second = f"""struct S {{ long b; }}; __constant struct S table[] = {{30}};
    int helper(int table) {{ return table + 1; }}
    {HEAD} {{ int x = max(n[0] * 0, helper(table[0].b)); out[1] = x + dot(2.f, 3.f); }}"""
    one, other = (parse(describe_program(source), "k") for source in (first, second))
    shared = dict(zip(other.kernel.parameters, one.kernel.parameters, strict=True))
    half = one.kernel.body.statements[2].variable
    shared[half] = replace(half, name="half")

    def joined(node):
        node = s.rebuilt(node, joined)
        is_shared = isinstance(node, s.Name | s.Declare) and node.variable in shared
        return replace(node, variable=shared[node.variable]) if is_shared else node

    body = joined(s.Block(one.kernel.body.statements + other.kernel.body.statements))
    kernel = replace(one.kernel, body=body)
    text = print_unit(
        one.tables + other.tables,
        other.helpers,
        kernel,
        restrict=kernel.parameters[:1],
        required_size=(8, 1, 1),
    )
    assert list(run(queue, strictly_built(queue, text), "k")[0, :2]) == [15, 37]
    assert "*restrict out" in text and "reqd_work_group_size(8, 1, 1)" in text and "int x = " in text


def test_an_operation_is_not_hidden_by_a_variable(queue):
    routine = parse(describe_program(f"{HEAD} {{ float fabs = -2; out[0] = 0; }}"), "k")
    declare, store = routine.kernel.body.statements
    single, own = np.dtype(np.float32), Scalar("float")
    size = s.Operation(own, "absolute", (s.Name(own, declare.variable),), (single,), single)
    assign = replace(store.expression, value=s.Cast(store.expression.type, size))
    kernel = s.Function("k", VOID, routine.kernel.parameters, s.Block((declare, s.Evaluate(assign))))
    speller = Speller("gpu")
    text = print_unit((), (), kernel, speller=speller)
    assert run(queue, strictly_built(queue, speller.preamble() + text), "k")[0, 0] == 2


def test_plain_code_reads_as_it_was_written():
    source = """__kernel void blur(__global float *out, __global const uchar *in, int n)
{
    int i = get_global_id(0);
    if (i < 1 || i >= n - 1) {
        return;
    }
    float sum = 0;
    #pragma unroll 3
    for (int k = -1; k <= 1; k++) {
        sum += in[i + k] * (0.5f - 0.25f * abs(k));
    }
    out[i] = fmax(sum, 0.0f);
}
"""
    assert print_routine(parse(describe_program(source), "blur")) == source
