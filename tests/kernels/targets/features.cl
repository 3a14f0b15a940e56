// Corners of OpenCL C. Every kernel reads 16 floats and 16 ints for each work-item, and writes up to 64 words.

#define KERNEL(name) __kernel void name(__global uint *out, __global const float *f, __global const int *n)
#define BEGIN int id = get_global_id(0); out += 64 * id; f += 16 * id; n += 16 * id
#define PUT(x) (*out++ = (uint)(x))
#define BITS(x) (*out++ = as_uint((float)(x)))
#define WIDE(x) do { ulong w = (x); PUT(w); PUT(w >> 32); } while (0)
#define BITS4(v) do { float4 w = (v); BITS(w.x); BITS(w.y); BITS(w.z); BITS(w.w); } while (0)
#define APPLY(a, op, b) a op b
#define LANE(v, i) v.s##i
#define TURN(v) v.wzyx
#define FOREVER for (;;)
#define UNTIL(c) for (; !(c);)
#define STEPPING(s) for (;; s)
#define FROM(s) for (s;;)

KERNEL(operators) {
    BEGIN;
    int a = n[0], b = n[1] | 1, c = n[2];
    PUT(a - (b - c)); PUT(a / (b * 3)); PUT(a * (c / b)); PUT(a % b * 2); PUT(- -a); PUT(a - -b); PUT(+ +a);
    PUT(a & b == c); PUT((a & b) == c); PUT(a << 2 + 1); PUT((a << 2) + 1); PUT(a ^ b | c & 12);
    PUT((a < b) < c); PUT(a < (b < c)); PUT(!a == b); PUT(!(a == b)); PUT(a > 0 || b > 0 && c > 0);
    PUT((a > 0 || b > 0) && c > 0); PUT((a > 0 ? b : c) > 0 ? 1 : 2); PUT(a > 0 ? b > 0 ? 1 : 2 : 3);
    PUT(APPLY(a, -, b)); PUT(APPLY(a, >>, 3)); PUT(APPLY(a, +=, 2)); PUT(APPLY(, ++, a)); PUT(APPLY(a, ++, ));
    PUT(a--); PUT(--a); PUT(a+++b); PUT(-(--a)); PUT((a = b, c)); PUT(a = c = 5); PUT((a += 2) * 3);
    PUT(max((a++, b), c)); PUT(2[n]); PUT(*(n + 3)); PUT(&n[5] - n); PUT(*&*n); PUT(~a); PUT(n != NULL);
    BITS(f[0] - (f[1] - f[2])); BITS(f[0] + (f[1] + f[2])); BITS(f[0] * f[1] + f[2]); BITS(f[0] / (f[1] / f[2]));
    (void)a;
}

KERNEL(conversions) {
    BEGIN;
    char c = n[0]; uchar u = n[1]; short s = n[2]; uint w = n[3]; long l = n[4]; bool t = f[0] * 0.01f;
    PUT(c + u); PUT(c < w); PUT(l < w); PUT(-u); PUT(~u); PUT(u << 9); PUT(t + t); PUT((bool)n[5]);
    WIDE(w * l); WIDE((long)(w * n[5])); WIDE((long)w * n[5]); WIDE(t ? w : c); WIDE(t ? l : w); WIDE(1L << u % 40);
    BITS(n[0] / 7); BITS(n[0] / 7.0f); BITS((float)n[0] / 7); BITS(f[0] * 0.1); BITS(f[0] * 0.1f); BITS(f[0] + 16777217);
    c += 200; PUT(c); u *= 0.5f; PUT(u); s /= w | 1; PUT(s); s >>= 1L; PUT(s); t++; PUT(t);
    float x = f[1]; x *= 0.1; BITS(x); x += l; BITS(x); x = (char)(int)x; BITS(x); x = (uchar)300; BITS(x);
    PUT(abs(c)); PUT(clz(u)); PUT(clz(u + 0)); PUT(rotate(u, (uchar)3)); PUT(add_sat(c, (char)100)); PUT(min(w, 7u));
    BITS(pow(f[2], 2)); BITS(fmax(f[2], 0)); BITS(sqrt((double)fabs(f[3]))); BITS(ldexp(f[2], c % 4));
    PUT(convert_uchar_sat_rte(f[4] * 100)); PUT(as_uchar4(n[6]).z); WIDE(as_ulong((double)f[5] / 3));
    PUT((uint)-1 > 0); PUT((int)2.9f); PUT(true + true); PUT(sizeof(c + c)); PUT(sizeof(float3) + vec_step(int3));
}

