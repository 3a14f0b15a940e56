"""`grad` and `value_and_grad`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..frontends.differentiation import differentiated
from .jit import Function, jit


def grad(
    function: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False, *, loss_scale: Any = None
) -> Function:
    """The gradient of a function that returns a float scalar, by the arguments at the positions `argnums`.

    Each gradient has the form of its argument. With `has_aux`, the function returns `(loss, aux)`, and this
    `(gradient, aux)`. The backward pass runs on `loss_scale` times the loss, which keeps float16 gradients
    from underflowing, and its results are divided again.

    Inside a traced function it adds nodes, and can be differentiated again. Elsewhere it runs through `jit`.
    """
    return jit(differentiated(function, argnums, has_aux, loss_scale, with_value=False))


def value_and_grad(
    function: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False, *, loss_scale: Any = None
) -> Function:
    """As `grad`, but gives `(loss, gradient)`, or `((loss, aux), gradient)` with `has_aux`."""
    return jit(differentiated(function, argnums, has_aux, loss_scale, with_value=True))
