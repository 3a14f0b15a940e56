from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest
from analysed_kernels import NBYTES, call_of
from contexts import lasting_context

from fusion_kernels.frontends.opencl.analysis import analyse_call
from fusion_kernels.frontends.opencl.calls import MemoryArgument, Range
from fusion_kernels.frontends.opencl.widening import widened
from fusion_kernels.targets.syntax import print_routine

LOOP = "for (int j = i; j < n; j += get_global_size(0))"
AS_PYOPENCL = """
    int lid = get_local_id(0), gsize = get_global_size(0), start = get_local_size(0) * get_group_id(0);
    long j;
    global float *x = (global float *)((global char *)a + 8);
    ;
    for (j = start + lid; j < n; j += gsize) { if (j % 3 == 0) continue; x[j] = 2 * b[j] + x[j]; }
    ;
"""


def widen(call):
    return widened(analyse_call(call).routine, call.range, call.arguments)


@pytest.fixture(scope="module")
def queue():
    return cl.CommandQueue(lasting_context(cl.get_platforms()[0].get_devices()[:1]))


def run(queue, source, items, n):
    arrays = [np.arange(NBYTES // 4, dtype=dtype) % 97 for dtype in ("f4", "f4", "i4")]
    buffers = [cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array) for array in arrays]
    (kernel,) = cl.Program(queue.context, source).build().all_kernels()
    kernel(queue, items.size, items.local, *buffers, np.int32(n), global_offset=items.offset)
    for array, buffer in zip(arrays, buffers, strict=True):
        cl.enqueue_copy(queue, array, buffer)
    return arrays


@pytest.mark.parametrize(
    ("body", "n", "offset", "total"),
    [
        (AS_PYOPENCL, 300, 0, 300),
        (f"float s = b[0], t; {LOOP} {{ t = b[index[j]]; a[j] = s * t + get_local_size(0); }}", 50, 5, 45),
        ("i *= 2; while (i < n) { a[i] = b[i]; a[i + 1] = i; i += 2 * get_global_size(0); }", 301, 0, 151),
        ("for (int j = n - i; j > 0; j -= 64) a[j] += j;", 200, 0, 200),
    ],
)
def test_the_widened_launch_gives_the_same(queue, body, n, offset, total):
    call = call_of(body, n, offset=offset)
    routine, items = widen(call)
    assert items == Range((total, 1, 1)) and 3 in analyse_call(call).pinned
    source = print_routine(routine)
    assert "for (" not in source and "while (" not in source
    np.testing.assert_array_equal(run(queue, source, items, n), run(queue, call.code.source, call.range, n))


@pytest.mark.parametrize(
    "body",
    [
        "a[i] = 1;",
        f"float sum = 0; {LOOP} {{ sum += b[j]; a[j] = sum; }}",
        f"float last; {LOOP} {{ if (j < 64) last = b[j]; a[j] = last; }}",
        f"float sum = 0, *p = &sum; {LOOP} {{ *p += b[j]; a[j] = *p; }}",
        f"{LOOP} a[j] = i;",
        f"float own = b[i]; {LOOP} a[j] = own;",
        f"int group = get_group_id(0); {LOOP} a[j] = group;",
        f"{LOOP} a[j] = get_local_id(0);",
        f"{LOOP} a[j + 64] = a[j];",
        f"{LOOP} a[index[j]] = 1;",
        f"float first = a[0]; {LOOP} a[j] = first;",
        f"b[i] = 0; {LOOP} a[j] = 1;",
        f"{LOOP} a[j] = 1; b[i] = 0;",
        f"if (i > 9) return; {LOOP} a[j] = 1;",
        f"{LOOP} {{ if (b[j] > 0) break; a[j] = 1; }}",
        f"{LOOP} {{ if (b[j] > 0) return; a[j] = 1; }}",
        f"{LOOP} atomic_inc(index + j);",
        "for (int j = i; j < n; j += 128) a[j] = 1;",
        "for (int j = i; j < index[0]; j += 64) a[j] = 1;",
        "for (int j = i; j < n && j != 70; j += 64) a[j] = 1;",
        "do { a[i] = 1; i += 64; } while (i < n);",
    ],
)
def test_what_is_left_alone(body):
    assert widen(call_of(body, 300)) is None


@pytest.mark.parametrize(("offset", "widens"), [(0, True), (256, False), (2048, True)])
def test_overlapping_arguments(offset, widens):
    call = call_of(f"{LOOP} a[j] = b[j];", 300)
    arguments = (call.arguments[0], MemoryArgument(0, offset, 2048), *call.arguments[2:])
    assert (widen(replace(call, arguments=arguments)) is not None) == widens
