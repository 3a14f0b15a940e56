"""The constants that let one helper serve both float32 and float64."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from ..graph.node import DType
from .spelling_types import literal

_IRRATIONALS = {
    "LN2": "0.6931471805599453094172321214581765680755001343602552541207",
    "LOG2_E": "1.4426950408889634073599246810018921374266459541529859341354",
    "LOG10_2": "0.3010299956639811952137388947244930267681898814621085413104",
    "LOG10_E": "0.4342944819032518276511289189166050822943970058036665661145",
    "HALF_PI": "1.5707963267948966192313216916397514420985846996875529104875",
}


def float_constants(dtype: DType) -> dict[str, str]:
    """Literals by name. An irrational `X` is `X + X_LO + X_LO2`, to three times the dtype's precision."""
    info = np.finfo(dtype)
    bias = info.maxexp - 1
    rounder = 1.5 * 2.0**info.nmant
    last_exponent = info.minexp - info.nmant - 1
    values = {
        # Adding this rounds to an integer, which is left in the low bits of the sum.
        "ROUNDER": rounder,
        "EXP_ROUNDER": rounder + 2 * bias,
        "SMALLEST_NORMAL": float(info.smallest_normal),
        "TWO_THIRDS": 2 / 3,
        "EPSILON": float(info.eps),
        # Beyond these, exp and exp2 give zero and infinity.
        "EXP_LOW": round((last_exponent - 1) * math.log(2)),
        "EXP_HIGH": math.ceil((info.maxexp + 1) * math.log(2)),
        "EXP2_LOW": last_exponent - 1,
        "EXP2_HIGH": info.maxexp + 1,
    }
    for name, digits in _IRRATIONALS.items():
        rest = Fraction(digits)
        for suffix in ("", "_LO", "_LO2"):
            values[name + suffix] = float(dtype.type(float(rest)))
            rest -= Fraction(values[name + suffix])
    constants = {name: literal(value, dtype) for name, value in values.items()}
    return constants | {"MANTISSA": str(info.nmant), "BIAS": str(bias)}
