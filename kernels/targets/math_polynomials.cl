// The polynomials of the CPU target's math. `helpers.py` describes the format of this file.
//
// Each is a minimax fit of the function's relative error over the stated interval (for exp, of its error in
// ulps), by Lawson's reweighted least squares on 60-digit residuals. The coefficients were rounded to their
// type one at a time, lowest degree first, and the rest fitted again after each.

//: exp_near_zero  f32  cpu
// exp(r) for |r| <= ln(2) / 2.
$inline $T exp_near_zero($T r) {
    $T p = ($T)(0.008262863f);
    p = fma(p, r, 0.041898906f);
    p = fma(p, r, 0.16668172f);
    p = fma(p, r, 0.49999142f);
    p = fma(p, r, 0.99999946f);
    return fma(p, r, 1.0f);
}

//: exp_near_zero  f64  cpu
// exp(r) for |r| <= ln(2) / 2.
$inline $T exp_near_zero($T r) {
    $T p = ($T)(2.496889157104247e-08);
    p = fma(p, r, 2.7629187115451237e-07);
    p = fma(p, r, 2.7557692123754004e-06);
    p = fma(p, r, 2.48014965324342e-05);
    p = fma(p, r, 0.0001984126937825546);
    p = fma(p, r, 0.0013888888939710355);
    p = fma(p, r, 0.008333333333559468);
    p = fma(p, r, 0.04166666666654848);
    p = fma(p, r, 0.166666666666663);
    p = fma(p, r, 0.5000000000000008);
    p = fma(p, r, 1.0);
    return fma(p, r, 1.0);
}

//: expm1_near_zero  f32  cpu
// exp(r) - 1 for |r| <= ln(2) / 2.
$inline $T expm1_near_zero($T r) {
    $T p = ($T)(0.001387071f);
    p = fma(p, r, 0.008366273f);
    p = fma(p, r, 0.041667435f);
    p = fma(p, r, 0.16666546f);
    p = fma(p, r, 0.49999997f);
    return fma(p, r * r, r);
}

//: expm1_near_zero  f64  cpu
// exp(r) - 1 for |r| <= ln(2) / 2.
$inline $T expm1_near_zero($T r) {
    $T p = ($T)(2.0894082956019233e-09);
    p = fma(p, r, 2.5108709671161038e-08);
    p = fma(p, r, 2.755732916111885e-07);
    p = fma(p, r, 2.7557245103578446e-06);
    p = fma(p, r, 2.4801587279228793e-05);
    p = fma(p, r, 0.00019841269885373315);
    p = fma(p, r, 0.0013888888888893643);
    p = fma(p, r, 0.00833333333332179);
    p = fma(p, r, 0.041666666666666685);
    p = fma(p, r, 0.16666666666666677);
    p = fma(p, r, 0.5);
    return fma(p, r * r, r);
}

//: tanh_near_zero  f32  cpu
// tanh(r) for |r| <= ln(2) / 4.
$inline $T tanh_near_zero($T r) {
    $T z = r * r;
    $T p = ($T)(0.13110404f);
    p = fma(p, z, -0.3333127f);
    return fma(p, z * r, r);
}

//: tanh_near_zero  f64  cpu
// tanh(r) for |r| <= ln(2) / 4.
$inline $T tanh_near_zero($T r) {
    $T z = r * r;
    $T p = ($T)(0.003444597462661517);
    p = fma(p, z, -0.008857289337241047);
    p = fma(p, z, 0.021869370134953783);
    p = fma(p, z, -0.053968252774235594);
    p = fma(p, z, 0.13333333332779237);
    p = fma(p, z, -0.33333333333332477);
    return fma(p, z * r, r);
}

//: sinh_near_zero  f32  cpu
// sinh(r) for |r| <= 1.
$inline $T sinh_near_zero($T r) {
    $T z = r * r;
    $T p = ($T)(0.00020376634f);
    p = fma(p, z, 0.008330223f);
    p = fma(p, z, 0.16666718f);
    return fma(p, z * r, r);
}

//: sinh_near_zero  f64  cpu
// sinh(r) for |r| <= 1.
$inline $T sinh_near_zero($T r) {
    $T z = r * r;
    $T p = ($T)(7.775902212151386e-13);
    p = fma(p, z, 1.605668183927266e-10);
    p = fma(p, z, 2.5052130722297727e-08);
    p = fma(p, z, 2.755731910831265e-06);
    p = fma(p, z, 0.00019841269841589464);
    p = fma(p, z, 0.008333333333332915);
    p = fma(p, z, 0.16666666666666669);
    return fma(p, z * r, r);
}

//: sin_near_zero  f32  cpu
// sin(r) for |r| <= pi / 4, and a little beyond.
$inline $T sin_near_zero($T r) {
    $T z = r * r;
    $T p = ($T)(-0.00019506796f);
    p = fma(p, z, 0.008332102f);
    p = fma(p, z, -0.16666654f);
    return fma(p, z * r, r);
}

