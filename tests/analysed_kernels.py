"""Short ways to analyse a kernel and to state what it should touch."""

import islpy as isl
import numpy as np

from fusion_kernels.frontends.opencl.analysis import analyse_call
from fusion_kernels.frontends.opencl.calls import Call, LocalArgument, MemoryArgument, Range, ValueArgument
from fusion_kernels.frontends.opencl.parsing import describe_program, parameters
from fusion_kernels.frontends.opencl.types import Pointer, Special

SIGNATURE = "global float *a, global float *b, global int *index, int n"
NBYTES = 4096


def call_of(body, *values, signature=SIGNATURE, before="", size=64, local=8, offset=0):
    """A launch of a body in which `i` is the global id. Each pointer has a buffer of its own."""
    code = describe_program(f"{before}\nkernel void k({signature}) {{ int i = get_global_id(0);\n{body}\n}}")
    given, arguments = iter(values or (50,)), []
    for at, parameter in enumerate(parameters(code, "k")):
        if isinstance(parameter.type, Pointer | Special):
            is_local = getattr(parameter.type, "space", "") == "local"
            arguments.append(LocalArgument(256) if is_local else MemoryArgument(at, 0, NBYTES))
        else:
            value = next(given)
            arguments.append(
                ValueArgument(None, (np.int32(value) if type(value) is int else value).tobytes())
            )
    sizes = size if isinstance(size, tuple) else (size, 1, 1)
    return Call(code, "k", Range(sizes, local and (local, 1, 1), (offset, 0, 0), 3), tuple(arguments))


def analysis_of(body, *values, **launch):
    return analyse_call(call_of(body, *values, **launch))


def only(analysis, parameter=0, kind="write"):
    (found,) = (each for each in analysis.accesses if (each.parameter, each.kind) == (parameter, kind))
    return found


def pairs(constraints):
    """From the work-items `x` below 64 to the bytes `p`; `k` and `l` are any integers."""
    return isl.Map(f"{{ [x, 0, 0] -> [p] : 0 <= x < 64 and exists k, l : ({constraints}) }}")
