"""NumPy's evaluation of a graph: the reference for everything that is generated from it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..errors import DeviceError, OutOfRangeError
from . import host_calls
from .kinds import HOST, REDUCTIONS, SCANS
from .loops import Loop, levels
from .node import DType, Node
from .ops import ELEMENTWISE

if TYPE_CHECKING:
    from .graph import Graph

Launcher: TypeAlias = Callable[[Node, Sequence[Any]], Mapping[int, NDArray[Any]]]
"""From a launch and its operands to what it leaves in those that it may write, by their places."""

OF_LAUNCHES = frozenset({"launch", "result", "empty"})

_ABOUT_THE_FORMAT = frozenset({"nextafter", "spacing"})
"""These ask about a float type itself, so a wider one gives another answer, not a more exact one."""


def host_values(graph: Graph, values: Sequence[Any]) -> dict[str, Any]:
    """The value of every host node, given one value per input. Those in a loop change with its steps."""
    known = graph.signature.scalars(values)
    if graph.loops:
        graph.host_loops.run(known)
    return known


def step_totals(graph: Graph, scalars: Mapping[str, Any]) -> Counter[str]:
    """How often the body of each loop runs in one call, by the loop's name, given its `host_values`."""
    totals: Counter[str] = Counter()
    if graph.loops:
        graph.host_loops.run(dict(scalars), totals=totals)
    return totals


def evaluate(
    graph: Graph,
    values: Sequence[Any],
    *,
    widen: bool = False,
    launch: Launcher | None = None,
    blank: int = 0,
) -> dict[str, Any]:
    """The values of the outputs and the writes, by node name, given one value per input.

    With `widen`, all of NumPy's float arithmetic is done in float64, and its float results have that dtype.
    `launch` runs users' kernels, and `empty` nodes are filled with `blank`.
    """

    def compute(node: Node, operands: Sequence[Any]) -> Any:
        if node.op in OF_LAUNCHES:
            return evaluate_launch(node, operands, launch, blank)
        return evaluate_node(node, operands, widen=widen)

    return walk(graph, values, compute)


def walk(
    graph: Graph, values: Sequence[Any], compute: Callable[[Node, Sequence[Any]], Any]
) -> dict[str, Any]:
    """As `evaluate`, with a function that gives a node's value from those of its inputs."""
    known = {**dict(zip(graph.inputs, values, strict=True)), **graph.constants, **host_values(graph, values)}
    wanted = {*graph.outputs, *(final for _, final in graph.writes)}
    last_reader = {name: node.name for node in graph.nodes for name in node.inputs}
    loop_of, items = graph.loop_of, levels(graph.nodes, graph.loops)

    def run(loop: Loop | None) -> None:
        for item in items[loop.name if loop else None]:
            if isinstance(item, Loop):
                state = [known[carry.first] for carry in item.arrays]
                for _ in graph.host_loops.steps(item, known):
                    known.update(zip((carry.current for carry in item.arrays), state, strict=True))
                    run(item)
                    state = [known[carry.next] for carry in item.arrays]
                known.update(zip((carry.final for carry in item.arrays), state, strict=True))
            elif item.op not in HOST and item.op not in ("input", "constant"):
                known[item.name] = compute(item, [known[name] for name in item.inputs])
                for name in set(item.inputs) - wanted:
                    is_dead = last_reader[name] == item.name and loop_of.get(name) is loop
                    if is_dead and graph[name].op not in HOST:
                        del known[name]

    run(None)
    return {name: known[name] for name in wanted}


def evaluate_launch(node: Node, operands: Sequence[Any], launch: Launcher | None, blank: int = 0) -> Any:
    """The value of a node in `OF_LAUNCHES`. That of a launch holds all its results."""
    if node.op == "empty":
        return np.full(node.shape, blank, node.dtype)
    if node.op == "result":
        return operands[0][node.attrs["operand"]]
    if launch is None:
        raise DeviceError(f"{node.name} is an OpenCL kernel, which NumPy cannot evaluate. It needs a device.")
    return launch(node, operands)


@np.errstate(all="ignore")
def evaluate_node(node: Node, operands: Sequence[Any], *, widen: bool = False) -> NDArray[Any]:
    """The value of a view or kernel node. It never changes its operands."""
    widen = widen and node.op not in _ABOUT_THE_FORMAT

    def working(dtype: DType) -> DType:
        return np.dtype(np.float64) if widen and dtype.kind == "f" else dtype

    if node.op == "host_call":
        return cast("NDArray[Any]", host_calls.run(node, operands))  # Only `returned` nodes read it.
    if node.op == "returned":
        return host_calls.picked(node, operands[0]).astype(working(node.dtype))
    arrays = [np.asarray(operand) for operand in operands]
    if node.op in _VIEWS:
        return _VIEWS[node.op](node, arrays[0])
    dtype = working(node.dtype)
    if node.op in _MOVEMENTS:
        data = 1 if node.op == "gather" else len(arrays)
        converted = [array.astype(dtype, copy=False) for array in arrays[:data]]
        result = _MOVEMENTS[node.op](node, *converted, *arrays[data:])
    elif node.op in REDUCTIONS:
        result = np.reshape(_reduce(node, arrays[0], dtype), node.shape)
    elif node.op == "matmul":
        result = np.matmul(*(array.astype(_carried(dtype), copy=False) for array in arrays))
    elif node.op in SCANS:
        result = getattr(np, node.op)(arrays[0], node.attrs["axis"], _carried(dtype))
    elif node.op == "scatter_add":
        result = _scatter_add(node, arrays[0].astype(_carried(dtype), order="C"), *arrays[1:])
    elif node.op == "iota":
        result = np.arange(node.size).reshape(node.shape)
    else:
        loop = [working(np.dtype(name)) for name in node.attrs["loop"]]
        converted = [array.astype(each, copy=False) for array, each in zip(arrays, loop, strict=True)]
        result = ELEMENTWISE[node.op].numpy(*converted, *([dtype] if node.op == "astype" else []))
    return np.asarray(result).astype(dtype, copy=False)


