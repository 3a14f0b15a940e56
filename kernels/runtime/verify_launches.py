"""Compares a program with the unfused run of the user's own kernels. docs/plans.md states the rule."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..graph.evaluate import evaluate, host_values
from ..graph.graph import Graph
from ..graph.kinds import HOST
from ..planning.steps import Steps
from .calls import CallStep
from .copies import read, upload_slot
from .reference import Unfused
from .replay import Replay
from .rounding import Rounding
from .verify import Verification, compare

_MIRROR = "".join(
    f"size_t fk_mirrored_{name}(uint d) {{ return {last} - {name}(d); }}\n"
    f"#undef {name}\n#define {name} fk_mirrored_{name}\n"
    for name, last in {
        "get_global_id": "2 * get_global_offset(d) + get_global_size(d) - 1",
        "get_local_id": "get_local_size(d) - 1",
        "get_group_id": "get_num_groups(d) - 1",
    }.items()
)
"""Numbers the work-items from the other end. A correct kernel cannot tell."""


def verify_launches(steps: Steps, replay: Replay, values: Sequence[Any]) -> Verification:
    graph, unfused = steps.graph, Unfused(steps.plan, replay.queues)
    assumed = [pair for step in replay.steps if isinstance(step, CallStep) for pair in step.info.assumed]
    if assumed:
        values = [
            _stale(value) if name in dict(graph.writes) and not steps.is_needed(name) else value
            for name, value in zip(graph.inputs, values, strict=True)
        ]
    expected = evaluate(graph, values, launch=unfused)
    undefined = _undefined(graph, values, expected, unfused)
    has_arrays = any(graph[name].op != "launch" for name in graph.kernels)
    rounding = Rounding(graph, values, unfused, steps.rounded) if has_arrays else None

    def outcome(tried: Replay) -> Verification:
        results = _run_on_copies(steps, tried, values)
        for _, name, result in results:
            if name in undefined:
                result[undefined[name]] = expected[name][undefined[name]]
        return compare(graph, results, expected, rounding, "the unfused run")

    found = outcome(replay)
    if not assumed:
        return found
    if found.ok:  # A device that runs work-items in order hides every dependence on an earlier one.
        mirrored = outcome(Replay(replay.tasks, replay.queues, _mirrored))
        failures = tuple(f"With the work-items in reverse order, {failure}" for failure in mirrored.failures)
        found = found if mirrored.ok else replace(mirrored, failures=failures)
    pairs = "; ".join(" and ".join(pair) for pair in assumed)
    hint = f"The plan assumes that these are independent: {pairs}."
    return found if found.ok else replace(found, failures=(*found.failures, hint))


def _stale(value: NDArray[Any]) -> NDArray[Any]:
    """Other contents for a buffer that is about to be overwritten, and may already hold the right values
    from an earlier run. Indices stay in range."""
    if value.dtype.kind not in "iuf":
        return value
    moved = np.roll(value, value.size // 2 | 1)
    with np.errstate(all="ignore"):
        return np.asarray(moved / 2 if value.dtype.kind == "f" else moved // 2)


def _undefined(
    graph: Graph, values: Sequence[Any], expected: Mapping[str, Any], unfused: Unfused
) -> dict[str, NDArray[np.bool_]]:
    """The elements that hang on what uninitialised memory held."""
    if not any(node.op == "empty" for node in graph.nodes):
        return {}
    other = evaluate(graph, values, launch=unfused, blank=1)
    found = {}
    for name in (name for name in expected if graph[name].op not in HOST):
        first, second = expected[name], other[name]
        found[name] = np.asarray((first != second) & ((first == first) | (second == second)))
        if first.dtype.kind == "f":  # Atomic sums round differently from one run to the next.
            found[name] &= ~np.isclose(first, second, rtol=64 * float(np.finfo(first.dtype).eps), atol=0)
    return found


def _run_on_copies(
    steps: Steps, replay: Replay, values: Sequence[Any]
) -> list[tuple[str, str, NDArray[Any]]]:
    """The label, the node and the value of each result. No memory holds what an earlier run left."""
    graph, queues = steps.graph, replay.queues
    given = dict(zip(graph.inputs, values, strict=True))
    contents = {slot: given[name] for name, slot in steps.arguments.items()}
    contents |= {slot: np.zeros(slot.nbytes, np.uint8) for slot in replay.own_outputs}
    buffers = {slot: upload_slot(slot, queues.of(slot.device), value) for slot, value in contents.items()}
    replay.clear()
    replay.run(buffers, host_values(graph, values))
    replay.finish()

    outputs = zip(graph.signature.labels, graph.outputs, strict=True)
    wanted = [(label, name, steps.outputs[name]) for label, name in outputs if name in steps.outputs]
    kept = ((name, final) for name, final in graph.writes if name not in steps.plan.temporaries)
    wanted += [(name, final, steps.arguments[name]) for name, final in kept]
    results = []
    for label, name, slot in wanted:
        host = np.empty(graph[name].shape, graph[name].dtype)
        read(queues.of(slot.device), buffers[slot], host, slot.image)
        results.append((label, name, host))
    return results


def _mirrored(step: CallStep) -> CallStep:
    if not step.info.assumed:
        return step
    code, extent = step.call.code, step.call.range
    is_uniform = all(n % m == 0 for n, m in zip(extent.size, extent.local or (1, 1, 1), strict=True))
    if not is_uniform or any(word in code.source for word in ("sub_group", "linear_id", "work_group_scan")):
        return step  # These number the work-items in ways of their own.
    call = replace(step.call, code=replace(code, source=_MIRROR + code.source))
    return CallStep(step.info, call, step.operands, step.queue)
