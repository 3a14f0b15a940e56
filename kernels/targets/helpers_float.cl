// Floating-point operations whose NumPy meaning no built-in has. `helpers.py` describes the format.

//: maximum  f
// NaN if either operand is.
$inline $T maximum($T a, $T b) {
    $T larger = b > a ? b : a;
    return b != b ? ($T)(NAN) : larger;
}

//: minimum  f
// NaN if either operand is.
$inline $T minimum($T a, $T b) {
    $T smaller = b < a ? b : a;
    return b != b ? ($T)(NAN) : smaller;
}

//: signum  f
$inline $T signum($T a) { return a > $zero ? $one : a < $zero ? -$one : fabs(a); }

//: sign_is_set  f  scalar
$inline int sign_is_set($T a) { return as_$S(a) < 0; }

//: sign_is_set  f  vector
$inline $S sign_is_set($T a) { return as_$S(a) < 0; }

//: heaviside  f
$inline $T heaviside($T a, $T b) { return a > $zero ? $one : a < $zero ? $zero : a == $zero ? b : a; }

//: remainder_floored  f
$inline $T remainder_floored($T a, $T b) {
    $T rest = fmod(a, b);
    return rest == $zero ? copysign($zero, b) : (rest < $zero) != (b < $zero) ? rest + b : rest;
}

//: floor_divide  f
// Step for step as NumPy, which keeps the quotient consistent with the remainder.
$inline $T floor_divide($T a, $T b) {
    $T rest = fmod(a, b);
    $T quotient = (a - rest) / b;
    quotient = ((rest != $zero) & ((rest < $zero) != (b < $zero))) ? quotient - $one : quotient;
    $T whole = floor(quotient);
    whole = quotient - whole > 0.5$F ? whole + $one : whole;
    return b == $zero ? a / b : quotient == $zero ? copysign($zero, a / b) : whole;
}

//: logaddexp  f
$inline $T logaddexp($T a, $T b) {
    $T sum = (a > b ? a : b) + log1p(exp(-fabs(a - b)));
    return a == b ? a + $LN2 : sum;
}

//: logaddexp2  f
$inline $T logaddexp2($T a, $T b) {
    $T sum = (a > b ? a : b) + $LOG2_E * log1p(exp2(-fabs(a - b)));
    return a == b ? a + $one : sum;
}

//: power_of_two  f
// For the exponents of normal numbers.
$inline $T power_of_two($S n) { return as_$T((n + $BIAS) << $MANTISSA); }

//: times_power_of_two  f
// In three factors, each a normal number. Steps down stop short of the subnormals, so that only the last
// product can round.
$inline $T times_power_of_two($T a, int$N exponent) {
    $S n = convert_$S(exponent);
    $S highest = ($S)($BIAS), lowest = ($S)(1 - $BIAS);
    for (int i = 0; i < 2; i++) {
        $S step = n > highest ? highest : n < lowest ? lowest + ($MANTISSA + 1) : ($S)(0);
        a *= power_of_two(step);
        n -= step;
    }
    return a * power_of_two(n > highest ? highest : n < lowest ? lowest : n);
}

//: next_after  f
$inline $T next_after($T a, $T b) {
    $T next = as_$T((a < b) == (a > $zero) ? as_$U(a) + 1U : as_$U(a) - 1U);
    next = a == $zero ? copysign(as_$T(($U)(1)), b) : next;
    return ((a != a) | (b != b)) ? a + b : a == b ? b : next;
}

//: next_after  f16
// A step of 5/8 to 5/4 of the spacing rounds to the neighbour.
$inline $T next_after($T a, $T b) {
    $T start = minimum(maximum(a, ($T)(-65536.0f)), ($T)(65536.0f));
    $T step = maximum(fabs(start) * 0x1.4p-11f, ($T)(0x1p-24f));
    $T next = round_to_half(a < b ? start + step : start - step);
    return ((a != a) | (b != b)) ? a + b : a == b ? b : next == $zero ? copysign($zero, a) : next;
}

//: spacing  f
$inline $T spacing($T a) { return next_after(a, a < $zero ? ($T)(-INFINITY) : ($T)(INFINITY)) - a; }

//: spacing  f16
// For float16 alone, NumPy measures upwards from negative numbers too.
$inline $T spacing($T a) { return fabs(a) == INFINITY ? ($T)(NAN) : next_after(a, ($T)(INFINITY)) - a; }

//: sin  f32  vector
// By lanes: PoCL's vector built-in gets a tiny lane wrong when another is huge.
$inline $T sin($T a) { return each_lane(sin, a); }

//: cos  f32  vector
// By lanes: PoCL's vector built-in gets a tiny lane wrong when another is huge.
$inline $T cos($T a) { return each_lane(cos, a); }

//: tan  f32  vector
// By lanes: PoCL's vector built-in gets a tiny lane wrong when another is huge.
$inline $T tan($T a) { return each_lane(tan, a); }
