// Exponentials and hyperbolic functions for the CPU target. `helpers.py` describes the format of this file.
//
// All write x = n ln(2) + r and combine 2^n with a polynomial in r. The integer n travels as the sum
// `n + EXP_ROUNDER`, whose low bits hold n plus twice the exponent's bias.

//: confine  f  cpu
// Lets NaN through.
$inline $T confine($T x, $E low, $E high) {
    x = low > x ? low : x;
    return high < x ? high : x;
}

//: scale_in_two_steps  f  cpu
// p 2^n in two factors, so that only the last product rounds. A result that must be zero comes from a zero
// factor, because arithmetic that underflows is slow on many processors.
$inline $T scale_in_two_steps($T p, $T shifted_n) {
    $T n = shifted_n - $EXP_ROUNDER;
    $T last = as_$S(n) < 0 ? ($T)(0x1p-64f) : ($T)(0x1p64f);
    $T first = as_$T((as_$U(shifted_n) << $MANTISSA) - as_$U(last));
    return (p * first) * (n <= $EXP2_LOW ? $zero : last);
}

//: scale  f  cpu
$inline $T scale($T p, $T shifted_n) { return scale_in_two_steps(p, shifted_n); }

//: scale  f32x16  cpu
$inline $T scale($T p, $T shifted_n) {
#if __clang_major__ >= 17 && defined(__AVX512F__)
    $T n = shifted_n - $EXP_ROUNDER;
    return n <= $EXP2_LOW ? $zero : as_$T(__builtin_ia32_scalefps512_mask(p, n, p, -1, 4));
#else
    return scale_in_two_steps(p, shifted_n);
#endif
}

//: scale  f64x8  cpu
$inline $T scale($T p, $T shifted_n) {
#if __clang_major__ >= 17 && defined(__AVX512F__)
    $T n = shifted_n - $EXP_ROUNDER;
    return n <= $EXP2_LOW ? $zero : as_$T(__builtin_ia32_scalefpd512_mask(p, n, p, -1, 4));
#else
    return scale_in_two_steps(p, shifted_n);
#endif
}

//: reduce_by_ln2  f  cpu
$inline $T reduce_by_ln2($T x, $T *shifted_n) {
    *shifted_n = fma(x, $LOG2_E, $EXP_ROUNDER);
    $T n = *shifted_n - $EXP_ROUNDER;
    return fma(n, -$LN2_LO, fma(n, -$LN2, x));
}

//: exp  f  cpu
$inline $T exp($T x) {
    $T shifted_n;
    $T r = reduce_by_ln2(confine(x, $EXP_LOW, $EXP_HIGH), &shifted_n);
    return scale(exp_near_zero(r), shifted_n);
}

//: exp2  f  cpu
$inline $T exp2($T x) {
    x = confine(x, $EXP2_LOW, $EXP2_HIGH);
    $T shifted_n = x + $EXP_ROUNDER;
    $T r = x - (shifted_n - $EXP_ROUNDER);
    return scale(exp_near_zero(r * $LN2), shifted_n);
}

//: expm1  f  cpu
// Works at half scale, because 2^n can overflow where the result does not.
$inline $T expm1($T x) {
    $T shifted_n;
    $T r = reduce_by_ln2(confine(x, -40.0f, $EXP_HIGH - 1.0f), &shifted_n);
    $T half_power = as_$T((as_$U(shifted_n) - ($BIAS + 1)) << $MANTISSA);
    $T y = 2.0f * fma(half_power, expm1_near_zero(r), half_power - 0.5f);
    return fabs(x) < 0.25f * $EPSILON ? x : y;
}

//: tanh  f  cpu
// The addition theorem for |x| = n ln(2) / 2 + r, where tanh(n ln(2) / 2) = (2^n - 1) / (2^n + 1).
$inline $T tanh($T x) {
    $T size = fabs(x);
    size = 20.0f < size ? 20.0f : size;
    $T shifted_n = fma(size, 2.0f * $LOG2_E, $ROUNDER + $BIAS);
    $T t = tanh_near_zero(fma(shifted_n - ($ROUNDER + $BIAS), -0.5f * $LN2, size));
    $T power = as_$T(as_$U(shifted_n) << $MANTISSA);
    $T below = power - 1.0f, above = power + 1.0f;
    return copysign(fma(above, t, below) / fma(below, t, above), x);
}

//: half_exp  f  cpu
// exp(x) / 2 for x >= 0.
$inline $T half_exp($T x) {
    $T shifted_n;
    $T r = reduce_by_ln2($EXP_HIGH < x ? $EXP_HIGH : x, &shifted_n);
    return scale(fma(expm1_near_zero(r), 0.5$F, 0.5$F), shifted_n);
}

//: cosh  f  cpu
$inline $T cosh($T x) {
    $T h = half_exp(fabs(x));
    return h + 0.25f / h;
}

//: sinh  f  cpu
$inline $T sinh($T x) {
    $T size = fabs(x);
    $T h = half_exp(size);
    return copysign(size < 1.0f ? sinh_near_zero(size) : h - 0.25f / h, x);
}
