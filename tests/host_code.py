"""A small PyOpenCL program's kernels and buffers, for the tests of `capture` and `fusing`."""

import functools
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
from contexts import lasting_program

N = 256
FLAGS = cl.mem_flags
SOURCE = """
typedef struct { float gain; int shift; } Settings;
__kernel void scale(__global const float *x, __global float *y, float s) {
    int i = get_global_id(0);
    y[i] = x[i] * s;
}
__kernel void add(__global const float *x, __global const float *y, __global float *z, int n) {
    int i = get_global_id(0);
    if (i < n) z[i] = x[i] + y[i] + BIAS;
}
__kernel void gather(__global const float *x, __global const int *at, __global float *y) {
    y[get_global_id(0)] = x[at[get_global_id(0)]];
}
__kernel void reverse(__global const float *x, __global float *y, __local float *tile) {
    tile[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)];
}
__kernel void cube(__global float *y, Settings settings, float4 steps, __global const float *absent) {
    size_t x = get_global_id(0), row = get_global_id(1), slice = get_global_id(2);
    y[(slice * 8 + row) * 8 + x] += settings.gain * x + steps.y * row + settings.shift * slice;
}
__kernel void sample(__read_only image2d_t image, sampler_t sampler, __global float *y) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    y[at.y * 16 + at.x] = read_imagef(image, sampler, at + (int2)(1, 0)).x;
}
__kernel void fetch(__read_only image1d_buffer_t image, __global float *y) {
    y[get_global_id(0)] = read_imagef(image, (int)get_global_id(0)).x;
}
__kernel void paint(__global const float *x, __write_only image2d_t image) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(image, at, (float4)(x[at.y * 16 + at.x]));
}
"""


@functools.cache
def _built():
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    return context, cl.CommandQueue(context), lasting_program(context, SOURCE).build("-D BIAS=1")


_parts = []


def sub_buffer(buffer, start, nbytes):
    """A sub-buffer that is never released. PoCL 7.1 may use one after freeing it, and then aborts."""
    _parts.append(buffer.get_sub_region(start, nbytes))
    return _parts[-1]


def numbers(seed):
    """Small whole numbers, so that every result is exact."""
    return np.random.default_rng(seed).integers(-8, 8, N).astype(np.float32)


class Host:
    """Fresh kernels, and the buffers `a`, `b`, `tmp` and `out`, which hold `numbers(0)` to `numbers(3)`."""

    def __init__(self):
        self.context, self.queue, self.program = _built()
        self.kernels = SimpleNamespace(**{each.function_name: each for each in self.program.all_kernels()})
        self.buffers = self.a, self.b, self.tmp, self.out = [self.buffer(numbers(seed)) for seed in range(4)]

    def buffer(self, array, flags=FLAGS.COPY_HOST_PTR):
        return cl.Buffer(self.context, flags, hostbuf=array)

    def image(self, array):
        form = cl.ImageFormat(cl.channel_order.R, cl.channel_type.FLOAT)
        return cl.create_image(self.context, FLAGS.COPY_HOST_PTR, form, (16, 16), hostbuf=array)

    def scale(self, x, y, s=2, size=N, queue=None, **options):
        return self.kernels.scale(queue or self.queue, (size,), None, x, y, np.float32(s), **options)

    def add(self, x, y, z, n=N, queue=None, **options):
        return self.kernels.add(queue or self.queue, (N,), None, x, y, z, np.int32(n), **options)

    def chain(self, s=2, n=N):
        """`out = a * s + b + 1`, through `tmp`."""
        self.scale(self.a, self.tmp, s)
        return self.add(self.tmp, self.b, self.out, n)

    def read(self, buffer, queue=None, **options):
        host = np.empty(buffer.size // 4, np.float32)
        cl.enqueue_copy(queue or self.queue, host, buffer, **options)
        return host

    def contents(self):
        return [self.read(buffer).tobytes() for buffer in self.buffers]

    def reset(self):
        for seed, buffer in enumerate(self.buffers):
            cl.enqueue_copy(self.queue, buffer, numbers(seed))


def chained(s=2):
    return numbers(0) * s + numbers(1) + 1
