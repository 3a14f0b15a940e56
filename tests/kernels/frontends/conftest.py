import copy
import warnings

import numpy as np
import pytest
from random_programs import copies

from fusion_kernels.frontends.tracing import trace
from fusion_kernels.graph import trees
from fusion_kernels.graph.evaluate import evaluate, evaluate_node, host_values
from fusion_kernels.graph.kinds import HOST, SOURCES, VIEWS


def _run(graph, *args, **kwargs):
    """Call a graph as a compiled program would, with NumPy in place of kernels."""
    values = graph.signature.bind(args, kwargs)
    found = evaluate(graph, values)
    outputs = [found[name] if graph[name].op in HOST else found[name].copy() for name in graph.outputs]
    finals = {target: found[final].copy() for target, final in graph.writes}
    for target, final in finals.items():
        values[graph.inputs.index(target)][...] = final
    return graph.signature.results(outputs, args, kwargs)


def _check_contract(graph):
    assert len({node.name for node in graph.nodes}) == len(graph.nodes)
    known = {**dict(zip(graph.inputs, graph.examples, strict=True)), **graph.constants}
    known |= host_values(graph, graph.examples)
    for node in graph.nodes:
        if node.op not in SOURCES:
            known[node.name] = evaluate_node(node, [known[name] for name in node.inputs])
            assert (known[node.name].shape, known[node.name].dtype) == (node.shape, node.dtype), node
        if node.op == "matmul":
            a, b = (graph[name] for name in node.inputs)
            assert a.shape[:-2] == b.shape[:-2], node
            assert a.dtype == b.dtype == node.dtype or (a.dtype, b.dtype, node.dtype) == ("e", "e", "f"), node
        if node.op == "scatter_add":
            assert {graph[name].dtype for name in node.inputs[:2]} == {node.dtype}, node
        if node.op in ("update", "concatenate", "pad", "roll", "cumsum", "cumprod"):
            assert {graph[name].dtype for name in node.inputs} == {node.dtype}, node
    behind = []
    arrays = [name for name in graph.outputs if graph[name].op not in HOST]
    for name in (*arrays, *dict(graph.writes).values()):
        while graph[name].op == "reshape":
            name = graph[name].inputs[0]
        assert graph[name].op not in SOURCES | VIEWS
        behind.append(name)
    assert len(set(behind)) == len(behind)
    assert all(graph.readers[name] or name in graph.results for name in graph.kernels)
    for target, final in graph.writes:
        assert (graph[target].shape, graph[target].dtype) == (graph[final].shape, graph[final].dtype)


def _assert_same(actual, expected, tolerance):
    assert type(actual) is type(expected)
    if (parts := trees.split(expected)) is not None:
        keys, items = trees.split(actual)
        assert keys == parts[0]
        for one, other in zip(items, parts[1], strict=True):
            _assert_same(one, other, tolerance)
    elif isinstance(expected, np.ndarray | np.generic) and expected.dtype.kind in "fc":
        tolerance = 2e-3 if expected.dtype == np.float16 else tolerance
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def _fresh(args):
    return tuple(copies([arg])[0] if isinstance(arg, np.ndarray) else copy.deepcopy(arg) for arg in args)


def _agrees(function, *args, tolerance=1e-6):
    """Trace a function, and check that the graph's results and its effect on the arguments are NumPy's."""
    original, direct, through_graph = _fresh(args), _fresh(args), _fresh(args)
    graph = trace(function, *args)
    _assert_same(args, original, 0)
    _check_contract(graph)
    with warnings.catch_warnings(action="ignore"):
        expected = function(*direct)
    _assert_same(_run(graph, *through_graph), expected, tolerance)
    _assert_same(through_graph, direct, tolerance)
    return graph


@pytest.fixture
def run():
    return _run


@pytest.fixture
def agrees():
    return _agrees
