"""Tracing, planning and generating take work in proportion to the nodes. Work is counted, never timed."""

import sys
from functools import partial

import numpy as np
import pytest
from planning import generate

import fusion_kernels as fk
from fusion_kernels.planning.estimator import Estimator
from fusion_kernels.planning.groups import GroupGraph
from fusion_kernels.planning.merging import Merging
from fusion_kernels.planning.options import Options
from fusion_kernels.planning.recomputing import Recomputation
from fusion_kernels.schedules.builder import Builder
from fusion_kernels.schedules.group import Schedule

X = np.ones((64, 64), np.float32)


@pytest.fixture(autouse=True)
def nothing_remembered(monkeypatch):
    monkeypatch.setattr("fusion_kernels.planning.remembered._LEAST_KERNELS", sys.maxsize)


def counted(work):
    """Its result, and how many lines of Python it ran."""
    lines, earlier = 0, sys.gettrace()

    def count(frame, event, argument):
        nonlocal lines
        lines += 1
        return count

    sys.settrace(count)
    try:
        return work(), lines
    finally:
        sys.settrace(earlier)


def elementwise(x, steps):
    for step in range(2 * steps):
        x = np.tanh(x) + step
    return x


def stencil(x, steps):
    x = x.copy()
    for _ in range(steps):
        x[1:-1] = x[2:] + x[:-2]
    return x


def shared(x, steps):
    """One value that every step reads, and that is worth computing again in each."""
    hub = np.tanh(x)
    for step in range(2 * steps):
        x = (x * hub).sum(step % 2, keepdims=True) + 1
    return x


def far_apart(x, steps):
    """Every pair that pays to merge has half of the graph between its two."""
    squares = [np.square(x[: 2 + step % 2]) for step in range(4 * steps)]
    return [square.sum(axis=1) for square in squares]


@pytest.mark.parametrize("function", [elementwise, stencil, shared, far_apart])
def test_the_work_for_a_node_does_not_grow_with_the_graph(function, monkeypatch):
    monkeypatch.setattr("fusion_kernels.planning.merging._MOST_EDGES", 32)  # So that small graphs pass it.
    monkeypatch.setattr("fusion_kernels.planning.automatic._MAX_NODES", 16)

    def lines_a_node(steps):
        graph, tracing = counted(partial(fk.trace, partial(function, steps=steps), X))
        plan, planning = counted(partial(fk.auto_plan, graph))
        return np.array([tracing, planning, counted(partial(generate, plan))[1]]) / len(graph.kernels)

    generate(fk.auto_plan(fk.trace(partial(function, steps=2), X)))  # What is done once in a process.
    small, large = lines_a_node(24), lines_a_node(96)
    assert (large < 1.1 * small).all(), large / small


def scattered(x):
    counts = np.zeros_like(x, shape=(7, 64))
    np.add.at(counts, np.arange(64) % 7, x)
    return counts


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("cumsum", lambda x: np.cumsum(np.tile(x.ravel(), 64))),
        ("scatter_add", scattered),
        ("matmul", lambda x: np.tile(x.reshape(4, -1), 64) @ np.tile(x.reshape(-1, 4), (64, 1))),
    ],
)
def test_a_group_that_is_rewritten_takes_no_more_work_in_a_larger_graph(op, function):
    def lines(steps):
        graph = fk.trace(lambda x: function(elementwise(x, steps)), X)
        nodes = [name for name in graph.kernels if graph[name].op == op]
        machine = Options().machine(fk.devices()[0])
        rewritten = Schedule(graph, nodes, machine).core.rest.graph  # This also makes the graph's tables.
        assert rewritten[nodes[0]] is not graph[nodes[0]]
        return counted(lambda: Schedule(graph, nodes, machine).kernels)[1]

    assert lines(160) < 1.1 * lines(1)


def test_finding_the_rows_of_many_results_lowers_their_shared_nodes_once(monkeypatch):
    def outputs(x):
        found = [x - x.max(axis=1, keepdims=True)]
        for _ in range(50):
            found.append(np.tanh(found[-1]))
        return found

    made, make = [], Builder.make
    monkeypatch.setattr(Builder, "make", lambda *args, **more: made.append(args[1]) or make(*args, **more))
    assert not fk.Plan(fk.trace(outputs, X)).check("*")
    assert made.count("tanh") == 50


def test_a_very_deep_network_is_cut_before_it_is_scheduled(monkeypatch):
    def network(x, w):
        for _ in range(20):
            x = np.tanh(x @ w)
        return x

    graph = fk.trace(network, np.ones((512, 16), np.float32), np.ones((16, 16), np.float32))
    assert len(fk.auto_plan(graph).groups) == 1
    sizes, judge = [], Estimator.judge
    monkeypatch.setattr(Estimator, "judge", lambda *args: sizes.append(len(args[1].nodes)) or judge(*args))
    monkeypatch.setattr("fusion_kernels.planning.chains._MOST_PRODUCTS", 6)
    fk.auto_plan(graph)
    assert 2 < max(sizes) <= 13


def test_a_value_with_many_readers_costs_each_of_them_no_more(monkeypatch):
    monkeypatch.setattr("fusion_kernels.planning.merging._MOST_EDGES", 32)

    def lines(steps):
        plan = fk.Plan(fk.trace(partial(shared, steps=steps), X))
        graph, links, hub = plan.graph, GroupGraph(plan.graph, plan.groups), plan.graph.kernels[0]
        readers = graph.readers[hub]
        recomputation, merging = Recomputation(graph, links.home, {hub, *readers}), Merging(links)
        searching = counted(partial(merging.closed, {links.home[hub], links.home[readers[-1]]}))[1]
        return searching, counted(lambda: next(recomputation.consumers(hub)))[1]

    assert lines(200) == lines(20)
