"""Macros and functions that depend on the driver."""

_DEFINITIONS = {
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
