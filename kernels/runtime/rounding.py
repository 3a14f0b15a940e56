"""What a graph's results would be without rounding, and with other rounding errors of the same size.

Where an operation cancels or amplifies, two correct programs differ by more than any fixed tolerance. How far
the trials scatter shows by how much, element by element.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import OutOfRangeError
from ..graph.evaluate import OF_LAUNCHES, Launcher, evaluate, evaluate_launch, evaluate_node, walk
from ..graph.graph import Graph
from ..graph.kinds import ACCUMULATIONS, HOST, REDUCTIONS, SCANS
from ..graph.node import Node
from ..graph.ops import ELEMENTWISE

_TRIALS = 10
_TF32 = 2.0**-11
_PIECE = 1 << 14
_LONGEST_RUN = 1 << 14
"""No schedule adds many more terms than this one after another, atomics apart."""
_EXACT = {
    *("min", "max", "minimum", "maximum", "fmin", "fmax", "clip", "where", "copy", "heaviside"),
    *("positive", "negative", "conjugate", "absolute", "fabs", "sign", "copysign"),
    *("rint", "floor", "ceil", "trunc", "floor_divide", "nextafter", "spacing"),
}
_ROUNDING = {*ELEMENTWISE, *REDUCTIONS, *ACCUMULATIONS} - _EXACT


class Rounding:
    def __init__(
        self,
        graph: Graph,
        values: Sequence[Any],
        launch: Launcher | None = None,
        rounded: tuple[str, ...] = (),
    ) -> None:
        """Users' kernels run as they are, on operands that are rounded to their own types."""
        self._graph, self._values, self._launch = graph, values, launch
        self.rounded = rounded
        """The products that take their operands as tf32."""
        self._trials = self._each_trial()
        self._reach: dict[str, NDArray[Any]] = {}

    @cached_property
    def exact(self) -> dict[str, Any]:
        """The results in float64; or NumPy's own, if an index is only in range thanks to rounding."""
        with suppress(OutOfRangeError):
            return evaluate(self._graph, self._values, widen=True, launch=self._launch)
        return evaluate(self._graph, self._values, launch=self._launch)

    def reaches(self, name: str) -> Iterator[NDArray[Any]]:
        """For each element of a result, the furthest that a trial has ended from the exact value: first after
        the trials that other results have asked for, and then after each further one."""
        while True:
            if name in self._reach:
                yield self._reach[name]
            if (trial := next(self._trials, None)) is None:
                return
            for result, exact in self.exact.items():
                if self._graph[result].op not in HOST:
                    lost = finite_distance(np.ravel(trial[result]), np.ravel(exact))
                    self._reach[result] = np.maximum(self._reach.get(result, 0.0), lost)

    def _each_trial(self) -> Iterator[dict[str, Any]]:
        """Evaluations in which every operation that rounds errs at random. They are the same each time.

        After a product, one unit among millions may cross zero, and switch its gradient on or off. So each
        trial is then repeated with its errors reversed, and one of the two crosses as well.
        """
        signs = (1, -1) if any(node.op in ACCUMULATIONS for node in self._graph.nodes) else (1,)
        for seed, sign in product(range(_TRIALS), signs):
            with suppress(OutOfRangeError):
                yield self._trial(_Noise(seed, sign))

    def _trial(self, noise: _Noise) -> dict[str, Any]:
        def compute(node: Node, operands: Sequence[Any]) -> Any:
            if node.name in self.rounded:
                operands = [noise.added(np.asarray(each, np.float64), _TF32 / 2) for each in operands]
            if node.op in OF_LAUNCHES:
                return evaluate_launch(node, operands, self._launch)
            return _disturbed(self._graph, node, operands, noise)

        return walk(self._graph, self._values, compute)


