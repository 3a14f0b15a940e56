"""A complex value is a pair of real ones. No node reads the pair itself, so graphs hold only real arrays."""

from __future__ import annotations

from ...graph.interleaved import part_dtype
from . import values
from .recorder import PAIR, Value, current


def parts(value: Value) -> tuple[Value, Value]:
    """The real and the imaginary part of any value, each of its shape."""
    if value.op == PAIR:
        return value.inputs[0], value.inputs[1]
    if value.dtype.kind != "c":
        return value, values.spread(values.literal(0, value.dtype), value.shape)
    if value.op == "literal":
        part = part_dtype(value.dtype)
        return values.literal(value.example.real, part), values.literal(value.example.imag, part)
    return values.host_scalar("numpy.real", [value]), values.host_scalar("numpy.imag", [value])


def from_interleaved(stored: Value) -> Value:
    """The complex value that a real one with a last axis of two holds."""
    shape, rank = stored.shape[:-1], stored.ndim
    halves = (values.sliced(stored, (*[0] * (rank - 1), at), (1,) * rank, (*shape, 1)) for at in (0, 1))
    return values.pair(*(values.reshape(half, shape) for half in halves))


def interleaved(value: Value) -> Value:
    """The inverse of `from_interleaved`. Its node points to the line that made the value."""
    halves = [values.reshape(part, (*value.shape, 1)) for part in parts(value)]
    stored = current().add(
        "concatenate", halves, (*value.shape, 2), halves[0].dtype, {"axis": value.ndim}, stem="interleave"
    )
    stored.origin = value.origin
    return stored
