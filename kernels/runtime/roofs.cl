// Microbenchmarks. V is the vector type, and a work-item takes RUN vectors that lie STRIDE apart.
#define EACH(i) \
    for (size_t turn = 0, i = get_group_id(0) * RUN * STRIDE + get_local_id(0); turn < RUN; turn++, i += STRIDE)

__kernel WIDE void copy(__global const V *restrict a, __global const V *restrict b, __global V *restrict c) {
    EACH(i) PAST_CACHE(a[i], c + i);
}

__kernel WIDE void triad(__global const V *restrict a, __global const V *restrict b, __global V *restrict c) {
    EACH(i) PAST_CACHE(a[i] + 0.5f * b[i], c + i);
}

__kernel WIDE void update(__global const V *restrict a, __global const V *restrict b, __global V *restrict c) {
    EACH(i) c[i] += a[i];
}

// Each turn starts elsewhere, so that no compiler can keep what it has read in registers. The mask is an
// argument, or one could unroll the turns and see that they repeat.
#define LOAD(n) x##n += from[(at + n) * STRIDE];
__kernel WIDE void reread(__global const V *restrict a, __global V *restrict out, const int turns, const int mask) {
    V x0 = 0, x1 = 0, x2 = 0, x3 = 0, x4 = 0, x5 = 0, x6 = 0, x7 = 0;
    for (int turn = 0; turn < turns; turn++) {
        __global const V *from = a + get_local_id(0) + ((turn + get_group_id(0)) & mask) * STRIDE;
        for (int at = 0; at < NEAR; at += 8) { LOAD(0) LOAD(1) LOAD(2) LOAD(3) LOAD(4) LOAD(5) LOAD(6) LOAD(7) }
    }
    out[get_global_id(0)] = x0 + x1 + x2 + x3 + x4 + x5 + x6 + x7;
}

// Twelve independent chains hide the latency of the multiply-adds.
#define CHAINS(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11)
#define START(n) T x##n = (T)(get_global_id(0) + n);
#define STEP(n) x##n = x##n * factor + factor;
#define SUM(n) total += x##n;
#define PEAK(name) \
    __kernel WIDE void name(__global T *out, const float given, const int turns) { \
        const T factor = given; \
        T total = 0; \
        CHAINS(START) \
        for (int turn = 0; turn < turns; turn += 4) { CHAINS(STEP) CHAINS(STEP) CHAINS(STEP) CHAINS(STEP) } \
        CHAINS(SUM) \
        out[get_global_id(0)] = total; \
    }

#define T SINGLE
PEAK(peak_float32)
#undef T

#ifdef DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define T DOUBLE
PEAK(peak_float64)
#endif

#ifdef TENSOR_CORES
#define TILE(n) float a##n = 0, b##n = 0, c##n = 0, d##n = 0;
#define MULTIPLY(n) \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 " \
        "{%0, %1, %2, %3}, {%4, %4, %4, %4}, {%4, %4}, {%0, %1, %2, %3};" \
        : "+f"(a##n), "+f"(b##n), "+f"(c##n), "+f"(d##n) : "r"(as_uint(given)));
#define GATHER(n) total += a##n + b##n + c##n + d##n;
__kernel void peak_float16(__global float *out, const float given, const int turns) {
    float total = 0;
    CHAINS(TILE)
    for (int turn = 0; turn < turns; turn++) { CHAINS(MULTIPLY) }
    CHAINS(GATHER)
    out[get_global_id(0)] = total;
}
#endif