def finite_distance(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    """Zero where either is not finite."""
    with np.errstate(all="ignore"):
        distance = np.abs(np.subtract(a, b, dtype=np.float64))
    return np.where(np.isfinite(distance), distance, 0.0)


class _Noise:
    """Normal numbers, cut from one stock at random places: drawing them all would take most of the time."""

    def __init__(self, seed: int, sign: int) -> None:
        self._random = np.random.default_rng(seed)
        self._stock = sign * self._random.standard_normal(4 * _PIECE)

    @np.errstate(all="ignore")
    def added(self, value: NDArray[Any], relative: float, least: Any = None) -> NDArray[Any]:
        """A copy with errors of about `relative` times each element, or of `least` if that is more."""
        result = np.array(value, order="C")
        flat = result.reshape(-1)
        least = np.ravel(least) if np.ndim(least) else least
        for start in range(0, flat.size, _PIECE):
            piece, first = flat[start : start + _PIECE], self._random.integers(3 * _PIECE)
            error = np.abs(piece) * relative
            if least is not None:
                np.maximum(
                    error,
                    least[start : start + _PIECE] if np.ndim(least) else least * (piece != 0),
                    out=error,
                )
            error *= self._stock[first : first + piece.size]
            np.add(piece, error, out=piece, where=np.isfinite(error) & (error != 0))
        return result


@np.errstate(all="ignore")
def _disturbed(graph: Graph, node: Node, operands: Sequence[Any], noise: _Noise) -> NDArray[Any]:
    value = evaluate_node(node, operands, widen=True)
    if node.op not in _ROUNDING or node.dtype.kind != "f" or not value.size:
        return value
    if node.op == "astype" and np.can_cast(graph[node.inputs[0]].dtype, node.dtype):
        return value
    relative, least = float(np.finfo(node.dtype).eps), None
    if node.dtype == np.float16:  # It is computed in float32 and rounded once, and it underflows early.
        relative, least = relative / 2, float(np.finfo(np.float16).smallest_subnormal) / 2
    if node.op in _SUMS and all(np.size(operand) for operand in operands):
        accumulator = np.promote_types(node.dtype, np.float32)
        sizes = _SUMS[node.op](graph, node, operands, value) * float(np.finfo(accumulator).eps)
        least = np.maximum(sizes, least * (value != 0)) if least else sizes
    return noise.added(value, relative, least)


# Each of these gives a sum's error in units of its accumulator's epsilon, however small the total.


def _of_reduction(graph: Graph, node: Node, operands: Sequence[Any], value: NDArray[Any]) -> Any:
    """About how large the sums are that are rounded on the way."""
    axes = sorted(node.attrs["axes"])
    rows = np.moveaxis(np.asarray(operands[0], np.float64), axes, range(-len(axes), 0)).reshape(node.size, -1)
    sizes = np.abs(rows.cumsum(axis=1)).max(axis=1) + np.linalg.norm(rows, axis=1)
    return sizes.reshape(node.shape) / (rows.shape[1] if node.op == "mean" else 1)


def _of_product(graph: Graph, node: Node, operands: Sequence[Any], value: NDArray[Any]) -> Any:
    """Terms may be added one after another. Tensor cores truncate, so their errors do not average out."""
    left, right = (np.square(operand, dtype=np.float64) for operand in operands)
    steps = min(left.shape[-1], _LONGEST_RUN)
    truncated = steps / 64 if graph[node.inputs[0]].dtype == np.float16 else 0
    sizes = np.sqrt(left @ right)
    sizes += np.abs(value)
    sizes *= max(math.sqrt(steps) / 2, truncated)
    return sizes


def _of_scatter(graph: Graph, node: Node, operands: Sequence[Any], value: NDArray[Any]) -> Any:
    """Terms are added one after another, in any order."""
    base, terms, *indices = operands
    squares = evaluate_node(
        node, [*(np.square(x, dtype=np.float64) for x in (base, terms)), *indices], widen=True
    )
    counts = np.zeros(node.shape[: len(indices)] + (1,) * (len(node.shape) - len(indices)))
    np.add.at(counts, tuple(indices), 1)
    return np.sqrt(counts) / 2 * (np.sqrt(squares) + np.abs(value))


def _of_scan(graph: Graph, node: Node, operands: Sequence[Any], value: NDArray[Any]) -> Any:
    """Every earlier element has been rounded, but for those of other blocks."""
    axis = node.attrs["axis"]
    steps = np.arange(1, node.shape[axis] + 1).reshape(-1, *(1,) * (len(node.shape) - axis - 1))
    if node.op == "cumprod":
        return np.sqrt(steps) / 2 * np.abs(value)
    return np.sqrt(np.minimum(steps, _LONGEST_RUN)) / 2 * np.maximum.accumulate(np.abs(value), axis)


_SUMS = {
    **dict.fromkeys(("sum", "mean"), _of_reduction),
    **dict.fromkeys(SCANS, _of_scan),
    "matmul": _of_product,
    "scatter_add": _of_scatter,
}
