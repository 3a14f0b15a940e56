// Ahead of both roofs.cl and calibration.cl.

// Clang splits 512-bit vectors in two unless a function asks for them, as the helpers of generated kernels do.
#if defined(__clang__) && defined(__AVX512F__)
#define WIDE __attribute__((min_vector_width(512)))
#else
#define WIDE
#endif

#if defined(__clang__) && defined(__x86_64__)
#define PAST_CACHE(value, p) __builtin_nontemporal_store(value, p)
#define AHEAD(p) __builtin_prefetch((const void *)((size_t)(p) + 4096));
#else
#define PAST_CACHE(value, p) *(p) = (value)
#define AHEAD(p)
#endif
