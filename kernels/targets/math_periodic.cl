// Sine, cosine, tangent and remainder for the CPU target. `helpers.py` describes the format of this file.
//
// Ordinary arguments take a straight path. Huge ones take a short loop, because the built-ins, which would
// also serve, add tens of milliseconds to a build at every call.

//: bits_of_two_over_pi  f32  cpu
// 64 bits of 2 / pi, from `start` bits into this table. The binary point is after its first word.
$inline ulong bits_of_two_over_pi(int start) {
    const ulong words[] = {
        0x0000000000000000UL, 0xa2f9836e4e441529UL, 0xfc2757d1f534ddc0UL, 0xdb6295993c439041UL,
        0xfe5163abdebbc561UL, 0xb7246e3a424dd2e0UL,
    };
    int word = start / 64, shift = start % 64;
    return (words[word] << shift) | ((words[word + 1] >> 1) >> (63 - shift));
}

//: bits_of_two_over_pi  f64  cpu
// 64 bits of 2 / pi, from `start` bits into this table. The binary point is after its first word.
$inline ulong bits_of_two_over_pi(int start) {
    const ulong words[] = {
        0x0000000000000000UL, 0xa2f9836e4e441529UL, 0xfc2757d1f534ddc0UL, 0xdb6295993c439041UL,
        0xfe5163abdebbc561UL, 0xb7246e3a424dd2e0UL, 0x06492eea09d1921cUL, 0xfe1deb1cb129a73eUL,
        0xe88235f52ebb4484UL, 0xe99c7026b45f7e41UL, 0x3991d639835339f4UL, 0x9c845f8bbdf9283bUL,
        0x1ff897ffde05980fUL, 0xef2f118b5a0a6d1fUL, 0x6d367ecf27cb09b7UL, 0x4f463f669e5fea2dUL,
        0x7527bac7ebe5f17bUL, 0x3d0739f78a5292eaUL, 0x6bfb5fb11f8d5d08UL, 0x56033046fc7b6babUL,
    };
    int word = start / 64, shift = start % 64;
    return (words[word] << shift) | ((words[word + 1] >> 1) >> (63 - shift));
}

//: reduce_huge_angle  f  cpu
// Payne and Hanek's reduction. With x = m 2^e, the bits of 2 / pi that would only add whole turns are
// skipped, and the next 192 multiply the integer m.
$inline $E reduce_huge_angle(ulong x_bits, ulong *quadrant) {
    ulong m = (x_bits & ((1UL << $MANTISSA) - 1)) | (1UL << $MANTISSA);
    int start = (int)(x_bits >> $MANTISSA) - $BIAS - $MANTISSA + 62;
    ulong middle = bits_of_two_over_pi(start + 64);
    ulong carried = mul_hi(m, bits_of_two_over_pi(start + 128));
    ulong low = m * middle + carried;
    ulong high = m * bits_of_two_over_pi(start) + mul_hi(m, middle) + (low < carried);

    // Two bits of quadrant, to the nearest, and a signed fraction in two parts.
    *quadrant = (high + (1UL << 61)) >> 62;
    long fraction = as_long(high << 2) >> 2;
    $E part = ($E)fraction;
    $E rest = ($E)(fraction - (long)part) + ($E)(long)(low >> 11) * 0x1p-53f;
    return fma(part, $HALF_PI, fma(part, $HALF_PI_LO, rest * $HALF_PI)) * 0x1p-62f;
}

//: reduce_by_half_pi  f  cpu
// |x| - n pi / 2. The low bits of `quadrant` are those of n.
$inline $T reduce_by_half_pi($T x, $U *quadrant) {
    x = fabs(x);
    $T shifted_n = fma(x, 0.6366197723675814$F, $ROUNDER);
    $T n = shifted_n - $ROUNDER;
    $T r = fma(n, -$HALF_PI_LO2, fma(n, -$HALF_PI_LO, fma(n, -$HALF_PI, x)));
    *quadrant = as_$U(shifted_n);
    if (some(x > 0x1p17f)) {
        union { $T all; $E lanes[$WIDTH]; } angles = {x}, rests = {r};
        union { $U all; $UE lanes[$WIDTH]; } quadrants = {*quadrant};
#pragma clang loop vectorize(disable) unroll(disable)
        for (int i = 0; i < $WIDTH; i++) {
            if (angles.lanes[i] > 0x1p17f && angles.lanes[i] < INFINITY) {
                ulong turned;
                rests.lanes[i] = reduce_huge_angle(as_$UE(angles.lanes[i]), &turned);
                quadrants.lanes[i] = turned;
            }
        }
        r = rests.all;
        *quadrant = quadrants.all;
    }
    return r;
}

//: sin_in_quadrant  f  cpu
$inline $T sin_in_quadrant($T r, $U quadrant) {
    $T y = as_$S(quadrant << ($BITS - 1)) < 0 ? cos_near_zero(r) : sin_near_zero(r);
    return as_$T(as_$U(y) ^ ((quadrant >> 1) << ($BITS - 1)));
}

//: times_sign  f  cpu
$inline $T times_sign($T y, $T x) { return as_$T(as_$U(y) ^ (as_$U(x) & as_$U(-$zero))); }

//: sin  f  cpu
$inline $T sin($T x) {
    $U quadrant;
    $T r = reduce_by_half_pi(x, &quadrant);
    return times_sign(sin_in_quadrant(r, quadrant), x);
}

//: cos  f  cpu
$inline $T cos($T x) {
    $U quadrant;
    $T r = reduce_by_half_pi(x, &quadrant);
    return sin_in_quadrant(r, quadrant + 1);
}

//: tan  f  cpu
$inline $T tan($T x) {
    $U quadrant;
    $T r = reduce_by_half_pi(x, &quadrant);
    $T s = sin_near_zero(r), c = cos_near_zero(r);
    $S odd = as_$S(quadrant << ($BITS - 1));
    return times_sign((odd < 0 ? -c : s) / (odd < 0 ? s : c), x);
}

//: fmod  f  cpu
// Long division with digits of 20 bits. Each step is exact: rounding can only make a digit one too large.
$inline $T fmod($T a, $T b) {
    $T rest = fabs(a), divisor = fabs(b), step = divisor;
    $T limit = ((rest < INFINITY) & (divisor > 0.0f)) ? rest : $zero;
    while (some(step * 0x1p20f < limit)) step = step * 0x1p20f < limit ? step * 0x1p20f : step;
    while (true) {
        $T digit = trunc(rest / step);
        rest = digit == 0.0f ? rest : fma(-digit, step, rest);
        rest = rest < 0.0f ? rest + step : rest;
        if (!some(step > divisor)) return copysign(rest, a);
        step = step > divisor ? step * 0x1p-20f : step;
    }
}