def slices(starts: Iterable[int], steps: Iterable[int], sizes: Iterable[int]) -> tuple[Any, ...]:
    """The NumPy index of a `slice` or an `update`. It gives a view even of a 0-d array."""
    found = []
    for start, step, size in zip(starts, steps, sizes, strict=True):
        stop = start + step * size
        found.append(slice(start, stop if stop >= 0 else None, step) if size else slice(0, 0))
    return (*found, ...)


def _update(node: Node, base: NDArray[Any], value: NDArray[Any]) -> NDArray[Any]:
    result = base.copy()
    result[slices(node.attrs["starts"], node.attrs["steps"], node.attrs["sizes"])] = value
    return result


def _pad(node: Node, array: NDArray[Any], fill: NDArray[Any] | None = None) -> NDArray[Any]:
    extents = zip(node.attrs["before"], array.shape, node.shape, strict=True)
    widths = [(before, padded - extent - before) for before, extent, padded in extents]
    options: dict[str, Any] = {} if fill is None else {"constant_values": fill}
    return np.pad(array, widths, node.attrs["mode"], **options) if widths else array.copy()


def _roll(node: Node, array: NDArray[Any]) -> NDArray[Any]:
    return np.roll(array, node.attrs["shifts"], tuple(range(array.ndim))) if array.ndim else array.copy()


def _gather(node: Node, base: NDArray[Any], *indices: NDArray[Any]) -> Any:
    if node.size == 0:
        return np.empty(node.shape, base.dtype)
    _check_indices(node, base, indices)
    return base[indices]


def _scatter_add(node: Node, total: NDArray[Any], amounts: NDArray[Any], *indices: NDArray[Any]) -> Any:
    if amounts.size:
        _check_indices(node, total, indices)
        np.add.at(total, indices, amounts.astype(total.dtype, copy=False))
    return total


def _carried(dtype: DType) -> DType:
    """The dtype in which sums are formed."""
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def _check_indices(node: Node, base: NDArray[Any], indices: Sequence[NDArray[Any]]) -> None:
    for index, extent in zip(indices, base.shape, strict=False):
        for extreme in (int(index.min()), int(index.max())):
            if not -extent <= extreme < extent:
                place = f" ({node.origin})" if node.origin else ""
                raise OutOfRangeError(
                    f"Index {extreme} is out of range for an axis of size {extent} in {node.name}{place}."
                )


def _reduce(node: Node, array: NDArray[Any], dtype: DType) -> Any:
    axes = tuple(node.attrs["axes"])
    count = int(np.prod([array.shape[axis] for axis in axes]))
    if node.op in ("argmin", "argmax"):
        last = np.moveaxis(array, axes, range(-len(axes), 0))
        return getattr(np, node.op)(last.reshape(node.size, count), axis=1)
    if node.op in ("min", "max", "any", "all"):
        return getattr(np, node.op)(array, axis=axes)
    if node.op in ("sum", "prod"):
        return getattr(np, node.op)(array, axis=axes, dtype=dtype)
    # The rest is spelled out because NumPy's own functions warn about empty axes.
    array = array.astype(np.float32 if dtype == np.float16 else dtype, copy=False)
    if node.op == "norm":
        return np.sqrt(np.sum(array * array, axis=axes))
    mean = np.sum(array, axis=axes, keepdims=True) / count
    if node.op == "mean":
        return mean
    variance = np.sum(np.square(array - mean), axis=axes) / max(count - node.attrs["ddof"], 0)
    return np.sqrt(variance) if node.op == "std" else variance


_VIEWS: dict[str, Callable[[Node, NDArray[Any]], NDArray[Any]]] = {
    "reshape": lambda node, array: array.reshape(node.shape),
    "transpose": lambda node, array: array.transpose(node.attrs["axes"]),
    "slice": lambda node, array: array[slices(node.attrs["starts"], node.attrs["steps"], node.shape)],
    "broadcast": lambda node, array: np.broadcast_to(array, node.shape),
    "window": lambda node, array: sliding_window_view(array, node.shape[array.ndim :], node.attrs["axes"]),
}

_MOVEMENTS: dict[str, Callable[..., Any]] = {
    "update": _update,
    "concatenate": lambda node, *parts: np.concatenate(parts, axis=node.attrs["axis"]),
    "pad": _pad,
    "roll": _roll,
    "gather": _gather,
}
