// Microbenchmarks. V is the vector type, and a work-item takes RUN vectors that lie STRIDE apart.
#define EACH(i) \
    for (size_t turn = 0, i = get_group_id(0) * RUN * STRIDE + get_local_id(0); turn < RUN; turn++, i += STRIDE)

#if defined(__clang__) && defined(__x86_64__)
#define PAST_CACHE(value, p) __builtin_nontemporal_store(value, p)
#else
#define PAST_CACHE(value, p) *(p) = (value)
#endif

__kernel void copy(__global const V *restrict a, __global const V *restrict b, __global V *restrict c) {
    EACH(i) PAST_CACHE(a[i], c + i);
}

__kernel void triad(__global const V *restrict a, __global const V *restrict b, __global V *restrict c) {
    EACH(i) PAST_CACHE(a[i] + 0.5f * b[i], c + i);
}

__kernel void update(__global const V *restrict a, __global const V *restrict b, __global V *restrict c) {
    EACH(i) c[i] += a[i];
}

// Twelve independent chains hide the latency of the multiply-adds.
#define CHAINS(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11)
#define START(n) T x##n = (T)(get_global_id(0) + n);
#define STEP(n) x##n = x##n * factor + factor;
#define SUM(n) total += x##n;
#define PEAK(name) \
    __kernel void name(__global T *out, const float given, const int turns) { \
        const T factor = given; \
        T total = 0; \
        CHAINS(START) \
        for (int turn = 0; turn < turns; turn += 4) { CHAINS(STEP) CHAINS(STEP) CHAINS(STEP) CHAINS(STEP) } \
        CHAINS(SUM) \
        out[get_global_id(0)] = total; \
    }

#define T SINGLE
PEAK(float32)
#undef T

#ifdef DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define T DOUBLE
PEAK(float64)
#endif
