"""Adam for the case studies, in place, with all that changes from step to step in arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..api.gradients import value_and_grad
from ..errors import ArgumentError
from .workload import Array

_BETA1, _BETA2, _EPSILON = 0.9, 0.99, 1e-12
_LAST_RATE = 0.02
"""The learning rate decays to this share of the first."""
_SCALE_PER_ROW = 64.0
"""A mean over the batch divides each row's gradient by the batch. The loss scale more than undoes that."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    steps: int
    batch: int
    width: int
    depth: int
    """The number of hidden layers."""
    rate: float
    half: bool = False
    """Compute in float16, with float32 master weights and a scaled loss."""

    def __post_init__(self) -> None:
        for name in ("steps", "batch", "width", "depth", "rate"):
            if not getattr(self, name) > 0:
                raise ArgumentError(f"`{name}` must be positive, not {getattr(self, name)!r}.")

    @property
    def dtype(self) -> type[np.floating[Any]]:
        return np.float16 if self.half else np.float32


@dataclass
class State:
    parameters: Any
    """float32 arrays in lists, tuples and dicts. Adam's two moments have the same form."""
    means: Any
    squares: Any
    count: NDArray[np.int32]
    """The steps taken. It is also the counter of the random numbers."""


def initial_state(parameters: Any) -> State:
    means, squares = mapped(np.zeros_like, parameters), mapped(np.zeros_like, parameters)
    return State(parameters, means, squares, np.zeros((), np.int32))


def descend(loss: Callable[[Any], Any], state: State, settings: Settings) -> Any:
    """Take one step down `loss(parameters)`, and return its value before the step."""
    scale = _SCALE_PER_ROW * settings.batch if settings.half else None
    value, gradients = value_and_grad(loss, loss_scale=scale)(state.parameters)
    adam(state, gradients, settings)
    return value


def adam(state: State, gradients: Any, settings: Settings) -> None:
    step = (state.count + 1).astype(np.float32)
    rate = settings.rate * _LAST_RATE ** ((step / settings.steps) ** 2)
    rate *= np.sqrt(1 - _BETA2**step) / (1 - _BETA1**step)
    trees = state.parameters, gradients, state.means, state.squares
    for parameter, gradient, mean, square in zip(*map(leaves, trees), strict=True):
        # To skip the whole step after an overflow would take another pass over all the gradients.
        slope = np.where(np.isfinite(gradient), gradient, 0) if settings.half else gradient
        update(parameter, slope, mean, square, rate)
    state.count += 1


def update(parameter: Array, gradient: Array, mean: Array, square: Array, rate: Array) -> None:
    mean += (1 - _BETA1) * (gradient - mean)
    square += (1 - _BETA2) * (gradient * gradient - square)
    parameter -= rate * mean / (np.sqrt(square) + _EPSILON)


def leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, dict | list | tuple):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(branch)
    else:
        yield tree


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same containers, with `function` applied to each array."""
    if isinstance(tree, State):
        return State(**mapped(function, vars(tree)))
    if isinstance(tree, dict):
        return {key: mapped(function, branch) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(mapped(function, branch) for branch in tree)
    return function(tree) if hasattr(tree, "shape") else tree
