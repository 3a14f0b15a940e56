import tracemalloc

import numpy as np
import pytest

from fusion_kernels.errors import OutOfRangeError
from fusion_kernels.frontends.tracing import trace
from fusion_kernels.graph.evaluate import evaluate, host_values


def test_writes_are_returned_and_inputs_are_left_alone():
    def f(x):
        x[1:] = x[:-1]
        return x * 2

    x = np.arange(3.0)
    found = evaluate(trace(f, x), [x])
    assert {name: value.tolist() for name, value in found.items()} == {
        "update_1": [0, 0, 1],
        "multiply_1": [0, 0, 2],
    }
    assert x.tolist() == [0, 1, 2]


@pytest.mark.filterwarnings("error")
def test_there_are_no_warnings():
    x = np.zeros(2, np.float32)
    graph = trace(lambda x, a: (x / x, x[:0].mean(), x.var(ddof=2), (x / x).astype(int), x * a), x, 1.0)
    assert np.isnan(evaluate(graph, [x, 1e300])["mean_1"])


def test_widening_is_more_exact_and_leaves_integers_alone():
    x, small = np.float32([4097]), np.uint8([200])
    graph = trace(lambda x, small: (x * x, small + small), x, small)
    assert evaluate(graph, [x, small])["multiply_1"].tolist() == [4097**2 - 1]
    wide = evaluate(graph, [x, small], widen=True)
    assert (wide["multiply_1"].tolist(), wide["add_1"].tolist()) == ([4097**2], [144])


def test_dead_intermediates_are_freed():
    def f(x):
        for _ in range(50):
            x = x + 1
        return x

    x = np.zeros(100_000)
    graph = trace(f, x)
    tracemalloc.start()
    evaluate(graph, [x])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * x.nbytes


@pytest.mark.parametrize("index", [np.int64([3]), np.int64([-4]), np.uint64([2**64 - 1])])
def test_an_index_out_of_range(index):
    x = np.arange(3.0)
    with pytest.raises(OutOfRangeError, match="gather_1"):
        evaluate(trace(lambda x, i: x[i], x, index), [x, index])


def test_host_values_follow_the_parameters():
    x = np.ones(2, np.float32)
    graph = trace(lambda x, beta, t: x / (1 - beta**t), x, 0.9, 1)
    found = host_values(graph, [x, 0.5, 2])
    divisor = found[graph["divide_1"].inputs[1]]
    assert (type(divisor), divisor) == (np.float32, 0.75)
    assert "x" not in found