KERNEL(long_long) {
    BEGIN;
    ulong z = n[0] + 0x9E3779B97F4A7C15ULL;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL + n[1] * 3LL; WIDE(z);
    z *= 0xFF51AFD7ED558CCDULL; z ^= 1ULL << 63; WIDE(z);
    int narrow = n[2]; narrow -= 5LL; PUT(narrow); PUT(z & 0xFFFFULL);
}

KERNEL(literals) {
    BEGIN;
    BITS(0.1f); BITS(1e-45f); BITS(0x1.8p-3f); BITS(-0.0f); BITS(3.4028235e38f); BITS(1.e10f); BITS(.5);
    BITS(INFINITY); BITS(-INFINITY); BITS(NAN); BITS(HUGE_VALF); BITS(1e39f); WIDE(as_ulong(HUGE_VAL));
    WIDE(as_ulong(0.1)); WIDE(as_ulong(4.9e-324)); WIDE(as_ulong(0.1f + 0.0)); WIDE(0xFFFFFFFF + 1); WIDE(4294967295 + 1);
    WIDE(-2147483648); WIDE(0x8000000000000000 >> 1); WIDE(LONG_MIN / 2); WIDE(INT_MIN); WIDE(-1U);
    PUT(017); PUT('a'); PUT('\377'); PUT('\n'); PUT("for(;;).x\"\\??/\0\x7f\xe9"[id % 16]); PUT(__LINE__);
    enum { LOW = -2147483647 - 1, NEGATIVE = -3, NEXT };
    enum colour { RED, GREEN = 5, BLUE } colour = n[0] & 1 ? GREEN : BLUE;
    PUT(1 - NEGATIVE); PUT(-NEXT); WIDE(LOW); WIDE(colour - 6); PUT(CLK_GLOBAL_MEM_FENCE); PUT(FP_ILOGBNAN);
}

KERNEL(vectors) {
    BEGIN;
    float4 v = vload4(0, f), s = 2, b = {f[4], 1, 2, 3};
    float16 all = vload16(0, f);
    float3 t = (float3)(v.xy, n[0]);
    BITS4(TURN(v)); BITS4(TURN(TURN(v).yxwz) - v.xxyy); BITS4(all.hi.even * 2 + all.sfA03); BITS(LANE(all, c));
    v.xz = v.wy; v.hi.x += 1; b.odd = 7; t.hi.x = 4; (&b)->y *= 3; v[1] = b[2]; v[n[1] & 3] = all[n[2] & 15];
    BITS4(v); BITS4(b / s); BITS4((float4)(t, t.odd.x)); BITS4(v > b ? v : 1); BITS4(1 - (float4)(n[3]));
    BITS(((float4)(1, v.x, v.zw)).z); BITS(((float8)(v, b)).s6); BITS(((float2)((id++, v.x))).y);
    char4 c = convert_char4(vload4(1, n));
    PUT(as_uint(c << 1)); PUT(as_uint(c > (char)0)); PUT(as_uint(!c)); PUT(as_uint(c && c.yzwx)); c++; c *= (char)3;
    PUT(as_uint(-c)); PUT(any(isless(v, b))); PUT(((uint4)(n[0]) >> (uint4)(1, 2, 3, 4)).w);
    BITS4(clamp(v, 0.f, 1.f)); BITS4(shuffle(v, (uint4)(3, 1, 1, 0))); BITS(((__global const float4 *)f)[1][id & 3]);
    float whole; BITS(fract(v.x, &whole)); BITS(whole); BITS(vload_half(1, (__global const half *)n) > 0);
}

