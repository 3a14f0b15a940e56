"""Binding a call to a graph, and building its results."""

import collections
import dataclasses
import functools
import pickle
import subprocess
import sys

import numpy as np
import pytest
from contexts import lasting_context

from fusion_kernels.errors import ArgumentError, TraceError
from fusion_kernels.frontends.tracing import trace

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Weights:
    w: np.ndarray
    scale: float

    def __post_init__(self):
        object.__setattr__(self, "scale", self.scale * 2)


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float64).reshape(shape).copy()


def add_into(a, b):
    a += b
    return b * 2


def test_nested_arguments_and_results(agrees):
    def f(params, xs, pair):
        y = params.w * xs["a"][0] * params.scale
        return {"y": Pair(y, [y.sum(), None]), "name": "text", "fixed": np.arange(2), "pair": pair}

    graph = agrees(f, Weights(ramp(3), 2.0), {"a": [ramp(3)]}, Pair(ramp(2), 1))
    assert graph.inputs == ("params.w", "params.scale", "xs.a.0", "pair.left", "pair.right")
    assert graph.signature.labels == ("result.y.left", "result.y.right.0", "result.pair.right")


def test_identities_among_results(run):
    def f(x):
        y = x + 1
        return x, y, y, np.arange(2)

    x = ramp(3)
    graph = trace(f, x)
    first, second = run(graph, x), run(graph, x)
    assert first[0] is x
    assert first[1] is first[2]
    assert not np.shares_memory(first[3], second[3])


def test_spellings_of_a_call_bind_alike():
    x = ramp(3)
    for function in (lambda x, a=2.0, b=3: x * a * b, lambda x, a=2.0, *, b=3, **rest: x * a * b):
        signature = trace(function, x, b=3).signature
        for args, kwargs in [((x,), {}), ((x, 2.0), {}), ((), {"b": 3, "x": x})]:
            assert signature.bind(args, kwargs) == [x, 2.0, 3]
        for args, kwargs in [((), {}), ((x,), {"x": x}), ((x,), {"c": 1}), ((x, 1.0, 1, 1), {})]:
            with pytest.raises(ArgumentError):
                signature.bind(args, kwargs)


@pytest.mark.parametrize(
    ("p", "message"),
    [
        ({"w": ramp(4), "k": 1.0}, r"`p.w` is an array float64\[4\] but was traced as an array float64\[3\]"),
        ({"w": np.ones(3, np.float32), "k": 1.0}, r"`p.w` is an array float32"),
        ({"w": np.ma.ones(3), "k": 1.0}, r"`p.w` is the MaskedArray"),
        ({"w": ramp(3), "k": 1}, "`p.k` is the int 1 but was traced as a scalar of type float"),
        ({"k": 1.0, "w": ramp(3)}, "in this order"),
        ([ramp(3), 1.0], "`p` is a list"),
    ],
)
def test_a_mismatch_names_the_argument(p, message):
    graph = trace(lambda p: p["w"] * p["k"], {"w": ramp(3), "k": 1.0})
    with pytest.raises(ArgumentError, match=message):
        graph.signature.bind((p,), {})


def test_a_change_in_a_fixed_object_is_noticed(run):
    class Settings:
        def __init__(self):
            self.gain = 2

    settings = Settings()
    graph = trace(lambda x, s: x * s.gain, ramp(3), settings)
    assert run(graph, ramp(3), settings).tolist() == [0, 2, 4]
    settings.gain = 3
    with pytest.raises(ArgumentError, match="`s`"):
        run(graph, ramp(3), settings)


def test_a_read_only_argument_cannot_be_written():
    graph = trace(add_into, ramp(3), ramp(3))
    frozen = ramp(3)
    frozen.flags.writeable = False
    graph.signature.bind((ramp(3), frozen), {})
    with pytest.raises(ArgumentError, match="`a` is read-only"):
        graph.signature.bind((frozen, ramp(3)), {})
    with pytest.raises(TraceError, match="read-only"):
        trace(add_into, frozen, ramp(3))


SHARINGS = {
    "same": lambda x: (x, x),
    "shifted": lambda x: (x[1:], x[:-1]),
    "transposed": lambda x: (x, x.T),
    "row": lambda x: (x, x[1]),
}


@pytest.mark.parametrize("sharing", SHARINGS)
def test_arguments_that_share_memory(sharing, run):
    split = SHARINGS[sharing]
    ours, theirs = ramp(4, 4), ramp(4, 4)
    graph = trace(add_into, *split(ramp(4, 4)))
    assert not np.shares_memory(*graph.signature.bind(split(ours), {}))
    np.testing.assert_array_equal(run(graph, *split(ours)), add_into(*split(theirs)))
    np.testing.assert_array_equal(ours, theirs)

    apart = [each.copy() for each in split(ours)]
    with pytest.raises(ArgumentError, match="share no memory"):
        run(graph, *apart)
    with pytest.raises(ArgumentError, match="`a` and `b` share memory"):
        run(trace(add_into, *apart), *split(ours))


