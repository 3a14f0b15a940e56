"""Runs spelled operations on a real device, many to a program."""

import functools
import os
import warnings
from dataclasses import dataclass

import numpy as np
import pyopencl as cl
from contexts import lasting_context

from fusion_kernels.targets.spelling import Speller

ON_GPU = os.environ.get("FUSION_EXPLORER_DEVICE", "").startswith("gpu")
TARGETS = ("gpu", "nvidia") if ON_GPU else ("cpu", "gpu")
WIDE = {"cpu": 16, "gpu": 4, "nvidia": 4}


@dataclass
class Case:
    op: str
    operands: tuple  # arrays of one length, or NumPy scalars, which are spelled as literals
    result: np.dtype

    def __str__(self):
        return f"{self.op}({', '.join(str(operand.dtype) for operand in self.operands)}) -> {self.result}"


@functools.cache
def queue():
    kind = cl.device_type.GPU if ON_GPU else cl.device_type.CPU
    device = next(d for platform in cl.get_platforms() for d in platform.get_devices() if d.type & kind)
    return cl.CommandQueue(lasting_context([device]))


def launch(source, items, *arrays):
    """Runs the kernel `test` on copies of the arrays and returns them. Building must give no warning."""
    context = queue().context
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        program = cl.Program(context, "#pragma OPENCL FP_CONTRACT OFF\n" + source)
        program.build(["-cl-std=CL1.2", "-cl-fp32-correctly-rounded-divide-sqrt"])
    log = program.get_build_info(queue().device, cl.program_build_info.LOG)
    assert ON_GPU or "warning" not in log, log

    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(context, flags, hostbuf=array) for array in arrays]
    cl.Kernel(program, "test")(queue(), (items,), (1,), *buffers)
    results = [np.empty_like(array) for array in arrays]
    for result, buffer in zip(results, buffers, strict=True):
        cl.enqueue_copy(queue(), result, buffer)
    return results


def evaluate(cases, target, width):
    """The result of each case, from one kernel whose operands and results all lie in one buffer."""
    speller = Speller(target)
    chunks, lines, places = [], [], []

    def place(array):
        offset = sum(chunk.size for chunk in chunks)
        chunks.append(np.resize(array, -(-array.size // 128) * 128).view(np.uint8))
        return offset, f"((__global {speller.storage(array.dtype)} *)(memory + {offset}))"

    for number, case in enumerate(cases):
        size = max(operand.size for operand in case.operands)
        aligned = number % 2 == 0
        lines.append(f"if (i < {size}) {{")
        args = []
        for name, operand in zip("abc", case.operands, strict=False):
            if operand.ndim == 0:
                args.append(speller.splat(speller.literal(operand, operand.dtype), operand.dtype, width))
                continue
            value = speller.load(place(operand)[1], "i", operand.dtype, width, aligned)
            lines.append(f"    {speller.ctype(operand.dtype, width)} {name} = {value};")
            args.append(name)
        dtypes = [operand.dtype for operand in case.operands]
        value = speller.operation(case.op, args, dtypes, case.result, width)
        lines.append(f"    {speller.ctype(case.result, width)} r = {value};")
        # Storing would round a float16 and hide a register that was left unrounded.
        stored = np.dtype(np.float32) if case.result == np.float16 else case.result
        offset, pointer = place(np.zeros(size, stored))
        lines.append(f"    {speller.store(pointer, 'i', 'r', stored, width, aligned)}\n}}")
        places.append((offset, size, stored))

    body = "\n".join([f"int i = get_global_id(0) * {width};", *lines])
    source = f"{speller.preamble()}__kernel void test(__global uchar *memory) {{\n{body}\n}}"
    items = -(-max(size for _, size, _ in places) // width)
    (memory,) = launch(source, items, np.concatenate(chunks))
    return [np.frombuffer(memory, dtype, size, offset) for offset, size, dtype in places]


def ulps(actual, exact, dtype):
    """The error in units of the dtype's last place; infinite where a special value or its sign is wrong."""
    info = np.finfo(dtype)
    with np.errstate(all="ignore"):
        rounded = exact.astype(dtype)
        exponent = np.maximum(np.frexp(exact)[1] - 1, info.minexp)
        error = np.abs(actual.astype(exact.dtype) - exact) / np.ldexp(
            exact.dtype.type(1), exponent - info.nmant
        )
    same = (actual == rounded) & (np.signbit(actual) == np.signbit(rounded))
    same |= np.isnan(actual) & np.isnan(exact)
    special = ~np.isfinite(rounded) | ~np.isfinite(actual) | (exact == 0)
    return np.where(special, np.where(same, 0, np.inf), error).astype(np.float64)
