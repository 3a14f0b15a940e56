import numpy as np
import pyopencl as cl
import pytest
from contexts import lasting_context

from fusion_kernels.frontends.opencl import syntax as s
from fusion_kernels.frontends.opencl.accesses import UnanalysableError
from fusion_kernels.frontends.opencl.parsing import describe_program, parse
from fusion_kernels.runtime import macros
from fusion_kernels.runtime.macros import driver_macros

NAMES = (
    *("__clang__", "__x86_64__", "__SPIR__", "__NV_CL_C_VERSION", "__GNUC__", "__STDC__", "_WIN32", "max"),
    *("cl_khr_fp64", "cl_khr_fp16", "cl_amd_fp64", "cl_khr_command_buffer", "cl_khr_int64_base_atomics"),
    *("FP_FAST_FMAF", "POCL_DEVICE_ADDRESS_BITS", "CL_VERSION_2_0", "__opencl_c_images", "__IMAGE_SUPPORT__"),
    *("__ENDIAN_LITTLE__", "__FAST_RELAXED_MATH__", "M_PI", "M_PI_H", "NULL", "MINE", "__has_builtin"),
)


@pytest.fixture(scope="module")
def device():
    return cl.get_platforms()[0].get_devices()[0]


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
@pytest.mark.parametrize("options", ["", "-cl-std=CL1.2 -cl-fast-relaxed-math -DMINE"])
def test_conditions_go_as_they_do_in_the_driver(device, tmp_path, options):
    (tmp_path / "first.h").write_text('#if __OPENCL_VERSION__ >= 120\n#include "second.h"\n#endif\n')
    (tmp_path / "second.h").write_text("#define SIZE __SIZEOF_POINTER__\n")
    values = [f"\n#ifdef {name}\n1\n#else\n0\n#endif\n" for name in NAMES] + ["SIZE", "__OPENCL_C_VERSION__"]
    body = "".join(f"out[{number}] = {value};" for number, value in enumerate(values))
    source, options = (
        f'#include "first.h"\n__kernel void k(__global int *out) {{ {body} }}',
        f"{options} -I {tmp_path}",
    )

    queue = cl.CommandQueue(lasting_context([device]))
    expected = np.zeros(len(values), np.int32)
    out = cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, expected.nbytes)
    cl.Program(queue.context, source).build(options).k(queue, (1,), None, out)
    cl.enqueue_copy(queue, expected, out)

    routine = parse(describe_program(source, options, driver_macros(device, source, options)), "k")
    found = [node.value.value for node in s.walk(routine.kernel) if isinstance(node, s.Assign)]
    assert found == list(expected)


def test_a_question_for_the_drivers_compiler_is_not_guessed(device):
    source = "#if __has_builtin(__builtin_ia32_pause)\n#endif\n__kernel void k() {}"
    with pytest.raises(UnanalysableError):
        parse(describe_program(source, (), driver_macros(device, source)), "k")


def test_an_ordinary_program_needs_no_build(device):
    source = """#pragma OPENCL EXTENSION cl_khr_fp64 : enable
    #if defined(cl_khr_fp64) && !defined(BLOCK) // not __clang__
    __kernel __attribute__((reqd_work_group_size(1, 1, 1))) void k(__global float *a) {
        barrier(CLK_LOCAL_MEM_FENCE); a[0] = max(M_PI_F, a[1]); }
    #endif"""
    assert ("cl_khr_fp64", "1") in driver_macros(device, source, "-cl-mad-enable")
    assert (device, ("-cl-mad-enable",)) not in macros._answers