//: sin_near_zero  f64  cpu
// sin(r) for |r| <= pi / 4, and a little beyond.
$inline $T sin_near_zero($T r) {
    $T z = r * r;
    $T p = ($T)(1.5891147202999217e-10);
    p = fma(p, z, -2.5050662307264006e-08);
    p = fma(p, z, 2.7557313092342848e-06);
    p = fma(p, z, -0.00019841269828121553);
    p = fma(p, z, 0.00833333333332037);
    p = fma(p, z, -0.16666666666666624);
    return fma(p, z * r, r);
}

//: cos_near_zero  f32  cpu
// cos(r) for |r| <= pi / 4, and a little beyond.
$inline $T cos_near_zero($T r) {
    $T z = r * r;
    $T p = ($T)(2.4429542e-05f);
    p = fma(p, z, -0.0013887295f);
    p = fma(p, z, 0.041666646f);
    p = fma(p, z, -0.5f);
    return fma(p, z, 1.0f);
}

//: cos_near_zero  f64  cpu
// cos(r) for |r| <= pi / 4, and a little beyond.
$inline $T cos_near_zero($T r) {
    $T z = r * r;
    $T p = ($T)(-1.1356481528355055e-11);
    p = fma(p, z, 2.0875663817402685e-09);
    p = fma(p, z, -2.7557313929523855e-07);
    p = fma(p, z, 2.4801587288078593e-05);
    p = fma(p, z, -0.0013888888888871993);
    p = fma(p, z, 0.04166666666666659);
    p = fma(p, z, -0.5);
    return fma(p, z, 1.0);
}

//: log1p_excess  f32  cpu
// log(1 + f) / f - 1 for -1/4 <= f <= 1/2.
$inline $T log1p_excess($T f) {
    $T p = ($T)(0.05414648f);
    p = fma(p, f, -0.12066954f);
    p = fma(p, f, 0.14982301f);
    p = fma(p, f, -0.16822349f);
    p = fma(p, f, 0.19977207f);
    p = fma(p, f, -0.2499349f);
    p = fma(p, f, 0.33333546f);
    p = fma(p, f, -0.5000006f);
    return p * f;
}

//: log1p_excess  f64  cpu
// log(1 + f) / f - 1 for -1/4 <= f <= 1/2, by log(1 + f) = 2 atanh(s) and 2 s = f - s f.
$inline $T log1p_excess($T f) {
    $T s = f / (2.0 + f);
    $T z = s * s;
    $T p = ($T)(0.07684113315226912);
    p = fma(p, z, 0.0762509159879357);
    p = fma(p, z, 0.09093178195480646);
    p = fma(p, z, 0.11111069245984491);
    p = fma(p, z, 0.14285714697718713);
    p = fma(p, z, 0.19999999998080298);
    p = fma(p, z, 0.33333333333336357);
    return fma(p, fma(-s, z, z), -s);
}

//: atanh_tail  f32  cpu
// What 2 atanh(s) has beyond 2 s + TWO_THIRDS s^3, over s^3, for z = s^2 <= 1/25.
$inline $T atanh_tail($T z) {
    $T p = ($T)(0.24100101f);
    p = fma(p, z, 0.28507042f);
    p = fma(p, z, 0.40000862f);
    p = fma(p, z, -5.5574425e-08f);
    return p;
}

//: atanh_tail  f64  cpu
// What 2 atanh(s) has beyond 2 s + TWO_THIRDS s^3, over s^3, for z = s^2 <= 1/25.
$inline $T atanh_tail($T z) {
    $T p = ($T)(0.138385767277957);
    p = fma(p, z, 0.1317426047885199);
    p = fma(p, z, 0.15391072500276534);
    p = fma(p, z, 0.18181667086815065);
    p = fma(p, z, 0.22222224276217387);
    p = fma(p, z, 0.2857142855600722);
    p = fma(p, z, 0.4000000000005594);
    p = fma(p, z, -6.562580371714086e-16);
    return p;
}

//: erf  f32  cpu
// A ratio of polynomials in x^2, up to where erf(x) rounds to one. It has no branch and one division.
$inline $T erf($T x) {
    x = confine(x, -3.92f, 3.92f);
    $T z = x * x;
    $T p = ($T)(0.00023038151f);
    p = fma(p, z, 0.00358115f);
    p = fma(p, z, 0.051498625f);
    p = fma(p, z, 0.18971947f);
    p = fma(p, z, 1.1283791f);
    $T q = ($T)(-1.1221011e-07f);
    q = fma(q, z, 2.315953e-05f);
    q = fma(q, z, 0.0010538179f);
    q = fma(q, z, 0.01442666f);
    q = fma(q, z, 0.11279988f);
    q = fma(q, z, 0.50146693f);
    q = fma(q, z, 1.0f);
    return confine(x * p / q, -1.0f, 1.0f);
}
