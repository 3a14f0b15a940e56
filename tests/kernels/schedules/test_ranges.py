"""Bounds on values, and the range checks that they make needless."""

import numpy as np
import pytest
from random_programs import random_program

import fusion_kernels as fk
from fusion_kernels.graph.evaluate import evaluate_node, host_values
from fusion_kernels.schedules.ranges import value_range
from fusion_kernels.schedules.roots import checks

TABLE, INTEGERS, FLOATS = np.zeros(256, np.float32), np.arange(6, dtype=np.int32), np.zeros(6, np.float32)


def is_checked(index):
    graph = fk.trace(lambda table, i, x: table[index(i, x)], TABLE, INTEGERS, FLOATS)
    return bool(checks(graph, graph.kernels))


@pytest.mark.parametrize(
    "index",
    [
        lambda i, x: i % 256,
        lambda i, x: (i * 2654435 ^ i[::-1]) & 255,
        lambda i, x: i.astype(np.uint32) >> 24,
        lambda i, x: i >> 23,
        lambda i, x: i.astype(np.uint8),
        lambda i, x: np.clip(i, 0, 15) * 16 + np.minimum(np.maximum(i, 0), 15),
        lambda i, x: np.where(x > 0, i % 7, 255),
        lambda i, x: (i[:, None] % 16 * np.array([8, 1])).sum(axis=1),
        lambda i, x: (i % 128 << 1) | (x > 0),
        lambda i, x: i % 1024 // 4,
        lambda i, x: np.concatenate([i % 9, np.array([255, -256])[i & 1]]),
        lambda i, x: np.fmin(np.fmax(x, 0), 255.5).astype(np.int32),
        lambda i, x: np.floor(fk.random_uniform(i[0], 9) * 255).astype(np.int32) + 1,
        lambda i, x: fk.random_integers(i[0], 256, 9),
        lambda i, x: x.argmax(),
    ],
)
def test_an_index_that_cannot_be_wrong_is_not_checked(index):
    assert not is_checked(index)


@pytest.mark.parametrize(
    "index",
    [
        lambda i, x: i,
        lambda i, x: i % 257,
        lambda i, x: i % 256 + 1,
        lambda i, x: i % i[::-1],
        lambda i, x: i & -2,
        lambda i, x: i >> 22,
        lambda i, x: np.minimum(np.abs(i), 255),  # The least integer is its own absolute value.
        lambda i, x: np.minimum(np.maximum(i, 0) + 1, 255),
        lambda i, x: (i % 9 - 1).astype(np.uint32),
        lambda i, x: np.clip(x, 0, 255).astype(np.int32),  # NaN passes through.
        lambda i, x: np.rint(np.fmin(np.fmax(x, 0), 255.5)).astype(np.int32),
        lambda i, x: fk.random_integers(i[0], 257, 9),
    ],
)
def test_any_other_is(index):
    assert is_checked(index)


def test_bounds_hold_for_every_node_of_random_programs():
    for seed in range(150):
        function, args = random_program(seed)
        graph = fk.trace(function, *args)
        known = dict(zip(graph.inputs, graph.examples, strict=True))
        known |= {**graph.constants, **host_values(graph, graph.examples)}
        for node in graph.nodes:
            if node.name not in known:
                known[node.name] = evaluate_node(node, [known[name] for name in node.inputs])
            bounds = value_range(graph, node.name)
            for value in np.ravel(known[node.name]).tolist():
                assert bounds.low <= value <= bounds.high or (bounds.nan and value != value), (seed, node)
