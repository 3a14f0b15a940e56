"""Small PyOpenCL programs, captured."""

import functools

import numpy as np
import pyopencl as cl
from contexts import lasting_context, lasting_program

import fusion_kernels as fk

N = 1024
SOURCE = """
#define I get_global_id(0)
__kernel void scale(__global const int *x, __global int *tmp, int factor) { tmp[I] = x[I] * factor; }
__kernel void shift(__global const int *tmp, __global int *y, int n) { if (I < n) y[I] = tmp[I] + 1; }
__kernel void bump(__global int *x) { x[I] += 3; }
__kernel void pick(__global const int *x, __global const int *index, __global int *y) { y[I] = x[index[I]]; }
"""


def cpus():
    found = (device for platform in cl.get_platforms() for device in platform.get_devices())
    return [device for device in found if device.type & cl.device_type.CPU]


@functools.cache
def users_queue():
    return cl.CommandQueue(lasting_context(cpus()[:1]))


@functools.cache
def kernels(source=SOURCE, options=""):
    program = lasting_program(users_queue().context, source).build(options)
    return {kernel.function_name: kernel for kernel in program.all_kernels()}


def buffer(values, flags=cl.mem_flags.READ_WRITE):
    return cl.Buffer(users_queue().context, flags | cl.mem_flags.COPY_HOST_PTR, hostbuf=values)


def contents(memory, dtype=np.int32):
    host = np.empty(memory.size // np.dtype(dtype).itemsize, dtype)
    cl.enqueue_copy(users_queue(), host, memory)
    return host


def numbers(n=N):
    return np.arange(n, dtype=np.int32)


def other_device(graph):
    return next(device for device in fk.devices() if device != graph.device)


def scale_and_shift(n=N, temporary=True):
    """y = 5 x + 1, by way of tmp. Returns the graph, x, tmp and y."""
    x, tmp, y = (buffer(numbers(n)) for _ in range(3))
    with fk.capture() as recording:
        kernels()["scale"](users_queue(), (n,), None, x, tmp, np.int32(5))
        kernels()["shift"](users_queue(), (n,), None, tmp, y, np.int32(n))
    return recording.graph(temporaries=[tmp] if temporary else []), x, tmp, y


def bump_and_pick(places, source=SOURCE):
    """x += 3, then y = x[index]."""
    x, y, index = buffer(numbers(places.size)), buffer(numbers(places.size)), buffer(places)
    with fk.capture() as recording:
        kernels(source)["bump"](users_queue(), places.shape, None, x)
        kernels(source)["pick"](users_queue(), places.shape, None, x, index, y)
    return recording.graph()