typedef struct { char tag; float3 place; short pair[2]; } Natural;
typedef struct __attribute__((packed)) { char tag; int value; short rest; } Packed;
struct Spaced { char tag; int value __attribute__((aligned(16))); char last; } __attribute__((aligned(64)));
#pragma pack(push, 2)
struct Squeezed { char tag; int value; };
#pragma pack(pop)
typedef union { int whole; float real; uchar bytes[8]; } Pun;
struct Nested { int first; union { float real; struct { short low; struct { short high; }; }; }; Packed inner; };
typedef struct { __global const float *data; int step; volatile int seen; } View;

float view_at(View view, int i) { return view.data[i * view.step]; }
Natural natural(float x) { return (Natural){.place = x, .pair[1] = 4}; }

KERNEL(structs) {
    BEGIN;
    __global const Packed *packed = (__global const Packed *)n;
    PUT(packed[1].value); PUT((packed + 2)->rest); PUT(((__global const struct Squeezed *)n)[1].value);
    PUT(((__global const struct Spaced *)n)->value); PUT(((__global const struct Spaced *)(n - 16 * id))[1].last);
    PUT(((__global const struct Nested *)n)[1].high); PUT(((__global const struct Nested *)n)[1].inner.value);
    Natural a = natural(f[0]), b; b = a; b.place.y = 3; BITS(a.place.y + b.place.y); PUT(b.pair[1] + natural(1).pair[0]);
    Pun p = {.real = f[1]}, q = {n[0]}; PUT(p.whole); PUT(q.bytes[1]);
    struct Nested nested = {.low = 1, 2, {3, n[1]}}; PUT(nested.high); BITS(nested.real); PUT(nested.inner.value);
    struct Spaced spaced = {1, 2, 3}; PUT(spaced.value + spaced.last); PUT(__builtin_offsetof(struct Spaced, last));
    View view = {f, 2}; view.seen++; BITS(view_at(view, 3) + view.seen);
    { struct Spaced { long other; } same_name = {n[2]}; PUT(same_name.other); }
    int lined[4] __attribute__((aligned(64))) = {n[0]}; PUT((size_t)lined % 64 + lined[n[1] & 3]);
}

__constant int grid[3][3] = {1, 2, 3, {4}, [2][1] = 8, 9};
__constant float sparse[] = {[4] = 1.5f, 2, [1] = -1, [4] = 7};
__constant char words[2][4] = {"ab", {"\xff" "cd"}};
__constant Packed rows[] = {1, 2, 3, {4, 5}, [3].value = 6};
__constant float4 corners[] = {(float4)(1, 2, 3, 4), {5, 6, 7, 8}, 9};
__constant int *__constant middle = &grid[1][0];
__constant float scale = 1.0f / 3;

KERNEL(tables) {
    const int three = 3;
    __constant int own[] = {three, three * 2};
    __constant float scale = 4;
    BEGIN;
    int i = id % 3, j = id / 3 % 3, zeros[5] = {}, scalar = {n[0]};
    PUT(grid[i][j]); BITS(sparse[id % 6]); PUT(words[id & 1][id / 2 % 4]); PUT(rows[id % 4].value + rows[i].rest);
    BITS4(corners[i]); PUT(middle[j + 2]); PUT(own[id & 1]); BITS(scale); PUT(zeros[i] + scalar);
    PUT(((int[]){n[1], n[2], n[3]})[i]); PUT(sizeof sparse);
    __constant int (*row)[3] = grid + 1; PUT((*row)[0] + row[1][2]);
}

