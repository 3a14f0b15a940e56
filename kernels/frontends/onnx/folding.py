"""Runs an operator's function. On known arrays that folds it, unless the result would be too large."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..tracing import values
from ..tracing.recorder import current
from ..tracing.tracer import Tracer
from .layouts import keeping_layout
from .table import MAX_FOLDED, OPERATORS, Array, NotKnown, check_size, computed, is_known, required

_MAX_FOLDED_BYTES = 2**31
"""What a model's folded tensors may take, beyond a few times its weights."""


class Folding:
    def __init__(self) -> None:
        self._room = _MAX_FOLDED_BYTES

    def note_weight(self, array: Array) -> None:
        self._room += 4 * array.nbytes

    def apply(self, op_type: str, inputs: Sequence[Array], options: Mapping[str, Any]) -> list[Array]:
        """Each result is a real, read-only array if it is known. Neither kind is a scalar."""
        row = OPERATORS[op_type]
        arguments = [
            required(each).tolist() if place in row.fixed and each is not None else each
            for place, each in enumerate(inputs)
        ]
        if _outgrows(op_type, arguments, options):
            arguments = [computed(each) if _is_real(each) else each for each in arguments]
        returned = keeping_layout(op_type, row.function)(*arguments, **options)
        results = [_settled(each) for each in (returned if type(returned) is tuple else [returned])]
        made = (each for each in results if _is_real(each) and each.size > 1024)
        given = [each for each in inputs if _is_real(each)]
        new = (each for each in made if not any(np.may_share_memory(each, old) for old in given))
        self._room -= sum(values.compact(each).nbytes for each in new)
        if self._room < 0:
            raise ValueError("the tensors that are computed from constants take more than 2 GB, the limit")
        return results


def _is_real(argument: Any) -> bool:
    return type(argument) is np.ndarray


def _outgrows(op_type: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> bool:
    """Whether known arrays combine to a much larger one, which is better computed when the model runs.
    Stand-ins tell, and take no memory."""
    row, arrays = OPERATORS[op_type], [each for each in arguments if _is_real(each)]
    if not arrays or not all(map(is_known, arguments)):
        return False
    most = max(MAX_FOLDED, sum(values.compact(each).size for each in arrays))
    if not row.grows and math.prod(max(each.size, 1) for each in arrays) <= most:
        return False
    blanks = [
        Tracer.holding(current().add("input", (), each.shape, each.dtype), None) if _is_real(each) else each
        for each in arguments
    ]
    try:
        returned = row.function(*blanks, **options)
    except NotKnown:
        return any(each.size > most for each in arrays)
    first = returned[0] if type(returned) is tuple else returned
    return type(first) is not list and bool(first.size > most)


def _settled(result: Array) -> Array:
    if type(result) is list:
        return [_settled(each) for each in result]
    check_size(result.shape)
    if type(result) is Tracer and not result.is_known:
        result.is_scalar = False
        return result
    array = np.asarray(result.known if type(result) is Tracer else result)
    array.flags.writeable = False
    return array
