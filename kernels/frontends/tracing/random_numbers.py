"""Random numbers that are a function of a counter, so that a device needs no generator and no state.

Each (counter, stream) is hashed to a seed, and element i is output i of SplitMix64 (Steele, Lea and Flood,
2014) from that seed. The same code runs on real and on traced arrays.
"""

from __future__ import annotations

import math
import operator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ...errors import ArgumentError
from ...graph.sharing import is_device_array
from .recorder import active
from .scalars import HostScalar, on_host
from .shaping import as_shape
from .stand_in import StandIn
from .tracer import Tracer

_WORD = np.dtype(np.uint64)
_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = ((np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB)))
_HALF = np.uint64(32)
_MOST = 2**31


def random_uniform(counter: Any, shape: Any, stream: Any = 0) -> Any:
    """float32 numbers in [0, 1), which depend only on `counter`, `stream` and their place in C order.

    `counter` and `stream` are integers, or 0-d integer arrays such as a step count held on the device.
    """
    with _one_call(), np.errstate(over="ignore"):
        top = _bits(counter, shape, stream, kind=1) >> np.uint64(40)
        return top.astype(np.int32).astype(np.float32) * np.float32(2.0**-24)


def random_integers(counter: Any, high: Any, shape: Any, stream: Any = 0) -> Any:
    """int32 numbers in [0, high). The other arguments are those of `random_uniform`."""
    if not _is_integer(high) or not 1 <= operator.index(high) <= _MOST:
        raise ArgumentError(f"high must be an integer from 1 to 2**31, not {high!r}.")
    count = np.uint64(operator.index(high))
    with _one_call(), np.errstate(over="ignore"):
        bits = _bits(counter, shape, stream, kind=2)
        # The top of the 96-bit product, so that no number is likelier than another by more than 2**-33.
        carry = (bits & np.uint64(2**32 - 1)) * count >> _HALF
        return (((bits >> _HALF) * count + carry) >> _HALF).astype(np.int32)


def _one_call() -> AbstractContextManager[None]:
    return active() or nullcontext()


def _bits(counter: Any, shape: Any, stream: Any, kind: int) -> Any:
    key = _mixed(_word(stream, "stream") * _GAMMA + np.uint64(kind))
    seed = _mixed(_word(counter, "counter") * _GAMMA + key)
    return _mixed(_places(shape) * _GAMMA + seed)


def _mixed(word: Any) -> Any:
    for shift, factor in _ROUNDS:
        word = (word ^ (word >> shift)) * factor
    return word ^ (word >> np.uint64(31))


def _is_integer(item: Any) -> bool:
    if isinstance(item, np.ndarray | np.generic):
        return item.dtype.kind in "iu" and not item.shape
    return isinstance(item, int) and not isinstance(item, bool)


def _word(item: Any, name: str) -> Any:
    """Modulo 2**64, whatever its type."""
    if not isinstance(item, StandIn) and is_device_array(item):
        raise ArgumentError(f"{name} is a device array. Draw the numbers inside a function given to fk.jit.")
    if not _is_integer(item):
        raise ArgumentError(f"{name} must be an integer or a 0-d integer array, not {item!r}.")
    if isinstance(item, HostScalar):
        return on_host("convert", [on_host("operator.index", [item]) % 2**64], _WORD)
    if isinstance(item, Tracer) and not item.is_known:
        return item.astype(_WORD)
    return np.uint64(operator.index(item) % 2**64)


def _places(given: Any) -> Any:
    try:
        shape = as_shape(given)
    except TypeError:
        shape = (-1,)
    if min(shape, default=0) < 0:
        raise ArgumentError(f"shape must be an integer or a tuple of them, none negative, not {given!r}.")
    if (recorder := active()) is None:
        return np.arange(math.prod(shape), dtype=_WORD).reshape(shape)
    return Tracer.holding(recorder.add("iota", (), shape, _WORD), range(len(shape)))
