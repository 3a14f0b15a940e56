"""PyOpenCL scripts, as a user would write them, for the tests of the app."""

MARKUP = "<img src=x onerror=console.error(1)>"

_START = f'''
import sys
import numpy as np
import pyopencl as cl

SOURCE = """
__kernel void square(__global const float *a, __global float *tmp)
{{
    tmp[get_global_id(0)] = a[get_global_id(0)] * a[get_global_id(0)]; // {MARKUP}
}}

__kernel void add_one(__global const float *tmp, __global float *out)
{{
    out[get_global_id(0)] = tmp[get_global_id(0)] + 1.0f;
}}

__kernel void pick(__global const float *out, __global const int *index, __global float *picked)
{{
    int i = get_global_id(0);
    float sum = 0.0f;
    for (int k = 0; k <= index[i] % 2; k++)
        sum += out[index[i]]; // {MARKUP}
    picked[i] = sum;
}}
"""
N = 4096
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
program = cl.Program(context, SOURCE).build()
square, add_one, pick = program.square, program.add_one, program.pick
order = np.arange(N, dtype=np.int32)[:: -1 if "--reverse" in sys.argv else 1].copy()
flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
a = cl.Buffer(context, flags, hostbuf=np.linspace(0, 1, N, dtype=np.float32))
index = cl.Buffer(context, flags, hostbuf=order)
tmp, out, picked = (cl.Buffer(context, flags, hostbuf=np.zeros(N, np.float32)) for _ in range(3))
result = np.empty(N, np.float32)
'''

CHAIN = f"""{_START}
if __name__ == "__main__":
    square(queue, (N,), (64,), a, tmp)
    add_one(queue, (N,), (64,), tmp, out)
    pick(queue, (N,), (64,), out, index, picked)
    cl.enqueue_copy(queue, result, picked)
    sys.exit(0)
"""
"""`pick` reads through an index. That is its own element, unless the script is given `--reverse`."""

LOOP = f"""{_START}
for step in range(int(sys.argv[1])):
    square(queue, (N,), None, a, tmp)
    add_one(queue, (N,), None, tmp, out)
    if "--read" in sys.argv:
        cl.enqueue_copy(queue, result, out)
"""
