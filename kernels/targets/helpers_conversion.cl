// Conversions to integers and to half precision. `helpers.py` describes the format of this file.

//: truncate_to_int  f
// NaN and values out of range give the smallest integer, as on x86.
$inline int$N truncate_to_int($T a) { return convert_int$N(fabs(a) < 0x1p31f ? a : ($T)(-0x1p31f)); }

//: truncate_to_long  f
// NaN and values out of range give the smallest integer, as on x86.
$inline long$N truncate_to_long($T a) { return convert_long$N(fabs(a) < 0x1p63f ? a : ($T)(-0x1p63f)); }

//: truncate_to_ulong  f
// Negative values wrap, as on x86.
$inline ulong$N truncate_to_ulong($T a) {
    ulong$N low = as_ulong$N(truncate_to_long(a >= 0x1p63f ? a - 0x1p63f : a));
    return convert_long$N(a >= 0x1p63f) != 0L ? low ^ 0x8000000000000000UL : low;
}

//: from_half_bits  f32
$inline $T from_half_bits(ushort$N bits) { return vload_half$N(0, (const __private half *)&bits); }

//: to_half_bits  f32
$inline ushort$N to_half_bits($T a) {
    ushort$N bits;
    vstore_half${N}_rte(a, 0, (__private half *)&bits);
    return bits;
}

//: round_to_half  f32
$inline $T round_to_half($T a) { return from_half_bits(to_half_bits(a)); }

//: round_to_half  f64
// Rounds once, by adding a number whose last bit is worth the last bit of the half.
$inline $T round_to_half($T a) {
    $T size = fabs(a);
    $T binade = as_$T(as_$U(size) & 0x7ff0000000000000UL);
    $T rounder = (binade < 0x1p-14 ? ($T)(0x1p-14) : binade) * 0x1p42;
    return copysign(size >= 65520.0 ? ($T)(INFINITY) : (size + rounder) - rounder, a);
}
