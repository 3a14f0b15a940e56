// Correctly rounded quotients and roots of float vectors. NVIDIA's own branch once for each lane, and take a slow
// path for a dividend of zero. These branch once, and leave what is near the ends of the range to them.

//: rough_reciprocal  f32x4  nvidia
$inline $T rough_reciprocal($T x) {
    asm("rcp.approx.ftz.f32 %0, %0; rcp.approx.ftz.f32 %1, %1; "
        "rcp.approx.ftz.f32 %2, %2; rcp.approx.ftz.f32 %3, %3;"
        : "+f"(x.s0), "+f"(x.s1), "+f"(x.s2), "+f"(x.s3));
    return x;
}

//: all_reach  f32x4
// False if a lane is NaN.
$inline int all_reach($T x, $E least) {
    return (x.s0 >= least) & (x.s1 >= least) & (x.s2 >= least) & (x.s3 >= least);
}

//: refined_reciprocal  f32x4  nvidia
$inline $T refined_reciprocal($T x) {
    $T r = rough_reciprocal(x);
    return fma(r, fma(-x, r, $one), r);
}

//: reciprocal  f32x4  nvidia
$inline $T reciprocal($T x) {
    $T r = refined_reciprocal(x);
    if (__builtin_expect(all_reach(fabs(r), 0x1p-100f), 1)) return r;
    return $one / x;
}

//: divide  f32x4  nvidia
$inline $T divide($T a, $T b) {
    $T r = refined_reciprocal(b), q = a * r;
    q = fma(r, fma(-b, q, a), q);
    if (__builtin_expect(all_reach(fabs(q), 0x1p-100f) & all_reach(fabs(a), 0x1p-100f), 1)) return q;
    return a / b;
}

//: sqrt  f32x4  nvidia
$inline $T sqrt($T x) {
    $T r = fabs(x);  // A negative x then has a negative root, even if it is subnormal.
    asm("rsqrt.approx.ftz.f32 %0, %0; rsqrt.approx.ftz.f32 %1, %1; "
        "rsqrt.approx.ftz.f32 %2, %2; rsqrt.approx.ftz.f32 %3, %3;"
        : "+f"(r.s0), "+f"(r.s1), "+f"(r.s2), "+f"(r.s3));
    $T root = x * r;
    root = fma(fma(-root, root, x), r * 0.5f, root);
    if (__builtin_expect(all_reach(root, 0x1p-50f), 1)) return root;
    return builtin_sqrt(x);
}

//: divide_by  f32x4
// With a correctly rounded reciprocal, one correction gives the correctly rounded quotient.
$inline $T divide_by($T a, $E b) {
    $T r = ($T)(1.0f / b), q = a * r;
    $U bits = as_$U(a) * 2u - 1u;  // Without the sign, and with zero as the largest.
    uint least = min(min(bits.s0, bits.s1), min(bits.s2, bits.s3));
    $E most = builtin_fmax(builtin_fmax(fabs(a.s0), fabs(a.s1)), builtin_fmax(fabs(a.s2), fabs(a.s3)));
    int is_tame = (least >= 47u << 24) & (most < 0x1p80f) & (fabs(b) > 0x1p-40f) & (fabs(b) < 0x1p40f);
    if (__builtin_expect(is_tame, 1)) return copysign(fma(fma(($T)(-b), q, a), r, q), q);
    return a / b;
}

//: divide_by  f32x16  cpu
// The same, for dividends from 2^-80 to 2^80. The signs in the correction also suit a zero, over a positive b.
$inline $T divide_by($T a, $E b) {
#if defined(__AVX512F__)
    $T r = ($T)(1.0f / b);
    $U bits = as_$U(a) << 1;
    int is_wild = some((bits - (47u << 24) >= 160u << 24) & (bits != 0));
    if (__builtin_expect(b > 0x1p-40f && b < 0x1p40f && !is_wild, 1)) {
        $T q = a * r;
        return fma(-fma(($T)(b), q, -a), r, q);
    }
#endif
    return a / b;
}
