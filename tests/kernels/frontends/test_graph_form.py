"""Which nodes a function becomes, and what they are called."""

import functools

import numpy as np

from fusion_kernels.frontends.tracing import is_tracing, scope, trace

X = np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)


def gelu(x):
    return x * np.tanh(x)


def layer(x):
    return gelu(x + 1)


def test_names_follow_the_calls():
    def model(x):
        x = gelu(x + 1)
        x = sum([layer(x) for _ in range(2)][1:], layer(x))
        with scope("head/any text"):
            return (lambda y: gelu(-y))(x) ** 2

    assert trace(model, X).kernels == (
        *("add_1", "gelu/tanh_1", "gelu/multiply_1"),
        *("layer.0/add_1", "layer.0/gelu/tanh_1", "layer.0/gelu/multiply_1"),
        *("layer.1/add_1", "layer.1/gelu/tanh_1", "layer.1/gelu/multiply_1"),
        *("add_2", "head/any text/negative_1", "head/any text/gelu/tanh_1", "head/any text/gelu/multiply_1"),
        "head/any text/power_1",
    )


def test_decorators_partials_and_callable_objects_add_no_scope_at_the_top():
    @functools.wraps(layer)
    def wrapper(*args, **kwargs):
        return layer(*args, **kwargs)

    class Model:
        def __call__(self, x):
            return gelu(x + 1)

    for function, name in [(wrapper, "layer"), (functools.partial(layer), "layer"), (Model(), "Model")]:
        graph = trace(function, X)
        assert (graph.name, graph.inputs) == (name, ("x",))
        assert graph.kernels == ("add_1", "gelu/tanh_1", "gelu/multiply_1")


def test_inputs_are_named_after_the_arguments_and_stay_unique():
    graph = trace(lambda add_1, p: add_1 + p["a.0"] + p["a"][0], X, {"a.0": X, "a": [X]})
    assert graph.inputs == ("add_1_", "p.a.0", "p.a.0_")


def test_a_node_knows_its_line():
    origin = trace(layer, X)["gelu/tanh_1"].origin
    assert (origin.file, origin.text) == (__file__, "return x * np.tanh(x)")


def test_scope_and_is_tracing_outside_a_trace():
    with scope("nothing"):
        assert not is_tracing()
    graph = trace(is_tracing)
    assert graph.signature.results([], (), {}) is True


def test_the_in_place_pair_is_two_kernels(agrees):
    def pair(a, b):
        a += b
        return a, a * b

    graph = agrees(pair, X.copy(), X)
    assert (graph.kernels, graph.writes, graph.outputs) == (
        ("add_1", "multiply_1"),
        (("a", "add_1"),),
        ("multiply_1",),
    )


def test_a_write_through_nested_views_is_one_update(agrees):
    def f(a):
        a[1:].T[::2][1] += 1

    graph = agrees(f, X.copy())
    assert graph.kernels == ("add_1", "update_1")
    assert graph["add_1"].unit == graph["update_1"].unit is not None


def test_copies_are_free_and_dead_code_is_dropped(agrees):
    def f(x):
        np.exp(x)
        return x.copy().copy() + 1

    assert agrees(f, X).kernels == ("add_1",)


def test_a_result_that_is_a_view_or_a_twin_gets_a_copy(agrees):
    def f(x):
        y = x + 1
        return y, y, y.copy(), y.T, x[0], (x * 2).reshape(-1)

    graph = agrees(f, X)
    assert graph.kernels == ("add_1", "multiply_1", "copy_1", "copy_2", "copy_3")
    assert graph.signature.labels == ("result.0", "result.2", "result.3", "result.4", "result.5")


def test_loops_and_literals_have_the_resolved_dtypes():
    graph = trace(lambda x, a, b: (x * 2, a < b), X, np.ones(2, np.int64), np.ones(2, np.uint64))
    assert graph["multiply_1"].attrs["loop"] == ("float32", "float32")
    assert type(graph["literal_1"].attrs["value"]) is np.float32
    assert graph["less_1"].attrs["loop"] == ("int64", "uint64")


def test_a_reduction_of_a_reduction_is_no_unit():
    graph = trace(lambda x: (np.linalg.norm(x, 1), np.ptp(x, 0), x.var()), X)
    assert [graph[name].unit for name in graph.kernels] == [None] * 3 + ["subtract_1"] * 3 + [None]


def test_the_nodes_do_not_depend_on_sizes():
    def f(x):
        out = np.zeros(x.shape)
        out[:2, :3] = x[:2, :3] * np.arange(x.shape[1])[:3]
        out[0] += np.roll(x, 1, 0).T.reshape(x.shape).sum(0)
        return np.pad(out - out.mean(1, keepdims=True), 1)

    def form(shape):
        return [(node.name, node.op, node.inputs) for node in trace(f, np.ones(shape)).nodes]

    assert form((1, 1)) == form((2, 3)) == form((17, 5))


def test_filled_arrays_are_not_stored():
    assert trace(lambda x: x + 2 * np.ones(4) + np.full((3, 4), 2)[0], X).constants == {}


def test_a_huge_broadcast_argument_is_not_copied():
    huge = np.broadcast_to(np.float32(1), (2**20, 2**20))
    graph = trace(lambda x: (np.zeros_like(x) + x).reshape(-1)[2**35 :].sum(), huge)
    assert graph.examples[0].strides == (0, 0)
    assert graph["slice_1"].attrs["starts"] == (2**35,)
