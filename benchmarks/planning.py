"""How the time to trace, to plan and to generate code grows with a graph.

python benchmarks/planning.py [--nodes 3125 12500 50000] [--device gpu] [--only stencil] [--suggest]

Times are the process's CPU time. The exponent is the slope of a line through log time against log nodes: 1 is
linear, and 2 quadratic.
"""

from __future__ import annotations

import argparse
import gc
import os
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import fusion_kernels as fk
from fusion_kernels.planning.steps import Run, Steps
from fusion_kernels.planning.tasks import Tasks
from fusion_kernels.runtime.launches import kernel_steps

Array = Any
_SIDE = 256
_UNARY = (np.abs, np.tanh, np.negative, np.square, np.sin)
_BINARY = (np.add, np.multiply, np.subtract, np.maximum)


def chain(x: Array, nodes: int) -> Array:
    """One long run of elementwise operations, no stretch of which is like another."""
    rng = random.Random(0)
    for _ in range(nodes):
        x = rng.choice(_UNARY)(x) if rng.random() < 0.5 else rng.choice(_BINARY)(x, rng.random())
    return x


def wide(x: Array, nodes: int) -> list[Array]:
    """Independent branches of many sizes, like the updates of a network's parameters."""
    rng = random.Random(0)
    parts = (x[: rng.randint(1, _SIDE), : rng.randint(1, _SIDE)] for _ in range(nodes // 5))
    return [part - 0.1 * part / (np.abs(part) + 1e-8) for part in parts]


def blocks(x: Array, nodes: int) -> Array:
    """A transformer's blocks."""
    weights = np.ones((_SIDE, 2 * _SIDE), np.float32)
    for _ in range(nodes // 25):
        y = (x - x.mean(axis=-1, keepdims=True)) / np.sqrt(np.square(x).mean(axis=-1, keepdims=True) + 1e-5)
        q, k, v = (
            (y @ weights[:, at : at + _SIDE]).reshape(_SIDE, 4, -1).transpose(1, 0, 2) for at in range(3)
        )
        scores = q @ k.transpose(0, 2, 1) * 0.125
        scores = np.exp(scores - scores.max(axis=-1, keepdims=True))
        x = x + (scores / scores.sum(axis=-1, keepdims=True) @ v).transpose(1, 0, 2).reshape(x.shape)
        x = x + np.maximum(x @ weights + 0.1, 0) @ weights.T
    return x


def stencil(x: Array, nodes: int) -> Array:
    """Unrolled steps of diffusion, with fixed borders."""
    x = x.copy()
    for _ in range(nodes // 5):
        x[1:-1, 1:-1] = 0.25 * (x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2])
    return x


def tangle(x: Array, nodes: int) -> Array:
    """Random operations on recent values: elementwise, reductions, shifts and transposes."""
    rng, values, unread = random.Random(0), [x], [0]
    while len(values) < 0.85 * nodes:
        a = values[unread.pop(0)] if len(unread) > 3 else rng.choice(values[-8:])
        b, kind = rng.choice(values[-30:]), rng.random()
        if kind < 0.12:
            a = a - rng.choice((np.sum, np.max))(b, axis=rng.choice((0, 1, 1)), keepdims=True)
        elif kind < 0.17:
            a = a + np.roll(b, rng.choice((-1, 1)), axis=rng.randrange(2))
        elif kind < 0.2:
            a = a * b.T
        else:
            a = rng.choice(_UNARY)(a) if kind < 0.45 else rng.choice(_BINARY)(a, b)
        unread.append(len(values))
        values.append(a)
    return [values[place] for place in unread]


GRAPHS: dict[str, Callable[[Array, int], Any]] = {
    function.__name__: function for function in (chain, wide, blocks, stencil, tangle)
}


def generate(plan: fk.Plan) -> list[str]:
    """What `compile` does before it turns to the driver: schedules, tasks, buffers and the OpenCL text."""
    steps = Steps(plan)
    assert Tasks(steps).allocations
    return [step.source.text for run in steps.steps if isinstance(run, Run) for step in kernel_steps(run)]


def measure(name: str, nodes: int, device: str | None, suggest: bool) -> tuple[int, dict[str, float]]:
    """How many kernel nodes the graph has, and the seconds of each stage."""
    times_s = {}

    def timed(stage: str, work: Callable[[], Any]) -> Any:
        gc.collect()  # An earlier stage's garbage is not this one's.
        started = time.process_time()
        result = work()
        times_s[stage] = time.process_time() - started
        return result

    example = np.ones((_SIDE, _SIDE), np.float32)
    graph = timed("trace", lambda: fk.trace(partial(GRAPHS[name], nodes=nodes), example))
    plan = timed("`auto_plan`", lambda: fk.auto_plan(fk.Plan(graph, device)))
    if suggest:
        timed("`suggest`, unfused", fk.Plan(graph, device).suggest)
        timed("`suggest`, after `auto_plan`", plan.suggest)
    else:
        timed("generate", lambda: generate(plan))
    return len(graph.kernels), times_s


def row(name: str, stage: str, counts: Sequence[int], times_s: Sequence[float]) -> str:
    cells = [f"{1e6 * s / count:,.0f} us ({s:.2f} s)" for count, s in zip(counts, times_s, strict=True)]
    exponent = f"{np.polyfit(np.log(counts), np.log(times_s), 1)[0]:.2f}" if len(set(counts)) > 1 else ""
    return f"| {' | '.join([name, stage, *cells, exponent])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[3125, 12500, 50000])
    parser.add_argument("--device")
    parser.add_argument("--only", choices=GRAPHS, nargs="+", default=list(GRAPHS))
    parser.add_argument("--suggest", action="store_true", help="time suggestions instead of generating")
    arguments = parser.parse_args()
    print("| Graph | Stage |", *(f"A node of {nodes:,} |" for nodes in arguments.nodes), "Exponent |")
    print("|---" * (len(arguments.nodes) + 3) + "|")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FUSION_EXPLORER_CACHE"] = folder  # So that no plan is remembered.
        measure("blocks", 100, arguments.device, arguments.suggest)  # Imports, and finds the device.
        for name in arguments.only:
            runs = [measure(name, nodes, arguments.device, arguments.suggest) for nodes in arguments.nodes]
            counts = [count for count, _ in runs]
            for stage in runs[0][1]:
                print(row(name, stage, counts, [times_s[stage] for _, times_s in runs]), flush=True)


if __name__ == "__main__":
    main()
