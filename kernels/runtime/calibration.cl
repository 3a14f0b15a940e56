// The microbenchmarks behind predictions. V is the vector of a memory access, and WIDTH its lanes. Every
// kernel takes the same arguments. A work-item takes `turns` vectors that lie LOCAL apart.
#define KERNEL(name) \
    __kernel __attribute__((reqd_work_group_size(LOCAL, 1, 1))) void name( \
        __global V *restrict a, __global V *restrict b, __global V *restrict c, const int turns, const uint n)
#define ITEM ((uint)get_local_id(0))
// PoCL puts barriers into loops that it takes for uniform. Behind this test, which never holds, it does not.
#if LOCAL == 1
#define BEGIN if (get_global_id(0) > 0x7fffffff) return;
#else
#define BEGIN
#endif
#define TURNS for (int turn = 0; turn < turns; turn++)
#define EIGHT(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define KEEP(T, total) ((__global T *)c)[get_global_id(0)] = total;

// Streams. Work-groups wrap around after `n` of them, so that one launch can pass over the arrays many times.
#define EACH(i) \
    for (size_t turn = 0, i = (size_t)((uint)get_group_id(0) % n) * turns * LOCAL + ITEM; turn < turns; \
         turn++, i += LOCAL)

#if defined(__clang__) && defined(__x86_64__)
#define PAST_CACHE(value, p) __builtin_nontemporal_store(value, p)
#define AHEAD(p) __builtin_prefetch((const void *)((size_t)(p) + 4096));
#else
#define PAST_CACHE(value, p) *(p) = (value)
#define AHEAD(p)
#endif

KERNEL(triad) { BEGIN EACH(i) c[i] = a[i] + 0.5f * b[i]; }

KERNEL(streamed) { BEGIN EACH(i) { AHEAD(a + i) AHEAD(b + i) PAST_CACHE(a[i] + 0.5f * b[i], c + i); } }

// The same with eight multiply-adds for each of ROUNDS, on arrays that are large or in the nearest cache.
#define SEED(k) V x##k = y + (float)k;
#define MIX(k) x##k = x##k * z + y;
#define MIXED(name, place, store) \
    KERNEL(name) { \
        BEGIN EACH(each) { \
            const size_t i = place; \
            AHEAD(a + i) AHEAD(b + i) \
            const V y = a[i], z = b[i]; \
            EIGHT(SEED) \
            _Pragma("unroll") for (int round = 0; round < ROUNDS; round++) { EIGHT(MIX) } \
            store(((x0 + x1) + (x2 + x3)) + ((x4 + x5) + (x6 + x7)), c + i); \
        } \
    }
#define PLAINLY(value, p) *(p) = (value)
MIXED(mixed, each, PAST_CACHE)
MIXED(mixed_near, (each & 63) + 1024 * (get_group_id(0) % 256), PLAINLY)

// Eight accesses in each turn, within a few kilobytes. The mask `n` hides from the compiler that they repeat.
#define NEAR(k) ((size_t)((((uint)turn * 8 * LOCAL) & n) + ITEM) + k * LOCAL)
#define ZERO(k) V x##k = 0;
#define TOTAL KEEP(V, x0 + x1 + x2 + x3 + x4 + x5 + x6 + x7)
#define LOAD(k) x##k += a[NEAR(k)];
KERNEL(load) { BEGIN EIGHT(ZERO) TURNS { EIGHT(LOAD) } TOTAL }

#define STORE(k) own[NEAR(k)] = x;
KERNEL(store) {
    BEGIN
    __global V *own = c + get_group_id(0) % 256 * 1024;
    V x = a[0];
    TURNS { EIGHT(STORE) x += 1.0f; }
}

#define ELEMENT(k) ((__global const float *)a)[NEAR(k) * 17]
#define PICK(k) x##k += (V)(LANES(ELEMENT, 16 * k));
KERNEL(lane) { BEGIN EIGHT(ZERO) TURNS { PICK(0) PICK(1) } TOTAL }

#define SHARED(k) x##k += shared[NEAR(k)];
KERNEL(local_load) {
    __local V shared[16 * LOCAL];
    for (int k = 0; k < 16; k++) shared[k * LOCAL + ITEM] = a[k * LOCAL + ITEM];
    barrier(CLK_LOCAL_MEM_FENCE);
    EIGHT(ZERO) TURNS { EIGHT(SHARED) } TOTAL
}

// A table of `n` elements, at places that no prefetcher foresees.
#define FETCH(k) x##k += ((__global const float *)a)[(ulong)(at * (2654435761u + k * 374761394u)) * n >> 32];
#define NOTHING(k) float x##k = 0;
KERNEL(gather) {
    BEGIN
    uint at = (get_global_id(0) + 1) * 2654435761u + as_uint(((__global float *)c)[get_global_id(0)]);
    EIGHT(NOTHING) TURNS { at = at * 1664525u + 1013904223u; EIGHT(FETCH) }
    KEEP(uint, at + (x0 + x1 + x2 + x3 + x4 + x5 + x6 + x7 < 0))
}

KERNEL(atomic) {
    BEGIN
    uint at = (get_global_id(0) + 1) * 2654435761u;
    TURNS { at = at * 1664525u + 1013904223u; atomic_add((__global int *)c + ((ulong)at * n >> 32), 1); }
}

KERNEL(barriers) {
    __local float shared[LOCAL];
    float x = a[0].x;
    TURNS { shared[ITEM] = x; barrier(CLK_LOCAL_MEM_FENCE); x += shared[LOCAL - 1 - ITEM]; barrier(CLK_LOCAL_MEM_FENCE); }
    KEEP(float, x)
}

// An inner product as people write one. A turn has ten operations, as the analysis of users' kernels counts.
KERNEL(scalar) {
    BEGIN
    __global const float *left = (__global const float *)a, *right = (__global const float *)b;
    float sum = 0;
    TURNS sum += left[turn & n] * right[(turn & n) + ITEM];
    KEEP(float, sum)
}

#define AGAIN(k) x = x * y + y;
KERNEL(dependent) { BEGIN float x = a[0].x, y = b[0].x; TURNS { EIGHT(AGAIN) } KEEP(float, x) }

// An operation on `x` and `y`, as the code generator spells it. The turns do not wait for each other.
#define DEAR(name, T, ramp, operation) \
    KERNEL(name) { \
        BEGIN \
        const T y = (T)(a[0].x) + ramp, step = y * (T)(1e-9f); \
        T x = y, total = 0; \
        TURNS { total += operation; x += step; } \
        KEEP(T, total) \
    }
