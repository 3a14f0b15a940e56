// Integer operations with NumPy's meaning. None traps or overflows, and every loop ends, whatever the
// operands. `helpers.py` describes the format of this file.

//: some  i u f  scalar
$inline int some(int condition) { return condition; }

//: some  i u f  vector
$inline int some($S condition) { return any(condition); }

//: maximum  i u
$inline $T maximum($T a, $T b) { return a > b ? a : b; }

//: minimum  i u
$inline $T minimum($T a, $T b) { return a < b ? a : b; }

//: magnitude  i
$inline $U magnitude($T a) {
    $U bits = as_$U(a);
    return a < $zero ? -bits : bits;
}

//: magnitude  u
$inline $U magnitude($T a) { return a; }

//: absolute  i
$inline $T absolute($T a) { return as_$T(magnitude(a)); }

//: signum  i
$inline $T signum($T a) { return a > $zero ? $one : a < $zero ? -$one : $zero; }

//: signum  u
$inline $T signum($T a) { return a != $zero ? $one : $zero; }

//: reciprocal  i8 i16
$inline $T reciprocal($T a) { return ((a == $one) | (a == -$one)) ? a : $zero; }

//: reciprocal  i32 i64
// NumPy converts 1.0 / a, and on x86 infinity converts to the smallest integer.
$inline $T reciprocal($T a) {
    $T smallest = as_$T(($U)(1) << ($BITS - 1));
    return ((a == $one) | (a == -$one)) ? a : a == $zero ? smallest : $zero;
}

//: reciprocal  u
$inline $T reciprocal($T a) { return a == $one ? a : $zero; }

//: safe_divisor  i
// The processor traps on a zero divisor, and on the smallest integer divided by -1.
$inline $T safe_divisor($T b) { return ((b == $zero) | (b == -$one)) ? $one : b; }

//: safe_divisor  u
$inline $T safe_divisor($T b) { return b == $zero ? $one : b; }

//: fmod  i u
$inline $T fmod($T a, $T b) { return a % safe_divisor(b); }

//: remainder_floored  i
$inline $T remainder_floored($T a, $T b) {
    $T rest = a % safe_divisor(b);
    return rest + (((rest != $zero) & ((rest ^ b) < $zero)) ? b : $zero);
}

//: floor_divide  i
$inline $T floor_divide($T a, $T b) {
    $T divisor = safe_divisor(b);
    $T quotient = a / divisor;
    $T rest = a - quotient * divisor;
    quotient -= ((rest != $zero) & ((rest ^ b) < $zero)) ? $one : $zero;
    $U negated = -as_$U(a);
    return b == $zero ? $zero : b == -$one ? as_$T(negated) : quotient;
}

//: floor_divide  u
$inline $T floor_divide($T a, $T b) { return b == $zero ? $zero : a / safe_divisor(b); }

//: pow  i u
$inline $T pow($T a, $T b) {
    $W base = convert_$W(a), power = ($W)(1);
    for ($U rest = as_$U(b); some(rest != ($U)(0)); rest >>= 1) {
        power = (rest & ($U)(1)) != ($U)(0) ? power * base : power;
        base *= base;
    }
    return convert_$T(power);
}

//: gcd  i u
$inline $T gcd($T a, $T b) {
    $U x = magnitude(a), y = magnitude(b);
    while (some(y != ($U)(0))) {
        $U rest = x % (y == ($U)(0) ? ($U)(1) : y);
        x = y == ($U)(0) ? x : y;
        y = rest;
    }
    return as_$T(x);
}

//: lcm  i u
$inline $T lcm($T a, $T b) {
    $U common = as_$U(gcd(a, b));
    $U factor = magnitude(a) / (common == ($U)(0) ? ($U)(1) : common);
    return convert_$T(convert_$W(factor) * convert_$W(magnitude(b)));
}

//: left_shift  i u
// OpenCL takes the count modulo the width; NumPy shifts everything out.
$inline $T left_shift($T a, $T b) {
    $U shifted = as_$U(a) << (as_$U(b) & ($U)($BITS - 1));
    return as_$U(b) < ($U)($BITS) ? as_$T(shifted) : $zero;
}

//: right_shift  i
$inline $T right_shift($T a, $T b) { return a >> (as_$U(b) < ($U)($BITS) ? b : ($T)($BITS - 1)); }

//: right_shift  u
$inline $T right_shift($T a, $T b) { return b < ($T)($BITS) ? a >> (b & ($T)($BITS - 1)) : $zero; }

//: bitwise_count  i u
$inline uchar$N bitwise_count($T a) { return convert_uchar$N(popcount(magnitude(a))); }

//: saturate_to_int  i64
$inline int$N saturate_to_int($T a) {
    return convert_int$N(minimum(maximum(a, ($T)(INT_MIN)), ($T)(INT_MAX)));
}
