// Single instructions that PoCL's built-ins miss: they work on half a vector at a time, or in software.
// Each falls back to the built-in under another compiler. `helpers.py` describes the format of this file.

//: load  i u f  cpu vector
$inline $T load(__global const $E *address) {
#if defined(__clang__)
    typedef $T unaligned __attribute__((aligned(1)));
    return *(__global const unaligned *)address;
#else
    return vload$N(0, address);
#endif
}

//: store  i u f  cpu vector
$inline void store(__global $E *address, $T value) {
#if defined(__clang__)
    typedef $T unaligned __attribute__((aligned(1)));
    *(__global unaligned *)address = value;
#else
    vstore$N(value, 0, address);
#endif
}

//: some  i u f  cpu vector
$inline int some($S condition) {
#if __clang_major__ >= 17 && defined(__AVX__)
    return __builtin_reduce_or(condition) < 0;
#else
    return any(condition);
#endif
}

//: from_half_bits  f32  cpu
$inline $T from_half_bits(ushort$N bits) {
#if __clang_major__ >= 17 && defined(__F16C__)
    typedef _Float16 halves __attribute__((ext_vector_type($WIDTH)));
    typedef float floats __attribute__((ext_vector_type($WIDTH)));
    return as_$T(__builtin_convertvector(__builtin_astype(bits, halves), floats));
#else
    return vload_half$N(0, (const __private half *)&bits);
#endif
}

//: to_half_bits  f32  cpu
$inline ushort$N to_half_bits($T a) {
#if __clang_major__ >= 17 && defined(__F16C__)
    typedef _Float16 halves __attribute__((ext_vector_type($WIDTH)));
    typedef float floats __attribute__((ext_vector_type($WIDTH)));
    return as_ushort$N(__builtin_convertvector((floats)(a), halves));
#else
    ushort$N bits;
    vstore_half${N}_rte(a, 0, (__private half *)&bits);
    return bits;
#endif
}

//: floor  f  cpu
$inline $T floor($T a) {
#if __clang_major__ >= 17 && defined(__AVX__)
    return __builtin_elementwise_floor(a);
#else
    return builtin_floor(a);
#endif
}

//: ceil  f  cpu
$inline $T ceil($T a) {
#if __clang_major__ >= 17 && defined(__AVX__)
    return __builtin_elementwise_ceil(a);
#else
    return builtin_ceil(a);
#endif
}

//: trunc  f  cpu
$inline $T trunc($T a) {
#if __clang_major__ >= 17 && defined(__AVX__)
    return __builtin_elementwise_trunc(a);
#else
    return builtin_trunc(a);
#endif
}

//: rint  f  cpu
$inline $T rint($T a) {
#if __clang_major__ >= 17 && defined(__AVX__)
    return __builtin_elementwise_roundeven(a);
#else
    return builtin_rint(a);
#endif
}
