"""Arithmetic, logic, activations and casts."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ...graph.ops import ELEMENTWISE
from ..tracing import values
from ..tracing.operands import laid_out_like
from .table import Array, Unsupported, cast, choice, element_type, is_known, operator, widened

_UFUNCS = {
    "Abs": np.absolute, "Acos": np.arccos, "Acosh": np.arccosh, "Add": np.add, "And": np.logical_and,
    "Asin": np.arcsin, "Asinh": np.arcsinh, "Atan": np.arctan, "Atanh": np.arctanh,
    "BitwiseAnd": np.bitwise_and, "BitwiseNot": np.invert, "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor, "Ceil": np.ceil, "Cos": np.cos, "Cosh": np.cosh, "Equal": np.equal,
    "Exp": np.exp, "Expm1": np.expm1, "Floor": np.floor, "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal, "IsNaN": np.isnan, "Less": np.less, "LessOrEqual": np.less_equal,
    "Log": np.log, "Log1p": np.log1p, "Mul": np.multiply, "Neg": np.negative, "Not": np.logical_not,
    "Or": np.logical_or, "Reciprocal": np.reciprocal, "Round": np.rint, "Sign": np.sign, "Sin": np.sin,
    "Sinh": np.sinh, "Sqrt": np.sqrt, "Sub": np.subtract, "Tan": np.tan, "Tanh": np.tanh,
    "Xor": np.logical_xor,
}  # fmt: skip


def _folded(ufunc: Any) -> Callable[..., Array]:
    return lambda *arrays: ufunc(*arrays) if ufunc.nin == 1 else reduce(ufunc, arrays)


for _name, _ufunc in (_UFUNCS | {"Max": np.maximum, "Min": np.minimum}).items():
    operator(_name)(_folded(_ufunc))


@operator("Sum")
def _sum(*arrays: Array) -> Array:
    return cast(reduce(np.add, map(widened, arrays) if len(arrays) > 2 else arrays), arrays[0].dtype)


@operator("Mean")
def _mean(*arrays: Array) -> Array:
    return cast(reduce(np.add, map(widened, arrays)) / len(arrays), arrays[0].dtype)


@operator("Div")
def _divide(a: Array, b: Array) -> Array:
    """Integers round towards zero."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


@operator("Mod")
def _modulo(a: Array, b: Array, *, fmod: int = 0) -> Array:
    return np.fmod(a, b) if choice("fmod", fmod, 0, 1) else np.remainder(a, b)


@operator("Pow")
def _power(base: Array, exponent: Array) -> Array:
    is_number = is_known(exponent) and exponent.size == 1 and exponent.ndim <= base.ndim
    if base.dtype.kind == "f" and is_number and exponent.astype(base.dtype).item() == exponent.item():
        return base ** exponent.item()
    if base.dtype.kind == exponent.dtype.kind == "i" and not (is_known(exponent) and (exponent >= 0).all()):
        # A reciprocal rounds towards zero, so only those of 1 and -1 remain.
        power = np.power(base, cast(np.where(exponent < 0, exponent & 1, exponent), base.dtype))
        return np.where((exponent < 0) & (np.absolute(base) != 1), 0, power)
    if base.dtype.kind == "f":
        exact = (
            base.dtype
            if exponent.dtype == base.dtype
            else np.result_type(widened(base).dtype, exponent.dtype)
        )
    else:
        exact = np.dtype(np.float64) if exponent.dtype.kind == "f" else base.dtype
    return cast(np.power(cast(base, exact), cast(exponent, exact)), base.dtype)


@operator("BitShift")
def _shift(x: Array, count: Array, *, direction: str) -> Array:
    return x << count if choice("direction", direction, "LEFT", "RIGHT") == "LEFT" else x >> count


