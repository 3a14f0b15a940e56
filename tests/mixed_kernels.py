"""Hand-written kernels for NumPy functions to call. They share one program, and so one build."""

from functools import cache

import fusion_kernels as fk

SOURCE = """
#define ID get_global_id(0)
__kernel void twice(__global const float *x, __global float *y) { y[ID] = 2 * x[ID]; }
__kernel void bump(__global float *x, float by) { x[ID] += by; }
__kernel void axpy(float a, __global const float *x, __global float *y, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] += a * x[i];
}
__kernel void plus(__global float *x, __global float *y, __global float *z) { z[ID] = x[ID] + y[ID]; }
__kernel void swap(__global float *x, __global float *y) {
    float kept = x[ID];
    x[ID] = y[ID];
    y[ID] = kept + 1;
}
__kernel void evens(__global const float *x, __global float *y) { if (ID % 2 == 0) y[ID] = x[ID]; }
__kernel void positives(__global const float *x, __global float *y) { if (x[ID] > 0) y[ID] = x[ID]; }
__kernel void split(__global const float *x, __global float *low, __global float *high) {
    low[ID] = fmin(x[ID], 0);
    high[ID] = fmax(x[ID], 0);
}
__kernel void blur(__global const float *x, __global float *y, int n) {
    int i = get_global_id(0);
    y[i] = x[max(i - 1, 0)] + 2 * x[i] + x[min(i + 1, n - 1)];
}
__kernel void ramp(__global const float *x, __global float *y, int width) {
    int column = get_global_id(0), row = get_global_id(1);
    y[row * width + column] = x[row * width + column] + row - column;
}
__kernel void mirror(__global const float *x, __global float *y, __local float *tile) {
    tile[get_local_id(0)] = x[ID];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[ID] = tile[get_local_size(0) - 1 - get_local_id(0)];
}
__kernel void product(__global const float *a, __global const float *b, __global float *c, int n) {
    __local float left[4][4], right[4][4];
    int column = get_global_id(0), row = get_global_id(1), x = get_local_id(0), y = get_local_id(1);
    float sum = 0;
    for (int start = 0; start < n; start += 4) {
        left[y][x] = a[row * n + start + x];
        right[y][x] = b[(start + y) * n + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 4; k++) sum += left[y][k] * right[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[row * n + column] = sum;
}
__kernel void quads(__global const float4 *x, __global float4 *y, float4 by) { y[ID] = x[ID].wzyx * by; }
__kernel void label(__global int *y, int tag, uchar small) { y[ID] = tag + small; }
__kernel void scaled(__constant float *by, __global float *x) { x[ID] *= by[0]; }
__kernel void optional(__global const float *x, __global float *y) { y[ID] = x ? x[ID] : 7; }
__kernel void tangled(__global const float *x, __global float *y) {
    int turns = 0;
again:
    y[ID] += x[ID];
    if (++turns < 3) goto again;
}
"""


class _Kernels:
    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return _kernel(name)


@cache
def _kernel(name):
    return fk.kernel(SOURCE, name)


k = _Kernels()


def assert_owns_its_memory(graph):
    """What `graph.node` promises of the operands and the results of launches."""

    def behind(name):
        while graph[name].op == "reshape":
            name = graph[name].inputs[0]
        return graph[name]

    finals = {name: behind(final).name for name, final in graph.writes}
    following = {old: result for result, old in graph.overwritten.items()}
    assert len(following) == len(graph.overwritten)
    for launch in (node for node in graph.nodes if node.op == "launch"):
        operands = [behind(name) for name in launch.inputs]
        assert not {node.op for node in operands} & {"slice", "transpose", "broadcast", "launch"}
        assert len({graph.memory[node.name] for node in operands}) == len(operands)
    for old, result in following.items():
        assert graph[old].op != "constant"
        assert old not in graph.results
        assert all(graph.position[r] <= graph.position[graph.maker[result]] for r in graph.readers[old])
        if graph[old].op == "input":
            last = result
            while last in following:
                last = following[last]
            assert finals[old] == last
    assert all(node.name in following for node in graph.nodes if node.op == "empty")
