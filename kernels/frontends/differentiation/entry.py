"""A function's gradient as another function to trace."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...errors import ArgumentError
from ...graph import trees
from ...graph.sharing import is_device_array
from ..tracing import values
from ..tracing.interception import seen_by_tracing
from ..tracing.operands import as_tracer
from ..tracing.recorder import Value, refusal
from ..tracing.stand_in import StandIn
from ..tracing.tracer import Tracer
from .backward import Backward
from .leaves import is_numeric, is_setting, opaque
from .tape import Mark, Tape, differentiating, in_place_of


def differentiated(
    function: Callable[..., Any], argnums: Any, has_aux: bool, loss_scale: Any, *, with_value: bool
) -> Callable[..., Any]:
    """What `value_and_grad` or `grad` does inside a trace."""
    if not callable(function):
        raise ArgumentError(f"Only a function can be differentiated, not {function!r}.")
    several = isinstance(argnums, tuple | list | range)
    given = list(argnums) if several else [argnums]
    if not given or not all(isinstance(each, int | np.integer) and type(each) is not bool for each in given):
        raise ArgumentError(
            f"argnums takes the position of an argument, or a tuple of them, not {argnums!r}."
        )
    _check_scale(loss_scale)

    @functools.wraps(function)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        places = _places([int(each) for each in given], len(args))
        with differentiating() as tape:
            scale = values.literal(np.float32(1)) if loss_scale is None else as_tracer(loss_scale).read()
            arrays = [_arrays(args[place], f"argument {place}") for place in places]
            marks: dict[int, Value] = {}
            marked = {p: _marked(tape, tree, marks) for p, tree in zip(places, arrays, strict=True)}
            result = seen_by_tracing(function)(*(marked.get(p, arg) for p, arg in enumerate(args)), **kwargs)
            loss = _loss(result, has_aux)
            found = Backward(tape, list(marks.values())).gradients(loss, scale)
        by_leaf = dict(zip(marks, found if tape.depth else map(tape.unmarked, found), strict=True))
        gradients = tuple(trees.build(tree, lambda leaf: _gradient_of(leaf, by_leaf)) for tree in arrays)
        chosen = gradients if several else gradients[0]
        return (result, chosen) if with_value else (chosen, result[1]) if has_aux else chosen

    return gradient


def _check_scale(scale: Any) -> None:
    if scale is None:
        return
    if not isinstance(scale, StandIn) and is_device_array(scale):
        raise ArgumentError(
            "loss_scale is a device array. Pass it to a function given to fk.jit, and use it there."
        )
    is_number = is_numeric(scale) and np.ndim(scale) == 0 and np.result_type(scale).kind in "iuf"
    if not is_number or not (isinstance(scale, StandIn) or 0 < float(scale) < math.inf):
        raise ArgumentError(f"loss_scale takes a positive number or a 0-d array, not {scale!r}.")


def _places(given: list[int], count: int) -> list[int]:
    for place in given:
        if not -count <= place < count:
            raise ArgumentError(
                f"argnums has {place}, but the call has {count} positional arguments. "
                "Pass by position the arguments that the gradient is taken by."
            )
    places = [place % count for place in given]
    if len(set(places)) < len(places):
        raise ArgumentError(f"argnums names an argument twice: {given}.")
    return places


def _arrays(argument: Any, name: str) -> Any:
    """The tree of an argument, with an array of its own for each float leaf."""
    found: list[Tracer] = []

    def leaf(item: Any, path: str) -> Any:
        if is_setting(item):
            return item
        if not is_numeric(item):
            raise opaque(item, path)
        array = as_tracer(item)
        if array.dtype.kind != "f":
            raise refusal(
                f"A gradient is taken by {path}, which has the dtype {array.dtype}.",
                "Only floats have gradients. Convert it, or move it to an argument that argnums leaves out.",
            )
        found.append(in_place_of(array, array.read()))
        found[-1].is_scalar = array.is_scalar or not isinstance(item, np.ndarray)
        return found[-1]

    tree = trees.describe(argument, name, leaf)
    if not found:
        raise refusal(f"A gradient is taken by {name}, which holds no float.", "Choose another with argnums.")
    return tree


def _marked(tape: Tape, tree: Any, marks: dict[int, Value]) -> Any:
    def leaf(item: Any) -> Any:
        if not isinstance(item, Tracer):
            return item
        marks[id(item)] = tape.mark(item.read(), Mark.ARGUMENT)
        return in_place_of(item, marks[id(item)])

    return trees.build(tree, leaf)


def _gradient_of(leaf: Any, found: dict[int, Value]) -> Tracer | None:
    if not isinstance(leaf, Tracer):
        return None
    gradient = Tracer.holding(found[id(leaf)], range(leaf.ndim))
    gradient.is_scalar = leaf.is_scalar
    return gradient


def _loss(result: Any, has_aux: bool) -> Value:
    is_pair = isinstance(result, Sequence) and not isinstance(result, str) and len(result) == 2
    if has_aux and not is_pair:
        raise refusal("With has_aux=True, the function must return a pair.", "Return (loss, aux).")
    loss = result[0] if has_aux else result
    if not is_numeric(loss):
        raise refusal(
            f"The function to differentiate returns a {type(loss).__name__}, and not a float scalar.",
            "Return the loss alone, or (loss, aux) with has_aux=True.",
        )
    value = as_tracer(loss).read()
    if value.shape or value.dtype.kind != "f":
        raise refusal(
            f"The loss must be a float scalar, but has the shape {value.shape} and the dtype {value.dtype}.",
            "Reduce it with .sum() or .mean()." if value.shape else "Only floats have gradients.",
            value.origin,
        )
    return value