@operator("IsInf")
def _is_infinite(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    if detect_negative and detect_positive:
        return np.isinf(x)
    if detect_negative or detect_positive:
        return x == (np.inf if detect_positive else -np.inf)
    return np.zeros(x.shape, bool)


@operator("Where")
def _where(condition: Array, x: Array, y: Array) -> Array:
    return np.where(condition, x, y)


@operator("Clip")
def _clip(x: Array, low: Array = None, high: Array = None) -> Array:
    if low is not None and high is not None:
        return np.clip(x, low.reshape(()), high.reshape(()))
    if low is not None:
        return np.maximum(x, low.reshape(()))
    return x if high is None else np.minimum(x, high.reshape(()))


@operator("Cast")
def _cast(x: Array, *, to: int, saturate: int = 1, round_mode: str = "up") -> Array:
    """The options are for 8-bit floats only."""
    return cast(x, element_type(to))


@operator("CastLike")
def _cast_like(x: Array, like: Array, *, saturate: int = 1, round_mode: str = "up") -> Array:
    return cast(x, like.dtype)


@operator("Identity")
def _identity(x: Array) -> Array:
    return x


@operator("Dropout", fixed="training_mode")
def _dropout(
    x: Array, rate: Array = None, training_mode: bool | None = None, *, ratio: float = 0.5, seed: int = 0
) -> tuple[Array, Array]:
    if training_mode:
        raise Unsupported("training_mode")
    return x, np.broadcast_to(True, x.shape)


# Activations


@operator("Erf")
def erf(x: Array) -> Array:
    if x.dtype.kind != "f":
        raise Unsupported("integers")
    if is_known(x):
        return ELEMENTWISE["erf"].numpy(x)
    return laid_out_like(values.elementwise("erf", [x.read()], (x.dtype,), x.dtype), [x])


@operator("Gelu")
def _gelu(x: Array, *, approximate: str = "none") -> Array:
    wide = widened(x)
    if choice("approximate", approximate, "none", "tanh") == "tanh":
        smooth_sign = np.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide**3))
    else:
        smooth_sign = erf(wide * math.sqrt(0.5))
    return cast(0.5 * wide * (1 + smooth_sign), x.dtype)


@operator("Relu")
def _relu(x: Array) -> Array:
    return np.maximum(x, 0)


@operator("LeakyRelu")
def _leaky_relu(x: Array, *, alpha: float = 0.01) -> Array:
    return np.where(x < 0, alpha * x, x)


@operator("PRelu")
def _parametric_relu(x: Array, slope: Array) -> Array:
    return np.where(x < 0, slope * x, x)


@operator("ThresholdedRelu")
def _thresholded_relu(x: Array, *, alpha: float = 1.0) -> Array:
    return np.where(x > alpha, x, 0)


@operator("Elu")
def _elu(x: Array, *, alpha: float = 1.0) -> Array:
    return np.where(x < 0, alpha * np.expm1(x), x)


@operator("Celu")
def _celu(x: Array, *, alpha: float = 1.0) -> Array:
    return np.where(x < 0, alpha * np.expm1(x / alpha), x)


@operator("Selu")
def _selu(
    x: Array, *, alpha: float = 1.67326319217681884765625, gamma: float = 1.05070102214813232421875
) -> Array:
    return gamma * _elu(x, alpha=alpha)


@operator("Sigmoid")
def _sigmoid(x: Array) -> Array:
    return cast(1 / (1 + np.exp(-widened(x))), x.dtype)


@operator("HardSigmoid")
def _hard_sigmoid(x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return np.clip(alpha * x + beta, 0, 1)


@operator("HardSwish")
def _hard_swish(x: Array) -> Array:
    return x * _hard_sigmoid(x, alpha=1 / 6)


@operator("Swish")
def _swish(x: Array, *, alpha: float = 1.0) -> Array:
    return x * _sigmoid(x if alpha == 1 else alpha * x)


@operator("Softplus")
def _softplus(x: Array) -> Array:
    return np.logaddexp(x, 0)


@operator("Softsign")
def _softsign(x: Array) -> Array:
    return x / (1 + np.absolute(x))


@operator("Mish")
def _mish(x: Array) -> Array:
    return x * np.tanh(_softplus(x))


@operator("Shrink")
def _shrink(x: Array, *, bias: float = 0.0, lambd: float = 0.5) -> Array:
    return cast(np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, 0)), x.dtype)
