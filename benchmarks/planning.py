"""How long `fk.auto_plan` and `plan.suggest` take on large graphs.

python benchmarks/planning.py [--nodes 1250 5000] [--device gpu] [--only stencil]
"""

from __future__ import annotations

import argparse
import os
import random
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import fusion_kernels as fk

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


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return work(), time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[1250, 5000])
    parser.add_argument("--device")
    parser.add_argument("--only", choices=GRAPHS, nargs="+", default=list(GRAPHS))
    arguments = parser.parse_args()
    print("| Graph | Nodes | Groups | `auto_plan` | `suggest`, unfused | `suggest`, automatic plan |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FUSION_EXPLORER_CACHE"] = folder  # So that no plan is remembered.
        for name in arguments.only:
            for nodes in arguments.nodes:
                graph = fk.trace(partial(GRAPHS[name], nodes=nodes), np.ones((_SIDE, _SIDE), np.float32))
                unfused = fk.Plan(graph, arguments.device)
                plan, planning_s = timed(partial(fk.auto_plan, unfused))
                times_s = planning_s, timed(unfused.suggest)[1], timed(plan.suggest)[1]
                times = " | ".join(f"{time_s:.2f} s" for time_s in times_s)
                print(f"| {name} | {len(graph.kernels):,} | {len(plan.groups):,} | {times} |", flush=True)


if __name__ == "__main__":
    main()
