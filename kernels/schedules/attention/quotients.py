"""Attention divides each score twice, which takes as long as its exponential. A product does as well."""

from __future__ import annotations

from ..builder import Builder
from ..ir import Value

_LARGEST = 2.0**60


def as_product(builder: Builder, value: Value) -> Value:
    """A quotient as a product with a reciprocal, where that is sure to be a normal number, or NaN."""
    if value.op != "divide" or value.dtype.char not in "fd":
        return value
    dividend, divisor = value.args
    is_scale = divisor.op == "literal" and 1 / _LARGEST < abs(divisor.detail) < _LARGEST
    if (dividend.op == "score" and is_scale) or _is_softmax(dividend, divisor):
        builder.node = value.node
        return builder.apply("multiply", dividend, builder.apply("reciprocal", divisor))
    return value


def _is_softmax(power: Value, total: Value) -> bool:
    """The total then lies between 1 and the number of keys."""
    if power.op != "exp" or power.args[0].op != "subtract" or not _reduces(total, "add", power):
        return False
    scores, shift = power.args[0].args
    return _reduces(shift, "maximum", scores)


def _reduces(value: Value, combine: str, terms: Value) -> bool:
    return value.op == "reduce" and value.detail.combine == combine and value.args[0] is terms
