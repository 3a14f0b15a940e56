"""Macros and functions that depend on the driver."""

from . import matrices

_ATOMIC_ADD = """\
#ifndef FK_ADD_{kind}
#define FK_ADD_{kind}
{pragma}static inline void fk_add_{kind}(volatile __global {kind} *address, {kind} value) {{
#if defined(__NV_CL_C_VERSION) && {native}
    asm volatile("red.global.add.{ptx} [%0], %1;" :: "l"(address), "{constraint}"(value) : "memory");
#else
    volatile __global {bits} *word = (volatile __global {bits} *)address;
    {bits} old, seen = *word;
    do {{
        old = seen;
        seen = {exchange}(word, old, as_{bits}({total}));
    }} while (seen != old);
#endif
}}
#endif
"""


def _atomic_add(kind: str, ptx: str, constraint: str) -> str:
    is_wide, is_float = ptx.endswith("64"), ptx.startswith("f")
    bits = "ulong" if is_wide else "uint"
    return _ATOMIC_ADD.format(
        kind=kind,
        ptx=ptx,
        constraint=constraint,
        bits=bits,
        native=int(kind != "double"),  # Older GPUs lack it.
        pragma="#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n" * is_wide,
        exchange="atom_cmpxchg" if is_wide else "atomic_cmpxchg",
        total=f"as_{kind}(old) + value" if is_float else f"old + ({bits})value",
    )


_DEFINITIONS = {
    **matrices.DEFINITIONS,
    "fk_add_float(": _atomic_add("float", "f32", "f"),
    "fk_add_double(": _atomic_add("double", "f64", "d"),
    "fk_add_int(": _atomic_add("int", "u32", "r"),
    "fk_add_uint(": _atomic_add("uint", "u32", "r"),
    "fk_add_long(": _atomic_add("long", "u64", "l"),
    "fk_add_ulong(": _atomic_add("ulong", "u64", "l"),
    "FK_STREAM": """\
#ifndef FK_STREAM
#if defined(__clang__) && defined(__x86_64__)
#define FK_STREAM(T, N, value, p) \\
    if ((size_t)(p) % sizeof(T)) vstore##N(value, 0, p); \\
    else __builtin_nontemporal_store(value, (__global T *)(p))
#define FK_FENCE() __asm__ volatile("sfence" ::: "memory")
#else
#define FK_STREAM(T, N, value, p) vstore##N(value, 0, p)
#define FK_FENCE()
#endif
#endif
""",
    "FK_PREFETCH": """\
#ifndef FK_PREFETCH
#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#define FK_PREFETCH(p) __builtin_prefetch((const void *)(size_t)(p))
#elif defined(__NV_CL_C_VERSION)
#define FK_PREFETCH(p) asm volatile("prefetch.global.L2 [%0];" :: "l"(p))
#else
#define FK_PREFETCH(p)
#endif
#endif
""",
    "FK_CAREFUL_BARRIERS": """\
#ifndef FK_CAREFUL_BARRIERS
#ifdef POCL_DEVICE_ADDRESS_BITS
// PoCL's default handling of barriers miscompiles these kernels. A barrier in a loop with two exits makes it
// choose its other method, which does not. The loop turns once.
#define FK_CAREFUL_BARRIERS() \\
    for (size_t turn = 1; turn <= get_num_groups(1); turn += get_num_groups(1)) { \\
        barrier(CLK_LOCAL_MEM_FENCE); \\
        if (turn == get_num_groups(2)) break; \\
        barrier(CLK_LOCAL_MEM_FENCE); \\
    }
#else
#define FK_CAREFUL_BARRIERS()
#endif
#endif
""",
    "FK_CAREFUL_LOOPS": """\
#ifndef FK_CAREFUL_LOOPS
// PoCL runs a loop in step across a work-group if it thinks that all work-items reach it together, and it
// can be wrong. Behind a test of the id, which never fails, it thinks so of none.
#define FK_CAREFUL_LOOPS(id, end) if ((id) >= (end)) return
#endif
""",
    "FK_RETYPE": """\
#ifndef FK_RETYPE
// The next kernel sees memory as another type, so no access may be moved across this line.
#if defined(POCL_DEVICE_ADDRESS_BITS) || defined(__NV_CL_C_VERSION)
#define FK_RETYPE() __asm__ volatile("" ::: "memory")
#else
#define FK_RETYPE() mem_fence(CLK_GLOBAL_MEM_FENCE)
#endif
#endif
""",
    "fk_swap": """\
#ifndef FK_SWAP
#define FK_SWAP
static inline int fk_swap(int value, int reach) {
    int other;
    asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, 0xffffffff;" : "=r"(other) : "r"(value), "r"(reach));
    return other;
}
#endif
""",
}


def definitions(body: str) -> list[str]:
    """Those that a kernel mentions."""
    return [text for word, text in _DEFINITIONS.items() if word in body]
