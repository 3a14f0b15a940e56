"""One iteration of conjugate gradients with PyOpenCL, on a sparse matrix. No scalar leaves the device."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from .workload import Array, Shape, Workload, normal

GROUP = 128

SOURCE = """
float group_sum(float value, __local float *scratch)
{
    int id = get_local_id(0);
    scratch[id] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = GROUP / 2; step > 0; step /= 2) {
        if (id < step)
            scratch[id] += scratch[id + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    return scratch[0];
}

__kernel void spmv(__global const int *starts, __global const int *columns, __global const float *values,
                   __global const float *p, __global float *ap, int n)
{
    int row = get_global_id(0);
    if (row >= n)
        return;
    float sum = 0.0f;
    for (int k = starts[row]; k < starts[row + 1]; k++)
        sum += values[k] * p[columns[k]];
    ap[row] = sum;
}

__kernel void dot_partial(__global const float *a, __global const float *b, __global float *partial,
                          __local float *scratch, int n)
{
    int i = get_global_id(0);
    float sum = group_sum(i < n ? a[i] * b[i] : 0.0f, scratch);
    if (get_local_id(0) == 0)
        partial[get_group_id(0)] = sum;
}

__kernel void dot_finish(__global const float *partial, __global float *total, __local float *scratch, int n)
{
    float sum = 0.0f;
    for (int i = get_local_id(0); i < n; i += GROUP)
        sum += partial[i];
    sum = group_sum(sum, scratch);
    if (get_local_id(0) == 0)
        *total = sum;
}

__kernel void divide(__global const float *numerator, __global const float *denominator,
                     __global float *ratio)
{
    *ratio = *denominator != 0.0f ? *numerator / *denominator : 0.0f;
}

__kernel void axpy(float sign, __global const float *alpha, __global const float *x, __global float *y, int n)
{
    int i = get_global_id(0);
    if (i < n)
        y[i] += sign * *alpha * x[i];
}

__kernel void xpay(__global const float *x, __global const float *beta, __global float *y, int n)
{
    int i = get_global_id(0);
    if (i < n)
        y[i] = x[i] + *beta * y[i];
}
"""


class ConjugateGradient:
    """Solves `A x = b`, for a symmetric positive definite matrix in compressed rows."""

    def __init__(
        self,
        queue: cl.CommandQueue,
        starts: NDArray[np.int32],
        columns: NDArray[np.int32],
        values: Array,
        b: Array,
    ) -> None:
        self.queue, self.b, self.n = queue, b, len(b)
        self.groups = -(-self.n // GROUP)
        context, flags = queue.context, cl.mem_flags
        program = self._program = cl.Program(context, SOURCE).build([f"-DGROUP={GROUP}"])
        self.spmv, self.axpy, self.xpay = program.spmv, program.axpy, program.xpay
        self.dot_partial, self.dot_finish, self.divide = (
            program.dot_partial,
            program.dot_finish,
            program.divide,
        )
        self.spmv.set_scalar_arg_dtypes([None, None, None, None, None, np.int32])
        self.dot_partial.set_scalar_arg_dtypes([None, None, None, None, np.int32])
        self.dot_finish.set_scalar_arg_dtypes([None, None, None, np.int32])
        self.axpy.set_scalar_arg_dtypes([np.float32, None, None, None, np.int32])
        self.xpay.set_scalar_arg_dtypes([None, None, None, np.int32])

        def floats(count: int) -> cl.Buffer:
            return cl.Buffer(context, flags.READ_WRITE, 4 * count)

        self.matrix = [
            cl.Buffer(context, flags.READ_ONLY | flags.COPY_HOST_PTR, hostbuf=part)
            for part in (starts, columns, values)
        ]
        self.x, self.r, self.p, self.ap = (floats(self.n) for _ in range(4))
        self.rr, self.rr_next, self.pap, self.alpha, self.beta = (floats(1) for _ in range(5))
        self.result = self.x
        self.partial = floats(self.groups)
        self.scratch = cl.LocalMemory(4 * GROUP)
        self.temporaries = [self.ap, self.partial, self.pap, self.alpha, self.rr_next, self.beta]

    def upload(self) -> None:
        """Start from `x = 0`."""
        cl.enqueue_copy(self.queue, self.x, np.zeros_like(self.b))
        cl.enqueue_copy(self.queue, self.r, self.b)
        cl.enqueue_copy(self.queue, self.p, self.b)
        self.dot(self.r, self.r, self.rr)

    def dot(self, a: cl.Buffer, b: cl.Buffer, total: cl.Buffer) -> None:
        self.dot_partial(
            self.queue, (self.groups * GROUP,), (GROUP,), a, b, self.partial, self.scratch, self.n
        )
        self.dot_finish(self.queue, (GROUP,), (GROUP,), self.partial, total, self.scratch, self.groups)

    def enqueue(self) -> None:
        queue, size, group = self.queue, (self.groups * GROUP,), (GROUP,)
        self.spmv(queue, size, group, *self.matrix, self.p, self.ap, self.n)
        self.dot(self.p, self.ap, self.pap)
        self.divide(queue, (1,), None, self.rr, self.pap, self.alpha)
        self.axpy(queue, size, group, 1.0, self.alpha, self.p, self.x, self.n)
        self.axpy(queue, size, group, -1.0, self.alpha, self.ap, self.r, self.n)
        self.dot(self.r, self.r, self.rr_next)
        self.divide(queue, (1,), None, self.rr_next, self.rr, self.beta)
        self.xpay(queue, size, group, self.r, self.beta, self.p, self.n)
        cl.enqueue_copy(queue, self.rr, self.rr_next)

    def download(self) -> Array:
        x = np.empty_like(self.b)
        cl.enqueue_copy(self.queue, x, self.x)
        return x


def make_arguments(rng: np.random.Generator, shape: Shape) -> tuple[Any, ...]:
    """Poisson's equation on a grid, by the five-point stencil."""
    points = np.arange(shape[0] * shape[1], dtype=np.int32).reshape(shape)
    around = np.pad(points, 1, constant_values=-1)
    stencil = (around[:-2, 1:-1], around[1:-1, :-2], points, around[1:-1, 2:], around[2:, 1:-1])
    columns = np.stack(stencil, axis=-1).reshape(-1, 5)
    values = np.broadcast_to(np.array([-1, -1, 4, -1, -1], np.float32), columns.shape)
    inside = columns >= 0
    starts = np.concatenate(([0], inside.sum(axis=1).cumsum())).astype(np.int32)
    return starts, columns[inside], values[inside], normal(rng, (points.size,))


WORKLOAD = Workload(
    name="conjugate_gradient",
    title="Conjugate gradients (OpenCL)",
    description=(
        "One iteration, in hand-written kernels. Select everything to see why a dot product ends a kernel, "
        "then fuse what lies between. The sparse product's flops are unknown, since they depend on the data."
    ),
    function=ConjugateGradient,
    shapes={"small": (60, 70), "default": (512, 512), "large": (2048, 2048)},
    make_arguments=make_arguments,
    kind="opencl",
)
