"""What a graph's results would be without rounding, and with other rounding errors of the same size.

Where an operation cancels or amplifies, two correct programs differ by more than any fixed tolerance. How far
the trials scatter shows by how much, element by element.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import OutOfRangeError
from ..graph.evaluate import OF_LAUNCHES, Launcher, evaluate, evaluate_launch, evaluate_node, host_values
from ..graph.graph import Graph
from ..graph.kinds import HOST, REDUCTIONS
from ..graph.node import Node
from ..graph.ops import ELEMENTWISE

_TRIALS = 10
_TF32 = 2.0**-11
_EXACT = {
    *("min", "max", "minimum", "maximum", "fmin", "fmax", "clip", "where", "copy", "heaviside"),
    *("positive", "negative", "conjugate", "absolute", "fabs", "sign", "copysign"),
    *("rint", "floor", "ceil", "trunc", "floor_divide", "nextafter", "spacing"),
}
_ROUNDING = {*ELEMENTWISE, *REDUCTIONS} - _EXACT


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

    @cached_property
    def exact(self) -> dict[str, Any]:
        """The results in float64; or NumPy's own, if an index is only in range thanks to rounding."""
        with suppress(OutOfRangeError):
            return evaluate(self._graph, self._values, widen=True, launch=self._launch)
        return evaluate(self._graph, self._values, launch=self._launch)

    def trials(self) -> Iterator[dict[str, Any]]:
        """Evaluations in which every operation that rounds errs at random. They are the same each time."""
        for seed in range(_TRIALS):
            with suppress(OutOfRangeError):
                yield self._trial(np.random.default_rng(seed))

    def _trial(self, random: np.random.Generator) -> dict[str, Any]:
        graph = self._graph
        known = dict(zip(graph.inputs, self._values, strict=True))
        known |= {**graph.constants, **host_values(graph, self._values)}
        last_reader = {name: node.name for node in graph.nodes for name in node.inputs}
        for node in (node for node in graph.nodes if node.name not in known and node.op not in HOST):
            operands = [known[name] for name in node.inputs]
            if node.name in self.rounded:
                operands = [each * (1 + random.uniform(-_TF32, _TF32, each.shape)) for each in operands]
            if node.op in OF_LAUNCHES:
                known[node.name] = evaluate_launch(node, operands, self._launch)
            else:
                known[node.name] = _disturbed(graph, node, operands, random)
            for name in {name for name in node.inputs if name not in self.exact}:
                if last_reader[name] == node.name:
                    del known[name]
        return known


@np.errstate(all="ignore")
def _disturbed(
    graph: Graph, node: Node, operands: Sequence[Any], random: np.random.Generator
) -> NDArray[Any]:
    value = evaluate_node(node, operands, widen=True)
    if node.op not in _ROUNDING or node.dtype.kind != "f" or not value.size:
        return value
    if node.op == "astype" and np.can_cast(graph[node.inputs[0]].dtype, node.dtype):
        return value
    error = np.abs(value) * float(np.finfo(node.dtype).eps)
    if node.op in ("sum", "mean") and np.size(operands[0]):
        accumulator = np.promote_types(node.dtype, np.float32)
        error = np.maximum(error, _partial_sums(node, operands[0]) * float(np.finfo(accumulator).eps))
    error = np.where(np.isfinite(error), error, 0.0) * random.standard_normal(value.shape, np.float32)
    return np.asarray(np.where(error == 0, value, value + error))


def _partial_sums(node: Node, terms: NDArray[Any]) -> NDArray[Any]:
    """About how large the sums are that are rounded on the way, however small the total."""
    axes = sorted(node.attrs["axes"])
    rows = np.moveaxis(np.asarray(terms, np.float64), axes, range(-len(axes), 0)).reshape(node.size, -1)
    sizes: NDArray[Any] = np.abs(rows.cumsum(axis=1)).max(axis=1) + np.linalg.norm(rows, axis=1)
    return sizes.reshape(node.shape) / (rows.shape[1] if node.op == "mean" else 1)