KERNEL(control) {
    BEGIN;
    int i = 0, sum = 0;
    FOREVER { if (++i > 3) break; sum += i; } PUT(sum);
    UNTIL(i > 6) i++; PUT(i);
    STEPPING(i += 2) if (i > 12) break; PUT(i);
    FROM(i = 20) if (i++ > 22) break; PUT(i);
    for (i = 0;; i++) { if (i & 1) continue; if (i > 4) break; sum += n[i]; } PUT(sum);
    for (int a = 0, b = 9; a < b; a++, b--) { int a = b; sum += a; } PUT(sum);
    do { if (--i == 3) continue; sum ^= i; while (0); } while (i > 0); PUT(sum);
    #pragma unroll
    for (int k = 0; k < 3; k++)
        _Pragma("unroll 2") for (int m = 0; m < 4; m++) sum += n[k * m];
    if (n[0] > 0) if (n[1] > 0) PUT(1); else PUT(2);
    if (n[2] > 0) { if (n[3] > 0) PUT(3); } else if (n[4] > 0); else PUT(4);
    switch ((char)(id % 8 - 2)) {
        int kept;
    case -2: case 1 + 1: kept = 5; sum += kept;
    default: sum *= 3; break;
    case 0:; int late = 7; sum = late;
    case 3: { late = 1; switch (n[5] & 1) case 1: sum -= late; } break;
    case 4: ;
    }
    unused: PUT(sum);
    { int outer = sum; { int sum = outer + 1; { int outer = sum * 2; PUT(outer); } } }
    if (id & 1) return;
    PUT(99);
}

float later(float);
float __attribute__((overloadable)) twice(float x) { return 2 * x; }
int __attribute__((overloadable)) twice(int x) { return x + x + 1; }
static inline void bump(int *p) { ++*p; }
void nothing(void) {}
void forward(int *p) { bump(p); return nothing(); }
char narrowed(int x) { return x; }
float sum_of(__global const float values[], int count, float weights[2][2]) {
    float sum = 0;
    while (count--) sum += *values++ * weights[count & 1][1];
    return sum;
}
__global const int *skip(__global const int *p) { return p + 2; }
__kernel void inner(__global uint *out) { *out = 17; }

KERNEL(helpers) {
    BEGIN;
    int a = n[0], b = 0;
    float weights[2][2] = {1, 2, 3, 4};
    forward(&a); forward(&b); PUT(a + b); BITS(twice(f[0])); PUT(twice(a)); BITS(later(a)); PUT(narrowed(a));
    BITS(sum_of(f, 5, weights)); PUT(*skip(skip(n))); inner(out++);
    { int twice = 3, step = 4, length = 5, __odd = 6; PUT(twice + step + length + __odd); }
    BITS(step(0.f, f[1]));
    uint *loose = &a; PUT(*loose >> 1);
}
float later(float x) { return twice(x) / 3; }

KERNEL(cooperation) {
    __local int tile[2][4], total;
    __local float copy[16];
    BEGIN;
    int me = get_local_id(0);
    if (me == 0) total = 0;
    tile[me / 4][me % 4] = n[0];
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    atomic_add(&total, n[1]);
    event_t done = async_work_group_copy(copy, f - 16 * me, 16, 0);
    wait_group_events(1, &done);
    barrier(CLK_LOCAL_MEM_FENCE);
    volatile __local int *flat = &tile[0][0];
    PUT(flat[7 - me]); PUT(total); BITS(copy[me]); atomic_inc(out);
}

float second(const float *p) { return p ? p[1] : 0; }
const float *further(const float *p) { return p + 1; }
const int outside[] = {4, 5};

KERNEL(generic_pointers) {
    BEGIN;
    float own[3] = {f[3], f[4], f[5]}, cosine;
    const float *p = id & 1 ? f : f + 4;
    BITS(second(own)); BITS(second(further(p))); BITS(second(NULL)); BITS(*further(own)); PUT(outside[id & 1]);
    BITS(sincos(f[0], &cosine)); BITS(cosine); BITS4(vload4(1, p)); PUT(((const char *)n)[5]);
}

float fused(float a, float b, float c) { return a * b - c; }
float inside(float a, float b, float c) {
    #pragma OPENCL FP_CONTRACT OFF
    return a * b - c;
}
#if 0
#pragma OPENCL FP_CONTRACT OFF
#endif
float fused_again(float a, float b, float c) { return a * b - c; }
#pragma OPENCL FP_CONTRACT OFF

KERNEL(contraction) {
    BEGIN;
    float product = f[0] * f[1];
    BITS(f[0] * f[1] - product); BITS(fused(f[0], f[1], product)); BITS(inside(f[0], f[1], product));
    BITS(fused_again(f[0], f[1], product));
}
