"""Compares a program's results with NumPy's evaluation of its graph. docs/plans.md states the rule."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..graph.evaluate import evaluate
from ..graph.graph import Graph
from ..graph.kinds import ACCUMULATIONS, HOST
from ..graph.node import Node
from .rounding import Rounding, finite_distance

TOLERANCES = {2: 4e-3, 4: 1e-5, 8: 1e-12}
"""By the bytes of a float."""


@dataclass(frozen=True)
class Verification:
    """Whether a program's results are right, and their largest errors."""

    ok: bool
    max_abs_error: float
    max_rel_error: float
    """Against an element's size plus the typical size in its array, so that it has a meaning near zero."""
    failures: tuple[str, ...]
    rounded: tuple[str, ...] = ()
    """The products whose operands were rounded to tf32. What follows from them has float16's tolerance."""

    def __bool__(self) -> bool:
        return self.ok


def verify(
    graph: Graph,
    run: Callable[[Sequence[Any]], list[Any]],
    values: Sequence[Any],
    temporaries: Collection[str] = (),
    rounded: tuple[str, ...] = (),
) -> Verification:
    written = dict(graph.writes)
    copies = [
        np.array(value) if name in written else value
        for name, value in zip(graph.inputs, values, strict=True)
    ]
    results = list(zip(graph.signature.labels, graph.outputs, run(copies), strict=True))
    results += [
        (name, written[name], copy)
        for name, copy in zip(graph.inputs, copies, strict=True)
        if name in written and name not in temporaries
    ]
    rounding = Rounding(graph, values, rounded=rounded)
    return compare(graph, results, evaluate(graph, values), rounding, "NumPy")


def compare(
    graph: Graph,
    results: Sequence[tuple[str, str, Any]],
    expected: Mapping[str, Any],
    rounding: Rounding | None,
    reference: str,
) -> Verification:
    """Each result has a label, a node and a value."""
    failures, abs_errors, rel_errors = [], [0.0], [0.0]
    rounded = rounding.rounded if rounding else ()
    for label, name, result in results:
        ours, theirs = np.ravel(result), np.ravel(expected[name])
        if not ours.size or graph[name].op in HOST:
            continue
        error, scale = _distance(ours, theirs), _scale(theirs)
        relative = error / scale
        tolerance = TOLERANCES[_coarsest_float(graph, name, rounded)] if ours.dtype.kind == "f" else 0.0
        wrong = relative > tolerance
        is_float = ours.dtype.kind == "f"
        if rounding and wrong.any() and (is_float or _follows_a_float_sum(graph, name)):
            # It is no fault to be about as near to the exact result as NumPy is, or as it could have been.
            exact = np.ravel(rounding.exact[name])
            excess = _distance(ours, exact) - tolerance * scale
            for lost in chain([finite_distance(theirs, exact)], rounding.reaches(name)):
                wrong &= excess > (4 if is_float else 1) * lost
                if not wrong.any():
                    break
        if wrong.any():
            at = int(np.argmax(np.where(wrong, relative, 0)))
            place = [int(index) for index in np.unravel_index(at, np.shape(result))]
            failures.append(
                f"{label}: {int(wrong.sum()):,} of {ours.size:,} values differ; "
                f"{label}{place or ''} is {ours[at]}, and {reference} gives {theirs[at]}."
            )
        abs_errors.append(float(error.max()))
        rel_errors.append(float(relative.max()))
    return Verification(not failures, max(abs_errors), max(rel_errors), tuple(failures), rounded)


def _distance(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    """Zero where both are NaN or the same infinity; infinite where only one is."""
    with np.errstate(all="ignore"):
        distance: NDArray[Any] = np.abs(np.subtract(a, b, dtype=np.float64))
    if a.dtype.kind != "f":  # Large integers can differ and still be the same float.
        return np.where(a == b, 0.0, np.maximum(distance, 1.0))
    odd = np.flatnonzero(~np.isfinite(distance))
    distance[odd] = np.where((a[odd] == b[odd]) | (np.isnan(a[odd]) & np.isnan(b[odd])), 0.0, np.inf)
    return distance


def _scale(values: NDArray[Any]) -> NDArray[Any]:
    sizes = np.abs(values.astype(np.float64))
    sizes[~np.isfinite(sizes)] = 0.0
    sample = sizes[:: 1 + 2 * (sizes.size // 8192)]
    typical = np.median(sample[sample > 0]) if sample.any() else 0.0
    smallest = np.finfo(values.dtype).tiny if values.dtype.kind == "f" else 1.0
    scale: NDArray[Any] = sizes + max(float(typical), float(smallest))
    return scale


def _follows_a_float_sum(graph: Graph, name: str) -> bool:
    """Whether a product, a scan or a scatter of floats leads to a node. Their terms come in any order."""
    return any(node.op in ACCUMULATIONS and node.dtype.kind == "f" for node in _leading_to(graph, name))


def _coarsest_float(graph: Graph, name: str, rounded: Collection[str]) -> int:
    """The bytes of the narrowest float that is computed on the way to a node: no result is better."""
    floats = (node for node in _leading_to(graph, name) if node.dtype.kind == "f")
    sizes = (2 if node.name in rounded else node.dtype.itemsize for node in floats)
    return min([graph[name].dtype.itemsize, *sizes])


def _leading_to(graph: Graph, name: str) -> list[Node]:
    """The values that kernels make on the way to a node, in any step of a loop."""
    nexts = {carry.current: (carry.next,) for loop in graph.loops for carry in loop.arrays}
    reached, seen = [name], {name}
    for each in reached:
        earlier = {*graph[each].inputs, *nexts.get(each, ())} - seen
        seen |= earlier
        reached += earlier
    return [graph[each] for each in reached if each in graph.maker]