def test_sharing_matters_only_where_elements_are_written(run):
    x = ramp(6)
    run(trace(lambda a, b: a + b, ramp(6), ramp(6)), x, x)
    run(trace(add_into, ramp(3), ramp(3)), x[::2], x[1::2])
    assert x.tolist() == [1, 1, 5, 3, 9, 5]


def test_writes_through_both_names(run):
    def f(a, b):
        a += 1
        b[1:] *= 2

    x = ramp(3)
    run(trace(f, x, x), x, x)
    assert x.tolist() == [1, 4, 6]
    with pytest.raises(TraceError, match="overlap in part"):
        trace(f, x[1:], x[:-1])


def test_a_write_that_depends_on_the_layout(agrees, run):
    def f(x):
        flat = (y := x + 1).reshape(-1)
        flat[0] = 99
        return y

    graph = agrees(f, ramp(3, 3))
    agrees(f, ramp(3, 3).T)
    with pytest.raises(ArgumentError, match="layout"):
        run(graph, ramp(3, 3).T)
    run(trace(lambda x: x.reshape(-1) + 1, ramp(3, 3)), ramp(3, 3).T)


def test_device_arrays(run):
    import pyopencl
    import pyopencl.array

    queue = pyopencl.CommandQueue(lasting_context(pyopencl.get_platforms()[0].get_devices()[:1]))
    a, b = (pyopencl.array.to_device(queue, np.arange(6, dtype=np.float32)) for _ in range(2))
    graph = trace(add_into, a[:3], b[:3])
    assert graph.examples[0].tolist() == [0, 1, 2]
    graph.signature.bind((a[:3], a[3:]), {})
    graph.signature.bind((a[:3], np.ones(3, np.float32)), {})
    with pytest.raises(ArgumentError, match="share memory"):
        graph.signature.bind((a[:3], a[2:5]), {})


def test_a_graph_with_local_classes_works_in_another_process():
    @dataclasses.dataclass
    class Local:
        x: np.ndarray

    graph = trace(lambda p, act, a: Local(act(p.x) * (a + 1)), Local(ramp(2)), lambda x: x + 1, 2.0)
    script = (
        "import pickle, sys; from fusion_kernels.graph.evaluate import evaluate;"
        "g = pickle.load(sys.stdin.buffer); print(g.signature.labels, *evaluate(g, g.examples).values())"
    )
    done = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(graph), capture_output=True)
    assert done.stdout.decode().strip() == "('result.x',) [3. 6.]", done.stderr


def test_an_unpickled_graph_can_be_called(run):
    graph = pickle.loads(pickle.dumps(trace(lambda x, a=2.0: {"y": x * a}, ramp(2))))
    assert run(graph, ramp(2))["y"].tolist() == [0, 2]


@pytest.mark.parametrize(
    "name",
    [
        "sum",
        "mean",
        "std",
        "var",
        "max",
        "argmin",
        "any",
        "exp",
        "negative",
        "array",
        "asarray",
        "float32",
        "zeros_like",
        "diff",
        "round",
        "ravel",
    ],
)
def test_a_numpy_function_is_traced_directly(agrees, name):
    agrees(getattr(np, name), ramp(2, 3))


def test_a_numpy_function_takes_further_arguments(agrees, run):
    x = ramp(2, 3)
    agrees(np.power, x, 2.0)
    agrees(np.linalg.norm, x)
    agrees(np.clip, x, 1.0, 3.0)
    agrees(np.where, x > 2, x, -x)
    agrees(np.add.reduce, x)
    assert run(trace(np.sum, x, axis=1), x + 1, axis=1).tolist() == [6, 15]


def test_a_decorator_gets_the_call_as_it_was_spelled(run):
    def f(x, flag=False, *, shift=1.0):
        return x + shift

    @functools.wraps(f)
    def doubling(*args, **kwargs):
        return f(*args, **kwargs) * (2 if "flag" in kwargs else 1)

    assert run(trace(doubling, ramp(2), flag=True), ramp(2), flag=True, shift=2.0).tolist() == [4, 6]
    assert run(trace(doubling, ramp(2)), ramp(2)).tolist() == [1, 2]


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
def test_the_spread_of_chosen_elements(agrees, dtype):
    x = ramp(3, 4).astype(dtype) ** 2
    agrees(lambda x: (x.var(where=x > 3), x.std(1, ddof=1, where=x != 4), x[x > 3].std(ddof=1)), x)
    agrees(lambda x: np.var(x, 0, keepdims=True, mean=x.mean(0, keepdims=True)), x)
