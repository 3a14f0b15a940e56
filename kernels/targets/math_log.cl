// Logarithms, powers and inverse hyperbolic functions for the CPU target. `helpers.py` describes the format.
//
// All write x = 2^e (1 + f) with -1/4 <= f < 1/2. Where x is not a positive finite number, e is its
// logarithm: -inf, inf or NaN. Adding the finite rest leaves that as it is.

//: split_by_bits  f  cpu
$inline $T split_by_bits($T x, $T *e) {
    $U lowest = as_$U(($T)(0.75f)), one = as_$U($one);
    $U bits = as_$U(x < $SMALLEST_NORMAL ? x * 0x1p64f : x) + (one - lowest);
    $T offset = x < $SMALLEST_NORMAL ? ($T)($ROUNDER + $BIAS + 64) : ($T)($ROUNDER + $BIAS);
    $T exponent = as_$T((bits >> $MANTISSA) | as_$U(($T)($ROUNDER))) - offset;
    exponent = x < INFINITY ? exponent : x;
    exponent = x == 0.0f ? ($T)(-INFINITY) : exponent;
    *e = x < 0.0f ? ($T)(NAN) : exponent;
    return as_$T((bits & ((($U)(1) << $MANTISSA) - 1)) + lowest) - 1.0f;
}

//: split  f  cpu
$inline $T split($T x, $T *e) { return split_by_bits(x, e); }

//: split  f32x16  cpu
$inline $T split($T x, $T *e) {
#if __clang_major__ >= 17 && defined(__AVX512F__)
    $T m = as_$T(__builtin_ia32_getmantps512_mask(x, 15, x, -1, 4));  // in [3/4, 3/2), or NaN if x < 0
    *e = as_$T(__builtin_ia32_getexpps512_mask(x, x, -1, 4) - __builtin_ia32_getexpps512_mask(m, m, -1, 4));
    return m - 1.0f;
#else
    return split_by_bits(x, e);
#endif
}

//: split  f64x8  cpu
$inline $T split($T x, $T *e) {
#if __clang_major__ >= 17 && defined(__AVX512F__)
    $T m = as_$T(__builtin_ia32_getmantpd512_mask(x, 15, x, -1, 4));  // in [3/4, 3/2), or NaN if x < 0
    *e = as_$T(__builtin_ia32_getexppd512_mask(x, x, -1, 4) - __builtin_ia32_getexppd512_mask(m, m, -1, 4));
    return m - 1.0;
#else
    return split_by_bits(x, e);
#endif
}

//: log  f  cpu
$inline $T log($T x) {
    $T e;
    $T f = split(x, &e);
    return fma(e, $LN2, fma(f, log1p_excess(f), f));
}

//: log2  f  cpu
$inline $T log2($T x) {
    $T e;
    $T f = split(x, &e);
    return e + fma(f, $LOG2_E, f * fma(log1p_excess(f), $LOG2_E, $LOG2_E_LO));
}

//: log10  f  cpu
// The low parts of the constants make powers of ten exact.
$inline $T log10($T x) {
    $T e;
    $T f = split(x, &e);
    $T small = fma(f, fma(log1p_excess(f), $LOG10_E, $LOG10_E_LO), e * $LOG10_2_LO);
    return fabs(e) == INFINITY ? e : fma(e, $LOG10_2, fma(f, $LOG10_E, small));
}

//: log1p  f  cpu
// Corrects to first order for the rounding of 1 + x.
$inline $T log1p($T x) {
    $T u = 1.0f + x;
    $T y = log(u);
    return u == 1.0f ? x : fabs(y) == INFINITY ? y : y + (x - (u - 1.0f)) / u;
}

//: asinh  f  cpu
$inline $T asinh($T x) {
    $T size = fabs(x);
    $T excess = size + size * size / (1.0f + sqrt(fma(size, size, 1.0$F)));
    $T y = log1p(size > 0x1p60f ? size : excess);
    return copysign(size > 0x1p60f ? y + $LN2 : y, x);
}

//: acosh  f  cpu
$inline $T acosh($T x) {
    $T t = x - 1.0f;
    $T y = log1p(x > 0x1p60f ? x : t + sqrt(fma(t, t, t + t)));
    return x > 0x1p60f ? y + $LN2 : x < 1.0f ? ($T)(NAN) : y;
}

//: atanh  f  cpu
$inline $T atanh($T x) {
    $T size = fabs(x), twice = size + size;
    $T excess = fma(twice, size / (1.0f - size), twice);
    return size > 1.0f ? ($T)(NAN) : copysign(0.5f * log1p(excess), x);
}

//: log_in_two_parts  f  cpu
// log(x) as the result plus `low`, by log(1 + f) = 2 atanh(s). Each `_low` is what rounding left out.
$inline $T log_in_two_parts($T x, $T *low) {
    $T e;
    $T f = split(x, &e);
    $T inverse = 1.0f / (2.0f + f);
    $T s = f * inverse, s_low = fma(-s, f, fma(s, -2.0$F, f)) * inverse;
    $T z = s * s, z_low = fma(s, s, -z);
    $T cube = s * z, cube_low = fma(s, z_low, fma(s, z, -cube));

    $T tail = cube * atanh_tail(z);
    $T series = fma(cube, $TWO_THIRDS, tail);
    $T series_low = fma(cube_low, $TWO_THIRDS, fma(cube, $TWO_THIRDS, -series) + tail);
    series_low = fma(s_low + s_low, fma(z, z, z) + 1.0f, series_low);

    $T part = fma(s, 2.0$F, series), part_low = (fma(s, 2.0$F, -part) + series) + series_low;
    $T whole = e * $LN2, whole_low = fma(e, $LN2_LO, fma(e, $LN2, -whole));
    $T sum = whole + part;
    *low = ((whole - sum) + part) + (part_low + whole_low);
    return sum;
}

//: pow  f  cpu
$inline $T pow($T x, $T y) {
    $T low, shifted_n;
    $T high = log_in_two_parts(fabs(x), &low);
    $T product = y * high;
    $T confined = confine(product, $EXP_LOW, $EXP_HIGH);
    $T product_low = confined == product ? fma(y, low, fma(y, high, -product)) : $zero;
    $T r = reduce_by_ln2(confined, &shifted_n) + product_low;
    $T size = scale(expm1_near_zero(r) + 1.0f, shifted_n);
    size = ((y == 0.0f) | (fabs(x) == 1.0f)) ? $one : size;

    // A negative base needs a whole exponent, and gives its sign to the odd powers.
    $T whole = trunc(y);
    $T power = ((whole == y) & (trunc(0.5f * y) != 0.5f * y)) ? copysign(size, x) : size;
    return ((whole != y) & (x < 0.0f) & (x > -INFINITY)) ? ($T)(NAN) : power;
}
