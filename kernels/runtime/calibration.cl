// The microbenchmarks behind predictions. V is the vector of a memory access, and LOCAL the size of a
// work-group. Every kernel takes the same arguments, and has a loop of `turns`.
#define KERNEL(name) \
    __kernel WIDE __attribute__((reqd_work_group_size(LOCAL, 1, 1))) void time_##name( \
        __global V *restrict a, __global V *restrict b, __global V *restrict c, const int turns, const uint n)
#define ITEM ((uint)get_local_id(0))
// PoCL puts barriers into loops that it takes for uniform. Behind this test, which never holds, it does not.
#if LOCAL == 1
#define BEGIN if (get_global_id(0) > 0x7fffffff) return;
#else
#define BEGIN
#endif
#define FLOATS(array) ((__global const float *)array)
#define TURNS for (int turn = 0; turn < turns; turn++)
#define EIGHT(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define KEEP(T, total) ((__global T *)c)[get_global_id(0)] = total;

// Streams. Work-groups wrap around after `n` of them, so that one launch can pass over the arrays many times.
#define EACH(i) \
    for (size_t turn = 0, i = (size_t)((uint)get_group_id(0) % n) * turns * LOCAL + ITEM; turn < turns; \
         turn++, i += LOCAL)

KERNEL(triad) { BEGIN EACH(i) c[i] = a[i] + 0.5f * b[i]; }

KERNEL(streamed) { BEGIN EACH(i) { AHEAD(a + i) AHEAD(b + i) PAST_CACHE(a[i] + 0.5f * b[i], c + i); } }

// The same with eight multiply-adds for each of ROUNDS, on arrays that are large or in the nearest cache.
// Most devices take about as long over so many flops as over the bytes.
#define ROUNDS 12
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

#define ELEMENT(k) FLOATS(a)[NEAR(k) * 17]
#define PICK(k) x##k += (V)(LANES(ELEMENT, 16 * k));
KERNEL(lane) { BEGIN EIGHT(ZERO) TURNS { PICK(0) PICK(1) } TOTAL }

#define SHARED(k) x##k += shared[NEAR(k)];
KERNEL(local_load) {
    __local V shared[8 * LOCAL];
    for (int k = 0; k < 8; k++) shared[k * LOCAL + ITEM] = a[k * LOCAL + ITEM];
    barrier(CLK_LOCAL_MEM_FENCE);
    EIGHT(ZERO) TURNS { EIGHT(SHARED) } TOTAL
}

// A table of `n` elements, at places that no prefetcher foresees.
#define FETCH(k) x##k += FLOATS(a)[(ulong)(at * (2654435761u + k * 374761394u)) * n >> 32];
#define NOTHING(k) float x##k = 0;
KERNEL(gather) {
    BEGIN
    uint at = (get_global_id(0) + 1) * 2654435761u + as_uint(FLOATS(c)[get_global_id(0)]);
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
    float x = a[0].s0;
    TURNS {
        shared[ITEM] = x;
        barrier(CLK_LOCAL_MEM_FENCE);
        x += shared[LOCAL - 1 - ITEM];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    KEEP(float, x)
}

// Inner products as people write them: one, whose additions wait for each other, and eight side by side. The
// analysis of users' kernels counts 10 operations for a turn of the first, and 9 for a term of the second.
KERNEL(one_product) {
    BEGIN
    float sum = 0;
    TURNS sum += FLOATS(a)[turn & n] * FLOATS(b)[(turn & n) + ITEM];
    KEEP(float, sum)
}

#define TERM(k) x##k += FLOATS(a)[k * 67 + at] * FLOATS(b)[k * 35 + at + ITEM];
KERNEL(eight_products) {
    BEGIN
    EIGHT(NOTHING) TURNS { const int at = turn & n; EIGHT(TERM) }
    KEEP(float, x0 + x1 + x2 + x3 + x4 + x5 + x6 + x7)
}

#define AGAIN(k) x = x * y + y;
KERNEL(dependent) { BEGIN float x = a[0].s0, y = b[0].s0; TURNS { EIGHT(AGAIN) } KEEP(float, x) }

// Each turn is a chain of its own. How many of them overlap shows how far ahead the processor runs.
KERNEL(chains) {
    BEGIN
    V y = b[0], total = 0;
    TURNS { V x = a[turn & n]; EIGHT(AGAIN) EIGHT(AGAIN) EIGHT(AGAIN) EIGHT(AGAIN) total += x; }
    KEEP(V, total)
}

// Twelve multiply-adds in each turn, none of which waits for another.
#define TWELVE(X) EIGHT(X) X(8) X(9) X(10) X(11)
#define START(k) x##k = y + k,
#define PLUS(k) x##k +
#define PEAK(name, T, ramp) \
    KERNEL(name) { \
        BEGIN \
        T y = (T)(a[0].s0) + ramp, TWELVE(START) z = y / 4; \
        TURNS { TWELVE(MIX) } \
        KEEP(T, TWELVE(PLUS) y) \
    }

// An operation on `x` and `y`, as the code generator spells it. With `n`, each turn needs the one before.
#define DEAR(name, T, ramp, operation) \
    KERNEL(name) { \
        BEGIN \
        const T y = (T)(a[0].s0) + ramp, step = y * (T)(1e-9f); \
        T x = y, total = 0; \
        if (n) TURNS x = (operation) * step + y; \
        else TURNS { total += operation; x += step; } \
        KEEP(T, total + x) \
    }
